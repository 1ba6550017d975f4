"""Whether rows bear a rule out, or could have kept it by chance."""

import numpy as np
import pandas as pd

from kvae.tables.rules.kinds import SUBJECTS, Cells, Columns, Lookup, Rule, classes

DIRTY = 0.02  # the share of rows that may break a rule
MIN_EVIDENCE = 20  # subjects that keep it, and would not if its columns were unrelated


def convincing(rule: Rule, cells: Cells, columns: Columns, least: int = MIN_EVIDENCE) -> bool:
    """Compares the rows that break `rule` with those that do once a column is shuffled."""
    judged = ~np.isnan(sum(cells[name] for name in rule.names))
    if SUBJECTS in cells:  # a subject's rows that are alike count once
        named = [cells[name] for name in (SUBJECTS, *rule.names)]
        judged &= ~pd.DataFrame(np.transpose(named)).duplicated().to_numpy()
    if isinstance(rule, Lookup):  # a class's first row only sets its value
        x = classes(cells[rule.source], columns[rule.source]).numpy()
        judged[np.unique(x, return_index=True)[1]] = False
    rows = {name: cells[name][judged] for name in rule.names}
    broken = np.count_nonzero(rule.broken(rows, columns))
    count = judged.sum()
    if broken > DIRTY * count or count < least:
        return False
    first = rule.names[0]
    shuffled = np.random.default_rng(0).permutation(rows[first])
    by_chance = np.count_nonzero(rule.broken(rows | {first: shuffled}, columns))
    return bool(by_chance >= least and broken <= 2 * DIRTY * by_chance)
