"""Tables, arrays and folders of images, a chunk at a time."""

import dataclasses
import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from PIL import Image, ImageOps
from pyarrow import parquet

from kvae.cli import delimited
from kvae.cli.cells import Parser
from kvae.tables.schema import Schema

IMAGE_SUFFIXES = {".png", ".jpg", ".jpeg", ".bmp", ".gif", ".tif", ".tiff", ".webp"}
CHUNK_VALUES = 2**23


@dataclasses.dataclass
class Data:
    """A file or folder, with the options that say how to read it."""

    path: Path
    separator: str | None
    decimal: str | None
    date_format: str | None
    missing: tuple[str, ...]
    header_line: int | None
    encoding: str
    key: str | None

    @property
    def is_table(self) -> bool:
        return not self.path.is_dir() and self.path.suffix.lower() not in (".npy", ".npz")

    def table(self, types: Mapping[str, str]) -> pd.DataFrame:
        """The whole table, so that every row has a say in the types."""
        whole = pd.concat(self._raw_chunks(), ignore_index=self._is_parquet)
        return whole if self._is_parquet else self._parser(types, None)(whole)

    def table_chunks(self, schema: Schema) -> Iterator[pd.DataFrame]:
        """The table, read with a model's types and under its columns' names."""
        parser = self._parser({}, schema)
        for chunk in self._raw_chunks():
            yield (chunk if self._is_parquet else parser(chunk)).rename(columns=schema.names)

    @property
    def _is_parquet(self) -> bool:
        return self.path.suffix.lower() in (".parquet", ".pq")

    def _parser(self, types: Mapping[str, str], schema: Schema | None) -> Parser:
        return Parser(types, schema, self.decimal, self.date_format, self.missing)

    def _raw_chunks(self) -> Iterator[pd.DataFrame]:
        if not self.is_table:
            raise ValueError(
                f"This is a table model, and {self.path} is no CSV, TSV or Parquet file."
            )
        if self.path.suffix.lower() in (".xls", ".xlsx", ".ods", ".json", ".zip", ".gz"):
            raise ValueError(f"{self.path} is no CSV, TSV or Parquet file. Save it as one.")
        if not self._is_parquet:
            yield from delimited.chunks(self.path, self.encoding, self.separator, self.header_line)
            return
        with parquet.ParquetFile(self.path) as file:
            if not file.metadata.num_rows:
                raise ValueError(f"{self.path} has no rows.")
            size = max(1, delimited.CHUNK_CELLS // file.metadata.num_columns)
            yield from map(_parquet_frame, file.iter_batches(size))

    def array(self) -> np.ndarray:
        """All the examples. A `.npy` file stays on disk."""
        if self.is_table:
            raise ValueError(f"This model takes .npy, .npz or a folder of images, not {self.path}.")
        if self.path.is_dir():
            return np.concatenate([x for _, x in self.array_chunks()])
        try:
            loaded = np.load(self.path, mmap_mode="r", allow_pickle=False)
            x = loaded if isinstance(loaded, np.ndarray) else loaded[self._key(loaded.files)]
        except (zipfile.BadZipFile, EOFError) as error:
            raise ValueError(f"{self.path} is cut off or is no NumPy file.") from error
        if x.dtype.kind not in "biuf" or x.ndim < 2 or not x.size:
            raise ValueError(
                f"{self.path} must hold rows of numbers. It holds {x.dtype} {x.shape}."
            )
        return x

    def _key(self, keys: list[str]) -> str:
        usual = keys if len(keys) == 1 else [key for key in keys if key in ("x", "X", "x_train")]
        if self.key in keys or (self.key is None and len(usual) == 1):
            return self.key or usual[0]
        raise ValueError(f"{self.path} holds the arrays {keys}. Choose one with --key.")

    def array_chunks(self) -> Iterator[tuple[pd.DataFrame, np.ndarray]]:
        """Examples, beside a frame that says which row or file each is."""
        if not self.path.is_dir():
            x = self.array()
            for span in _spans(len(x), x[0].size):
                yield pd.DataFrame({"row": range(len(x))[span]}), x[span]
            return
        paths = [
            path
            for path in sorted(self.path.rglob("*"))
            if path.suffix.lower() in IMAGE_SUFFIXES
            and not any(part.startswith(".") for part in path.relative_to(self.path).parts)
        ]
        if not paths:
            raise ValueError(f"{self.path} holds no images.")
        mode, size = _common_form(paths)
        for span in _spans(len(paths), size[0] * size[1] * len(mode)):
            names = [str(path.relative_to(self.path)) for path in paths[span]]
            yield (
                pd.DataFrame({"file": names}),
                np.stack([_pixels(p, mode, size) for p in paths[span]]),
            )


def _parquet_frame(batch: pa.RecordBatch) -> pd.DataFrame:
    """A named index becomes a column. Gaps neither turn integers into floats nor erase a type."""
    frame = batch.to_pandas(ignore_metadata=True)
    for field, column in zip(batch.schema, batch.columns, strict=True):
        erased = column.null_count == len(column) and frame[field.name].dtype == object
        if column.null_count and (pa.types.is_integer(field.type) or erased):
            frame[field.name] = pd.arrays.ArrowExtensionArray(column)
    return frame.loc[:, ~frame.columns.str.startswith("__index_level_")]


def _spans(count: int, values_each: int) -> Iterator[slice]:
    size = max(1, CHUNK_VALUES // values_each)
    return (slice(start, start + size) for start in range(0, count, size))


def _common_form(paths: list[Path]) -> tuple[str, tuple[int, int]]:
    """Grey if every image is, or else RGB; and the first image's size."""
    modes = set()
    for path in paths:
        with Image.open(path) as image:
            if image.mode.startswith(("I", "F")):
                raise ValueError(
                    f"{path} has over 8 bits a channel. Put such images in a .npy file."
                )
            modes.add(image.mode)
    with Image.open(paths[0]) as image:
        return "L" if modes <= {"1", "L", "LA"} else "RGB", ImageOps.exif_transpose(image).size


def _pixels(path: Path, mode: str, size: tuple[int, int]) -> np.ndarray:
    with Image.open(path) as image:
        upright = ImageOps.exif_transpose(image)
        if upright.size != size:
            raise ValueError(
                f"{path} has size {upright.size}, and the first image {size}. Resize them."
            )
        return np.asarray(upright.convert(mode))
