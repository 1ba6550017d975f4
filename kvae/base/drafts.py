"""The folders that drafts are written in, and the locks that tell a live run from a killed one."""

import contextlib
import glob
import secrets
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

import filelock

from kvae.base.text import shortened

_LOCK = "lock"
_FILES = "files"
_MAX_STEM_BYTES = 100  # which leaves room for the rest of the name, also on an encrypted disk


@contextlib.contextmanager
def locked(path: Path) -> Iterator[bool]:
    """Locks the file `path`. Yields False on a file system that has no locks.

    Raises:
        filelock.Timeout: If another run has the lock.
    """
    with contextlib.ExitStack() as stack:
        try:
            stack.enter_context(filelock.FileLock(path, timeout=0))
            is_held = True
        except filelock.Timeout:
            raise
        except (OSError, NotImplementedError):
            is_held = False
        yield is_held


def hidden_name(target: Path) -> str:
    """How the names of the drafts and locks of `target` begin."""
    return f".{shortened(target.name, _MAX_STEM_BYTES)}"


@contextlib.contextmanager
def folder_for(target: Path, parent: Path) -> Iterator[Path]:
    """Yields an empty folder under `parent` for the draft of `target`, and removes it after."""
    scratch = parent / f"{hidden_name(target)}.{secrets.token_hex(6)}.draft"
    # On Windows a file keeps the rights of the folder that it was made in, wherever it is moved.
    mode = 0o777 if sys.platform == "win32" else 0o700
    try:
        parent.mkdir(parents=True, exist_ok=True)
        scratch.mkdir(mode)
    except OSError as error:
        why = f"{parent} is a file and not a folder" if parent.is_file() else error.strerror
        raise type(error)(f"Cannot write {target}: {why}. Choose another path.") from error
    try:
        with locked(scratch / _LOCK):
            (scratch / _FILES).mkdir()
            yield scratch / _FILES
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def remove_abandoned(target: Path) -> None:
    """Removes the drafts of `target` that killed runs have left. In doubt, a draft stays."""
    for scratch in target.parent.glob(f"{glob.escape(hidden_name(target))}.*.draft"):
        with contextlib.suppress(OSError):  # such as the `Timeout` of a live draft's lock
            if all(entry.name == _LOCK for entry in scratch.iterdir()):
                continue  # its writer may be about to lock it
            with locked(scratch / _LOCK) as is_abandoned:
                pass  # Windows cannot remove a lock's file while it is held
            if is_abandoned:
                shutil.rmtree(scratch)
