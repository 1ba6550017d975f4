"""Writing results a chunk at a time, into a file that appears whole or not at all."""

import itertools
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import parquet
from tqdm import tqdm

from kvae import files

FORMULA = "[=+@\t\r-]"  # how a cell starts if a spreadsheet would run it
TABLE_SUFFIXES = (".csv", ".tsv", ".parquet")


def require_suffix(path: Path, suffixes: tuple[str, ...]) -> None:
    if path.suffix.lower() not in suffixes:
        raise ValueError(f"The output's name must end in {' or '.join(suffixes)}. Received: {path}")


def write_table(chunks: Iterable[pd.DataFrame], path: Path, total: int | None = None) -> None:
    require_suffix(path, TABLE_SUFFIXES)
    counted = _with_progress((chunk.rename(columns=str) for chunk in chunks), total)
    first = next(counted)
    with files.replacing(path) as draft:
        if path.suffix.lower() == ".parquet":
            schema = pa.Schema.from_pandas(first, preserve_index=False)
            with parquet.ParquetWriter(draft, schema) as writer:
                for chunk in itertools.chain([first], counted):
                    writer.write_table(pa.Table.from_pandas(chunk, schema, preserve_index=False))
            return
        separator = "\t" if path.suffix.lower() == ".tsv" else ","
        with draft.open("w", encoding="utf-8", newline="") as file:
            for chunk in itertools.chain([first], counted):
                # With these line ends, a cell that holds either character is quoted.
                options = {"header": chunk is first, "index": False, "lineterminator": "\r\n"}
                _as_text(chunk).to_csv(file, sep=separator, **options)


def write_array(chunks: Iterable[np.ndarray], path: Path, total: int) -> None:
    require_suffix(path, (".npy",))
    with files.replacing(path) as draft, draft.open("wb") as file:
        for chunk in _with_progress(chunks, total):
            if not file.tell():
                header = np.lib.format.header_data_from_array_1_0(np.ascontiguousarray(chunk))
                np.lib.format.write_array_header_1_0(
                    file, {**header, "shape": (total, *chunk.shape[1:])}
                )
            file.write(chunk.tobytes())


def _with_progress(chunks: Iterable, total: int | None) -> Iterator:
    with tqdm(total=total, unit="rows", delay=2) as bar:
        for chunk in chunks:
            yield chunk
            bar.update(len(chunk))


def _as_text(chunk: pd.DataFrame) -> pd.DataFrame:
    """Puts an apostrophe before any text that a spreadsheet would run. Numbers stay as they are."""

    def guard(cells: pd.Series) -> pd.Series:
        text = cells.astype("string")
        runs = text.str.match(rf"\s*{FORMULA}") & pd.to_numeric(text, errors="coerce").isna()
        return text.mask(runs.fillna(False), "'" + text)

    guarded = chunk.apply(lambda cells: cells if cells.dtype.kind in "biufMm" else guard(cells))
    return guarded.set_axis(guard(chunk.columns.to_series()).tolist(), axis=1)
