"""Refusing, before any work is done, an output that cannot be written or would destroy an input."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
import filelock

from kvae.base import drafts
from kvae.base.files import TABLE_SUFFIXES, is_hub_name, local, require_model_path, require_writable

if TYPE_CHECKING:
    from kvae.io import Data


class LocalPath(click.Path):
    """Refuses an address such as gs://bucket, which `Path` would turn into a folder `gs:`."""

    def __init__(self, *, exists: bool = False, dir_okay: bool = True) -> None:
        super().__init__(exists=exists, dir_okay=dir_okay, readable=exists, path_type=Path)

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        local(value)
        return super().convert(value, param, ctx)


class ModelSource(LocalPath):
    """A path that exists, or else a name on the Hugging Face Hub."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        return LocalPath(exists=not is_hub_name(value)).convert(value, param, ctx)


def check_output(
    out: Path,
    suffixes: tuple[str, ...] = (),
    model: Path | None = None,
    data: "Data | None" = None,
    folder: bool = False,
) -> None:
    """`out` must end in one of the `suffixes`. If there are none, it is for a model."""
    try:
        target = Path(os.path.realpath(out))
        exists = target.exists()
    except OSError as error:
        raise ValueError(f"Cannot write {out}: {error.strerror}. Choose another path.") from error
    for path in [*filter(None, [model]), *(data.files if data else ())] if exists else ():
        if target.samefile(path) or target in path.resolve().parents:
            raise ValueError(f"Writing {out} would replace the input {path}. Choose another path.")
    is_inside = data is not None and data.path.resolve() in target.parents
    if data and is_inside and out.suffix.lower() == data.files[0].suffix.lower():
        raise ValueError(f"{out} would become a part of the input {data.path}. Write it elsewhere.")
    if exists and not (target.is_dir() if folder else target.is_file()):
        raise ValueError(f"Cannot write {out}: it is no {'folder' if folder else 'file'}.")
    if suffixes and out.suffix.lower() not in suffixes:
        raise ValueError(f"The output's name must end in {' or '.join(suffixes)}. Received: {out}")
    if not (suffixes or folder):
        require_model_path(out)
    require_writable(target)


def check_new_folder(folder: Path, data: Path, out: Path) -> None:
    """`folder` is to be filled with pictures of `data`, while `out` is written beside it."""
    check_output(folder, folder=True)
    if folder.exists() and any(folder.iterdir()):
        raise ValueError(f"{folder} holds files already. Choose a new or an empty folder.")
    if data.resolve() in folder.resolve().parents:
        raise ValueError(f"{folder} would become a part of the input {data}. Put it elsewhere.")
    if folder.resolve() in (out.resolve(), *out.resolve().parents):
        raise ValueError(f"{folder} is for the pictures alone. Write {out} elsewhere.")


def check_folder_apart(folder: Path, data: Path) -> None:
    """`folder` is to get a file for each one of `data`."""
    if folder.suffix.lower() in (*TABLE_SUFFIXES, ".npy", ".npz", ".png", ".jpg"):
        raise ValueError(f"This writes a folder, with a file for each picture. Received: {folder}")
    check_output(folder, folder=True)
    if data.resolve() in (folder.resolve(), *folder.resolve().parents):
        raise ValueError(f"{folder} would become a part of the input {data}. Put it elsewhere.")


@contextlib.contextmanager
def reserved(model: Path) -> Iterator[None]:
    """Keeps any other fit from `model` and its checkpoints, until the block or the process ends."""
    target = model.resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    lock = target.with_name(f"{drafts.hidden_name(target)}.lock")
    with contextlib.ExitStack() as stack:
        try:
            stack.enter_context(drafts.locked(lock))
        except filelock.Timeout as error:
            remedy = "Wait for it, stop it, or choose another output."
            raise ValueError(f"Another kvae fit is running for {model}. {remedy}") from error
        try:
            yield
        finally:
            with contextlib.suppress(OSError):  # on Windows, releasing the lock removes it
                lock.unlink()
