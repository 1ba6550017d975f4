"""The DataFrames that a series model returns."""

import numpy as np
import pandas as pd

from kvae.base.text import printable
from kvae.columns import Column, Number
from kvae.series.log import clock, cycles
from kvae.series.log.breaks import Break
from kvae.series.log.layout import Layout, Log
from kvae.series.log.seasonal import SeasonalProfile


def summary(
    layout: Layout, profile: SeasonalProfile, context: int, breaks: list[Break]
) -> pd.DataFrame:
    """The step, the context, the cycles, the machines and any breaks, and then each column."""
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
    for number, step in enumerate(breaks, 1):
        rows[f"(level step {number})"] = ("", in_words(layout, step))
    head = pd.DataFrame(rows.values(), list(rows), ["type", "values"])
    return pd.concat([head, layout.schema.summary()])


def in_words(layout: Layout, step: Break) -> str:
    name = repr(layout.columns[step.column].name)
    if layout.group is not None and step.machine < layout.machine_count:
        name += f" of {layout.group.labels[step.machine]!r}"
    time = f"row {step.instant:.0f}"
    if layout.clock.column is not None:
        (time,) = layout.clock.labels(np.array([step.instant]))
    return printable(f"{name} stepped from {step.before:g} to {step.after:g} at {time}")


def by_column(layout: Layout, values: np.ndarray, index: pd.Index) -> pd.DataFrame:
    """`values` [rows, columns] under their names, in the order of the training table."""
    frame = pd.DataFrame(values, index, [column.name for column in layout.columns])
    return frame[[column.name for column in layout.schema.columns]]


def machines(layout: Layout, table: pd.DataFrame, rows: np.ndarray) -> pd.Series | None:
    """The name of the machine in each of the `rows`, or None if there are no groups."""
    if layout.group is None:
        return None
    return clock.find_column(table, layout.group.name).iloc[rows]


def events(
    layout: Layout, table: pd.DataFrame, ends: list[Log], scores: np.ndarray, blamed: np.ndarray
) -> pd.DataFrame:
    """One row for each event, in the order of time.

    Args:
        ends: The events' first rows, and their last. Without times, they go by the index's labels.
    """

    def times(log: Log) -> pd.Index:
        if layout.clock.column is None:
            return table.index[log.rows]
        return layout.clock.labels(log.instants)

    first, last = ends
    names = pd.Series([layout.columns[place].name for place in blamed], dtype=object)
    columns = {"start": times(first), "end": times(last), "score": scores, "column": names}
    frame = pd.DataFrame(columns)
    machine = machines(layout, table, first.rows)
    if machine is not None:
        frame.insert(0, machine.name, machine.array, allow_duplicates=True)
    order = np.argsort(first.instants, kind="stable")
    return frame.iloc[order].reset_index(drop=True)


def _values(column: Column, cells: np.ndarray) -> pd.Series:
    """Decodes `cells`: rounded as the training rows are, and not below zero if those never were."""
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
    spelled = layout.schema.names_in(table)
    table = table.copy()
    for column, values, is_gap in zip(layout.columns, cells.T, is_empty.T, strict=True):
        name = spelled[column.name]
        gaps = np.flatnonzero(is_gap)
        if len(gaps):
            fillings = _values(column, values[gaps]).set_axis(gaps)
            table[name] = column.filled(table[name], fillings)
    return table


def futures(
    layout: Layout, cells: np.ndarray, instants: np.ndarray, names: pd.Series | None
) -> pd.DataFrame:
    """`cells` [draws, machines, steps, columns] as a table, indexed by draw, machine and time."""
    draws, _, steps, count = cells.shape
    row = np.tile(np.arange(len(instants)), draws)
    levels = [pd.Index(np.arange(draws).repeat(len(instants)), name="draw")]
    if names is not None:
        levels.append(pd.Index(names)[row // steps])
    index = pd.MultiIndex.from_arrays([*levels, layout.clock.labels(instants)[row]])
    flat = zip(layout.columns, cells.reshape(-1, count).T, strict=True)
    frame = pd.DataFrame({column.name: _values(column, values) for column, values in flat})
    return frame[[column.name for column in layout.schema.columns]].set_axis(index)


def as_log(layout: Layout, future: pd.DataFrame) -> pd.DataFrame:
    """One draw of `futures`, laid out as the training table was."""
    frame = future.droplevel(0)
    if layout.group is not None:
        frame = frame.reset_index(0)
    if layout.clock.indexed:
        return frame
    return frame.reset_index(drop=layout.clock.column is None)
