"""A user's table as a log: rows in the order of time, and cells as channels of numbers."""

import dataclasses
import warnings
from collections.abc import Hashable, Mapping
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from kvae.base.limits import MIN_SUBJECTS
from kvae.base.text import matches
from kvae.columns import Category, Column, Date, Number, Schema
from kvae.columns.frames import check_frame, ordinary
from kvae.columns.sharing import shared_schema
from kvae.series.log.clock import MAX_STEPS, TICKS, Clock, Times, find_column, index_levels

MIN_ROWS = 50
MAX_LABELS = 32
MAX_CHANNELS = 128
APART = 2**32  # ticks between two machines, which is further than any look back
OVERLOAD = 1e6  # times a number's greatest reading in training, beyond which a reading overloads


class Log(NamedTuple):
    """Rows by machine and then by time. All machines lie on one line of `ticks`."""

    rows: np.ndarray  # [N], their places in the table
    machines: np.ndarray  # [N]. One past the last stands for all that training never showed
    streams: np.ndarray  # [N], like `machines`, but with a number for each new machine
    instants: np.ndarray  # [N]
    wall: np.ndarray  # [N]
    ticks: np.ndarray  # [N]
    shifts: np.ndarray  # [N], the ticks by which the local clock is ahead
    cells: np.ndarray  # [N, columns]: numbers, then the codes of categories. An overload is inf

    def take(self, index: Any) -> "Log":
        return Log(*(field[index] for field in self))

    def without_overloads(self) -> "Log":
        """The log with a gap for each overload, which says nothing of the true value."""
        return self._replace(cells=np.where(np.isinf(self.cells), np.nan, self.cells))

    @property
    def times(self) -> Times:
        return Times(self.instants, self.wall)

    def latest(self, count: int) -> np.ndarray:
        """The places of the table's last `count` rows: those that are not its history."""
        return np.flatnonzero(self.rows >= len(self.rows) - count)

    def for_table(self, table: pd.DataFrame, values: np.ndarray) -> np.ndarray:
        """`values` [N, ...] in the order of `table`, without those of its history."""
        return values[np.argsort(self.rows)][len(values) - len(table) :]

    @property
    def ends(self) -> np.ndarray:
        """The place of each machine's last row."""
        return np.flatnonzero(np.diff(self.streams, append=-1))


