"""The column of labels."""

import contextlib
import dataclasses
import re
import unicodedata
from typing import Any, Self

import numpy as np
import pandas as pd

from kvae.base.text import plain, printable
from kvae.columns.base import Column
from kvae.columns.frames import CAST_ERRORS
from kvae.columns.notation.base import Notation

MAX_CATEGORIES = 5000
OTHER = "other"


@dataclasses.dataclass
class Category(Column):
    """A column of labels.

    Attributes:
        labels: Those that it knows.
        counts: The training rows in each class.
        declared: For a pandas categorical: all its categories, and whether they are ordered.
        other: The class of every other value, if it has learned one. Among texts its label is
            "other", and elsewhere it has none. Without it, such a value is one past the last.
    """

    kind = "category"
    labels: list[Any]
    counts: list[int]
    declared: dict[str, Any] | None = None
    other: int | None = None

    @property
    def unknown(self) -> int:
        """The code of a value that is not among the labels."""
        return len(self.labels) if self.other is None else self.other

    @classmethod
    def fit(cls, series: pd.Series) -> Self:
        counts = series.value_counts(sort=False)
        counts = _merged(counts[counts > 0].sort_index(key=lambda labels: labels.astype(str)))
        if len(counts) > MAX_CATEGORIES:
            problem = f"has {len(counts):,} categories; the limit is {MAX_CATEGORIES:,}."
            remedy = "Group the rare ones, or give it the type 'ignore'."
            raise ValueError(f"Column {series.name!r} {problem} {remedy}")
        column = cls(series.name, str(series.dtype), list(counts), list(counts.values()))
        column.notation = Notation.noted_on(series)
        if isinstance(series.dtype, pd.CategoricalDtype):
            categories = list(map(plain, series.cat.categories))
            column.declared = {"categories": categories, "ordered": bool(series.cat.ordered)}
        if not column._decodes_faithfully():
            column.dtype = "object"
        return column

    def _decodes_faithfully(self) -> bool:
        """Whether the dtype can be had back from the labels, some of which are saved as text."""
        with contextlib.suppress(*CAST_ERRORS):
            return plain(self.decode(np.zeros(1))[0]) == self.labels[0]
        return False

    def encode(self, series: pd.Series) -> np.ndarray:
        return self._codes(series, self.unknown)

    def _codes(self, series: pd.Series, unknown: int) -> np.ndarray:
        known = {_text(label): code for code, label in enumerate(self.labels)}
        known.update({label: code for code, label in enumerate(self.labels)})
        positions, distinct = pd.factorize(series)  # -1 where missing, which picks the last code
        codes = [known.get(plain(v), known.get(_text(v), unknown)) for v in distinct]
        return np.array([*codes, np.nan])[positions]

    def decode(self, codes: np.ndarray) -> pd.Series:
        dtype = pd.CategoricalDtype(**self.declared) if self.declared else self.dtype
        labels = pd.Series(self.labels, dtype=object)
        is_interval = self.dtype.startswith("interval")
        labels = _intervals(labels, self.dtype) if is_interval else labels.astype(dtype)
        return labels.iloc[codes.astype(int)].reset_index(drop=True)

    def best_guess(self, draws: np.ndarray) -> pd.Series:
        return self.decode(np.array([np.bincount(row).argmax() for row in draws.astype(int)]))

    def given(self, value: Any) -> pd.Series | None:
        code = self._codes(pd.Series([value]), len(self.labels))
        return self.decode(code) if code[0] < len(self.labels) else None

    def describe(self) -> str:
        shown = ", ".join(map(printable, self.labels[:4]))
        return shown + (f" and {len(self.labels) - 4} more" if self.labels[4:] else "")


def _merged(counts: pd.Series) -> dict[Any, int]:
    """The count of each label. Of spellings that Unicode holds equal, the commonest takes all."""
    spellings: dict[Any, dict[Any, int]] = {}
    for label, count in zip(map(plain, counts.index), counts.tolist(), strict=True):
        same = spellings.setdefault(_normalised(label), {})
        same[label] = same.get(label, 0) + count
    return {max(same, key=same.__getitem__): sum(same.values()) for same in spellings.values()}


def _intervals(labels: pd.Series, name: str) -> pd.Series:
    """Intervals of the dtype with that `name`, from text such as "(0, 5]"."""
    dtype = pd.api.types.pandas_dtype(name)
    ends = zip(*(label[1:-1].split(", ") for label in labels), strict=True)
    left, right = (pd.Series(end, dtype=object).astype(dtype.subtype) for end in ends)
    return pd.Series(pd.arrays.IntervalArray.from_arrays(left, right, dtype.closed))


def _normalised(label: Any) -> Any:
    return unicodedata.normalize("NFKC", label) if isinstance(label, str) else label


def _text(label: Any) -> str:
    """One spelling for each é, for 2 and 2.0, and for a time and the text that a file has of it."""
    label = label.to_pytimedelta() if isinstance(label, pd.Timedelta) else label
    return re.sub(r"^(-?\d+)\.0$|^(.{10}) 00:00:00$", r"\1\2", _normalised(str(label)))
