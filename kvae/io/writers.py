"""Writing results a chunk at a time, into a file that appears whole or not at all."""

import itertools
import json
import tempfile
from collections.abc import Iterable, Iterator, Sized
from pathlib import Path
from typing import TypeVar

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import parquet
from tqdm import tqdm

from kvae.base import files
from kvae.io.arrow import common_schema, conform, described, frame
from kvae.io.cells import FORMULA
from kvae.io.chunks import Chunk

# A sign before digits, punctuation and at most a unit: an amount or a telephone number. It names
# no function and no other cell.
_HARMLESS = " *[+-][$€£¥₹0-9 .,'()/%\u00a0\u202f\u2019-]*(?:[0-9] ?[A-Za-z°][a-zCF]{0,8})? *"

Rows = TypeVar("Rows", bound=Sized)


def write_rows(results: Iterable[tuple[Chunk, pd.DataFrame]], path: Path) -> None:
    """Writes a file's own rows again. Beside each chunk is what `Chunk.rows` takes."""
    results = iter(results)
    first, result = next(results)
    as_text = path.suffix.lower() != ".parquet"
    again = itertools.chain([(first, result)], results)
    write_table((chunk.rows(rows, as_text) for chunk, rows in again), path, like=first)


def write_table(
    chunks: Iterable[pd.DataFrame], path: Path, total: int | None = None, like: Chunk | None = None
) -> None:
    """Writes CSV, TSV or Parquet, by the name of `path`.

    Args:
        like: A chunk of the file that the cells come from, whose separator or metadata they keep.
            A cell then gets an apostrophe only if a spreadsheet could do harm by running it.
    """
    counted = _with_progress((chunk.rename(columns=str) for chunk in chunks), total)
    with files.replacing(path) as draft:
        if path.suffix.lower() == ".parquet":
            return _write_parquet(counted, draft, like.schema if like else None)
        separator = ((like and like.parser.separator) or ",").replace("\t", ",")
        separator = "\t" if path.suffix.lower() == ".tsv" else separator
        marks = {n.decimal for n in like.parser.notations.values() if n.decimal} if like else set()
        decimal = "," if marks == {","} and separator != "," else "."
        with draft.open("w", encoding="utf-8", newline="") as file:
            for index, chunk in enumerate(counted):
                # With these line ends, a cell that holds either character is quoted.
                options = {"header": not index, "index": False, "lineterminator": "\r\n"}
                _guarded(chunk, bool(like)).to_csv(file, sep=separator, decimal=decimal, **options)


def write_array(chunks: Iterable[np.ndarray], path: Path, total: int) -> None:
    with files.replacing(path) as draft, draft.open("wb") as file:
        for chunk in _with_progress(chunks, total):
            if not file.tell():
                header = np.lib.format.header_data_from_array_1_0(np.ascontiguousarray(chunk))
                header["shape"] = (total, *chunk.shape[1:])
                np.lib.format.write_array_header_1_0(file, header)
            file.write(chunk.tobytes())


def _with_progress(chunks: Iterable[Rows], total: int | None) -> Iterator[Rows]:
    with tqdm(total=total, unit="rows", delay=2) as bar:
        for chunk in chunks:
            yield chunk
            bar.update(len(chunk))


def _write_parquet(chunks: Iterable[pd.DataFrame], path: Path, source: pa.Schema | None) -> None:
    """The chunks wait on disk, since the last may be the one that decides a column's type."""
    schemas = []
    with_gaps = set()
    with tempfile.TemporaryFile(dir=path.parent) as spool:
        for chunk in chunks:
            table = pa.table({name: _arrow(cells) for name, cells in chunk.items()})
            options = pa.ipc.IpcWriteOptions(compression="lz4")
            with pa.ipc.new_stream(spool, table.schema, options=options) as stream:
                stream.write_table(table)
            schemas.append(table.schema)
            with_gaps |= {name for name in table.column_names if table[name].null_count}
        schema = described(common_schema(schemas), source or pa.schema([]))
        # Unless it is told, pandas reads integers with gaps as floats.
        whole = [f for f in schema if f.name in with_gaps and pa.types.is_integer(f.type)]
        hints = pd.DataFrame({f.name: pd.Series(dtype=pd.ArrowDtype(f.type)) for f in whole})
        if whole and not schema.pandas_metadata:
            notes = pa.Schema.from_pandas(hints, preserve_index=False).metadata
            schema = schema.with_metadata((schema.metadata or {}) | notes)
        spool.seek(0)
        with path.open("wb") as file, parquet.ParquetWriter(file, schema) as writer:
            for _ in schemas:
                writer.write_table(conform(pa.ipc.open_stream(spool).read_all(), schema))


def _arrow(cells: pd.Series) -> pa.Array:
    try:
        column = pa.array(cells)
    except (pa.ArrowInvalid, pa.ArrowTypeError, OverflowError):  # mixed types, or huge integers
        return pa.array(cells.astype("string"))
    if isinstance(cells.dtype, pd.CategoricalDtype) and cells.cat.categories.dtype == "interval":
        return column.dictionary.take(column.indices)  # Parquet has no dictionaries of these
    return column


def _plain(table: pa.Table) -> pd.Series:
    """Its one column, with lists and records written out in full, and bytes in hexadecimal."""
    kind = table.schema.types[0]
    if pa.types.is_nested(kind) or "tensor" in getattr(kind, "extension_name", ""):
        cells = pd.Series(table[0].to_pylist(), dtype=object)
        return cells.map(lambda cell: json.dumps(cell, ensure_ascii=False, default=str), "ignore")
    cells = frame(table).iloc[:, 0]
    return cells.map(bytes.hex, "ignore") if pd.api.types.infer_dtype(cells) == "bytes" else cells


def _guarded(chunk: pd.DataFrame, kept: bool) -> pd.DataFrame:
    """Puts an apostrophe before any text that a spreadsheet would run. Numbers stay as they are."""

    def guard(cells: pd.Series) -> pd.Series:
        if isinstance(cells.dtype, pd.ArrowDtype):
            cells = _plain(pa.table({"cells": cells.array})).set_axis(cells.index)
        if cells.dtype.kind in "biufMm":
            return cells
        text = cells.astype("string")
        risky = text[text.str.match(FORMULA if kept else f"'*{FORMULA}", na=False)]
        if kept and len(risky):
            risky = risky[~risky.str.fullmatch(_HARMLESS)]
        if risky.empty:
            return text
        risky = risky[pd.to_numeric(risky.astype(object), errors="coerce").isna()]
        return text.mask(text.isin(risky), "'" + text)

    guarded = pd.concat([guard(cells) for _, cells in chunk.items()], axis=1)
    return guarded.set_axis(guard(pd.Series(chunk.columns)).tolist(), axis=1)
