"""Writing files whole or not at all, and refusing those that cannot be read."""

import contextlib
import errno
import functools
import lzma
import os
import re
import shutil
import stat
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path

from kvae.base import drafts
from kvae.base.text import shortened

PathLike = str | os.PathLike[str]

TABLE_HEADER = "table.json"
SERIES_HEADER = "series.json"
PHOTOS_HEADER = "photos.json"

# An entry that marks each kind of archive, with the kind's name, its opener, and a word in it.
_ARCHIVES = {
    "config.json": ("model", "kvae.load", b"class_name"),
    TABLE_HEADER: ("table model", "kvae.tables.TableModel.load", b"format_version"),
    SERIES_HEADER: ("series model", "kvae.series.SeriesModel.load", b"format_version"),
    PHOTOS_HEADER: ("photo model", "kvae.photos.PhotoModel.load", b"format_version"),
    "header.npy": ("checkpoint", "fit(checkpoint=its folder)", b""),
}
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, KeyError)
# A wrong bit may also ask for a password or another compression, or point outside the file.
_DAMAGED_DIRECTORY = (*_DAMAGE, RuntimeError, OSError, ValueError, lzma.LZMAError)
_DIRECTORY_ENTRY = b"PK\x01\x02"  # how each begins
_UNSUPPORTED = (errno.EINVAL, errno.ENOSYS, errno.ENOTSUP, errno.EOPNOTSUPP)
TABLE_SUFFIXES = (".csv", ".tsv", ".parquet")  # which kvae writes
_DATA_SUFFIX = re.compile(
    r"\.([ctp]sv|tab|txt|dat|parquet|pq|xls.?|ods|jsonl?|np[yz]|gz|bz2|xz|zip"
    r"|png|jpe?g|jfif|gif|bmp|tiff?|webp|avif|jp2|p[bgnp]m)",
    re.IGNORECASE,
)


def local(path: PathLike) -> Path:
    """Refuses a URL, which would otherwise become a local folder such as `gs:`."""
    if re.match(r"[A-Za-z][A-Za-z0-9+.-]+:/", os.fspath(path)):
        raise ValueError(
            f"kvae reads and writes local paths alone. Received: {path}. Use a local or mounted "
            "path, and copy to or from it, as with tf.io.gfile.copy."
        )
    return Path(path)


def is_hub_name(source: PathLike) -> bool:
    """Whether it is text such as `owner/model`, and does not name a model's file."""
    is_name = isinstance(source, str) and re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", source)
    return bool(is_name) and Path(source).suffix not in (".safetensors", ".keras", ".kvae")


def under(folder: Path, name: str) -> Path:
    """The path of `name` in `folder`, with each part shortened that no file could be named."""
    return folder.joinpath(*map(shortened, Path(name).parts))


def require_writable(path: PathLike) -> None:
    """Raises now the error that writing `path` would raise after the work."""
    target = local(path).resolve()
    nearest = next(folder for folder in target.parents if folder.exists())
    with drafts.folder_for(target, nearest):
        pass


def require_model_path(path: PathLike) -> None:
    """Refuses to put a model where data is, or under a name that says data."""
    target = local(path).resolve()
    is_other = target.is_file() and target.stat().st_size and not _kinds(target)
    is_other = is_other and target.suffix not in (".kvae", ".keras", ".tflite")
    if is_other or any(_DATA_SUFFIX.fullmatch(name.suffix) for name in (Path(path), target)):
        why = "is a file that holds no model" if is_other else "is a name for data"
        raise ValueError(f"{path} {why}, so no model is written there. Use one such as model.kvae.")


@contextlib.contextmanager
def replacing(path: PathLike, *, keep: bool = True, overwrite: bool = True) -> Iterator[Path]:
    """Yields a draft path to write to, which takes the place of `path` if the block succeeds.

    What is replaced hands on its permissions, and a file that the draft lacks is never removed.
    With `keep=False` the draft is thrown away, and nothing at or beside `path` is touched.
    """
    target = local(path).resolve()
    if keep and not overwrite and target.exists():
        raise FileExistsError(f"{path} exists. Pass overwrite=True to replace it.")
    parent = target.parent if keep else Path(tempfile.gettempdir())
    with drafts.folder_for(target, parent) as scratch:
        yield scratch / target.name
        if keep:
            _commit(scratch, target)
    if keep:
        drafts.remove_abandoned(target)


def _commit(scratch: Path, target: Path) -> None:
    for written in scratch.rglob("*"):
        _sync(written)
        _copy_access(target.parent / written.relative_to(scratch), written)
    # Keras splits large weights into shards, whose index must come last.
    for draft in sorted(scratch.iterdir(), key=lambda draft: draft.name == target.name):
        _move(draft, target.with_name(draft.name))


