"""Columns that hold no number or category which fewer than five subjects share.

A subject is whom a row is about. `subjects` has an integer for each row.
"""

import dataclasses
import itertools
import warnings
from collections.abc import Hashable, Mapping
from typing import NamedTuple, cast

import numpy as np
import pandas as pd

from kvae.base.limits import MIN_SUBJECTS
from kvae.base.text import plain
from kvae.columns.base import Column
from kvae.columns.category import OTHER, Category
from kvae.columns.frames import ordinary
from kvae.columns.levels import Levels, between
from kvae.columns.number import Number
from kvae.columns.schema import Schema

TOO_RARE = f"no value that {MIN_SUBJECTS} subjects share"


class LeftOut(NamedTuple):
    """The classes of a column that too few subjects share, and their rows."""

    classes: int
    rows: int

    def __str__(self) -> str:
        classes = "class" if self.classes == 1 else "classes"
        rows = "row" if self.rows == 1 else "rows"
        return f"{self.classes:,} {classes} ({self.rows:,} {rows})"


def shared_schema(
    schema: Schema,
    table: pd.DataFrame,
    subjects: np.ndarray,
    others: Mapping[Hashable, np.ndarray],
) -> Schema:
    """`schema` with the levels and labels of these rows alone.

    Args:
        others: The subjects of those columns that have their own.
    """
    shared = Schema([], dict(schema.ignored))
    spelled = schema.names_in(table)
    for column in schema.columns:
        cells = ordinary(table[spelled[column.name]])
        kept = shared_column(column, cells, others.get(column.name, subjects))
        if kept:
            shared.columns.append(kept)
        else:
            shared.ignored[column.name] = TOO_RARE
    if not shared.columns:
        raise ValueError(f"No column can be modelled. Left out: {shared.ignored}")
    varied = {column.name for column in schema.columns if _size(column) > 1}
    flat = [c.name for c in shared.columns if c.name in varied and _size(c) == 1]
    if flat:
        why = f"Under {MIN_SUBJECTS} training subjects share any second value"
        warnings.warn(f"Modelled as constant: {flat}. {why}. Give more rows.", stacklevel=4)
    return shared


def left_out(whole: Schema, shared: Schema) -> dict[Hashable, LeftOut]:
    """The classes that the `shared` columns lack. Set numbers, such as 0 and 1, are classes."""
    lost = {}
    before = whole.by_name
    for column in shared.columns:
        kept = _classes(column)
        rows = [n for value, n in _classes(before[column.name]).items() if value not in kept]
        is_amount = isinstance(column, Number) and not column.levels.is_set
        if rows and not is_amount:
            lost[column.name] = LeftOut(len(rows), sum(rows))
    return lost


def _classes(column: Column) -> dict[Hashable, int]:
    """The rows of each label or level."""
    if isinstance(column, Number):
        return dict(zip(column.levels.values, column.levels.counts, strict=True))
    assert isinstance(column, Category)
    return dict(zip(column.labels, column.counts, strict=False))


def _size(column: Column) -> int:
    return len(
        column.levels.counts if isinstance(column, Number) else cast(Category, column).counts
    )


def shared_column(column: Column, cells: pd.Series, subjects: np.ndarray) -> Column | None:
    """None if too few subjects have a value in it."""
    if isinstance(column, Category):
        return _shared_labels(column, column.encode(cells), subjects)
    assert isinstance(column, Number)
    levels = shared_levels(type(column.levels), column.numbers(cells), subjects)
    return dataclasses.replace(column, levels=levels) if levels else None


def holders(codes: np.ndarray, subjects: np.ndarray, size: int) -> np.ndarray:
    """The number of subjects that have each of `size` codes."""
    return np.bincount(_pairs(codes, subjects)[0], minlength=size)


