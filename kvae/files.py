"""Writing files and folders whole or not at all."""

import contextlib
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

PathLike = str | os.PathLike[str]


@contextlib.contextmanager
def replacing(path: PathLike, *, keep: bool = True) -> Iterator[Path]:
    """Yields a draft path to write to, which takes the place of `path` if the block succeeds.

    With `keep=False` the draft is thrown away, and nothing at or beside `path` is touched.
    """
    target = Path(path).resolve()
    if keep:
        target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(
        prefix=f".{target.name}.", suffix=".draft", dir=target.parent if keep else None
    ) as scratch:
        draft = Path(scratch, target.name)
        yield draft
        if not keep:
            return
        for written in [draft, *draft.rglob("*")]:
            if written.is_file():
                with written.open("rb+") as file:
                    os.fsync(file.fileno())
        if not (draft.is_dir() and target.is_dir()):
            draft.replace(target)
            return
        # A folder cannot be renamed over another, so the old one steps aside first.
        old = Path(scratch, f"{target.name}.old")
        try:
            target.rename(old)
            draft.rename(target)
        finally:
            if not target.exists():
                old.rename(target)
