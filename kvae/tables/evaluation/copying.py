"""Whether synthetic rows repeat values that would point to a real subject."""

import itertools
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from kvae.base.limits import MIN_SUBJECTS
from kvae.columns.sharing import holders

TRIED = 300, 24, 13  # the columns that are tried alone, in pairs and in threes


class Copying(NamedTuple):
    """The share of synthetic rows that copy a whole row, and that copy the worst `columns`."""

    rows: float
    fields: float
    columns: list[Any]

    @classmethod
    def measure(cls, synthetic: pd.DataFrame, train: pd.DataFrame, subjects: np.ndarray) -> Self:
        """A row copies some columns if one to four of the `subjects` have just its values there.

        Real subjects also match each other by chance, so the share that do is taken off, with two
        standard errors.
        """
        both = pd.concat([train, synthetic])
        count = len(np.unique(subjects))
        codes = {name: pd.factorize(x, use_na_sentinel=False)[0] for name, x in both.items()}

        def excess(group: tuple[Any, ...]) -> float:
            joined = np.zeros(len(both), "int64")
            for name in group:
                joined = pd.factorize(joined * len(both) + codes[name])[0]
            real, made = np.split(joined, [len(train)])
            sharing = holders(real, subjects, len(both))
            copied = (sharing[made] > 0) & (sharing[made] < MIN_SUBJECTS)
            chance = np.mean((sharing[real] > 1) & (sharing[real] <= MIN_SUBJECTS))
            error = np.sqrt(2 * chance * (1 - chance) / count)  # they match in pairs
            return max(float(copied.mean() - chance - 2 * error), 0.0)

        # The columns with the most values are those that single a subject out.
        telling = sorted(codes, key=lambda name: -codes[name][: len(train)].max())
        sizes = (itertools.combinations(telling[:most], n) for n, most in enumerate(TRIED, 1))
        groups = [*itertools.chain.from_iterable(sizes), tuple(telling)]
        shares = list(map(excess, groups))
        return cls(shares[-1], max(shares), list(groups[np.argmax(shares)]))
