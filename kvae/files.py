"""Writing files whole or not at all, and refusing those that cannot be read."""

import contextlib
import os
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path

PathLike = str | os.PathLike[str]


@contextlib.contextmanager
def replacing(path: PathLike, *, keep: bool = True, overwrite: bool = True) -> Iterator[Path]:
    """Yields a draft path to write to, which takes the place of `path` if the block succeeds.

    With `keep=False` the draft is thrown away, and nothing at or beside `path` is touched.
    """
    target = Path(path).resolve()
    if keep and not overwrite and target.exists():
        raise FileExistsError(f"{path} exists. Pass overwrite=True to replace it.")
    if keep:
        target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(
        prefix=f".{target.name}.", suffix=".draft", dir=target.parent if keep else None
    ) as scratch:
        draft = Path(scratch, target.name)
        yield draft
        if not keep:
            return
        for written in Path(scratch).rglob("*"):
            if written.is_file():
                with written.open("rb+") as file:
                    os.fsync(file.fileno())
        for shard in set(Path(scratch).iterdir()) - {draft}:  # Keras splits large weights
            shard.replace(target.with_name(shard.name))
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


@contextlib.contextmanager
def reading_archive(path: PathLike, marker: str, what: str) -> Iterator[zipfile.ZipFile]:
    """Opens a zip file that holds `marker`. Damage of any kind is a `ValueError`."""
    try:
        with zipfile.ZipFile(path) as archive:
            if marker not in archive.namelist():
                raise ValueError(f"{path} is not a kvae {what}.")
            if archive.testzip():
                raise zipfile.BadZipFile
            yield archive
    except (zipfile.BadZipFile, zlib.error, EOFError) as error:
        raise ValueError(f"{path} is not a kvae {what}, or it is cut off or damaged.") from error


class NewerFormatError(ValueError):
    """A file comes from a later release."""


def check_version(found: int, known: int) -> None:
    if found > known:
        raise NewerFormatError(
            f"This file has format {found}, from a newer kvae; this one reads up to format "
            f"{known}. Upgrade kvae."
        )