@dataclasses.dataclass
class Layout:
    """How a table is read as a log: its columns, its clock and its machines.

    Attributes:
        group: The column that names the machine, if there is one.
    """

    schema: Schema
    clock: Clock
    group: Category | None

    @classmethod
    def from_table(
        cls, table: pd.DataFrame, time: Any, group: Any, types: Mapping[Any, str]
    ) -> Self:
        """Infers the layout of the training `table`. The arguments are `SeriesModel.fit`'s."""
        check_frame(table)
        if len(table) < MIN_ROWS:
            raise ValueError(f"A series needs at least {MIN_ROWS} rows. Received: {len(table)}")
        names = None if group is None else Category.fit(find_column(table, group))
        clock = Clock.from_table(table, time)
        taken = matches([name for name in (time, group) if name is not None], table.columns)
        types = {name: kind for name, kind in types.items() if not matches([name], taken)}
        schema = Schema.infer(table.drop(columns=list(taken.values())), types)
        dates = [column.name for column in schema.columns if isinstance(column, Date)]
        if clock.column is None and len(dates) == 1:
            return cls.from_table(table, dates[0], group, types)
        if clock.column is None and dates:
            raise ValueError(f"The columns {dates} all hold times. Choose one with `time`.")
        _, streams = cls(schema, clock, names)._machines(table)
        times = clock.read(table, streams)
        machine = _unnamed_group(table, times, streams)
        if machine is not None:
            if group is None and machine not in table.columns:
                return cls.from_table(table, time, machine, types)
            remedy = (
                f"Pass group={machine!r}, or --group" if group is None else "Join it to the group"
            )
            raise ValueError(
                f"Most times come more than once: once for each {machine!r}. {remedy}."
            )
        clock.learn(times, streams)
        rows = np.arange(len(table))  # each reading counts as a subject
        if names is not None:
            names = _without_rare(names, find_column(table, group))
        schema = shared_schema(schema, table, rows, {})
        return cls(_sensors(schema), clock, names)

    @property
    def columns(self) -> list[Column]:
        return self.schema.features

    @property
    def channel_columns(self) -> np.ndarray:
        """The column of each channel. A number has one channel, and a category one for a label."""
        sizes = [len(c.labels) if isinstance(c, Category) else 1 for c in self.columns]
        return np.repeat(np.arange(len(sizes)), sizes)

    @property
    def limits(self) -> np.ndarray:
        """[columns], the magnitude beyond which a reading is an overload, such as 9.9e37."""
        sizes = [max(map(abs, column.levels.values)) or 1 for column in self.schema.numbers]
        limits = [OVERLOAD * size for size in sizes]
        return np.array(limits + [np.inf] * len(self.schema.categories))

    @property
    def machine_count(self) -> int:
        return 1 if self.group is None else len(self.group.labels)

    def _machines(self, table: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
        """Each row's machine and stream, as in `Log`."""
        if self.group is None:
            return np.zeros(len(table), int), np.zeros(len(table), int)
        names = find_column(table, self.group.name)
        if names.isna().any():
            raise ValueError(f"Every row must name its machine, and {names.name!r} has gaps.")
        machines = self.group.encode(names).astype(int)
        new = machines == self.machine_count
        if new.any():
            warnings.warn(
                f"Training never showed {names.name!r} = {names[new].iloc[0]!r}. It is taken to "
                "run at the mean level of the others.",
                stacklevel=4,
            )
        return machines, machines + np.where(new, pd.factorize(names)[0], 0)

    def read(self, table: pd.DataFrame, history: pd.DataFrame | None = None) -> Log:
        """One log, of `history` and then `table`."""
        cells = self._cells(table)
        if history is not None:
            # Each is read by itself, since joining them loses what they say of their units.
            cells = np.vstack([self._cells(history), cells])
            table = pd.concat([piece for piece in (history, table) if len(piece)] or [history])
        machines, streams = self._machines(table)
        return self.log(machines, streams, self.clock.read(table, streams), cells)

    def _cells(self, table: pd.DataFrame) -> np.ndarray:
        """Reads `Log.cells`. Plain numbers are taken at once, so one more row is quick to score."""
        spelled = self.schema.names_in(table)
        places = {name: place for place, name in enumerate(table.columns.tolist())}
        table = table.take([places[spelled[column.name]] for column in self.columns], axis=1)
        is_plain = np.array([isinstance(t, np.dtype) and t.kind in "iuf" for t in table.dtypes])
        is_plain &= [isinstance(c, Number) and not c.notation.unit for c in self.columns]
        is_plain &= not table.attrs
        plain = table if is_plain.all() else table.loc[:, is_plain]
        cells = np.empty(table.shape)
        cells[:, is_plain] = plain.to_numpy("float64")
        for place in np.flatnonzero(~is_plain):
            column = self.columns[place]
            read = column.floats if isinstance(column, Number) else column.encode
            cells[:, place] = read(ordinary(table.iloc[:, place]))
        return np.where(abs(cells) > self.limits, np.inf, cells)

    def ticks(self, times: Times) -> tuple[np.ndarray, np.ndarray]:
        """Each time in ticks, and those by which the local clock is ahead."""
        steps = np.array(self.clock.steps(times))
        if (abs(steps[0]) > MAX_STEPS).any():
            raise ValueError(f"A time lies over {MAX_STEPS:.0e} steps from the training rows.")
        ticks, shifts = np.rint(steps * TICKS).astype("int64")
        return ticks, shifts

    def log(
        self, machines: np.ndarray, streams: np.ndarray, times: Times, cells: np.ndarray
    ) -> Log:
        """Sorts rows into a `Log`, and lays their streams on one line of ticks."""
        rows = np.lexsort([times.instants, streams])
        ticks, shifts = self.ticks(times)
        gaps = np.diff(ticks[rows], prepend=ticks[rows[:1]]).clip(0)
        starts_stream = np.diff(streams[rows]) != 0
        gaps[1:][starts_stream] = APART
        unsorted = Log(np.arange(len(rows)), machines, streams, *times, ticks, shifts, cells)
        return unsorted.take(rows)._replace(ticks=np.cumsum(gaps))

    def to_json(self) -> dict[str, Any]:
        group = self.group and Schema([self.group], {}).to_json()
        return {"schema": self.schema.to_json(), "clock": self.clock.to_json(), "group": group}

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> Self:
        group = saved["group"] and Schema.from_json(saved["group"]).categories[0]
        return cls(Schema.from_json(saved["schema"]), Clock.from_json(saved["clock"]), group)


def _unnamed_group(table: pd.DataFrame, times: Times, streams: np.ndarray) -> Hashable:
    """The column or level that tells apart the rows of one time, if most times have several."""
    keys = pd.DataFrame({"time": times.instants, "stream": streams})
    rows = keys.groupby(["time", "stream"]).time.transform("size")
    if rows.median() == 1:
        return None
    sizes = {}
    for name, cells in (index_levels(table) | dict(table.items())).items():
        codes, labels = pd.factorize(ordinary(cells).astype(str))
        tells_apart = keys.assign(code=codes).duplicated().mean() < 0.05
        if tells_apart and len(labels) <= 4 * rows.max():
            sizes[name] = len(labels)
    if not sizes or keys.time.nunique() <= 1:
        return None
    return min(sizes, key=sizes.__getitem__)


def _without_rare(names: Category, cells: pd.Series) -> Category:
    """`names` without the machines of under five rows, which then count as new ones."""
    row_counts = np.take(names.counts, names.encode(cells).astype(int))
    common = cells[row_counts >= MIN_SUBJECTS]
    if common.empty:
        raise ValueError(f"No machine in {names.name!r} has {MIN_SUBJECTS} rows.")
    if isinstance(common.dtype, pd.CategoricalDtype):
        common = common.cat.remove_unused_categories()
    return Category.fit(common)


def _sensors(schema: Schema) -> Schema:
    """Leaves out dates, and categories with too many labels."""
    for column in list(schema.columns):
        many = isinstance(column, Category) and len(column.labels) > MAX_LABELS
        if many or isinstance(column, Date):
            schema.columns.remove(column)
            schema.ignored[column.name] = f"over {MAX_LABELS} categories" if many else "dates"
    channels = len(schema.numbers) + sum(len(column.labels) for column in schema.categories)
    if not 0 < channels <= MAX_CHANNELS:
        raise ValueError(
            f"A series takes 1 to {MAX_CHANNELS} numbers and labels of categories. Received: "
            f"{channels}. Left out: {schema.ignored}. Choose columns with `types`."
        )
    return schema
