"""When each row of a log was taken: by a column, by the index, or by its place."""

import dataclasses
from collections.abc import Hashable
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
import tensorflow as tf

from kvae.base.text import matches, printable
from kvae.columns import Date, Number, Schema
from kvae.columns.frames import ordinary
from kvae.columns.notation import dates
from kvae.columns.sharing import shared_levels
from kvae.series.log import calendar
from kvae.series.log.calendar import Offset, OpeningHours

TICKS = 1024  # in a step. Whole ticks make a look-up exact, wherever a piece of a log begins
MAX_STEPS = 2**40


class Times(NamedTuple):
    """When some rows were taken, in seconds since 1970 or in a numeric column's own unit."""

    instants: np.ndarray
    wall: np.ndarray  # as the local clock shows them


def find_column(table: pd.DataFrame, name: Hashable) -> pd.Series:
    """The column or index level of that `name`."""
    spelled = matches([name], table.columns)
    if spelled:
        return ordinary(table[spelled[name]])
    levels = index_levels(table)
    if name in levels:
        return levels[name]
    known = ", ".join(map(printable, table.columns[:20]))
    raise ValueError(f"There is no column {name!r}. The table has: {known}")


def index_levels(table: pd.DataFrame) -> dict[Hashable, pd.Series]:
    """The levels of the index. One without a name is called as `reset_index` would call it."""
    names = [f"level_{n}" if name is None else name for n, name in enumerate(table.index.names)]
    return {
        name: pd.Series(table.index.get_level_values(n), table.index, name=name)
        for n, name in enumerate(names)
    }


def time_levels(table: pd.DataFrame) -> list[pd.Series]:
    """The levels of the index that hold dates or durations."""
    kinds = "datetime64", "datetime", "date", "period", "timedelta64", "timedelta"
    return [
        cells
        for cells in index_levels(table).values()
        if cells.dtype.kind in "mM"
        or pd.api.types.infer_dtype(cells) in kinds
        or (pd.api.types.is_string_dtype(cells) and len(cells) and dates.share(cells) == 1)
    ]


