"""The DataFrames that a series model returns."""

import numpy as np
import pandas as pd

from kvae.columns import Column, Number
from kvae.series.log import clock, cycles
from kvae.series.log.layout import Layout, Log
from kvae.series.log.seasonal import SeasonalProfile


def summary(layout: Layout, profile: SeasonalProfile, context: int) -> pd.DataFrame:
    periods = [cycle.period for cycle in profile.cycles]
    named = [name for name, period in cycles.CALENDAR.items() if period in periods]
    repeats = ", ".join(named or [f"{steps} steps" for steps in profile.turns]) or "none"
    name = layout.clock.name
    rows = {
        "(step)": ("row order" if name is None else f"by {name!r}", layout.clock.describe()),
        "(context)": ("steps", str(context)),
        "(cycles)": ("", repeats),
    }
    if layout.group is not None:
        rows["(machines)"] = (f"by {layout.group.name!r}", layout.group.describe())
    head = pd.DataFrame(rows.values(), list(rows), ["type", "values"])
    return pd.concat([head, layout.schema.summary()])


def by_column(layout: Layout, values: np.ndarray, index: pd.Index) -> pd.DataFrame:
    frame = pd.DataFrame(values, index, [column.name for column in layout.columns])
    return frame[[column.name for column in layout.schema.columns]]


def machines(layout: Layout, table: pd.DataFrame, rows: np.ndarray) -> pd.Series | None:
    return None if layout.group is None else clock.find(table, layout.group.name).iloc[rows]


def events(
    layout: Layout, table: pd.DataFrame, ends: list[Log], scores: np.ndarray, blamed: np.ndarray
) -> pd.DataFrame:
    """`ends` has the first rows and the last. Without times, they go by labels of the index."""
    start, end = (
        table.index[log.rows] if layout.clock.column is None else layout.clock.labels(log.instants)
        for log in ends
    )
    names = pd.Series([layout.columns[place].name for place in blamed], dtype=object)
    frame = pd.DataFrame({"start": start, "end": end, "score": scores, "column": names})
    machine = machines(layout, table, ends[0].rows)
    if machine is not None:
        frame.insert(0, machine.name, machine.array, allow_duplicates=True)
    return frame.iloc[np.argsort(ends[0].instants, kind="stable")].reset_index(drop=True)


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


def filled(
    layout: Layout, table: pd.DataFrame, cells: np.ndarray, is_empty: np.ndarray
) -> pd.DataFrame:
    """A copy of `table` that has `cells` [rows, columns] where it `is_empty`."""
    table, spelled = table.copy(), layout.schema.names_in(table)
    for column, values, is_gap in zip(layout.columns, cells.T, is_empty.T, strict=True):
        name = spelled[column.name]
        gaps = np.flatnonzero(is_gap)
        if len(gaps):
            table[name] = column.filled(table[name], _values(column, values[gaps]).set_axis(gaps))
    return table


def futures(
    layout: Layout, cells: np.ndarray, instants: np.ndarray, names: pd.Series | None
) -> pd.DataFrame:
    """From cells [draws, machines, steps, columns]."""
    draws, _, steps, count = cells.shape
    row = np.tile(np.arange(len(instants)), draws)
    levels = [pd.Index(np.arange(draws).repeat(len(instants)), name="draw")]
    levels += [] if names is None else [pd.Index(names)[row // steps]]
    index = pd.MultiIndex.from_arrays([*levels, layout.clock.labels(instants)[row]])
    flat = zip(layout.columns, cells.reshape(-1, count).T, strict=True)
    frame = pd.DataFrame({column.name: _values(column, values) for column, values in flat})
    return frame[[column.name for column in layout.schema.columns]].set_axis(index)


def as_log(layout: Layout, future: pd.DataFrame) -> pd.DataFrame:
    """One draw of `futures`, laid out as the training table was."""
    frame = future.droplevel(0)
    frame = frame if layout.group is None else frame.reset_index(0)
    return frame if layout.clock.indexed else frame.reset_index(drop=layout.clock.column is None)
