"""Images as a viewer shows them: whole, upright, on a background, and each page an example."""

import itertools
import math
import shutil
import tempfile
import warnings
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from PIL import Image, ImageOps

from kvae.base.text import file_name
from kvae.io import arrays, decoding
from kvae.io.decoding import GREY, RAW, SUFFIXES, Page

_MODES = {(): "L", (1,): "L", (2,): "LA", (3,): "RGB", (4,): "RGBA"}  # by the axis of channels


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
    images = [p for p in files if p.suffix.lower() in SUFFIXES or decoding.is_image(p)]
    developed = {path.with_suffix("") for path in images if path.suffix.lower() not in RAW}
    return [p for p in images if p.suffix.lower() not in RAW or p.with_suffix("") not in developed]


class Pages:
    """The pages of `files`, which lie in `root`. A damaged file is left out, with a warning.

    Attributes:
        background: The colour behind what is transparent. By default white.
        index: The file of each page, and its number if any file has several.
    """

    def __init__(
        self, root: Path, files: Sequence[Path], target: Target, background: str | None
    ) -> None:
        self.target = target
        self.background = background
        self.pages = self._survey(files)
        self._all = [(path, page) for path, pages in self.pages.items() for page in pages]
        rows = [
            (file_name(path.relative_to(root)), number)
            for path, pages in self.pages.items()
            for number in range(1, len(pages) + 1)
        ]
        self.files = list(self.pages)
        index = pd.DataFrame(rows, columns=["file", "page"])
        self.index = index if len(index) > len(self.files) else index[["file"]]

    def __len__(self) -> int:
        return len(self._all)

    @property
    def sizes(self) -> list[tuple[int, int]]:
        """Each page's two sides, as its file holds them."""
        return [page.size for _, page in self._all]

    @property
    def is_grey(self) -> bool:
        return all(page.mode in GREY for _, page in self._all)

    def take(self, numbers: Iterable[int]) -> Iterator[np.ndarray]:
        """Pages at their own sizes: [H, W] if grey, or else [H, W, 3]. In order it is fastest."""
        chosen = (self._all[number] for number in numbers)
        for path, pairs in itertools.groupby(chosen, key=lambda pair: pair[0]):
            for picture in decoding.decode(path, (page for _, page in pairs)):
                flat = self._flattened(path, picture)
                yield np.asarray(flat.convert("L" if flat.mode in GREY else "RGB"))

    def names(self) -> list[str]:
        """Each page's file and, after a full stop, any number."""
        return self.index.astype(str).agg(".".join, axis=1).tolist()

    def files_and_numbers(self) -> list[tuple[str, int | None]]:
        """Each page's file, and its number if that file has several."""
        numbers = self.index.groupby("file").cumcount() + 1
        has_several = self.index.file.duplicated(keep=False)
        rows = zip(self.index.file, numbers, has_several, strict=True)
        return [(file, number if several else None) for file, number, several in rows]

    def _survey(self, files: Sequence[Path]) -> dict[Path, list[Page]]:
        """The pages of each sound file."""
        pages = {}
        errors = []
        for path in files:
            try:
                pages[path] = decoding.survey(path)
            except ValueError as error:
                errors.append(error)
                continue
            first = pages[path][0]
            values = math.prod(self.target.size or first.size) * Image.getmodebands(first.mode)
            if any(page.is_deep for page in pages[path]):
                raise ValueError(f"{path} has over 8 bits a channel. Save it with 8, or as .npy.")
            if values > self.target.most_values:
                limit = f"a model of more than {self.target.most_values:,} would not fit in memory"
                remedy = "Pass --size, such as 64."
                raise ValueError(f"{path} has {values:,} values, and {limit}. {remedy}")
        if not pages:
            raise errors[0]
        for reason in errors:
            warnings.warn(f"{reason} It is left out.", stacklevel=2)
        return pages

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
        shape = target.shape
        if shape and (len(shape) < 2 or shape[2:] not in _MODES):
            raise ValueError(f"This model takes examples of shape {shape}, which are no images.")
        if shape and target.size and target.size != shape[:2]:
            raise ValueError(f"This model takes images of {shape[1]}x{shape[0]}. Change --size.")
        super().__init__(root, files, target, background)
        if shape is None:
            first = self.files[0]
            height, width = (
                target.size or next(decoding.decode(first, self.pages[first])).size[::-1]
            )
            shape = (height, width) if self.is_grey else (height, width, 3)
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
        mode = _MODES[self.shape[2:]]
        size = (self.shape[1], self.shape[0])
        for page in decoding.decode(path, self.pages[path], self.target.size and 2 * max(size)):
            if page.size != size and not self.target.size:
                remedy = f"Resize it, or pass --size {size[0]}x{size[1]}."
                raise ValueError(f"{path} has size {page.size}, and not {size}. {remedy}")
            page = page if "A" in mode else self._flattened(path, page)
            if "L" in mode and page.mode != "L" and np.ptp(np.array(page.convert("RGB")), 2).any():
                raise ValueError(f"{path} is in colour, and the model takes grey images.")
            page = page.convert(mode)
            page = ImageOps.fit(page, size) if self.target.crop else page.resize(size)
            yield np.asarray(page).reshape(self.shape)
