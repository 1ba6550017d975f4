"""A user's DataFrame, whatever its dtypes: checking it, reading its cells and filling its gaps."""

import contextlib
import datetime
import decimal
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from kvae.base.text import composed, plain

CAST_ERRORS = (TypeError, ValueError, OverflowError, NotImplementedError)


def check_frame(table: Any) -> None:
    if not isinstance(table, pd.DataFrame):
        raise TypeError(f"Expected a pandas DataFrame. Received: {type(table).__name__}")
    if table.columns.has_duplicates:
        twice = table.columns[table.columns.duplicated()][0]
        raise ValueError(f"Two columns are named {twice!r}. Rename one.")


def ordinary(series: pd.Series) -> pd.Series:
    """`series` in a dtype that the columns know, and with every kind of gap seen by `isna`."""
    if _is_wrapped(series.dtype):
        return _unwrapped(series)
    if isinstance(series.dtype, pd.SparseDtype):
        return series.sparse.to_dense()
    if series.dtype == object:
        gaps = np.array([cell is np.ma.masked for cell in series.to_numpy()], bool)
    elif series.dtype.kind == "f":  # nullable floats can hold NaN beside their own gaps
        gaps = np.isnan(series.to_numpy("float64", na_value=0))
    else:
        return series
    return series.mask(gaps) if gaps.any() else series


def spread_out(values: pd.Series, present: np.ndarray) -> pd.Series:
    """`values` with gaps where they are not `present`, in a dtype that keeps every digit."""
    if isinstance(values.dtype, np.dtype) and values.dtype.kind in "biu":
        values = values.convert_dtypes()
    return values[present].reindex(values.index)


def with_gaps_filled(series: pd.Series, values: pd.Series) -> pd.Series:
    """`values` are indexed by position. Keeps the dtype of `series`, if that can hold them."""
    filled = _filled(ordinary(series).copy(), values)
    with contextlib.suppress(*CAST_ERRORS):
        if _is_wrapped(series.dtype):
            cells = pa.array(filled).cast(series.dtype.pyarrow_dtype)
            return pd.Series(cells, series.index, series.dtype)
        if isinstance(series.dtype, pd.SparseDtype) and filled.dtype == series.dtype.subtype:
            return filled.astype(series.dtype)
    return filled


def _filled(series: pd.Series, values: pd.Series) -> pd.Series:
    gaps = np.isin(np.arange(len(series)), values.index)
    if isinstance(series.dtype, pd.CategoricalDtype):
        values = _spelled_as(series.cat.categories, values)
        known = set(series.cat.categories)
        new = [value for value in values.unique() if value not in known]
        if new:
            series = series.cat.add_categories(new)
    elif pd.api.types.infer_dtype(values.astype(object)) == "string":
        values = _spelled_as(series.dropna().unique(), values)
    with contextlib.suppress(*CAST_ERRORS):
        series[gaps] = _cast(_of_class(series, values), series.dtype).array
        return series
    series = series.astype(object)  # as when pandas has read an empty column of text as floats
    series[gaps] = values.array
    return series


def _of_class(series: pd.Series, values: pd.Series) -> pd.Series:
    """`values` as objects like those in `series`, if NumPy has no dtype for them."""
    content = pd.api.types.infer_dtype(series)
    if content == "decimal":
        places = -min((cell.as_tuple().exponent for cell in series.dropna()), default=-9)
        places = max(getattr(getattr(series.dtype, "pyarrow_dtype", None), "scale", places), 0)
        exact = map(decimal.Decimal, map(str, values))
        return pd.Series([decimal.Decimal(f"{value:.{places}f}") for value in exact], dtype=object)
    if content == "time":
        return values.astype(str).map(datetime.time.fromisoformat)
    return values.dt.date if content == "date" and values.dtype.kind == "M" else values


def _cast(values: pd.Series, dtype: Any) -> pd.Series:
    cast = values.astype(dtype)
    whole = pd.api.types.infer_dtype(values) == "integer"
    if whole and dtype.kind in "iuf" and cast.tolist() != values.tolist():
        raise OverflowError(f"{dtype} would change these integers.")
    return cast


def _spelled_as(labels: Any, values: pd.Series) -> pd.Series:
    """`values`, each replaced by the one of `labels` that it stands for, if there is one."""
    known = {spell(plain(label)): label for spell in (composed, plain) for label in labels}
    return pd.Series([known.get(v, known.get(composed(v), v)) for v in values], dtype=object)


def _is_wrapped(dtype: Any) -> bool:
    """Whether `dtype` is one of Arrow's that pandas can hold, but not work with."""
    arrow = getattr(dtype, "pyarrow_dtype", pa.null())
    from_pandas = getattr(arrow, "extension_name", "").startswith("pandas.")
    kinds = pa.types.is_dictionary, pa.types.is_interval, pa.types.is_string_view
    return from_pandas or pa.types.is_float16(arrow) or any(is_it(arrow) for is_it in kinds)


def _unwrapped(series: pd.Series) -> pd.Series:
    cells = pa.table({"cells": series.array})["cells"]
    if pa.types.is_interval(cells.type):  # months and days, for which pandas has no dtype
        return pd.Series(cells.to_pylist(), series.index, object, series.name)
    if pa.types.is_dictionary(cells.type) and any(c.dictionary.null_count for c in cells.chunks):
        cells = cells.cast(cells.type.value_type).dictionary_encode()
    return cells.to_pandas().set_axis(series.index).rename(series.name)
