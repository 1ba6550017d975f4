"""What a table model tells a person: its columns with their rules, and a row's strangest cells."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from kvae.base.text import printable
from kvae.columns import Schema
from kvae.tables.rules.kinds import Lookup, Rule


def summary(schema: Schema, rules: Sequence[Rule]) -> pd.DataFrame:
    """A rule stands beside the column that it decides."""
    found: dict[Any, dict[str, None]] = {name: {} for name in schema.types}
    for rule in rules:
        if rule.text:
            name = rule.target if isinstance(rule, Lookup) else rule.names[0]
            found[name[1] if isinstance(name, tuple) else name][printable(rule.text)] = None
    return schema.summary().assign(rules=["; ".join(own) for own in found.values()])


def strangest(
    table: pd.DataFrame,
    costs: pd.DataFrame,
    top: int,
    schema: Schema,
    fills: Callable[[pd.DataFrame], dict[Any, pd.Series]],
) -> pd.DataFrame:
    """The `top` cells of each row. What was expected is what `fills` puts in a cell's place."""
    nats, spelled = costs.to_numpy(), schema.names_in(table)
    places = np.argsort(-np.nan_to_num(nats, nan=-np.inf), 1, kind="stable")[:, :top]
    rows, places = np.repeat(np.arange(len(table)), places.shape[1]), places.ravel()
    known = ~np.isnan(nats[rows, places])
    rows, places = rows[known], places[known]
    values, expected = np.full((2, len(rows)), None, object)
    for place in np.unique(places):
        name, own = costs.columns[place], np.flatnonzero(places == place)
        values[own] = table[spelled[name]].iloc[rows[own]].astype(object)
        if (found := fills(schema.without(table.iloc[rows[own]], [name])).get(name)) is not None:
            expected[own[found.index]] = found.astype(object)
    listed = {"column": costs.columns[places], "value": values, "expected": expected}
    return pd.DataFrame(listed, table.index[rows], dtype=object).assign(cost=nats[rows, places])