def _pairs(codes: np.ndarray, subjects: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct pairs of a code and a subject, in the order of the codes."""
    count = subjects.max(initial=0) + 1
    return np.divmod(np.unique(codes.astype("int64") * count + subjects), count)


def _shared_labels(column: Category, codes: np.ndarray, subjects: np.ndarray) -> Category | None:
    """The rare labels become one class, unless even that class would be rare."""
    codes, subjects = codes[~np.isnan(codes)].astype(int), subjects[~np.isnan(codes)]
    is_shared = holders(codes, subjects, len(column.labels)) >= MIN_SUBJECTS
    if not is_shared.any():
        return None
    labels = list(itertools.compress(column.labels, is_shared))
    counts = np.bincount(codes, minlength=len(is_shared))[is_shared].tolist()
    rare = subjects[~is_shared[codes]]
    other = None
    if len(np.unique(rare)) >= MIN_SUBJECTS:
        other = labels.index(OTHER) if OTHER in labels else len(labels)
        if other == len(labels):
            labels += [OTHER] * isinstance(column.decode(np.zeros(1))[0], str)
            counts.append(0)
        counts[other] += len(rare)
    declared = column.declared
    if declared:
        kept = [label for label in declared["categories"] if plain(label) in labels]
        declared = declared | {"categories": list(dict.fromkeys(kept + labels))}
    return dataclasses.replace(column, labels=labels, counts=counts, declared=declared, other=other)


def shared_levels(kind: type[Levels], x: np.ndarray, subjects: np.ndarray) -> Levels | None:
    """Levels of the numbers `x`, in which NaN is a gap.

    A value that five subjects share stays a level. Between such values, neighbouring levels are
    joined until they hold five subjects, and get a value that nobody has.
    """
    x, subjects = x[~pd.isna(x)], subjects[~pd.isna(x)]
    if len(np.unique(subjects)) < MIN_SUBJECTS:
        return None
    fine = kind.fit(x)
    distinct, codes = np.unique(x, return_inverse=True)
    codes, subjects = _pairs(codes, subjects)
    values = np.array(fine.values, kind.dtype)
    is_shared = np.bincount(codes)[np.searchsorted(distinct, values)] >= MIN_SUBJECTS
    starts = np.searchsorted(np.searchsorted(between(values), distinct[codes]), range(len(values)))
    groups = np.array(_groups(starts, is_shared, subjects), int).reshape(-1, 2)
    if not len(groups) and not is_shared.any():
        return None
    middles = _middles(distinct, codes, *groups.T)
    if kind.dtype == "object":  # these must lie on their grid
        middles -= (middles - values[0]) % fine.step
    values, index = np.unique(np.concatenate([values[is_shared], middles]), return_index=True)
    exact = np.append(np.array(fine.exact)[is_shared], np.zeros(len(middles), bool))[index]
    counts = np.bincount(np.searchsorted(between(values), x), minlength=len(values))
    counts = np.maximum(counts, MIN_SUBJECTS)
    # The grid and the spread of all rows could give a lone value away.
    coarse = kind.fit(np.repeat(values, counts))
    grid = fine if len(middles) else coarse
    origin = (
        None if grid.decimals is None else round(grid.values[0] * 10**grid.decimals) % grid.step
    )
    lists = values.tolist(), counts.tolist(), exact.tolist()
    ordered = np.sort(x)
    ties = np.searchsorted(ordered, values, "right") - np.searchsorted(ordered, values)
    piled = (ties / counts * ~exact).round(2).tolist() if ties[~exact].any() else None
    return kind(*lists, coarse.spread, grid.decimals, grid.step, origin, piled)


def _groups(starts: np.ndarray, is_shared: np.ndarray, subjects: np.ndarray) -> list[list[int]]:
    """Stretches of `subjects` that hold five different ones, and span no level that is shared.

    Args:
        starts: Where each level begins in `subjects`.
    """
    groups: list[list[int]] = []
    first = 0
    seen = set[int]()
    people = subjects.tolist()
    spans = itertools.pairwise([*starts.tolist(), len(people)])
    for (start, stop), shared in zip([*spans, (len(people),) * 2], [*is_shared, True], strict=True):
        if shared:
            if groups and groups[-1][1] == first:  # the few that are left join the last group
                groups[-1][1] = start
            first = stop
            seen = set()
            continue
        seen.update(people[start:stop])
        if len(seen) >= MIN_SUBJECTS:
            groups.append([first, stop])
            first = stop
            seen = set()
    return groups


def _middles(
    distinct: np.ndarray, codes: np.ndarray, starts: np.ndarray, stops: np.ndarray
) -> np.ndarray:
    """For stretches of the sorted `distinct[codes]`, the point halfway between their quartiles.

    Where that is somebody's value, it moves halfway to the next one.
    """
    quarter = (stops - starts) // 4
    low = distinct[codes[starts + quarter]]
    high = distinct[codes[stops - 1 - quarter]]
    middles = between(np.array([low, high]))[0]
    at = np.searchsorted(distinct, middles)
    beside = np.where(at < codes[stops - 1], at + 1, np.maximum(at - 1, 0))
    return np.where(distinct[at] == middles, between(distinct[np.array([at, beside])])[0], middles)
