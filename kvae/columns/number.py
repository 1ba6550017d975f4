"""The column of numbers or durations."""

import contextlib
import dataclasses
import re
from typing import Any, Self

import numpy as np
import pandas as pd

from kvae.columns import integers, notation, units
from kvae.columns.base import Column
from kvae.columns.frames import CAST_ERRORS, ordinary
from kvae.columns.levels import IntegerLevels, Levels
from kvae.columns.notation.base import Notation, UnreadableError, refuse
from kvae.columns.notation.numbers import require_same_unit

MAX_FLOAT = float(np.finfo("float64").max)  # which stands for an infinite reading


@dataclasses.dataclass
class Number(Column):
    """Attributes:
    exact: Whether its numbers are Python's integers, because floats would round them. Times are
        then in nanoseconds, and otherwise in seconds.
    text_dtype: That of the training cells if they were text, as which they are given back.
    """

    kind = "number"
    levels: Levels
    exact: bool = False
    text_dtype: str | None = dataclasses.field(default=None, kw_only=True)

    @classmethod
    def fit(cls, series: pd.Series) -> Self:
        values, style = notation.read(series, cls.kind, Notation())
        values = values.dropna()
        if values.empty:
            raise UnreadableError(f"Column {series.name!r} holds nothing but marks for gaps.")
        if cls.kind == "number" and values.dtype.kind != "m":
            problem = "is not a finite number. Correct it, or leave the cell empty."
            refuse(values, ~np.isfinite(_floats(values)), problem)
        column = cls(series.name, _dtype(values), None, notation=style)  # type: ignore[arg-type]
        if column._is_written(series):
            column.text_dtype = _dtype(series)
        column._adopt(series, values)
        column.exact = column._outgrows_floats(values)
        column.levels = (IntegerLevels if column.exact else Levels).fit(column._numbers(values))
        return column

    def _adopt(self, series: pd.Series, values: pd.Series) -> None:
        """Notes what else it takes to give back cells like `series`, which hold these `values`."""
        if self.dtype.startswith("decimal"):
            self.dtype = "object" if values.dtype.pyarrow_dtype.scale == 0 else "float64"

    def _is_written(self, series: pd.Series) -> bool:
        """Whether the cells spell their values out."""
        return notation.is_text(series)

    @property
    def read_as(self) -> str:
        """The kind that `notation.read` takes."""
        return "duration" if self.kind == "number" and self.is_time else self.kind

    def _read(self, series: pd.Series) -> tuple[pd.Series, Notation]:
        """Typed cells in the unit of training, and how they are written."""
        values, style = notation.read(series, self.read_as, self.notation)
        require_same_unit(self.name, self.notation.unit, style.unit)
        if style.unit and not self.notation.unit:
            units.require_bare_scale(self.name, _floats(values), style.unit, self.levels)
        return values, style

    def require_unit(self, series: pd.Series) -> None:
        """Refuses a user's bare numbers that are not in the unit which training's cells had."""
        if not self.notation.unit:
            return
        values, style = self._read(series)
        lost_its_sign = self.notation.after and not style.after
        if not style.unit or lost_its_sign:
            units.require_unit_scale(self.name, _floats(values), self.notation.unit, self.levels)

    def filled(self, series: pd.Series, values: pd.Series) -> pd.Series:
        cells = ordinary(series)
        if self._is_written(cells):
            values = notation.write(self._read(values)[0], self._read(cells)[1])
        elif self.text_dtype and cells.notna().any():
            values = self._read(values)[0]
        return super().filled(series, values)

    def _outgrows_floats(self, series: pd.Series) -> bool:
        if series.dtype.kind == "m":
            return integers.too_fine_for_seconds(series)
        if series.dtype.kind == "f" or self.dtype.startswith("float"):
            return False
        if abs(self._numbers(series)).max() < integers.FLOAT_LIMIT:
            return False
        return all(re.fullmatch(r"[+-]?\d+(\.0+)?", str(cell)) for cell in series.tolist())

    @property
    def is_time(self) -> bool:
        return self.dtype.startswith(("timedelta", "duration"))

    @property
    def is_integer(self) -> bool:
        return self.dtype.lower().startswith(("int", "uint"))

    def numbers(self, series: pd.Series) -> np.ndarray:
        """The cells as the levels take them: NaN for a gap, and the greatest float for infinity."""
        return self._numbers(self._read(series)[0])

    def _numbers(self, series: pd.Series) -> np.ndarray:
        if series.dtype.kind == "m":
            if self.exact:
                return integers.nanoseconds(series)
            return series.dt.total_seconds().to_numpy("float64", na_value=np.nan)
        numbers = _floats(series)
        problem = "is not a number. Correct it, or leave the cell empty."
        refuse(series, series.notna() & np.isnan(numbers), problem)
        is_finite = np.isfinite(numbers)
        numbers = numbers.clip(-MAX_FLOAT, MAX_FLOAT)
        if not self.exact:
            return numbers
        if self.is_time:  # given as seconds
            nanoseconds = numbers.clip(-MAX_FLOAT / 2e9, MAX_FLOAT / 2e9) * 1e9
            return np.array([n if np.isnan(n) else round(n) for n in nanoseconds], object)
        exact = numbers.astype(object)
        exact[is_finite] = list(map(integers.exactly, series[is_finite].tolist()))
        return exact

    def floats(self, series: pd.Series) -> np.ndarray:
        """A user's `numbers` in float64, even where that rounds them. Times are in seconds."""
        self.require_unit(series)
        return dataclasses.replace(self, exact=False).numbers(series)

    def values(self, numbers: np.ndarray) -> pd.Series:
        """The inverse of `numbers`, in the training dtype."""
        values = self._values(numbers)
        if self.text_dtype:
            return notation.write(values, self.notation).astype(self.text_dtype)
        return values

    def _values(self, numbers: np.ndarray) -> pd.Series:
        if self.is_time and self.exact:
            return integers.times(numbers, "timedelta64").astype(self.dtype)
        if self.is_time:
            last_digit = 10 ** (9 - self.levels.decimals) if self.levels.decimals else 1
            durations = pd.to_timedelta(numbers, "s").round(f"{last_digit}ns")
            return pd.Series(durations).astype(self.dtype)
        if self.exact:
            return pd.Series(numbers.tolist(), dtype=self.dtype)
        if self.is_integer:
            numbers = np.minimum(numbers, self.greatest_float)
        whole = self.levels.decimals == 0 and ((numbers % 1 == 0) & (abs(numbers) < 2**63)).all()
        return pd.Series(numbers.astype("int64") if whole else numbers).astype(self.dtype)

    @property
    def greatest_float(self) -> float:
        """The greatest float that fits the integer dtype, whose own maximum would round up."""
        return np.nextafter(2.0 ** (64 if self.dtype.lower().startswith("u") else 63), 0)

    def widened_levels(self) -> Levels:
        """Within what its dtype holds. Times stay as they are."""
        if self.read_as != "number":
            return self.levels
        if self.is_integer:
            limits = np.iinfo(self.dtype.lower().partition("[")[0])
            return self.levels.widened(limits.min, min(limits.max, self.greatest_float))
        most = float(np.finfo("float16" if self.dtype == "float16" else "float32").max)
        most = max(most, *np.abs(self.levels.ends))
        return self.levels.widened(-most, most)

    def encode(self, series: pd.Series) -> np.ndarray:
        return self.levels.encode(self.numbers(series))

    def cells(self, series: pd.Series) -> np.ndarray:
        return self.encode(series) if self.exact else self.numbers(series)

    def codes(self, cells: np.ndarray) -> np.ndarray:
        return cells if self.exact else self.levels.encode(cells)

    def from_cells(self, cells: np.ndarray) -> pd.Series:
        return self.decode(cells) if self.exact else self.values(cells)

    def decode(self, codes: np.ndarray) -> pd.Series:
        return self.values(self.levels.numbers(codes))

    def best_guess(self, draws: np.ndarray) -> pd.Series:
        return self.values(self.levels.mean(draws))

    def given(self, value: Any) -> pd.Series | None:
        column = dataclasses.replace(self, exact=self.exact or self.is_integer or self.is_time)
        wanted = column.numbers(pd.Series([value]))
        if pd.isna(wanted[0]):
            return None
        with contextlib.suppress(*CAST_ERRORS):
            held = column.values(wanted)
            tolerance = 0 if column.exact else 1e-6 * abs(wanted[0])  # float32 rounds
            if abs(column.numbers(held)[0] - wanted[0]) <= tolerance:
                return held
        return None

    def describe(self) -> str:
        low, high = self.values(np.array(self.levels.ends, self.levels.dtype))
        return f"{low} to {high} {'' if self.text_dtype else self.notation.unit}".strip()


def _dtype(series: pd.Series) -> str:
    return str(getattr(series.dtype, "categories", series).dtype)


def _floats(series: pd.Series) -> np.ndarray:
    """With NaN for a cell that is no number, and no finite value for one beyond float64."""
    cells = series if series.dtype.kind in "biuf" else series.astype(object)
    try:
        numbers = pd.to_numeric(cells, errors="coerce")
    except OverflowError:
        numbers = pd.to_numeric(cells.astype(str), errors="coerce")
    return numbers.to_numpy("float64", na_value=np.nan)
