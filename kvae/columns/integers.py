"""Cells as Python's integers, for the columns whose last digits a float would lose."""

import decimal
import numbers
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

FLOAT_LIMIT = 2**53  # from which float64 skips integers
NANOSECONDS = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}


def exactly(cell: Any) -> int | float:
    """A finite number or its text: as an integer if it is one, and otherwise as a float."""
    if isinstance(cell, numbers.Integral):
        return int(cell)
    number = decimal.Decimal(cell) if isinstance(cell, str | decimal.Decimal) else float(cell)
    return int(number) if number == int(number) else float(number)


def nanoseconds(times: pd.Series) -> np.ndarray:
    """Durations, or datetimes since 1970, with NaN for a gap."""
    ticks, size = _ticks(times)
    return np.where(times.isna(), np.nan, ticks.astype(object) * size)


def times(counts: np.ndarray, kind: str) -> pd.Series:
    """The `counts` of nanoseconds as "datetime64" or "timedelta64", in the finest unit to fit."""
    most = np.abs(counts).max(initial=0)
    unit = next((u for u in ("ns", "us", "ms") if most // NANOSECONDS[u] < 2**63), "s")
    return pd.Series((counts // NANOSECONDS[unit]).astype("int64").view(f"{kind}[{unit}]"))


def too_fine_for_seconds(times: pd.Series) -> bool:
    """Whether `times`, which have no gaps, have more digits than a float of seconds keeps."""
    ticks, size = _ticks(times)
    step = int(np.gcd.reduce(ticks)) * size
    unit = next(unit for unit in NANOSECONDS.values() if step % unit == 0)
    return int(np.abs(ticks).max()) * size // unit >= FLOAT_LIMIT // 2


def dtype_for(values: Sequence[float]) -> str | None:
    """The dtype of 64 bits that holds the integers `values`, if one does."""
    low = min(values)
    high = max(values)
    fitting = (t for t in ("int64", "uint64") if np.iinfo(t).min <= low <= high <= np.iinfo(t).max)
    return next(fitting, None)


def _ticks(times: pd.Series) -> tuple[np.ndarray, int]:
    """The int64 that stands for each time, and the nanoseconds in one."""
    array = pa.array(times).to_numpy(zero_copy_only=False)
    return array.view("int64"), NANOSECONDS[np.datetime_data(array.dtype)[0]]
