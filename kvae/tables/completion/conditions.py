"""What `given=` asks of synthetic rows."""

import dataclasses
from collections.abc import Mapping
from typing import Any, Self, TypeAlias

import numpy as np
import pandas as pd

from kvae.base.text import printable
from kvae.columns import Category, Column, Number, Schema
from kvae.columns.frames import check_frame, ordinary, spread_out
from kvae.tables.levels import level_of
from kvae.tables.rules.expressions import BIG
from kvae.tables.rules.kinds import Cells, class_count
from kvae.tables.rules.propagation import Constraint

TAIL_STEPS = 10  # times the step between a column's two outer levels, which its tail may reach
Given: TypeAlias = Mapping[Any, Any] | pd.DataFrame | None


@dataclasses.dataclass
class Conditions:
    """Attributes:
    fixed: Values in their columns' own dtypes, indexed by the row of conditions that they are in.
    count: The rows of conditions, which synthetic rows take in turn.
    wanted: The columns with a range or a list.
    empty: Those that must be gaps.
    """

    fixed: dict[Any, pd.Series]
    count: int
    wanted: dict[Any, Constraint] = dataclasses.field(default_factory=dict)
    empty: list[Any] = dataclasses.field(default_factory=list)

    @classmethod
    def from_given(cls, given: Given, schema: Schema) -> Self:
        if isinstance(given, pd.DataFrame):
            check_frame(given)
            if not len(given):
                raise ValueError("`given` has no rows.")
            rows = given.reset_index(drop=True)
            cells = [(schema.column(name), ordinary(rows[name]).dropna()) for name in rows]
            return cls({c.name: _held(c, values) for c, values in cells if len(values)}, len(rows))
        if not isinstance(given, Mapping | None):
            raise TypeError(f"`given` must map columns to values. Received: {type(given).__name__}")
        conditions = cls({}, 1)
        for name, value in (given or {}).items():
            column = schema.column(name)
            if pd.api.types.is_list_like(value) and not _is_label(column, value):
                conditions.wanted[column.name] = _wanted(column, value)
            elif pd.isna(value) is True:
                if ("gap", column.name) not in schema.by_name:
                    raise ValueError(f"Column {name!r} cannot hold a gap. It had none in training.")
                conditions.empty.append(column.name)
            else:
                conditions.fixed[column.name] = _held(column, pd.Series([value], dtype=object))
        return conditions

    @property
    def names(self) -> list[Any]:
        return [*self.fixed, *self.wanted, *self.empty]

    def cells(self, schema: Schema) -> dict[Any, np.ndarray]:
        """[count] for each feature, with NaN for those that are open."""
        columns = schema.by_name
        cells = {name: np.full(self.count, np.nan) for name in columns}
        for name, values in self.fixed.items():
            cells[name][values.index] = columns[name].cells(values)
        for name in self.names:
            if ("gap", name) in cells:
                rows = self.fixed[name].index if name in self.fixed else slice(None)
                cells["gap", name][rows] = name in self.empty
        return cells

    def frame(self, schema: Schema, cells: Cells, turn: np.ndarray, gaps: bool) -> pd.DataFrame:
        """Drawn `cells` as a table. `turn` is the row of conditions that each was drawn for."""
        table = {}
        for column in schema.columns:
            name = column.name
            values = column.from_cells(cells[column.name])
            if name in self.fixed:  # as they were given, to the last digit
                place = self.fixed[name].index.get_indexer(turn)
                values[place >= 0] = self.fixed[name].array[place[place >= 0]]
            if ("gap", name) in cells and (gaps or name in self.empty):
                values = spread_out(values, cells["gap", name] == 0)
            table[name] = values
        return pd.DataFrame(table)

    def error(self, row: int, why: str) -> ValueError:
        which = f"in row {row} of `given`" if self.count > 1 else f"on {self.names}"
        problem = printable(f"The conditions {which} cannot be met: {why.strip()}.")
        return ValueError(f"{problem} Change them, or fit without that rule.")


def _is_label(column: Column, value: Any) -> bool:
    return isinstance(column, Category) and isinstance(value, tuple) and str(value) in column.labels


def _held(column: Column, values: pd.Series) -> pd.Series:
    """`values` in the column's own dtype."""
    positions, distinct = pd.factorize(values)
    held = [column.given(value) for value in distinct]
    for value, typed in zip(distinct, held, strict=True):
        if typed is None or not _was_learned(column, typed):
            raise _lacking(column, f"cannot hold {printable(repr(value))}")
    return pd.concat(held).iloc[positions].set_axis(values.index)


def _was_learned(column: Column, value: pd.Series) -> bool:
    """Whether the model knows rows with such a `value`, or could only stamp it on others."""
    if not isinstance(column, Number):
        return True
    (number,) = column.numbers(value)
    if column.levels.is_set:
        return number in column.levels.values
    # The extremes are not kept, so real rows lie beyond the ends: far beyond, in a long tail.
    values = column.levels.values
    half_range = (values[-1] - values[0]) / 2
    outer_steps = (values[1] - values[0], values[-1] - values[-2]) if values[1:] else (0, 0)
    below, above = (max(half_range, TAIL_STEPS * step) for step in outer_steps)
    is_new_sign = number < 0 <= values[0] and not column.is_time
    return bool(values[0] - below <= number <= values[-1] + above) and not is_new_sign


def _lacking(column: Column, problem: str) -> ValueError:
    return ValueError(f"Column {column.name!r} {problem}. It has: {_holdings(column)}")


def _holdings(column: Column) -> str:
    if isinstance(column, Number) and column.levels.is_set:
        values = column.values(np.array(column.levels.values, column.levels.dtype))
        return ", ".join(map(printable, values))
    return column.describe()


def _wanted(column: Column, value: Any) -> Constraint:
    every = np.arange(class_count(column))
    shown = printable(repr(value))
    if isinstance(column, Number) and column.exact:
        problem = "has too many digits for a range or a list"
        raise ValueError(f"Column {column.name!r} {problem}. Give one value.")
    if isinstance(column, Number) and isinstance(value, tuple):
        if len(value) != 2:
            raise ValueError(f"A range for {column.name!r} is (low, high). Received: {shown}")
        ends = column.numbers(pd.Series(value, dtype=object))
        low, high = np.where(np.isnan(ends), [-BIG, BIG], ends)
        values = np.array(column.levels.values)
        is_between = column.levels.is_set and not ((values >= low) & (values <= high)).any()
        if low > high or low > values[-1] or high < values[0] or is_between:
            raise _lacking(column, f"has nothing in the range {shown}")
        first, last = level_of(column.levels, np.array([low, high])).numpy()
        return Constraint((every >= first) & (every <= last), low, high)
    listed = pd.Series(list(value), dtype=object)
    if listed.empty or listed.isna().any():
        raise ValueError(f"A list for {column.name!r} takes values, and no gap. Received: {shown}")
    cells = column.cells(_held(column, listed))
    if not isinstance(column, Number):
        return Constraint(np.isin(every, cells))
    levels = np.isin(every, level_of(column.levels, cells))
    return Constraint(levels, cells.min(), cells.max(), cells)
