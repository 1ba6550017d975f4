"""What `given=` asks of synthetic rows."""

import dataclasses
from collections.abc import Mapping
from typing import Any, Self, TypeAlias

import numpy as np
import pandas as pd

from kvae.base.text import printable
from kvae.columns import Category, Column, Number, Schema
from kvae.columns.frames import check_frame, ordinary
from kvae.tables.completion.rows import Constraint
from kvae.tables.network.levels import level_of
from kvae.tables.rules.expressions import BIG
from kvae.tables.rules.kinds import class_count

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
    def of(cls, given: Given, schema: Schema) -> Self:
        if isinstance(given, pd.DataFrame):
            check_frame(given)
            if not len(given):
                raise ValueError("`given` has no rows.")
            rows = given.reset_index(drop=True)
            cells = [(schema.column(name), ordinary(rows[name]).dropna()) for name in rows]
            return cls({c.name: _held(c, own) for c, own in cells if len(own)}, len(rows))
        if not isinstance(given, Mapping | None):
            raise TypeError(f"`given` must map columns to values. Received: {type(given).__name__}")
        found = cls({}, 1)
        for name, value in (given or {}).items():
            column = schema.column(name)
            if pd.api.types.is_list_like(value) and not _is_label(column, value):
                found.wanted[column.name] = _wanted(column, value)
            elif pd.isna(value) is True:
                if ("gap", column.name) not in schema.by_name:
                    raise ValueError(f"Column {name!r} cannot hold a gap. It had none in training.")
                found.empty.append(column.name)
            else:
                found.fixed[column.name] = _held(column, pd.Series([value], dtype=object))
        return found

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


def _is_label(column: Column, value: Any) -> bool:
    return isinstance(column, Category) and isinstance(value, tuple) and str(value) in column.labels


def _held(column: Column, values: pd.Series) -> pd.Series:
    """`values` in the column's own dtype."""
    positions, distinct = pd.factorize(values)
    held = [column.given(value) for value in distinct]
    for value, own in zip(distinct, held, strict=True):
        if own is None:
            shown = printable(repr(value))
            raise ValueError(
                f"Column {column.name!r} cannot hold {shown}. It has: {column.describe()}"
            )
    return pd.concat(held).iloc[positions].set_axis(values.index)


def _wanted(column: Column, value: Any) -> Constraint:
    every, shown = np.arange(class_count(column)), printable(repr(value))
    if isinstance(column, Number) and column.exact:
        raise ValueError(
            f"Column {column.name!r} has too many digits for a range or a list. Give one value."
        )
    if isinstance(column, Number) and isinstance(value, tuple):
        if len(value) != 2:
            raise ValueError(f"A range for {column.name!r} is (low, high). Received: {shown}")
        ends = column.numbers(pd.Series(value, dtype=object))
        low, high = np.where(np.isnan(ends), [-BIG, BIG], ends)
        if low > high or low > column.levels.values[-1] or high < column.levels.values[0]:
            raise ValueError(
                f"Column {column.name!r} has nothing in the range {shown}. "
                f"It has: {column.describe()}"
            )
        first, last = level_of(column.levels, np.array([low, high])).numpy()
        return Constraint((every >= first) & (every <= last), low, high)
    listed = pd.Series(list(value), dtype=object)
    if listed.empty or listed.isna().any():
        raise ValueError(f"A list for {column.name!r} takes values, and no gap. Received: {shown}")
    cells = column.cells(_held(column, listed))
    if not isinstance(column, Number):
        return Constraint(np.isin(every, cells))
    return Constraint(
        np.isin(every, level_of(column.levels, cells)), cells.min(), cells.max(), cells
    )
