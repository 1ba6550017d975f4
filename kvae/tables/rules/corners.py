"""Finding classes that stop short at some value of a number, as travelling alone does at an age.

A network would blur such an edge, and draw rows that cannot exist.
"""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, cast

import numpy as np

from kvae.base.limits import MIN_SUBJECTS
from kvae.columns import Category, Column, Date, Gap, Number
from kvae.tables.rules import stated
from kvae.tables.rules.evidence import MIN_EVIDENCE
from kvae.tables.rules.expressions import quoted
from kvae.tables.rules.kinds import SUBJECTS, Cells, Columns, Rule, is_plain

MAX_CLASSES = 200  # that are tried, in all columns together
MAX_FOUND = 8


class _Class(NamedTuple):
    name: Any
    is_other: str  # the text that says that a row is not of it
    members: np.ndarray  # [rows], 1 or 0, or NaN for a gap


def find(cells: Cells, numbers: Columns, columns: Columns, known: Sequence[Rule]) -> Iterator[Rule]:
    """The best-attested edges in `numbers`, for pairs of columns that no `known` rule relates."""
    related = [set(rule.names) for rule in known]
    classes = [each for column in columns.values() for each in _common_classes(column, cells)]
    found = []
    for name in numbers:
        order = np.argsort(cells[name])[: np.count_nonzero(~np.isnan(cells[name]))]
        for operator, rows in (">=", order), ("<=", order[::-1]):
            x = cells[name][rows]
            subjects = cells[SUBJECTS][rows]
            for each in classes[:MAX_CLASSES]:
                edge = each.name != name and _edge(x, each.members[rows], subjects)
                # With several kinds of subject, the levels alone know what enough of them share.
                if edge and edge[0] in cast(Number, numbers[name]).levels.values:
                    value, evidence = edge
                    text = f"{quoted(name)} {operator} {value:.15g} or {each.is_other}"
                    found.append((evidence, text, {name, each.name}))
    for _, text, pair in sorted(found, key=lambda edge: -edge[0]):
        if len(related) - len(known) < MAX_FOUND and not any(pair <= names for names in related):
            related.append(pair)
            with contextlib.suppress(ValueError):  # for a name or a label that cannot be written
                yield from stated.clauses(text, columns)


def _common_classes(column: Column, cells: Cells) -> Iterator[_Class]:
    """Those of a category, or the values of a number that has a few."""
    written: dict[float, str] = {}
    if isinstance(column, Category) and not isinstance(column, Gap):
        written = {code: repr(label) for code, label in enumerate(column.labels)}
    elif is_plain(column) and not isinstance(column.name, tuple) and not isinstance(column, Date):
        levels = column.levels
        written = {value: f"{value:.15g}" for value in levels.values if levels.is_set}
    x = cells[column.name]
    for value, text in written.items():
        members = np.where(np.isnan(x), np.nan, x == value)
        if np.nansum(members) >= 2 * MIN_EVIDENCE:
            yield _Class(column.name, f"{quoted(column.name)} != {text}", members)


def _edge(x: np.ndarray, members: np.ndarray, subjects: np.ndarray) -> tuple[float, float] | None:
    """The first of the sorted `x` that has a member, and how many chance would have put before it.

    It is an edge if the class is common from there on. One that fades out may go further.
    """
    first = int(np.argmax(members == 1))
    if first < MIN_EVIDENCE:
        return None
    value = x[first]
    start = int(np.argmax(x == value))
    share = np.nanmean(members)
    evidence = share * len(np.unique(subjects[:start][~np.isnan(members[:start])]))
    if evidence < MIN_EVIDENCE or len(np.unique(subjects[x == value])) < MIN_SUBJECTS:
        return None
    inside = members[start:][: max(np.count_nonzero(x == value), int(2 * MIN_SUBJECTS / share))]
    is_sharp = np.nanmean(inside) >= np.nanmean(members[start:]) / 2
    return (value, evidence) if is_sharp else None
