"""Images as a viewer shows them: whole, upright, on a background, and each page an example."""

import contextlib
import itertools
import math
import re
import shutil
import tempfile
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from PIL import Image, ImageOps, ImageSequence

from kvae.io import arrays

# Pillow knows these, but cannot decode them without another program.
_FOREIGN = {"BUFR", "EPS", "GRIB", "HDF5", "MPEG", "WMF"}
_NAMED = Image.registered_extensions()
_FORMATS = [name for name in Image.ID if name not in _FOREIGN]
_WITH_SIGNATURE = [name for name in _FORMATS if Image.OPEN[name][1]]
_RAW = (".heic", ".heif", ".dng", ".cr2", ".cr3", ".nef", ".arw", ".raf", ".orf", ".rw2")
SUFFIXES = (*(suffix for suffix, name in _NAMED.items() if name in _FORMATS), ".mpo", *_RAW)
_MODES = {(): "L", (1,): "L", (2,): "LA", (3,): "RGB", (4,): "RGBA"}  # by the axis of channels
_GREY = {"1", "L", "LA"}
_DEEP = re.compile(r";16[BLN]|'ppm.*', \d{4,}\)")  # the decoders that cut 16-bit colour to 8 bits
_TURNS = dict(enumerate(map(Image.Transpose, (0, 3, 1, 5, 4, 6, 2)), 2))  # by EXIF's orientation


class Target(NamedTuple):
    """What a model wants of images.

    Attributes:
        shape: Of its examples. Without one they are grey if every image is, or else RGB.
        size: The height and width to which each page is resized.
        crop: Whether the middle is cut out to that shape first.
        most_values: In one example.
    """

    shape: tuple[int, ...] | None = None
    size: tuple[int, int] | None = None
    crop: bool = False
    most_values: float = math.inf


def among(files: Sequence[Path]) -> list[Path]:
    """The images, by name or by content. A raw file gives way to its developed copy."""
    images = [path for path in files if path.suffix.lower() in SUFFIXES or _is_image(path)]
    developed = {path.with_suffix("") for path in images if path.suffix.lower() not in _RAW}
    return [p for p in images if p.suffix.lower() not in _RAW or p.with_suffix("") not in developed]


def _is_image(path: Path) -> bool:
    if path.is_file():
        with contextlib.suppress(ValueError), _opened(path, _WITH_SIGNATURE):
            return True
    return False


class Pages:
    """The pages of `files`, which lie in `root`. A damaged file is left out, with a warning.

    Attributes:
        background: The colour behind what is transparent. By default white.
        index: The file of each page, and its number if any file has several.
    """

    def __init__(
        self, root: Path, files: Sequence[Path], target: Target, background: str | None
    ) -> None:
        self.target, self.background = target, background
        self.modes = self._survey(files)
        self._pages = [(path, n) for path, modes in self.modes.items() for n in range(len(modes))]
        rows = [(str(path.relative_to(root)), n + 1) for path, n in self._pages]
        self.files, index = list(self.modes), pd.DataFrame(rows, columns=["file", "page"])
        self.index = index if len(index) > len(self.files) else index[["file"]]

    def __len__(self) -> int:
        return len(self._pages)

    def __getitem__(self, number: int) -> np.ndarray:
        """A page at its own size: [H, W] if it is grey, or else [H, W, 3]."""
        path, place = self._pages[number]
        page = self._flattened(path, next(_decoded(path, None, place)))
        return np.asarray(page.convert("L" if page.mode in _GREY else "RGB"))

    def names(self) -> list[str]:
        """Each page's file and, after a full stop, any number."""
        return self.index.astype(str).agg(".".join, axis=1).tolist()

    def _survey(self, files: Sequence[Path]) -> dict[Path, list[str]]:
        """The mode of each page of each sound file. Only decoding shows that one is damaged."""
        modes, errors = {}, []
        for path in files:
            try:
                with _opened(path) as image:
                    is_deep = image.mode[0] in "IF" or _DEEP.search(str(getattr(image, "tile", "")))
                    values = math.prod(self.target.size or image.size) * len(image.getbands())
                modes[path] = [page.mode for page in _decoded(path, 1)]
            except ValueError as error:
                errors.append(error)
                continue
            if is_deep:
                raise ValueError(f"{path} has over 8 bits a channel. Save it with 8, or as .npy.")
            if values > self.target.most_values:
                limit = f"a model of more than {self.target.most_values:,} would not fit in memory"
                remedy = "Pass --size, such as 64."
                raise ValueError(f"{path} has {values:,} values, and {limit}. {remedy}")
        if not modes:
            raise errors[0]
        for reason in errors:
            warnings.warn(f"{reason} It is left out.", stacklevel=2)
        return modes

    def _flattened(self, path: Path, page: Image.Image) -> Image.Image:
        if not page.has_transparency_data:
            return page
        page = page.convert("RGBA")
        flat = Image.alpha_composite(Image.new("RGBA", page.size, self.background or "white"), page)
        drawn = np.ptp(np.asarray(page.getchannel("A")))
        if drawn and not self.background and np.asarray(flat).min() == 255:
            remedy = (
                "Pass --background black, or white to take it as blank (in Python: background=)."
            )
            raise ValueError(f"{path} is white on a transparent ground. {remedy}")
        return flat


