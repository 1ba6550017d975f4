"""Real and synthetic rows, side by side."""

import itertools
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from kvae.base.text import printable
from kvae.columns import Column, Number, Schema
from kvae.columns.frames import check_frame, ordinary

MOST_ROWS, MOST_PANELS, MOST_PAIRED, PAIRS = 5000, 16, 60, 4
MOST_LABELS, BINS, LABEL_LENGTH = 8, 24, 18
SIDES = {"real": "tab:blue", "synthetic": "tab:orange"}


class _Cells(NamedTuple):
    """One column of both tables: numbers, or places among `labels`. A gap is NaN."""

    column: Column
    sides: list[np.ndarray]
    labels: list[str] | None

    def coarse(self) -> list[np.ndarray]:
        """A few classes, of which the last holds the gaps."""
        edges = np.arange(MOST_LABELS) + 0.5
        if self.labels is None:
            edges = np.nanquantile(self.sides[0], np.linspace(0, 1, 7)[1:-1])
        return [
            np.where(np.isnan(x), MOST_LABELS + 1, np.searchsorted(edges, x)) for x in self.sides
        ]


def columns(real: pd.DataFrame, synthetic: pd.DataFrame) -> Figure:
    """Draws up to 16 columns, those that differ most first, and the four pairs that differ most."""
    for table in (real, synthetic):
        check_frame(table)
    shared = [name for name in real if name in synthetic]
    if not shared or not len(synthetic):
        raise ValueError("The two tables need rows, and a column in common.")
    tables = [t[shared].sample(min(len(t), MOST_ROWS), random_state=0) for t in (real, synthetic)]
    found = [_cells(column, tables) for column in Schema.infer(tables[0], {}).columns]
    classes = {id(cells): cells.coarse() for cells in found}
    found.sort(
        key=lambda cells: (
            -abs(_shares(classes[id(cells)], 0) - _shares(classes[id(cells)], 1)).sum()
        )
    )
    pairs = sorted(
        itertools.combinations(found[:MOST_PAIRED], 2),
        key=lambda pair: -_difference(*(classes[id(cells)] for cells in pair)),
    )[:PAIRS]
    found = found[:MOST_PANELS]
    rows = -(-len(found) // PAIRS)
    figure = Figure((13, 2.4 * rows + 3.2 * bool(pairs) + 0.4), layout="constrained")
    grid = figure.add_gridspec(
        rows + bool(pairs), PAIRS, height_ratios=[3] * rows + [4] * bool(pairs)
    )
    for place, cells in enumerate(found):
        _draw_column(figure.add_subplot(grid[divmod(place, PAIRS)]), cells)
    for place, pair in enumerate(pairs):
        _draw_pair(figure.add_subplot(grid[rows, place]), *pair)
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=2)
    return figure


def _cells(column: Column, tables: list[pd.DataFrame]) -> _Cells:
    sides = [column.cells(ordinary(table[column.name])) for table in tables]
    if isinstance(column, Number):
        return _Cells(column, sides, None)
    labels, counts = column.labels, column.counts  # type: ignore[attr-defined]
    order = np.argsort(-np.array(counts), kind="stable")[:MOST_LABELS]
    places = np.full(len(labels) + 1, len(order), float)
    places[order] = range(len(order))
    sides = [np.where(np.isnan(x), np.nan, places[np.nan_to_num(x).astype(int)]) for x in sides]
    others = ["(other)"] * any((x == len(order)).any() for x in sides)
    return _Cells(column, sides, [_short(labels[code]) for code in order] + others)


def _shares(classes: list[np.ndarray], side: int) -> np.ndarray:
    return np.bincount(classes[side], minlength=(MOST_LABELS + 2) ** 2) / len(classes[side])


def _difference(first: list[np.ndarray], second: list[np.ndarray]) -> float:
    """Between the tables' joint shares, by Hellinger's distance, in which a void shows."""
    joint = [a * (MOST_LABELS + 2) + b for a, b in zip(first, second, strict=True)]
    return float(((_shares(joint, 0) ** 0.5 - _shares(joint, 1) ** 0.5) ** 2).sum())


def _draw_column(axes: Axes, cells: _Cells) -> None:
    seen = [x[~np.isnan(x)] for x in cells.sides]
    for side, (x, (name, colour)) in enumerate(zip(seen, SIDES.items(), strict=True)):
        weights = np.full(len(x), 1 / len(cells.sides[side]))
        if cells.labels is None:
            edges = np.histogram_bin_edges(np.concatenate(seen), BINS).tolist()
            axes.hist(x, edges, weights=weights, color=colour, alpha=0.55, label=name)
        else:
            shares = np.bincount(x.astype(int), weights, len(cells.labels))
            axes.barh(
                np.arange(len(shares)) + 0.4 * side - 0.2, shares, 0.4, color=colour, label=name
            )
    _mark(axes.xaxis if cells.labels is None else axes.yaxis, cells)
    axes.yaxis.set_inverted(cells.labels is not None)
    axes.set_title(_short(cells.column.name, 32), parse_math=False)


def _draw_pair(axes: Axes, *pair: _Cells) -> None:
    random = np.random.default_rng(0)
    for side, colour in enumerate(SIDES.values()):
        x, y = (
            (own := cells.sides[side][:1000])
            + bool(cells.labels) * (random.uniform(-0.4, 0, len(own)) + 0.4 * side)
            for cells in pair
        )
        axes.scatter(x, y, 7, colour, alpha=0.5, linewidths=0)
    for axis, cells in zip((axes.xaxis, axes.yaxis), pair, strict=True):
        _mark(axis, cells)
        axis.set_label_text(_short(cells.column.name, 32), parse_math=False)
    axes.tick_params("x", labelrotation=90 * bool(pair[0].labels))


def _mark(axis: Any, cells: _Cells) -> None:
    """Labels the ticks of categories, dates and whatever else is not drawn as its own number."""
    column = cells.column
    if cells.labels is not None:
        axis.set_ticks(range(len(cells.labels)), cells.labels, parse_math=False, fontsize=8)
    elif isinstance(column, Number) and (column.is_time or column.exact):
        ticks = np.nanquantile(cells.sides[0], [0.05, 0.5, 0.95], method="nearest")
        axis.set_ticks(
            ticks, map(_short, column.from_cells(ticks).astype(str)), fontsize=8, parse_math=False
        )
    else:
        axis.set_major_locator(MaxNLocator(4))


def _short(value: object, length: int = LABEL_LENGTH) -> str:
    text = printable(value)
    return text if len(text) <= length else text[: length - 1] + "…"
