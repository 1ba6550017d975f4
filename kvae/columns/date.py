"""The column of dates and times."""

import dataclasses
import datetime
from collections.abc import Sequence

import numpy as np
import pandas as pd
import pyarrow as pa

from kvae.base.text import printable
from kvae.columns import integers
from kvae.columns.base import Column
from kvae.columns.number import Number


@dataclasses.dataclass
class Date(Number):
    """Modelled as the time since 1970 on the column's own clock.

    Attributes:
        zone: The time zone, if there is one.
        form: For a column of Python's objects: "date" or "datetime".
        clock: The zone of that clock, if it is not the column's own.
    """

    kind = "date"
    is_time = True
    zone: str | None = None
    form: str | None = None
    clock: str | None = None

    def _adopt(self, series: pd.Series, values: pd.Series) -> None:
        self.zone = _zone(values)
        if (self.zone or "").startswith("tz"):  # dateutil's, which have no name to save
            problem = f"Column {series.name!r} has the time zone {printable(self.zone)}."
            remedy = "Give it one by name, as in .dt.tz_convert('Europe/Paris')."
            raise ValueError(f"{problem} {remedy}")
        if isinstance(series.dtype, pd.PeriodDtype):
            self.dtype = str(series.dtype)
        elif series.dtype.kind != "M" and not self.text_dtype:
            self.form = "date" if type(series.dropna().iloc[0]) is datetime.date else "datetime"
            self.dtype = "object"
        elif isinstance(values.dtype, pd.DatetimeTZDtype):
            self.dtype = f"datetime64[{values.dtype.unit}, {self.zone}]"

    def _is_written(self, series: pd.Series) -> bool:
        is_digits = series.dtype.kind in "iuf" and series.notna().any()  # as 20240119 is
        return is_digits or super()._is_written(series)

    def _numbers(self, series: pd.Series) -> np.ndarray:
        wall = self._wall_clock(series)
        return integers.nanoseconds(wall) if self.exact else _seconds(wall)

    def instants(self, series: pd.Series) -> tuple[np.ndarray, np.ndarray]:
        """Seconds since 1970: in UTC, and on the column's own clock."""
        times = _native(self._read(series)[0])
        wall = self._wall_clock(times)
        if not self.zone:
            return _seconds(wall), _seconds(wall)
        times = times if times.dt.tz else _in_zone(wall, self.zone)
        return _seconds(times.dt.tz_convert(None)), _seconds(wall)

    def _values(self, numbers: np.ndarray) -> pd.Series:
        if self.exact:
            times = integers.times(numbers, "datetime64")
        else:
            times = pd.Series((numbers * 1e6).round().astype("int64").view("datetime64[us]"))
        if self.zone:
            times = _in_zone(times, self.clock or self.zone).dt.tz_convert(self.zone)
        if self.text_dtype:
            return times
        return (times.dt.date if self.form == "date" else times).astype(self.dtype)

    def _outgrows_floats(self, series: pd.Series) -> bool:
        wall = self._wall_clock(series)
        return bool(wall.dt.nanosecond.any()) or integers.too_fine_for_seconds(wall)

    def _wall_clock(self, times: pd.Series) -> pd.Series:
        times = _native(times)
        if not times.dt.tz and self.zone and self.clock:
            times = _in_zone(times, self.zone)
        if times.dt.tz and self.zone:
            times = times.dt.tz_convert(self.clock or self.zone)
        return times.dt.tz_localize(None)

    def clock_shifts(self) -> tuple[np.ndarray, np.ndarray]:
        """From which seconds on its own clock the `clock` is ahead of that, and by how many."""
        own = pd.Series(pd.date_range("1900", "2100", freq="30min", unit="s"))
        ahead = _seconds(self._wall_clock(own)) - (seconds := _seconds(own))
        changes = np.flatnonzero(np.diff(ahead, prepend=np.inf))
        return np.append(-np.inf, seconds[changes[1:]]), ahead[changes]


def share_a_clock(columns: Sequence[Column]) -> None:
    """Puts all columns that have a zone on one clock, so that rules compare instants.

    That is the clock of a column of whole days, whose samples then stay at midnight, or else UTC.
    """
    zoned = [column for column in columns if isinstance(column, Date) and column.zone]
    daily = (c.zone for c in zoned if not c.exact and c.levels.step % 86_400 == 0)
    clock = next(daily, "UTC")
    for column in zoned if zoned[1:] else ():
        column.clock = None if column.zone == clock else clock


def _in_zone(times: pd.Series, zone: str) -> pd.Series:
    summer = np.ones(len(times), bool)
    return times.dt.tz_localize(zone, ambiguous=summer, nonexistent="shift_forward")


def _seconds(times: pd.Series) -> np.ndarray:
    return (times.to_numpy("datetime64[us]") - np.datetime64(0, "us")) / np.timedelta64(1, "s")


def _zone(times: pd.Series) -> str | None:
    """The name of the time zone. A fixed offset gets Python's name, as libraries differ."""
    zone = _native(times).dt.tz
    if zone is None:
        return None
    named = getattr(zone, "key", None) or getattr(zone, "zone", None)
    offset = zone.utcoffset(None)
    return str(zone if named or offset is None else datetime.timezone(offset))


def _native(times: pd.Series) -> pd.Series:
    """`times` in a dtype whose zones `.dt` gets right."""
    if isinstance(times.dtype, pd.ArrowDtype):
        return pa.array(times).to_pandas(date_as_object=False).set_axis(times.index)
    return times