@dataclasses.dataclass
class Clock:
    """Reads the times of a log, and knows which times would follow them.

    Attributes:
        column: What reads the times, or None if rows are simply taken in their order.
        indexed: Whether they are in the table's index.
        step: The usual time from one row to the next.
        origin: The first instant of training.
        offset: What leads from one time to the next, if that is not a fixed length of time.
        utc_offset: The usual one in seconds, if the times have offsets and no named zone.
    """

    column: Number | None
    indexed: bool = False
    step: float = 1.0
    origin: float = 0.0
    offset: Offset | None = None
    hours: OpeningHours | None = None
    utc_offset: float | None = None

    @classmethod
    def from_table(cls, table: pd.DataFrame, name: Hashable) -> Self:
        """A clock for the column `name`, or the index. Its step and calendar wait for `learn`."""
        if name is None and not time_levels(table):
            return cls(None)
        cells = _cells(table, name, indexed=name is None)
        is_number = cells.dtype.kind in "iufm" and not dates.could_be(cells)
        column = (Number if is_number else Date).fit(cells)
        times = column.numbers(cells)
        levels = shared_levels(type(column.levels), times, np.arange(len(times)))
        column = dataclasses.replace(column, levels=levels or column.levels)
        clock = cls(column, indexed=name is None)
        if isinstance(column, Date) and (column.zone or "").startswith("UTC"):
            offsets = dates.offsets(cells).dropna()
            clock.utc_offset = float(offsets.median()) if len(offsets) else None
        return clock

    def learn(self, times: Times, streams: np.ndarray) -> None:
        """Sets the step, the origin and the calendar from the `times` of training."""
        order = np.lexsort([times.instants, streams])
        is_same_stream = np.diff(streams[order]) == 0
        gaps = np.diff(times.instants[order])[is_same_stream]
        is_date = isinstance(self.column, Date)
        gaps = gaps.round(6) if is_date else gaps  # a float holds no more of a date
        if not (gaps > 0).any():
            raise ValueError("All rows have the same time. Name another column, or none.")
        self.step = _step(gaps[gaps > 0], is_time=self.column is not None and self.column.is_time)
        self.origin = float(times.instants.min())
        if is_date:
            if self.step < calendar.WEEK:
                self.hours = OpeningHours.from_times(times.wall, gaps, self.step)
            if self.hours:
                self.step = self.hours.step
            else:
                rows = np.flatnonzero(streams == np.bincount(streams).argmax())
                instants, first = np.unique(times.instants[rows], return_index=True)
                self.offset = calendar.offset_of(instants, times.wall[rows[first]], self.step)

    @property
    def name(self) -> Hashable:
        return None if self.column is None else self.column.name

    def read(self, table: pd.DataFrame, streams: np.ndarray) -> Times:
        if self.column is None or not len(table):
            places = pd.Series(streams).groupby(streams).cumcount().to_numpy("float64")
            return Times(places, places)
        cells = _cells(table, self.name, self.indexed)
        if not isinstance(self.column, Date):
            numbers = self.column.floats(cells)
            return Times(numbers, numbers)
        instants, wall = self.column.instants(cells)
        if self.utc_offset is not None:
            # Within an hour, the clocks have changed. Beyond it, the time is told in another zone.
            offsets = dates.offsets(cells).to_numpy()
            is_local = abs(offsets - self.utc_offset) <= calendar.HOUR
            wall = instants + np.where(is_local, offsets, self.utc_offset)
        return Times(instants, wall)

    def steps(self, times: Times) -> tuple[tf.Tensor, tf.Tensor]:
        """For arrays or tensors: each time in steps, and by how many the local clock is ahead."""
        if self.hours:
            return self.hours.steps(tf.identity(times.wall)), 0 * times.wall
        steps = (times.instants - self.origin) / self.step
        ahead = (times.wall - times.instants) / self.step
        return steps, ahead

    def steps_in(self, period: float) -> int:
        return self.hours.steps_in(period) if self.hours else round(period / self.step)

    def labels(self, instants: np.ndarray) -> pd.Index:
        """`instants` as the user would write them."""
        if isinstance(self.column, Date):
            times = _as_dates(instants)
            zone = self.column.zone
            return (times.tz_localize("UTC").tz_convert(zone) if zone else times).rename(self.name)
        if self.column is not None and self.column.is_time:
            return pd.to_timedelta(instants, "s").rename(self.name)
        whole = self.step % 1 == 0 and (instants % 1 == 0).all()
        return pd.Index(instants.astype("int64") if whole else instants, name=self.name)

    def first(self) -> Times:
        """The first time of training."""
        return self._at(np.array([self.origin]), self.utc_offset)

    def after(self, instant: float, wall: float, count: int) -> Times:
        """The `count` times that the log would have after this one."""
        ahead = None if self.utc_offset is None else wall - instant
        if self.hours:
            walls = self.hours.after(wall, count + int(calendar.HOUR // self.step) + 1)
        elif self.offset:
            shift = calendar.OFFSETS[self.offset[0]](**self.offset[1])
            start = _as_dates(np.array([wall]))[0] + shift
            times = pd.date_range(start, periods=count + 2, freq=shift)
            walls = times.as_unit("us").asi8 / 1e6
            walls = walls[walls > wall + self.step / 2]  # a holiday may move a row
        else:
            return self._at(instant + self.step * np.arange(1, count + 1), ahead)
        if ahead is not None:
            return Times(walls[:count] - ahead, walls[:count])
        assert isinstance(self.column, Date)
        times = np.array(self.column.instants(pd.Series(_as_dates(walls))))
        # An hour that the clocks skip gives the instants of the next one.
        _, distinct = np.unique(times[0], return_index=True)
        return Times(*times[:, distinct[:count]])

    def _at(self, instants: np.ndarray, ahead: float | None) -> Times:
        if ahead is None and isinstance(self.column, Date):
            return Times(*self.column.instants(pd.Series(self.labels(instants))))
        return Times(instants, instants + (ahead or 0))

    def describe(self) -> str:
        if self.column is None:
            return "one row"
        if self.offset and "seconds" not in self.offset[1]:
            return str(calendar.OFFSETS[self.offset[0]](**self.offset[1])).strip("<>")
        step = str(self.step).removesuffix(".0")
        if self.column.is_time:
            step = str(pd.Timedelta(self.step, "s"))
        if self.hours:
            return f"{step}, open {np.mean(self.hours.is_open):.0%} of the time"
        return step

    def to_json(self) -> dict[str, Any]:
        column = self.column and Schema([self.column], {}).to_json()
        return {**vars(self), "column": column, "hours": self.hours and vars(self.hours)}

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> Self:
        column = saved["column"] and Schema.from_json(saved["column"]).columns[0]
        hours = OpeningHours(**saved["hours"]) if saved.get("hours") else None
        return cls(**{**saved, "column": column, "hours": hours})


def _step(gaps: np.ndarray, is_time: bool) -> float:
    """The roundest step within two standard errors of the mean of the usual `gaps`.

    So even gaps give their very length, and jitter or the noise of floats leaves a round step.
    """
    median = np.quantile(gaps, 0.5, method="lower")
    usual = gaps[abs(gaps - median) < median / 2]
    for jitter in (1e-3 * median, 0):
        is_even = abs(usual - median) <= jitter
        if is_even.mean() > 0.9:
            usual = usual[is_even]
    mean = float(usual.mean())
    margin = 2 * usual.std() / np.sqrt(len(usual)) + 4 * np.spacing(mean)
    units = (calendar.DAY, calendar.HOUR, calendar.MINUTE) if is_time else ()
    candidates = [round(mean / unit) * unit for unit in units]
    candidates += [float(f"{mean:.{decimals}e}") for decimals in range(17)]  # the last is exact
    return next(step for step in candidates if abs(step - mean) <= margin)


def _as_dates(seconds: np.ndarray) -> pd.DatetimeIndex:
    return pd.DatetimeIndex((seconds * 1e6).round().astype("int64").view("M8[us]"))


def _cells(table: pd.DataFrame, name: Hashable, indexed: bool) -> pd.Series:
    """The times as the table holds them. None may be missing."""
    levels = time_levels(table) if indexed else []
    if levels:
        if len(levels) > 1 and name not in table.index.names:
            names = [level.name for level in levels]
            raise ValueError(f"The index's levels {names} all hold times. Choose one with `time`.")
        cells = find_column(table, name) if len(levels) > 1 else levels[0]
        cells = cells if cells.name in table.index.names else cells.rename("time")
    else:
        cells = find_column(table, name)
    if cells.isna().any():
        row = printable(f"{cells.index.name or 'row'} {cells.index[cells.isna().argmax()]}")
        raise ValueError(f"The time {cells.name!r} is missing in {row}. Fill it in, or drop it.")
    if cells.dtype == object and pd.api.types.infer_dtype(cells) == "timedelta":
        return pd.to_timedelta(cells)
    return cells.dt.to_timestamp() if isinstance(cells.dtype, pd.PeriodDtype) else cells
