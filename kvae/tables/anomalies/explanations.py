"""What a table model tells a person: its columns with their rules, and a row's strangest cells."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from kvae.base.text import printable
from kvae.columns import Schema
from kvae.tables.rules.kinds import Rule

Fills = Callable[[pd.DataFrame], dict[Any, pd.Series]]  # the values for each column's gaps


def summary(schema: Schema, rules: Sequence[Rule]) -> pd.DataFrame:
    """A rule stands beside the column that it decides."""
    by_column: dict[Any, dict[str, None]] = {name: {} for name in schema.types}
    for rule in rules:
        if rule.text:
            column = rule.target[1] if isinstance(rule.target, tuple) else rule.target
            by_column[column][printable(rule.text)] = None
    return schema.summary().assign(rules=["; ".join(texts) for texts in by_column.values()])


def strangest(
    table: pd.DataFrame, costs: pd.DataFrame, top: int, schema: Schema, fills: Fills
) -> pd.DataFrame:
    """The `top` cells of each row. What was expected is what `fills` puts in a cell's place."""
    nats = costs.to_numpy()
    spelled = schema.names_in(table)
    places = np.argsort(-np.nan_to_num(nats, nan=-np.inf), 1, kind="stable")[:, :top]
    rows = np.repeat(np.arange(len(table)), places.shape[1])
    places = places.ravel()
    known = ~np.isnan(nats[rows, places])
    rows = rows[known]
    places = places[known]
    values, expected = np.full((2, len(rows)), None, object)
    for place in np.unique(places):
        name = costs.columns[place]
        at = np.flatnonzero(places == place)
        values[at] = table[spelled[name]].iloc[rows[at]].astype(object)
        guesses = fills(schema.without(table.iloc[rows[at]], [name])).get(name)
        if guesses is not None:
            expected[at[guesses.index]] = guesses.astype(object)
    listed = {"column": costs.columns[places], "value": values, "expected": expected}
    return pd.DataFrame(listed, table.index[rows], dtype=object).assign(cost=nats[rows, places])
