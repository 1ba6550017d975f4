"""Chooses the reader for a file or folder."""

import functools
import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from kvae.base import files
from kvae.columns import Column
from kvae.io import arrays, arrow, excel, folders, images, parquet, text
from kvae.io.cells import Parser
from kvae.io.chunks import Chunk
from kvae.io.layout import Layout
from kvae.io.options import Options
from kvae.io.totals import Totals


def read(
    path: files.PathLike, types: Mapping[str, str] | None = None, **options: Any
) -> pd.DataFrame:
    """Reads a table as `kvae fit` does. An ambiguous cell raises a `ValueError` with the remedy.

    Args:
        path: A local CSV or TSV file, perhaps compressed; a workbook; or a Parquet file or folder.
        types: "number", "date", "category" or "ignore" for some columns. The rest are guessed.
        **options: The command's flags: `separator`, `decimal`, `date_format`, `missing` (one mark
            for a gap, or several), `header_line` (0 for none), `last_line`, `encoding` and `sheet`.

    Returns:
        The table. Its `attrs` tell a model that is fitted to it how each column was written.
    """
    mark = options.get("missing")
    if isinstance(mark, str):
        options["missing"] = (mark,)
    table = Data(files.local(path), Options(**options)).table(types or {})
    return table.reset_index(drop=True) if table.index.name == "line" else table


class Data:
    """A file or folder, with the options that say how to read it."""

    def __init__(self, path: Path, options: Options) -> None:
        self.path = path
        self.options = options

    @functools.cached_property
    def files(self) -> list[Path]:
        """Those that are read. Of a folder: its images or, if it has none, its Parquet files."""
        if not self.path.is_dir():
            return [self.path]
        paths = folders.walk(self.path)
        others = [path for path in paths if path.suffix.lower() not in parquet.SUFFIXES]
        chosen = images.among(others) or parquet.among(paths, self.path)
        if chosen:
            return chosen
        raise ValueError(f"{self.path} holds no images and no Parquet files.")

    def _is(self, suffixes: tuple[str, ...]) -> bool:
        return self.files[0].suffix.lower() in suffixes

    @property
    def is_table(self) -> bool:
        return not (self._is(arrays.SUFFIXES) or self.is_images)

    @property
    def is_images(self) -> bool:
        return not self._is(parquet.SUFFIXES) if self.path.is_dir() else self._is(images.SUFFIXES)

    # Tables

    def table(self, types: Mapping[str, str]) -> pd.DataFrame:
        """The whole table, so that every row has a say in the types."""
        return self.whole(types).named

    def whole(self, types: Mapping[str, str]) -> Chunk:
        (chunk,) = self._chunks(Parser(self.options, types), whole=True)
        return chunk

    def chunks(self, columns: Sequence[Column], whole: bool = False) -> Iterator[Chunk]:
        """The table, read as a model's `columns` were. With `whole` there is one chunk."""
        numbered = {str(c.name): c.name for c in columns if not isinstance(c.name, str)}
        for chunk in self._chunks(Parser(self.options, {}, columns), whole):
            chunk.values = chunk.values.rename(columns=numbered)
            yield chunk

    def _chunks(self, parser: Parser, whole: bool) -> Iterator[Chunk]:
        if not self.is_table:
            raise ValueError(f"This is a table model, and {self.path} is no {text.FORMATS} file.")
        return (self._parquet_chunks if self._is(parquet.SUFFIXES) else self._rows)(parser, whole)

    def _parquet_chunks(self, parser: Parser, whole: bool) -> Iterator[Chunk]:
        parser.source = "parquet"
        tables = parquet.tables(self.path, self.files)
        for table in [pa.concat_tables(tables)] if whole else tables:
            names = table.column_names
            raw = dict(zip(names, map(pd.arrays.ArrowExtensionArray, table.columns), strict=True))
            values = parser(arrow.frame(table), {})
            header = names
            index = f"{arrow.UNNAMED}0__"
            if index in names:  # which is not modelled
                values.index = pd.Index(values[index], name="index")
                header = ["index" if n == index and "index" not in names else n for n in names]
            yield Chunk(pd.DataFrame(raw), values, header, parser, table.schema)

    def _rows(self, parser: Parser, whole: bool) -> Iterator[Chunk]:
        options = self.options
        separator = None
        if self._is(excel.SUFFIXES):
            parser.source = "workbook"
            records = excel.records(self.path, options)
        else:
            parser.separator = options.separator or text.find_separator(self.path, options.encoding)
            separator = parser.separator or ","
            records = text.records(self.path, options.encoding, separator)
        last = options.last_line
        if last:
            records = itertools.takewhile(lambda record: record[0] <= last, records)
        layout = Layout(self.path, records, options.header_line, separator)
        totals = Totals(self.path, options.last_line)
        frames = layout.frames(totals.by_label(layout.body(), len(layout.names)))
        for raw in [pd.concat(frames)] if whole else frames:
            raw = raw if separator else excel.typed(raw)
            values = parser(raw, layout.units)
            totals.add(values)
            yield Chunk(raw, values, layout.header, parser)
        totals.by_value()

    # Arrays and images

    def array(self, target: images.Target, spool: Path | None = None) -> np.ndarray:
        """All the examples. Images are decoded into a nameless file in the folder `spool`."""
        if self.is_table:
            raise ValueError(f"This model takes .npy, .npz or a folder of images, not {self.path}.")
        if self.is_images:
            return self.pictures(target).spooled(spool)
        return arrays.load(self.path, self.options.key)

    def array_chunks(self, target: images.Target) -> tuple[int, Iterator[arrays.Examples]]:
        """How many examples there are, and chunks of them beside the row or file of each."""
        if self.is_images:
            pictures = self.pictures(target)
            return len(pictures.index), pictures.chunks()
        x = self.array(target)
        spans = arrays.spans(len(x), math.prod(x.shape[1:]))
        return len(x), ((pd.DataFrame({"row": range(len(x))[span]}), x[span]) for span in spans)

    def pictures(self, target: images.Target) -> images.Images:
        return images.Images(self._root, self.files, target, self.options.background)

    def photographs(self, background: str | None) -> images.Pages | np.ndarray:
        """Each at its own size."""
        if not self.path.exists():
            raise FileNotFoundError(f"{self.path} does not exist.")
        if self.is_images:
            return images.Pages(self._root, self.files, images.Target(), background)
        return self.array(images.Target())

    @property
    def _root(self) -> Path:
        return self.path if self.path.is_dir() else self.path.parent