class Images(Pages):
    """Pages as the examples of a model, which all have one `shape`."""

    def __init__(
        self, root: Path, files: Sequence[Path], target: Target, background: str | None
    ) -> None:
        if (shape := target.shape) and (len(shape) < 2 or shape[2:] not in _MODES):
            raise ValueError(f"This model takes examples of shape {shape}, which are no images.")
        if shape and target.size and target.size != shape[:2]:
            raise ValueError(f"This model takes images of {shape[1]}x{shape[0]}. Change --size.")
        super().__init__(root, files, target, background)
        if shape is None:
            height, width = target.size or next(_decoded(self.files[0], None)).size[::-1]
            is_grey = set(itertools.chain(*self.modes.values())) <= _GREY
            shape = (height, width) if is_grey else (height, width, 3)
        self.shape = shape

    def classes(self) -> list[str | None]:
        """The name of the subfolder that holds each example, if one does."""
        return [path.parts[0] if path.parts[1:] else None for path in map(Path, self.index.file)]

    def chunks(self) -> Iterator[arrays.Examples]:
        examples = itertools.chain.from_iterable(map(self._examples, self.files))
        for span in arrays.spans(len(self.index), math.prod(self.shape)):
            rows = self.index[span].reset_index(drop=True)
            yield rows, np.stack(list(itertools.islice(examples, len(rows))))

    def spooled(self, folder: Path | None) -> np.ndarray:
        shape = (len(self.index), *self.shape)
        if math.prod(shape) > shutil.disk_usage(folder or tempfile.gettempdir()).free:
            raise ValueError(f"The disk has no room for images of {shape}. Pass a smaller --size.")
        with tempfile.TemporaryFile(dir=folder) as file:
            file.writelines(x.tobytes() for _, x in self.chunks())
            file.flush()
            return np.memmap(file, "uint8", "r", shape=shape)

    def _examples(self, path: Path) -> Iterator[np.ndarray]:
        mode, size = _MODES[self.shape[2:]], (self.shape[1], self.shape[0])
        for page in _decoded(path, self.target.size and 2 * max(size)):
            if page.size != size and not self.target.size:
                remedy = f"Resize it, or pass --size {size[0]}x{size[1]}."
                raise ValueError(f"{path} has size {page.size}, and not {size}. {remedy}")
            page = page if "A" in mode else self._flattened(path, page)
            if "L" in mode and page.mode != "L" and np.ptp(np.array(page.convert("RGB")), 2).any():
                raise ValueError(f"{path} is in colour, and the model takes grey images.")
            page = page.convert(mode)
            page = ImageOps.fit(page, size) if self.target.crop else page.resize(size)
            yield np.asarray(page).reshape(self.shape)


@contextlib.contextmanager
def _opened(path: Path, formats: list[str] = _FORMATS) -> Iterator[Image.Image]:
    """Pillow's decoders answer damage with every kind of error, and with warnings of their own."""
    try:
        if path.suffix.lower() in _RAW:
            raise ValueError("save it as JPEG")
        warnings.filterwarnings("ignore", module=r"PIL\.")
        with Image.open(path, formats=formats) as image:
            yield image
    except Exception as error:
        raise ValueError(f"{path} cannot be read as an image: {str(error).strip('.')}.") from error


def _decoded(path: Path, side: int | None, first: int = 0) -> Iterator[Image.Image]:
    """Each page, upright. A JPEG is decoded much faster if it need only be `side` pixels across."""
    with _opened(path) as image:
        image.draft(None, (side, side) if side else None)
        # The further pictures in a camera's JPEG are previews.
        pages = [image] if image.format == "MPO" else ImageSequence.Iterator(image)
        for page in itertools.islice(pages, first, None):
            upright = page.copy()
            turn = _TURNS.get(page.getexif().get(0x0112, 1))
            yield upright if turn is None else upright.transpose(turn)