def _copy_access(old: Path, new: Path) -> None:
    if old.exists() and old.is_dir() == new.is_dir():
        if os.name == "posix":
            for owner, group in ((-1, old.stat().st_gid), (old.stat().st_uid, -1)):
                with contextlib.suppress(OSError):  # only root gives a file away
                    os.chown(new, owner, group)
        # A share that gives all its files one mode may refuse to set even that.
        if stat.S_IMODE(old.stat().st_mode) != stat.S_IMODE(new.stat().st_mode):
            shutil.copymode(old, new)


def _move(draft: Path, target: Path) -> None:
    if not target.exists() or not (draft.is_dir() or target.is_dir()):
        draft.replace(target)
    elif draft.is_dir() != target.is_dir():
        kind = "folder" if target.is_dir() else "file"
        raise FileExistsError(f"{target} is a {kind}, so it was left as it is.")
    elif all((draft / old.relative_to(target)).exists() for old in target.rglob("*")):
        # A folder cannot be renamed over another, so the old one steps aside first.
        aside = draft.with_name(shortened(f"{draft.name}.old"))
        try:
            target.rename(aside)
            draft.rename(target)
        finally:
            if not target.exists():
                aside.rename(target)
    else:
        for entry in list(draft.iterdir()):
            _move(entry, target / entry.name)
    _sync(target.parent)  # or a power cut could undo the rename


def _sync(path: Path) -> None:
    """Windows and many network shares cannot sync a folder, and some not even a file."""
    try:
        descriptor = os.open(path, os.O_RDONLY if os.name == "posix" else os.O_RDWR)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
    except OSError as error:
        if not path.is_dir() and error.errno not in _UNSUPPORTED:
            raise


@contextlib.contextmanager
def reading_archive(path: PathLike, marker: str) -> Iterator[zipfile.ZipFile]:
    """Opens a zip file that holds `marker`. Damage of any kind is a `ValueError`."""
    what = _ARCHIVES[marker][0]
    if (local(path) / "saved_model.pb").exists():
        raise ValueError(f"{path} is a SavedModel. Open it with tf.saved_model.load.")
    damaged = f"{path} is not a kvae {what}, or it is cut off or damaged."
    with Path(path).open("rb") as file:
        try:
            archive = zipfile.ZipFile(file)
            _require_whole(archive)
        except _DAMAGED_DIRECTORY as error:
            raise ValueError(damaged) from error
        kinds = _kinds(path)
        if marker not in kinds:
            hints = [" It is a {}: open it with {}.".format(*_ARCHIVES[kind]) for kind in kinds]
            raise ValueError(f"{path} is not a kvae {what}." + "".join(hints))
        try:
            yield archive
        except _DAMAGE as error:
            raise ValueError(damaged) from error


def _require_whole(archive: zipfile.ZipFile) -> None:
    """Reads every member, which checks its name and its checksum. A directory has no checksum."""
    for entry in archive.infolist():
        if _DIRECTORY_ENTRY in entry.comment + entry.extra:
            raise zipfile.BadZipFile(f"A wrong length hides the entries after {entry.filename}.")
        size = 0
        with archive.open(entry) as member:
            for block in iter(functools.partial(member.read, 2**20), b""):
                size += len(block)
        if size != entry.file_size:
            raise zipfile.BadZipFile(f"{entry.filename} has another size than its entry says.")


@contextlib.contextmanager
def replacing_keras(path: PathLike, *, keep: bool, overwrite: bool) -> Iterator[Path]:
    """`replacing` for a Keras model. Unzipped, its files must not land on others of their names."""
    folder = local(path)
    refuse_hdf5(folder)
    if keep and not (folder / "model.weights.h5").exists():
        for name in ("config.json", "metadata.json"):
            if (folder / name).exists():
                raise FileExistsError(
                    f"{folder / name} is not a Keras model's, so it was left as it is. "
                    "Save to another folder."
                )
    with replacing(path, keep=keep, overwrite=overwrite) as draft:
        yield draft


def refuse_hdf5(path: PathLike) -> None:
    if Path(path).suffix in (".h5", ".hdf5"):
        raise ValueError(
            f"Keras's old HDF5 format cannot hold a kvae model. Received: {path}. Use a name that "
            "ends in .keras or, for the weights alone, `save_weights` and .weights.h5."
        )


class NewerFormatError(ValueError):
    """A file comes from a later release."""


def check_version(saved: int, known: int) -> None:
    if saved > known:
        raise NewerFormatError(
            f"This file has format {saved}, from a newer kvae; this one reads up to format "
            f"{known}. Upgrade kvae."
        )


def _kinds(path: PathLike) -> list[str]:
    with (
        Path(path).open("rb") as file,
        contextlib.suppress(*_DAMAGED_DIRECTORY),
        zipfile.ZipFile(file) as archive,
    ):
        markers = [name for name in archive.namelist() if name in _ARCHIVES]
        return [name for name in markers if _ARCHIVES[name][2] in archive.read(name)]
    return []


def marker_of(model: PathLike) -> str:
    """The entry that marks its kind."""
    kinds = _kinds(model)
    if not kinds:
        raise ValueError(f"{model} is not a kvae model, or it is cut off or damaged.")
    return kinds[0]
