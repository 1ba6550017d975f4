"""The names and labels in a synthetic log of groups, any of which may be a person."""

import dataclasses
import itertools
from typing import Any

import numpy as np
import pandas as pd

from kvae.base.limits import MIN_SUBJECTS
from kvae.columns import Category, Column, Number
from kvae.columns.category import OTHER
from kvae.series.log.layout import Layout, Log


def find_group(group: Category | None, name: Any) -> tuple[np.ndarray, pd.Series]:
    """The number [1] of the real group with that `name`, and the name as training spelled it."""
    if group is None:
        raise ValueError(f"The model was fitted without `group`, so it has no {name!r} to draw.")
    spelled = group.given(name)
    if spelled is None:
        raise ValueError(f"The model knows no {group.name!r} = {name!r}.")
    names = spelled.astype(object) if group.declared else spelled  # categories name the others
    return group.encode(spelled).astype(int), names.rename(group.name)


def made_up_names(group: Category) -> pd.Series:
    """One new name for each real one: -1, -2 and so on for integers, or else "synthetic 1"."""
    is_integer = all(type(label) is int for label in group.labels)
    names = (-n if is_integer else f"synthetic {n}" for n in itertools.count(1))
    real = set(group.labels)
    unused = (name for name in names if name not in real)
    return pd.Series(list(itertools.islice(unused, len(real))), name=group.name)


def fewest_holders(group: Category, rows: np.ndarray | list[int]) -> np.ndarray:
    """The fewest groups that could have had each of these numbers of training `rows`."""
    largest_first = np.sort(group.counts)[::-1]
    return np.searchsorted(np.cumsum(largest_first), rows) + 1


def private_labels(layout: Layout, log: Log) -> np.ndarray:
    """[C], whether a channel is a label that would tell of particular groups.

    It would not if five groups have it, nor if it is a state that comes and goes in every group.
    """
    numbers = len(layout.schema.numbers)
    private = np.zeros(len(layout.channel_columns), bool)
    if layout.group is None:
        return private
    is_known = log.machines < layout.machine_count
    for column in range(numbers, len(layout.columns)):
        rows = is_known & ~np.isnan(log.cells[:, column])
        machines = log.machines[rows]
        codes = log.cells[rows, column]
        for code, channel in enumerate(np.flatnonzero(layout.channel_columns == column)):
            has_it = codes == code
            holders = len(np.unique(machines[has_it]))
            changes = np.count_nonzero(np.diff(has_it) & (np.diff(machines) == 0))
            is_state = holders == layout.machine_count and changes >= MIN_SUBJECTS
            private[channel] = holders < MIN_SUBJECTS and not is_state
    return private


def without_private_labels(
    draws: pd.DataFrame, layout: Layout, private: np.ndarray
) -> pd.DataFrame:
    """`draws` with "other" for each private text, and a gap for any other private label."""
    draws = draws.copy()
    for place, column in enumerate(layout.columns):
        codes = np.flatnonzero(private[layout.channel_columns == place])
        if len(codes):
            cells = draws[column.name]
            is_text = isinstance(column.decode(codes)[0], str)
            is_private = np.isin(column.encode(cells), codes)
            # As objects, since a categorical would still list them.
            hidden = cells.astype(object).mask(is_private, OTHER if is_text else None)
            draws[column.name] = hidden.infer_objects()
    return draws


def without_rare_values(layout: Layout) -> Layout:
    """`layout` in which no number snaps to values that may be those of under five groups."""

    def loosened(column: Column) -> Column:
        if not isinstance(column, Number) or column.levels.values == [0, 1]:
            return column
        assert layout.group is not None
        is_shared = fewest_holders(layout.group, column.levels.counts) >= MIN_SUBJECTS
        exact = (is_shared & column.levels.exact).tolist()
        levels = dataclasses.replace(column.levels, exact=exact)
        return dataclasses.replace(column, levels=levels)

    columns = [loosened(column) for column in layout.schema.columns]
    schema = dataclasses.replace(layout.schema, columns=columns)
    return dataclasses.replace(layout, schema=schema)
