"""Features that the model learns beside a table's own columns. Their names are tuples."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self

import numpy as np
import pandas as pd

from kvae.columns.base import Column
from kvae.columns.category import Category
from kvae.columns.frames import ordinary
from kvae.columns.levels import Levels
from kvae.columns.number import Number

MAX_SPAN = 1e300
LevelsOf = Callable[[np.ndarray], Levels | None]  # takes numbers with gaps


@dataclasses.dataclass
class Gap(Category):
    """Whether a cell is empty. Its name is ("gap", the column's)."""

    kind = "gap"

    @classmethod
    def for_columns(
        cls, table: pd.DataFrame, columns: Sequence[Column], names: Mapping[Any, Any]
    ) -> list[Self]:
        """One for each of `columns` that has gaps."""
        cells = {c.name: c.cells(ordinary(table[names[c.name]])) for c in columns}
        counts = {name: int(np.isnan(values).sum()) for name, values in cells.items()}
        gaps = {name: [len(table) - count, count] for name, count in counts.items() if count}
        return [cls(("gap", name), "bool", [False, True], rows) for name, rows in gaps.items()]


@dataclasses.dataclass
class Span(Number):
    """One column minus another. Its name is ("span", the later's, the earlier's)."""

    kind = "span"
    decimals: int | None = None

    @classmethod
    def between(
        cls, later: Any, earlier: Any, difference: np.ndarray, fit: LevelsOf
    ) -> Self | None:
        decimals = [column.levels.decimals for column in (later, earlier)]
        dtype = "timedelta64[us]" if later.is_time else "float64"
        span = cls(("span", later.name, earlier.name), dtype, later.levels)
        span.decimals = None if None in decimals else max(decimals)
        levels = fit(span.rounded(difference))
        return dataclasses.replace(span, levels=levels) if levels else None

    def rounded(self, difference: np.ndarray) -> np.ndarray:
        """Without the error of subtracting floats."""
        difference = np.clip(difference, -MAX_SPAN, MAX_SPAN)
        if self.decimals is None:
            return difference
        with np.errstate(over="ignore", invalid="ignore"):
            return np.where(abs(difference) < 2**53, difference.round(self.decimals), difference)
