"""The kinds of column. Each turns a Series into one float for each cell, and back."""

import abc
import dataclasses
import datetime
import re
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from kvae.tables.levels import Levels

MOST_CATEGORIES = 5000
EPOCH = pd.Timestamp("1970-01-01")


@dataclasses.dataclass
class Column(abc.ABC):
    """Its fields are the saved format, so they hold JSON values alone."""

    kind: ClassVar[str]
    name: Any
    dtype: str

    @classmethod
    @abc.abstractmethod
    def fit(cls, series: pd.Series) -> Self: ...

    @abc.abstractmethod
    def encode(self, series: pd.Series) -> np.ndarray:
        """Floats, with NaN where a cell is missing."""

    @abc.abstractmethod
    def decode(self, codes: np.ndarray) -> pd.Series:
        """Valid values of the training dtype."""

    @abc.abstractmethod
    def best_guess(self, draws: np.ndarray) -> pd.Series:
        """One valid value for each row of `draws` [rows, count]."""

    @abc.abstractmethod
    def given(self, value: Any) -> pd.Series | None:
        """`value` in the training dtype, or None if the column cannot hold it."""

    @abc.abstractmethod
    def describe(self) -> str: ...

    def _refuse(self, series: pd.Series, bad: Any, expected: str) -> None:
        if np.any(bad):
            row, value = next(iter(series[np.asarray(bad)].items()))
            raise ValueError(
                f"Column {self.name!r} holds {expected}, but {series.index.name or 'row'} {row} "
                f"has {value!r}. Correct it, or leave the cell empty."
            )


@dataclasses.dataclass
class Number(Column):
    kind = "number"
    levels: Levels

    @classmethod
    def fit(cls, series: pd.Series) -> Self:
        column = cls(series.name, str(series.dtype), None)  # type: ignore[arg-type]
        if isinstance(series.dtype, pd.CategoricalDtype):
            column.dtype = str(series.cat.categories.dtype)
        if column.dtype.startswith("decimal"):
            column.dtype = "float64"
        column.levels = Levels.of(column.numbers(series.dropna()))
        return column

    def numbers(self, series: pd.Series) -> np.ndarray:
        if series.dtype.kind == "m":
            return series.dt.total_seconds().to_numpy("float64", na_value=np.nan)
        numbers = pd.to_numeric(series, errors="coerce").to_numpy("float64", na_value=np.nan)
        self._refuse(series, series.notna() & ~np.isfinite(numbers), "finite numbers")
        return numbers

    def values(self, numbers: np.ndarray) -> pd.Series:
        if self.dtype.startswith(("timedelta", "duration")):
            return pd.Series(pd.to_timedelta(numbers, "s")).astype(self.dtype)
        if self.dtype.lower().startswith("int"):  # as a float, the largest int64 rounds up
            numbers = np.minimum(numbers, np.nextafter(2.0**63, 0))
        whole = self.levels.decimals == 0
        return pd.Series(numbers.astype("int64") if whole else numbers).astype(self.dtype)

    def encode(self, series: pd.Series) -> np.ndarray:
        return self.levels.encode(self.numbers(series))

    def decode(self, codes: np.ndarray) -> pd.Series:
        return self.values(self.levels.decode(codes).numpy())

    def best_guess(self, draws: np.ndarray) -> pd.Series:
        return self.values(self.levels.nearest_valid(self.levels.decode(draws).numpy().mean(1)))

    def given(self, value: Any) -> pd.Series | None:
        wanted = self.numbers(pd.Series([value]))
        if np.isnan(wanted[0]):
            return None
        held = self.values(wanted)
        return held if np.isclose(self.numbers(held), wanted, rtol=1e-6, atol=0)[0] else None

    def describe(self) -> str:
        low, high = self.values(np.array(self.levels.values)[[0, -1]])
        return f"{low} to {high}"


