"""A log of sensors through time."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import dates
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from kvae.base.text import printable
from kvae.columns import Category, Column
from kvae.series import SeriesModel
from kvae.series.log import clock

MAX_PANELS = 8
BAND = 1.645  # deviations, which hold 90% of a Gaussian


def timeline(
    model: SeriesModel,
    table: pd.DataFrame,
    *,
    history: pd.DataFrame | None = None,
    columns: Sequence[Any] | None = None,
    false_alarm_rate: float = 0.01,
) -> Figure:
    """Draws each sensor in the band that its past led one to expect, then the score and alarms.

    Args:
        columns: Those to draw. By default up to eight, with the ones that raise alarms first.
    """
    layout = model.layout
    if layout.group is not None and clock.find_column(table, layout.group.name).nunique() > 1:
        raise ValueError(f"A timeline shows one machine. Choose rows by {layout.group.name!r}.")
    log = layout.read(table)
    events = model.alarms(table, false_alarm_rate, history)
    if not len(table):
        raise ValueError("The table has no rows to draw.")
    if columns is None:
        names = [column.name for column in layout.schema.columns]
        columns = sorted(names, key=lambda name: name not in set(events.column))[:MAX_PANELS]
    shown = [layout.schema.column(name) for name in columns]
    times = log.instants if layout.clock.column is None else layout.clock.labels(log.instants)
    times = times.total_seconds() if isinstance(times, pd.TimedeltaIndex) else pd.Index(times)
    expected = model.expected(table, history).iloc[log.rows]
    scores = model.anomaly_score(table, history).iloc[log.rows]
    figure = Figure((11, 1.5 * len(shown) + 2), layout="constrained")
    *panels, last = figure.subplots(len(shown) + 1, sharex=True, squeeze=False)[:, 0]
    for axes, column in zip(panels, shown, strict=True):
        _sensor(axes, column, times, log.cells[:, layout.columns.index(column)], expected)
    threshold = model.threshold(false_alarm_rate)
    last.plot(times, scores, "k", linewidth=0.7)
    last.axhline(threshold, color="C3", linestyle="--", linewidth=0.8, label="threshold")
    last.set(ylabel="score", yscale="log", ylim=(threshold / 20, None))
    last.legend(loc="upper left")
    for event in events.itertuples():
        span = _on_axis([event.start, event.end], table, layout.clock.column is None)
        blamed = [axes for axes, c in zip(panels, shown, strict=True) if c.name == event.column]
        for axes in (*blamed, last):
            axes.axvspan(*span, color="C3", alpha=0.2)
    if isinstance(times, pd.DatetimeIndex):
        formatter = dates.ConciseDateFormatter(last.xaxis.get_major_locator(), times.tz)
        last.xaxis.set_major_formatter(formatter)
    return figure


def _on_axis(times: list[Any], table: pd.DataFrame, by_row: bool) -> list[Any]:
    """An event's ends as the axis has them. Without times, they are labels of the `table`."""
    if by_row:
        return [np.flatnonzero(table.index == label)[0] for label in times]
    return [time.total_seconds() if isinstance(time, pd.Timedelta) else time for time in times]


def _sensor(
    axes: Axes, column: Column, times: pd.Index, cells: np.ndarray, expected: pd.DataFrame
) -> None:
    if isinstance(column, Category):
        axes.step(times, cells, where="post", linewidth=0.7)
        axes.set_yticks(range(len(column.labels)), map(printable, column.labels), parse_math=False)
    else:
        axes.plot(times, cells, linewidth=0.7)
        axes.set_ylim(axes.get_ylim())  # with no past to go by, the band is very wide
        mean = expected[column.name, "mean"]
        reach = BAND * expected[column.name, "deviation"]
        axes.fill_between(times, mean - reach, mean + reach, color="0.75", linewidth=0)
    axes.set_ylabel(printable(column.name), parse_math=False)
