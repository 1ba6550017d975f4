"""Finding columns that fix another's value, its range, or whether it is empty."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from kvae.base.limits import MIN_SUBJECTS
from kvae.columns import Category, Column, Gap, Number
from kvae.columns.levels import Levels
from kvae.columns.sharing import shared_levels
from kvae.tables.rules.evidence import DIRTY, MIN_EVIDENCE, convincing
from kvae.tables.rules.expressions import BIG, quoted
from kvae.tables.rules.kinds import MARGIN, SUBJECTS, Cells, Columns, Lookup, class_count, classes

PAIRS = 400  # of rows with the same source, on which every target is screened
CANDIDATES = 12  # targets for one source
MIN_CLASS = 10  # rows, from which a class has a range
WORDS = {"value": "fixes", "range": "confines", "gaps": "explains the gaps in"}


def is_discrete(column: Column) -> bool:
    """Whether each value that it has is a class or a level."""
    if isinstance(column, Number):
        return not column.exact and len(column.levels.values) < 400 and any(column.levels.exact)
    return not isinstance(column, Gap)


def is_categorical(column: Column) -> bool:
    """Whether it is a category, or a number that is one in all but its type, as 0 or 1 is."""
    if isinstance(column, Number):
        return column.levels.values == [0, 1] and all(column.levels.exact)
    return isinstance(column, Category)


def learn(
    kind: str, source: Any, target: Any, cells: Cells, columns: Columns, stated: bool = False
) -> Lookup:
    """The rule of that `kind` which most of the rows keep. A `stated` one binds each class.

    Cells that come with their subjects give a rule that holds nothing which few of those share.
    """
    count = class_count(columns[source])
    y = cells[target]
    subjects = cells.get(SUBJECTS)
    rows = pd.DataFrame({"x": classes(cells[source], columns[source]).numpy(), "y": y})
    rows = rows.assign(subject=rows.index if subjects is None else subjects.astype(int))
    rows = rows[(rows.x < count) & ~np.isnan(y)]
    if kind == "range":
        ends = rows.groupby("x").y.agg(low="min", high="max") if stated else _ranges(rows)
        ends = ends if subjects is None else _shared_ranges(ends, rows)
    else:
        commonest = rows[["x", "y"]].value_counts().reset_index().drop_duplicates("x")
        if subjects is not None:
            sharing = rows.merge(commonest).groupby("x").subject.nunique()
            commonest = commonest[commonest.x.map(sharing) >= MIN_SUBJECTS]
        commonest = commonest.set_index("x")
        if kind == "gaps" and not stated:  # other classes may have a gap now and then
            mixed = rows.groupby("x").y.mean().between(DIRTY, 1 - DIRTY)
            commonest = commonest[~mixed[commonest.index]]
        ends = pd.DataFrame({"low": commonest.y, "high": commonest.y})
    ends = ends.reindex(range(count))
    shown = target[1] if kind == "gaps" else target
    text = f"{quoted(source)} {WORDS[kind]} {quoted(shown)}"
    low = ends.low.fillna(-BIG).tolist()
    high = ends.high.fillna(BIG).tolist()
    margins = ends.margin.fillna(MARGIN).tolist() if "margin" in ends else None
    return Lookup(text, kind, source, target, low, high, margins)


def _ranges(rows: pd.DataFrame) -> pd.DataFrame:
    """The range of each class that is narrow, or lies apart from all others."""
    ranges = {}
    ordered = np.sort(rows.y)
    extent = np.ptp(np.quantile(ordered, [DIRTY, 1 - DIRTY])) if len(rows) else 0
    for code, values in rows.groupby("x").y:
        low, high = np.quantile(values, [0.05, 0.95], method="nearest")
        kept = values[values.between(2 * low - high, 2 * high - low)]
        low = kept.min()
        high = kept.max()
        margin = MARGIN * (high - low)
        near = ordered.searchsorted(high + margin, "right") - ordered.searchsorted(low - margin)
        apart = near - len(kept) <= DIRTY * len(kept)
        narrow = high - low < extent / 10 and near < len(rows) / 2
        enough = len(kept) >= max(MIN_CLASS, (1 - 5 * DIRTY) * len(values))
        if enough and high > low and (apart or narrow):
            ranges[code] = low, high
    return pd.DataFrame(ranges, ["low", "high"]).T


def _shared_ranges(ranges: pd.DataFrame, rows: pd.DataFrame) -> pd.DataFrame:
    """Each range from its lowest shared level to its highest, and a margin that covers the rest."""
    shared = {}
    for code, members in rows[rows.x.isin(ranges.index)].groupby("x"):
        least, most = ranges.loc[code]
        members = members[members.y.between(least, most)]
        levels = shared_levels(Levels, members.y.to_numpy(), members.subject.to_numpy())
        if levels:
            low = levels.values[0]
            high = levels.values[-1]
            beyond = max(low - least, most - high) + MARGIN * (most - least)
            if high > low:
                shared[code] = low, high, np.ceil(4 * beyond / (high - low)) / 4
    return pd.DataFrame(shared, ["low", "high", "margin"], dtype=float).T


def find(cells: Cells, columns: Columns) -> Iterator[Lookup]:
    targets = [name for name, c in columns.items() if not getattr(c, "exact", False)]
    if not targets:
        return
    y = np.column_stack([cells[name] for name in targets])
    random = np.random.default_rng(0)
    by_chance = _differing(y, *random.integers(len(y), size=(2, PAIRS)))
    is_gap = np.array([isinstance(columns[name], Gap) for name in targets])
    is_number = np.array([isinstance(columns[name], Number) for name in targets])
    sources = [name for name, column in columns.items() if is_discrete(column)]
    head = slice(max(500, 2**27 // (len(sources) * len(targets) or 1)))
    taken = set()
    for source in sorted(sources, key=lambda name: isinstance(columns[name], Number)):
        x = classes(cells[source], columns[source]).numpy()
        count = class_count(columns[source])
        order = np.argsort(x, kind="stable")[: (x < count).sum()]
        same = np.flatnonzero(np.diff(x[order]) == 0)
        if count < 2 or count > len(order) / 4 or not len(same):
            continue
        same = random.choice(same, PAIRS)
        differing = _differing(y, order[same], order[same + 1])
        means, spreads = _moments(x[head], y[head], count)
        is_fixed = ~is_gap & (differing < np.minimum(by_chance / 4, 0.05))
        can_confine = is_number * is_categorical(columns[source])
        promise = {
            "value": np.where(is_fixed, by_chance, 0),
            "gaps": 1.0 * is_gap * (means >= 1 - DIRTY).any(0),
            "range": can_confine * _separation(means, spreads),
        }
        for kind, scores in promise.items():
            for index in np.argsort(-scores, kind="stable")[: min(CANDIDATES, (scores > 0).sum())]:
                target = targets[index]
                pair = frozenset([source, target[1] if kind == "gaps" else target])
                if len(pair) == 2 and pair not in taken:
                    rule = learn(kind, source, target, cells, columns)
                    least = MIN_SUBJECTS if kind == "range" else MIN_EVIDENCE
                    if convincing(rule, cells, columns, least):
                        taken.add(pair)
                        yield rule


def _differing(y: np.ndarray, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The share of the pairs of rows that differ, in each column."""
    difference = y[first] - y[second]
    return (abs(difference) > 0).sum(0) / np.maximum((~np.isnan(difference)).sum(0), 1)


def _moments(x: np.ndarray, y: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The mean and the deviation of each column of `y` in each large class of `x`."""
    large = np.flatnonzero(np.bincount(x, minlength=count)[:count] >= MIN_CLASS)[:64]
    member = (large[:, None] == x).astype("float64")
    seen = ~np.isnan(y)
    with np.errstate(all="ignore"):
        y = np.where(seen, y, 0)
        means, squares = (member @ part / (member @ seen) for part in (y, y * y))
        return means, np.sqrt(np.maximum(squares - means**2, 0))


def _separation(means: np.ndarray, spreads: np.ndarray) -> np.ndarray:
    """For each column, how many deviations apart two classes lie at most, beyond two."""
    if len(means) < 2:
        return np.zeros(means.shape[1])
    with np.errstate(all="ignore"):
        ends = [np.nan_to_num(sign * means, nan=-BIG).argmax(0) for sign in (1, -1)]
        (top, bottom), spread = (np.take_along_axis(a, np.array(ends), 0) for a in (means, spreads))
        return np.nan_to_num((top - bottom) / spread.sum(0) - 2, posinf=0).clip(0)
