"""Finishing a fit that an earlier release began, on the rows and the columns that it chose.

Those releases knew no subjects, so the result is a model of their kind, with its columns' values.
"""

import contextlib

import numpy as np
import pandas as pd

from kvae.columns import Gap, Schema
from kvae.tables.fitted import FittedTable
from kvae.tables.format1.fitted import Format1Table
from kvae.tables.network.training import FitOptions, Recipe
from kvae.tables.rules import search
from kvae.tables.split import KEPT_ROWS, Declared, Split
from kvae.tables.subjects import Subjects
from kvae.training.checkpoints import OtherRunError


def finished(
    table: pd.DataFrame, declared: Declared, run: FitOptions
) -> FittedTable | Format1Table | None:
    """The model, or None if no earlier release left the checkpoint from this table."""
    with contextlib.suppress(OtherRunError):
        schema = Schema.infer(table, declared.types)
        rules = search.settle(table, None, schema, declared.rules, declared.skip_rules)
        is_column = [not isinstance(column, Gap) for column in schema.features]
        train, held = _hold_out(~np.isnan(schema.encode(table)) & is_column, run.seed)
        subjects = Subjects(np.arange(len(train) + len(held)))
        split = Split(schema, rules, table.iloc[train], table.iloc[held], subjects)
        return FittedTable.of(split, run._replace(recipe=Recipe(20, 10.0, 0)))
    with contextlib.suppress(OtherRunError):
        x = (schema := Schema.infer(table, declared.types, iso_only=True)).encode(table)
        train, held = _hold_out(~np.isnan(x), run.seed)
        return None if declared.rules else Format1Table.of(schema, x[train], x[held], run)
    return None


def _hold_out(present: np.ndarray, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """The rows to train on and a tenth, up to 5,000, to keep back, given which cells are there."""
    rows = np.random.default_rng(seed).permutation(np.flatnonzero(present.any(1)))
    held, train = np.split(rows, [min(len(rows) // 10, KEPT_ROWS)])
    # A column that training never saw would be sampled and filled from nothing.
    needed = np.zeros(len(held), bool)
    for feature in np.flatnonzero(present.any(0) & ~present[train].any(0)):
        needed[present[held, feature].argmax()] = True
    return np.concatenate([train, held[needed]]), held if needed.all() else held[~needed]