@dataclasses.dataclass
class Date(Number):
    """Modelled as seconds since 1970 on the column's own clock.

    Attributes:
        zone: The time zone, if there is one.
        form: For a column without a datetime dtype: "date" or "datetime" objects, or ISO "text".
    """

    kind = "date"
    zone: str | None = None
    form: str | None = None

    @classmethod
    def fit(cls, series: pd.Series) -> Self:
        series = series.dropna()
        column = cls(series.name, str(series.dtype), None)  # type: ignore[arg-type]
        if series.dtype.kind in "biuf":
            raise ValueError(f"Column {series.name!r} holds numbers. Apply pd.to_datetime first.")
        if series.dtype.kind != "M":
            forms = {datetime.date: "date", str: "text"}
            column.form = forms.get(type(series.iloc[0]), "datetime")
            column.dtype = column.dtype.replace("category", "object")
        column.zone = _zone(series)
        if (column.zone or "").startswith("tz"):  # dateutil's, which have no name to save
            raise ValueError(
                f"Column {series.name!r} has the time zone {column.zone}. Give it one by name, "
                "as in .dt.tz_convert('Europe/Paris')."
            )
        column.levels = Levels.of(column.numbers(series))
        return column

    def numbers(self, series: pd.Series) -> np.ndarray:
        convert = bool(self.zone and _zone(series))
        times = pd.to_datetime(series, errors="coerce", format="ISO8601", utc=convert)
        self._refuse(series, series.notna() & times.isna(), "dates such as 2024-12-31")
        if convert:
            times = times.dt.tz_convert(self.zone)
        since = times.dt.tz_localize(None).dt.as_unit("us") - EPOCH.as_unit("us")
        return since.dt.total_seconds().to_numpy("float64", na_value=np.nan)

    def values(self, numbers: np.ndarray) -> pd.Series:
        times = pd.Series((numbers * 1e6).round().astype("int64").view("datetime64[us]"))
        if self.zone:
            summer = np.ones(len(times), bool)
            times = times.dt.tz_localize(self.zone, ambiguous=summer, nonexistent="shift_forward")
        shown = {"date": times.dt.date, "text": times.astype(str)}.get(self.form or "", times)
        return shown.astype(self.dtype)


@dataclasses.dataclass
class Category(Column):
    """Attributes:
    labels: The values seen in training. Any other is encoded as one past the last.
    counts: The training rows with each.
    declared: For a pandas categorical: all its categories, and whether they are ordered.
    """

    kind = "category"
    labels: list[Any]
    counts: list[int]
    declared: dict[str, Any] | None = None

    @classmethod
    def fit(cls, series: pd.Series) -> Self:
        counts = series.value_counts(sort=False)
        counts = counts[counts > 0].sort_index(key=lambda labels: labels.astype(str))
        if len(counts) > MOST_CATEGORIES:
            raise ValueError(
                f"Column {series.name!r} has {len(counts):,} categories; the limit is "
                f"{MOST_CATEGORIES:,}. Group the rare ones, or give it the type 'ignore'."
            )
        column = cls(
            series.name, str(series.dtype), list(map(plain, counts.index)), counts.tolist()
        )
        if isinstance(series.dtype, pd.CategoricalDtype):
            categories = list(map(plain, series.cat.categories))
            column.declared = {"categories": categories, "ordered": bool(series.cat.ordered)}
        return column

    def encode(self, series: pd.Series) -> np.ndarray:
        known = {_text(label): code for code, label in enumerate(self.labels)}
        known.update({label: code for code, label in enumerate(self.labels)})
        positions, distinct = pd.factorize(series)  # -1 where missing, which picks the last code
        codes = [known.get(plain(v), known.get(_text(v), len(self.labels))) for v in distinct]
        return np.array([*codes, np.nan])[positions]

    def decode(self, codes: np.ndarray) -> pd.Series:
        dtype = pd.CategoricalDtype(**self.declared) if self.declared else self.dtype
        labels = pd.Series(self.labels, dtype=object).astype(dtype)
        return labels.iloc[codes.astype(int)].reset_index(drop=True)

    def best_guess(self, draws: np.ndarray) -> pd.Series:
        return self.decode(np.array([np.bincount(row).argmax() for row in draws.astype(int)]))

    def given(self, value: Any) -> pd.Series | None:
        code = self.encode(pd.Series([value]))
        return self.decode(code) if code[0] < len(self.labels) else None

    def describe(self) -> str:
        shown = ", ".join(map(str, self.labels[:4]))
        return shown + (f" and {len(self.labels) - 4} more" if self.labels[4:] else "")


def _zone(series: pd.Series) -> str | None:
    zone = pd.to_datetime(series.dropna()[:1], errors="coerce", format="ISO8601").dt.tz
    return None if zone is None else str(zone)


def _text(label: Any) -> str:
    """One spelling for 2 and for 2.0, which pandas writes when a column of integers has a gap."""
    return re.sub(r"^(-?\d+)\.0$", r"\1", str(label))


def plain(value: Any) -> Any:
    """`value` as JSON can hold it: a number, a boolean, or else its text."""
    value = value.item() if isinstance(value, np.number | np.bool_) else value
    return value if isinstance(value, bool | int | float) else str(value)


KINDS: dict[str, type[Column]] = {kind.kind: kind for kind in (Number, Date, Category)}
