"""Folders with a file for each picture: its latents as `.npz`, or their decoding as `.png`.

Each file has a stamp that tells what it was made from. So a run can go on where another stopped,
and never replaces a file that it would not have written.
"""

import collections
import contextlib
import zipfile
import zlib
from collections.abc import Sequence
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import numpy as np
from PIL import Image, PngImagePlugin

from kvae.base import files
from kvae.io import folders

STAMP = "kvae_stamp"
_DAMAGE = ValueError, KeyError, OSError, EOFError, TypeError, zipfile.BadZipFile, zlib.error


class Stamp(NamedTuple):
    """Checksums of the weights that made a file, and of what they were given."""

    network: str
    source: str


class Latents(NamedTuple):
    z: np.ndarray  # [h, w, channels]
    picture_shape: tuple[int, ...] | None  # before any padding
    stamp: Stamp | None


def paths_for(pages: Sequence[tuple[str, int | None]], folder: Path, suffix: str) -> list[Path]:
    """A path for each file and number of a page. The old suffix goes, unless names then clash."""

    def name(file: PurePosixPath, number: int | None) -> str:
        return f"{file}{suffix}" if number is None else f"{file}.{number}{suffix}"

    short = [name(PurePosixPath(file).with_suffix(""), number) for file, number in pages]
    whole = [name(PurePosixPath(file), number) for file, number in pages]
    counts = collections.Counter(map(str.casefold, short))
    names = [a if counts[a.casefold()] == 1 else b for a, b in zip(short, whole, strict=True)]
    ((clash, count),) = collections.Counter(names).most_common(1)
    if count > 1:
        raise ValueError(f"Two files would both be written as {clash}. Rename one of them.")
    return [files.under(folder, each) for each in names]


def stamps_of(paths: Sequence[Path], network: str) -> dict[Path, Stamp]:
    """Those of the `paths` that exist. Any that `network` has not made is refused."""
    stamps = {}
    for path in filter(Path.exists, paths):
        stamp = _stamp_of(path)
        if stamp is None or stamp.network != network:
            raise FileExistsError(
                f"{path} was not written by this model, so it was left as it is. Choose another "
                "folder."
            )
        stamps[path] = stamp
    return stamps


def _stamp_of(path: Path) -> Stamp | None:
    with contextlib.suppress(*_DAMAGE):
        if path.suffix == ".png":
            with Image.open(path, formats=["PNG"]) as picture:
                return Stamp(*picture.info[STAMP].split())
        with np.load(path) as arrays:
            return Stamp(*arrays[STAMP].tolist())
    return None


def find(source: Path) -> dict[str, Path]:
    """One file of latents, or all those in a folder, by their names within it."""
    if not source.is_dir():
        return {source.name: source}
    paths = [path for path in folders.walk(source) if path.suffix.lower() == ".npz"]
    if not paths:
        raise ValueError(f"{source} holds no .npz files. `kvae encode` writes them.")
    return {path.relative_to(source).as_posix(): path for path in paths}


def write_latents(path: Path, latents: Latents) -> None:
    arrays = {"z": latents.z, "picture_shape": latents.picture_shape, STAMP: latents.stamp}
    with files.replacing(path) as draft:
        np.savez(draft, **arrays)  # type: ignore[arg-type]


def read_latents(path: Path, channels: int) -> Latents:
    """A file from elsewhere needs only its `z`."""
    try:
        with np.load(path) as arrays:
            z = arrays["z"].astype("float32")
            shape = tuple(map(int, arrays["picture_shape"])) if "picture_shape" in arrays else None
    except _DAMAGE as error:
        raise ValueError(f"{path} is cut off, or is no .npz file with the latents z.") from error
    if z.ndim != 3 or z.shape[-1] != channels or not np.isfinite(z).all():
        raise ValueError(
            f"This model takes finite latents of shape (height, width, {channels}). Received: "
            f"shape {z.shape} in {path}. Use the model that encoded it."
        )
    if shape is not None and len(shape) not in (2, 3):
        raise ValueError(f"{path} has the picture_shape {shape}, which is that of no picture.")
    return Latents(z, shape, _stamp_of(path))


def write_picture(
    path: Path, pixels: np.ndarray, shape: tuple[int, ...] | None, stamp: Stamp
) -> None:
    """Writes `pixels` from 0 to 255, cut to `shape`, and in grey if that has no colours."""
    height, width, *colours = shape or pixels.shape
    pixels = np.atleast_3d(pixels)[:height, :width]
    if colours in ([], [1]) or pixels.shape[-1] == 1:
        pixels = pixels.mean(-1)
    picture = Image.fromarray(pixels.round().clip(0, 255).astype("uint8"))
    texts = PngImagePlugin.PngInfo()
    texts.add_text(STAMP, " ".join(stamp))
    with files.replacing(path) as draft:
        picture.save(draft, "PNG", pnginfo=texts)
