"""The DataFrames that a series model returns."""

import numpy as np
import pandas as pd

from kvae.columns import Column, Number
from kvae.columns.frames import ordinary
from kvae.series import clock, cycles
from kvae.series.log import Layout, Log
from kvae.series.seasonal import SeasonalProfile


def summary(layout: Layout, course: SeasonalProfile, context: int) -> pd.DataFrame:
    named = [name for name, period in cycles.CALENDAR.items() if period in course.periods]
    found = ", ".join(named or [f"{turn} steps" for turn in course.turns]) or "none"
    name = layout.clock.name
    rows = {
        "(step)": ("row order" if name is None else f"by {name!r}", layout.clock.describe()),
        "(context)": ("steps", str(context)),
        "(cycles)": ("", found),
    }
    if layout.group is not None:
        rows["(machines)"] = (f"by {layout.group.name!r}", layout.group.describe())
    own = pd.DataFrame(rows.values(), list(rows), ["type", "values"])
    return pd.concat([own, layout.schema.summary()])


def own_rows(values: np.ndarray, log: Log, table: pd.DataFrame) -> np.ndarray:
    """In the order of `table`, without its history."""
    return log.in_table_order(values)[len(values) - len(table) :]


def by_column(layout: Layout, values: np.ndarray, index: pd.Index) -> pd.DataFrame:
    found = pd.DataFrame(values, index, [column.name for column in layout.columns])
    return found[[column.name for column in layout.schema.columns]]


def machines(layout: Layout, table: pd.DataFrame, rows: np.ndarray) -> pd.Series | None:
    return None if layout.group is None else clock.find(table, layout.group.name).iloc[rows]


def events(
    layout: Layout,
    table: pd.DataFrame,
    first: Log,
    last: Log,
    scores: np.ndarray,
    blamed: np.ndarray,
) -> pd.DataFrame:
    """Without times, an event's ends are labels of the index."""
    start, end = (
        table.index[own.rows] if layout.clock.column is None else layout.clock.labels(own.instants)
        for own in (first, last)
    )
    names = pd.Series([layout.columns[place].name for place in blamed], dtype=object)
    found = pd.DataFrame({"start": start, "end": end, "score": scores, "column": names})
    if (own := machines(layout, table, first.rows)) is not None:
        found.insert(0, own.name, own.array, allow_duplicates=True)
    return found.iloc[np.argsort(first.instants, kind="stable")].reset_index(drop=True)


def _values(column: Column, cells: np.ndarray) -> pd.Series:
    """Rounded as the training rows are, and never below zero if those never were."""
    if not isinstance(column, Number):
        return column.decode(cells)
    levels = column.levels
    cells = np.maximum(cells, 0) if levels.values[0] >= 0 else cells
    if column.is_time:
        return pd.Series(pd.to_timedelta(cells, "s"))
    if all(levels.exact) and len(levels.values) <= 2:
        return column.values(levels.nearest_valid(cells))
    cells = cells if levels.decimals is None else cells.round(levels.decimals)
    whole = column.is_integer and (abs(cells) < 2**63).all()
    return pd.Series(cells.astype("int64") if whole else cells)


def filled(layout: Layout, table: pd.DataFrame, cells: np.ndarray) -> pd.DataFrame:
    table, spelled = table.copy(), layout.schema.names_in(table)
    for column, own in zip(layout.columns, cells.T, strict=True):
        name = spelled[column.name]
        if len(gaps := np.flatnonzero(np.isnan(column.cells(ordinary(table[name]))))):
            table[name] = column.filled(table[name], _values(column, own[gaps]).set_axis(gaps))
    return table


def futures(
    layout: Layout, cells: np.ndarray, instants: np.ndarray, names: pd.Series | None
) -> pd.DataFrame:
    """From cells [draws, machines, steps, columns]."""
    draws, _, steps, count = cells.shape
    turn = np.tile(np.arange(len(instants)), draws)
    levels = [pd.Index(np.arange(draws).repeat(len(instants)), name="draw")]
    levels += [] if names is None else [pd.Index(names)[turn // steps]]
    index = pd.MultiIndex.from_arrays([*levels, layout.clock.labels(instants)[turn]])
    flat = zip(layout.columns, cells.reshape(-1, count).T, strict=True)
    found = pd.DataFrame({column.name: _values(column, own) for column, own in flat})
    return found[[column.name for column in layout.schema.columns]].set_axis(index)


def as_log(layout: Layout, future: pd.DataFrame) -> pd.DataFrame:
    """One draw of `futures`, laid out as the training table was."""
    found = future.droplevel(0)
    found = found if layout.group is None else found.reset_index(0)
    return found if layout.clock.indexed else found.reset_index(drop=layout.clock.column is None)
