"""When each row of a log was taken: by a column, by the index, or by its place."""

import dataclasses
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from kvae.base.text import matches, printable
from kvae.columns import Date, Number, Schema
from kvae.columns.frames import ordinary
from kvae.columns.notation import dates
from kvae.columns.sharing import shared_levels
from kvae.tables.rules.kinds import DAY

TICKS = 1024  # in a step. Whole ticks make a look-up exact, wherever a piece of a log begins
MONTH = 30.44 * DAY
MOST_STEPS = 2**40


class Times(NamedTuple):
    """In seconds since 1970, or in a numeric column's own unit."""

    instants: np.ndarray
    wall: np.ndarray  # as the local clock shows them


def find(table: pd.DataFrame, name: Any) -> pd.Series:
    """The column or index level of that `name`."""
    if spelled := matches([name], table.columns):
        return ordinary(table[spelled[name]])
    if name in table.index.names:
        return pd.Series(table.index.get_level_values(name), table.index, name=name)
    known = ", ".join(map(printable, table.columns[:20]))
    raise ValueError(f"There is no column {name!r}. The table has: {known}")


@dataclasses.dataclass
class Clock:
    """Attributes:
    column: What reads the times, or None if rows are simply taken in their order.
    indexed: Whether they are the table's index.
    step: The usual time from one row to the next.
    origin: The instant from which ticks are counted.
    """

    column: Number | None
    indexed: bool = False
    step: float = 1.0
    origin: float = 0.0

    @classmethod
    def of(cls, table: pd.DataFrame, name: Any) -> Self:
        """Its step is left for `learn`."""
        if name is None and not isinstance(table.index, pd.DatetimeIndex | pd.PeriodIndex):
            return cls(None)
        cells = _cells(table, name, indexed=name is None)
        is_number = cells.dtype.kind in "iufm" and not dates.could_be(cells)
        column = (Number if is_number else Date).fit(cells)
        times = column.numbers(cells)
        levels = shared_levels(type(column.levels), times, np.arange(len(times)))
        return cls(dataclasses.replace(column, levels=levels or column.levels), name is None)

    def learn(self, times: Times, streams: np.ndarray) -> None:
        order = np.lexsort([times.instants, streams])
        gaps = np.diff(times.instants[order])[np.diff(streams[order]) == 0]
        if not (gaps > 0).any():
            raise ValueError("All rows have the same time. Name another column, or none.")
        # The mean of the usual gaps is not thrown by jitter, and rounding it restores a round step.
        median = float(np.quantile(gaps[gaps > 0], 0.5, method="lower"))
        typical = gaps[abs(gaps - median) < median / 2]
        exact = np.mean(abs(typical - median) < 1e-3 * median) > 0.9
        self.step = float(f"{median:.6g}" if exact else f"{typical.mean():.3g}")
        self.origin = float(times.instants.min())

    @property
    def name(self) -> Any:
        return None if self.column is None else self.column.name

    def read(self, table: pd.DataFrame, streams: np.ndarray) -> Times:
        if self.column is None:
            places = pd.Series(streams).groupby(streams).cumcount().to_numpy("float64")
            return Times(places, places)
        cells = _cells(table, self.name, self.indexed)
        if isinstance(self.column, Date):
            return Times(*self.column.instants(cells))
        numbers = self.column.floats(cells)
        return Times(numbers, numbers)

    def ticks(self, seconds: np.ndarray) -> np.ndarray:
        steps = (seconds - self.origin) / self.step
        if (abs(steps) > MOST_STEPS).any():
            raise ValueError(f"A time lies over {MOST_STEPS:.0e} steps from the training rows.")
        return np.rint(steps * TICKS).astype("int64")

    def labels(self, instants: np.ndarray) -> pd.Index:
        """`instants` as the user would write them."""
        if isinstance(self.column, Date):
            times = pd.DatetimeIndex((instants * 1e6).round().astype("int64").view("M8[us]"))
            zone = self.column.zone
            return (times.tz_localize("UTC").tz_convert(zone) if zone else times).rename(self.name)
        if self.column is not None and self.column.is_time:
            return pd.to_timedelta(instants, "s").rename(self.name)
        whole = self.step % 1 == 0 and (instants % 1 == 0).all()
        return pd.Index(instants.astype("int64") if whole else instants, name=self.name)

    def after(self, instant: float, steps: int) -> Times:
        """The next `steps` times. Days and months go by the calendar, and not by their length."""
        instants = instant + self.step * np.arange(1, steps + 1)
        if not isinstance(self.column, Date):
            return Times(instants, instants)
        times, months = self.labels(instants), round(self.step / MONTH)
        last = self.labels(np.array([instant]))[0]
        if months and abs(self.step / months - MONTH) < 1.5 * DAY:
            times = [last + pd.DateOffset(months=months * n) for n in range(1, steps + 1)]
            if last.is_month_end:
                times = [time + pd.offsets.MonthEnd(0) for time in times]
        elif self.step % DAY == 0:
            times = last.tz_localize(None) + pd.to_timedelta(instants - instant, "s")
        return Times(*self.column.instants(pd.Series(times)))

    def describe(self) -> str:
        if self.column is None:
            return "one row"
        return str(pd.Timedelta(self.step, "s")) if self.column.is_time else f"{self.step:g}"

    def to_json(self) -> dict[str, Any]:
        return {**vars(self), "column": self.column and Schema([self.column], {}).to_json()}

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> Self:
        column = saved["column"] and Schema.from_json(saved["column"]).columns[0]
        return cls(**{**saved, "column": column})


def _cells(table: pd.DataFrame, name: Any, indexed: bool) -> pd.Series:
    """The times as the table holds them. None may be missing."""
    if indexed and isinstance(index := table.index, pd.DatetimeIndex | pd.PeriodIndex):
        cells = pd.Series(index, name="time" if index.name is None else index.name)
    else:
        cells = find(table, name)
    if cells.isna().any():
        row = printable(f"{cells.index.name or 'row'} {cells.index[cells.isna().argmax()]}")
        raise ValueError(f"The time {cells.name!r} is missing in {row}. Fill it in, or drop it.")
    return cells.dt.to_timestamp() if isinstance(cells.dtype, pd.PeriodDtype) else cells
