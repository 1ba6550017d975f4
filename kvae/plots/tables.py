"""Real and synthetic rows, side by side."""

import heapq
import itertools

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from kvae.base.text import printable
from kvae.columns import Category, Column, Number, Schema
from kvae.columns.frames import check_frame, ordinary

MAX_ROWS = 5000
MAX_PANELS = 16
MAX_PAIRED = 60
PAIRS = 4
MAX_LABELS = 8
BINS = 24
LABEL_LENGTH = 18
CLASSES = MAX_LABELS + 2  # with one for other labels, and one for gaps
SIDES = {"real": "tab:blue", "synthetic": "tab:orange"}


class _Cells:
    """One column of both tables.

    Attributes:
        sides: For each table, numbers or places among `labels`. A gap is NaN.
        classes: The same in a few bins, of which the last holds the gaps.
    """

    def __init__(self, column: Column, tables: list[pd.DataFrame]) -> None:
        self.column = column
        self.labels: list[str] | None = None
        sides = [column.cells(ordinary(table[column.name])) for table in tables]
        if isinstance(column, Category):
            order = np.argsort(-np.array(column.counts), kind="stable")[:MAX_LABELS]
            places = np.full(len(column.labels) + 1, len(order), float)
            places[order] = range(len(order))
            sides = [np.where(np.isnan(x), x, places[np.nan_to_num(x).astype(int)]) for x in sides]
            others = ["(other)"] * any((x == len(order)).any() for x in sides)
            self.labels = [_short(column.labels[code]) for code in order] + others
            edges = np.arange(MAX_LABELS) + 0.5
        else:
            edges = np.nanquantile(sides[0], np.linspace(0, 1, 7)[1:-1])
        self.sides = sides
        self.classes = [np.where(np.isnan(x), CLASSES - 1, edges.searchsorted(x)) for x in sides]


def columns(real: pd.DataFrame, synthetic: pd.DataFrame) -> Figure:
    """Draws up to 16 columns, those that differ most first, and the four pairs that differ most."""
    for table in (real, synthetic):
        check_frame(table)
    shared = [name for name in real if name in synthetic]
    if not shared or not len(synthetic):
        raise ValueError("The two tables need rows, and a column in common.")
    tables = [t[shared].sample(min(len(t), MAX_ROWS), random_state=0) for t in (real, synthetic)]
    ranked = [_Cells(column, tables) for column in Schema.infer(tables[0], {}).columns]
    ranked.sort(key=_column_distance, reverse=True)
    pairs = heapq.nlargest(PAIRS, itertools.combinations(ranked[:MAX_PAIRED], 2), _pair_distance)
    shown = ranked[:MAX_PANELS]
    rows = -(-len(shown) // PAIRS)
    figure = Figure((13, 2.4 * rows + 3.2 * bool(pairs) + 0.4), layout="constrained")
    heights = [3] * rows + [4] * bool(pairs)
    grid = figure.add_gridspec(len(heights), PAIRS, height_ratios=heights)
    for place, cells in enumerate(shown):
        _draw_column(figure.add_subplot(grid[divmod(place, PAIRS)]), cells)
    for place, pair in enumerate(pairs):
        _draw_pair(figure.add_subplot(grid[rows, place]), *pair)
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=2)
    return figure


def _shares(classes: np.ndarray) -> np.ndarray:
    return np.bincount(classes, minlength=CLASSES**2) / len(classes)


def _column_distance(cells: _Cells) -> float:
    real, synthetic = map(_shares, cells.classes)
    return abs(real - synthetic).sum()


def _pair_distance(pair: tuple[_Cells, _Cells]) -> float:
    """Hellinger's distance between the tables' joint shares, which an empty region raises."""
    real, synthetic = (_shares(pair[0].classes[s] * CLASSES + pair[1].classes[s]) for s in (0, 1))
    return ((real**0.5 - synthetic**0.5) ** 2).sum()


def _draw_column(axes: Axes, cells: _Cells) -> None:
    seen = [x[~np.isnan(x)] for x in cells.sides]
    for side, (x, (name, colour)) in enumerate(zip(seen, SIDES.items(), strict=True)):
        weights = np.full(len(x), 1 / len(cells.sides[side]))
        if cells.labels is None:
            edges = np.histogram_bin_edges(np.concatenate(seen), BINS).tolist()
            axes.hist(x, edges, weights=weights, color=colour, alpha=0.55, label=name)
        else:
            shares = np.bincount(x.astype(int), weights, len(cells.labels))
            places = np.arange(len(shares)) + 0.4 * side - 0.2
            axes.barh(places, shares, 0.4, color=colour, label=name)
    _mark(axes.xaxis if cells.labels is None else axes.yaxis, cells)
    axes.yaxis.set_inverted(cells.labels is not None)
    axes.set_title(_short(cells.column.name, 32), parse_math=False)


def _draw_pair(axes: Axes, *pair: _Cells) -> None:
    random = np.random.default_rng(0)
    for side, colour in enumerate(SIDES.values()):
        x, y = (cells.sides[side][:1000] for cells in pair)
        jitter = random.uniform(-0.4, 0, (2, len(x))) + 0.4 * side  # for categories
        x = x + bool(pair[0].labels) * jitter[0]
        y = y + bool(pair[1].labels) * jitter[1]
        axes.scatter(x, y, 7, colour, alpha=0.5, linewidths=0)
    for axis, cells in zip((axes.xaxis, axes.yaxis), pair, strict=True):
        _mark(axis, cells)
        axis.set_label_text(_short(cells.column.name, 32), parse_math=False)
    axes.tick_params("x", labelrotation=90 * bool(pair[0].labels))


def _mark(axis: Axis, cells: _Cells) -> None:
    """Labels the ticks of categories, dates and whatever else is not drawn as its own number."""
    column = cells.column
    if cells.labels is not None:
        axis.set_ticks(range(len(cells.labels)), cells.labels, parse_math=False, fontsize=8)
    elif isinstance(column, Number) and (column.is_time or column.exact):
        ticks = np.nanquantile(cells.sides[0], [0.05, 0.5, 0.95], method="nearest")
        labels = map(_short, column.from_cells(ticks).astype(str))
        axis.set_ticks(ticks, labels, fontsize=8, parse_math=False)
    else:
        axis.set_major_locator(MaxNLocator(4))


def _short(value: object, length: int = LABEL_LENGTH) -> str:
    text = printable(value)
    return text if len(text) <= length else text[: length - 1] + "…"
