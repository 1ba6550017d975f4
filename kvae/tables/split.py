"""A table as training sees it: some subjects are held out, of its columns and its rules too."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from kvae.base.text import matches
from kvae.columns import Schema
from kvae.columns.date import share_a_clock
from kvae.columns.frames import check_frame
from kvae.columns.sharing import left_out, shared_schema
from kvae.tables.privacy import Privacy
from kvae.tables.rules import search
from kvae.tables.rules.kinds import Lookup, Rule
from kvae.tables.subjects.choice import Subjects

MIN_ROWS = 10
KEPT_ROWS = 5000
ENOUGH_HELD = 60  # subjects, for a threshold at 5%. But no less than a tenth, nor more than a fifth


class Declared(NamedTuple):
    """What a user has said of a table, as `TableModel` takes it."""

    types: Mapping[Any, str]
    rules: Sequence[str]
    skip_rules: Sequence[str] | bool


class Split(NamedTuple):
    """`schema` and `rules` come from `train`. `subjects` are those of its rows, then of `held`."""

    schema: Schema
    rules: list[Rule]
    train: pd.DataFrame
    held: pd.DataFrame
    subjects: np.ndarray
    privacy: Privacy

    @classmethod
    def from_table(cls, table: pd.DataFrame, subject: Any, declared: Declared, seed: int) -> Self:
        check_frame(table)
        spelled = matches(declared.types, table.columns)
        types = {spelled.get(name, name): kind for name, kind in declared.types.items()}
        modelled = {name: kind for name, kind in types.items() if kind != "ignore"}
        subjects = Subjects.choose(table, subject, modelled)
        identifiers = [name for name in subjects.identifiers if name in table.columns]
        whole = Schema.infer(table, types | dict.fromkeys(identifiers, "ignore"))
        unasked = [name for name in identifiers if name not in [*types, *subjects.columns]]
        whole.ignored |= dict.fromkeys(unasked, "identifier")
        share_a_clock(whole.columns)
        for text in declared.rules:
            search.check(text, table, whole)

        rows, held = hold_out(~np.isnan(whole.encode(table)), subjects.ids, seed)
        train = table.iloc[rows]
        trained = subjects.take(rows)
        schema = shared_schema(whole, train, trained.ids, trained.others)
        rules = search.settle(train, trained.ids, schema, declared.rules, declared.skip_rules)
        # A look-up counts this table's subjects, so it would give another kind's values away.
        rules = [r for r in rules if not (isinstance(r, Lookup) and r.target in subjects.others)]

        lost = left_out(whole, schema)
        privacy = Privacy(subjects.columns, subjects.size, lost, list(subjects.others))
        ids = np.append(trained.ids, subjects.ids[held])
        return cls(schema, rules, train, table.iloc[held], ids, privacy)

    def cut(self) -> Self:
        """With as many training rows as the steps after training need."""
        subjects = np.delete(self.subjects, slice(KEPT_ROWS, len(self.train)))
        return self._replace(train=self.train[:KEPT_ROWS].copy(), subjects=subjects)

    @property
    def train_subjects(self) -> np.ndarray:
        return self.subjects[: len(self.train)]

    @property
    def held_subjects(self) -> np.ndarray:
        return self.subjects[len(self.train) :]


def hold_out(present: np.ndarray, subjects: np.ndarray, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """The rows to train on and those to keep back, in random order, given which cells are there."""
    random = np.random.default_rng(seed)
    rows = np.flatnonzero(present.any(1))
    if len(rows) < MIN_ROWS:
        raise ValueError(f"A table needs at least {MIN_ROWS} rows. Received: {len(rows)}")
    rows = random.permutation(rows)
    everyone = random.permutation(np.unique(subjects[rows]))
    count = np.clip(ENOUGH_HELD, len(everyone) // 10, len(everyone) // 5)
    is_held = np.isin(subjects[rows], everyone[: np.clip(count, 1, KEPT_ROWS)])
    return rows[~is_held], rows[is_held][:KEPT_ROWS]
