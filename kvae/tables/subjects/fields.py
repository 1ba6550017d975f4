"""A table's columns and index as the search for subjects sees them: codes of values that repeat."""

import contextlib
import dataclasses
import functools
from collections.abc import Hashable
from typing import Self

import numpy as np
import pandas as pd

from kvae.columns import guess, notation
from kvae.columns.frames import CAST_ERRORS, ordinary
from kvae.columns.integers import FLOAT_LIMIT
from kvae.columns.notation.base import Notation

INDEX = "(index)"  # stands for the name of an index that has none
PRECISE_DIGITS = 5  # as a salary has, and a fee of 49.99 has not
BUSY = 20  # times the usual number of rows
_EMAIL = r"[^@\s]+@[^@\s]+\.\w+"


@dataclasses.dataclass(eq=False)
class Field:
    """One column, or one level of the index.

    Attributes:
        codes: For each row the place of its value, or -1 for a gap. Numbers are in their order.
        numbers: The distinct values, if they are numbers or dates.
    """

    name: Hashable
    codes: np.ndarray
    numbers: np.ndarray | None = None
    is_date: bool = False
    has_emails: bool = False
    is_index: bool = False

    @classmethod
    def from_cells(cls, name: Hashable, cells: pd.Series) -> Self:
        """Text that spells numbers or dates counts as those."""
        codes, distinct = pd.factorize(cells)
        values = _parsed(pd.Series(np.asarray(distinct, object)).infer_objects())
        if values.dtype.kind not in "iufmM":
            has_emails = values[:100].astype(str).str.fullmatch(_EMAIL).all()
            return cls(name, codes, has_emails=bool(has_emails))
        ranks, ordered = pd.factorize(values, sort=True)
        numbers = ordered.asi8 if values.dtype.kind in "mM" else ordered.to_numpy("float64")
        if values.dtype.kind in "iu" and abs(numbers).max() >= FLOAT_LIMIT:
            return cls(name, codes)  # nothing is measured in so many digits
        codes = np.append(ranks, -1)[codes]
        return cls(name, codes, numbers.astype("float64"), is_date=values.dtype.kind == "M")

    @functools.cached_property
    def sizes(self) -> np.ndarray:
        """The number of rows that have each value."""
        return np.bincount(self.codes[self.codes >= 0])

    @property
    def count(self) -> int:
        """The number of distinct values."""
        return len(self.sizes)

    @functools.cached_property
    def chance(self) -> float:
        """That two rows with values have the same one."""
        return float(np.square(self.sizes / self.sizes.sum()).sum())

    @functools.cached_property
    def even_chance(self) -> float:
        """`chance`, if no subject had far more rows than is usual.

        A pile of zeros is no subject, and results of arithmetic may hide one under any number.
        """
        if not self.is_rounded:
            return self.chance
        sizes = np.minimum(self.sizes, BUSY * np.median(self.sizes))
        if self.numbers is not None:
            sizes = np.where(self.numbers == 0, self.sizes, sizes)
        return float(np.square(sizes / sizes.sum()).sum())

    @property
    def repeats(self) -> bool:
        return self.count > 1 and self.sizes.max() > 1

    @property
    def is_number(self) -> bool:
        """Whether it holds numbers or dates, and not labels."""
        return self.numbers is not None

    @property
    def is_ordered(self) -> bool:
        """Whether some values are near each other, and some far apart."""
        return self.numbers is not None and self.count > 4

    @property
    def is_whole(self) -> bool:
        """Whether it could name something: it holds text or whole numbers."""
        if self.numbers is None:
            return True
        return not self.is_date and bool((self.numbers.round() == self.numbers).all())

    @property
    def is_consecutive(self) -> bool:
        if self.numbers is None or not self.is_ordered:
            return False
        return bool((np.diff(self.numbers) == 1).all())

    @property
    def is_rounded(self) -> bool:
        """Whether it holds what people write down, and no ratios or other results of arithmetic."""
        return self.numbers is None or bool((self.numbers.round(2) == self.numbers).all())

    @functools.cached_property
    def is_sparse(self) -> bool:
        """Whether most rows' values stand alone at irregular distances, so chance repeats none.

        Salaries and dates of birth do. Ages and rounded measurements fill their scale.
        """
        if self.numbers is None or self.count < 3:
            return False
        gaps = np.diff(self.numbers)
        if not (np.isfinite(gaps) & (gaps > 0)).all():
            return False
        below = gaps[:-1]
        above = gaps[1:]
        rows = self.sizes[1:-1]
        room = _median((below + above) / 2, rows) / gaps.min()
        unevenness = _median(np.maximum(below, above) / np.minimum(below, above), rows)
        return room >= 4 and unevenness > 1.5

    @functools.cached_property
    def is_precise(self) -> bool:
        """Whether its values are sparse, and are dates or have many digits."""
        if self.numbers is None or self.count < 3 or not np.isfinite(self.numbers).all():
            return False
        gaps = np.diff(self.numbers)
        if gaps.max() < 2 * gaps.min():
            return False
        rounded = [float(f"{number:.{PRECISE_DIGITS - 1}g}") for number in self.numbers]
        return self.is_date or bool(np.mean(rounded != self.numbers) > 0.5)

    @functools.cached_property
    def is_nothing(self) -> np.ndarray:
        """For each row, whether it has a gap, or a zero among amounts. Neither is anybody's own."""
        if self.numbers is None or not self.is_sparse:
            return self.codes < 0
        return np.append(self.numbers == 0, True)[self.codes]

    def distances(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """How far apart pairs of rows are, or NaN for a gap. Neighbouring numbers are 0 apart."""
        a = self.codes[first]
        b = self.codes[second]
        apart = np.maximum(abs(a - b) - 1, 0) if self.is_ordered else a != b
        return np.where((a < 0) | (b < 0), np.nan, apart)

    def agreement(self, first: np.ndarray, second: np.ndarray) -> float:
        """The share of pairs of rows with equal values, among those that have both."""
        a = self.codes[first]
        b = self.codes[second]
        known = (a >= 0) & (b >= 0)
        return float(np.mean(a[known] == b[known])) if known.any() else 0.0

    def take(self, rows: np.ndarray) -> Self:
        """The field of these rows alone."""
        codes = self.codes[rows]
        kept = np.unique(codes[codes >= 0])
        numbers = None if self.numbers is None else self.numbers[kept]
        codes = np.where(codes < 0, -1, np.searchsorted(kept, codes))
        return dataclasses.replace(self, codes=codes, numbers=numbers)


def fields_of(table: pd.DataFrame) -> list[Field]:
    """Those in which some value repeats."""
    fields = []
    for name, cells in cells_by_name(table).items():
        if not cells.dropna().is_unique:
            field = Field.from_cells(name, cells)
            field.is_index = name not in table.columns
            fields.append(field)
    return [field for field in fields if field.repeats]


def cells_by_name(table: pd.DataFrame) -> dict[Hashable, pd.Series]:
    """The levels of the index and the columns, but for those that are empty or nested."""
    levels = {}
    for place, name in enumerate(table.index.names):
        unnamed = INDEX if table.index.nlevels == 1 else f"(index {place})"
        key = name if isinstance(name, str | int) else unnamed
        levels[key] = table.index.get_level_values(place).to_series()
    every = {name: ordinary(cells) for name, cells in (levels | dict(table.items())).items()}
    return {name: cells for name, cells in every.items() if _is_plain(cells)}


def _is_plain(cells: pd.Series) -> bool:
    is_nested = cells.dtype.kind == "O" and not cells.map(pd.api.types.is_hashable).all()
    return bool(cells.notna().any()) and not is_nested


def _parsed(values: pd.Series) -> pd.Series:
    """`values` as numbers or dates, if the model would read them so."""
    kind = guess.kind_of(values) if values.dtype.kind == "O" else None
    if kind in ("number", "date"):
        with contextlib.suppress(*CAST_ERRORS):
            read = notation.read(values, kind, Notation())[0]
            return read if read.dtype.kind != "O" else pd.to_numeric(read)
    return values


def _median(values: np.ndarray, weights: np.ndarray) -> float:
    return float(np.quantile(values, 0.5, weights=weights, method="inverted_cdf"))
