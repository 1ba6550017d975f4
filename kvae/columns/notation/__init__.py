"""From text to numbers, dates and gaps, and back. Each column is read by its own cells."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from kvae.columns.notation import dates, numbers
from kvae.columns.notation.base import Notation

MISSING = ("NA", "N/A", "n/a", "NaN", "nan", "NaT", "null", "NULL", "#N/A", "<NA>", "\\N", "?")
# These are gaps among numbers, dates and booleans, and categories among words.
WORDS_FOR_MISSING = ("None", "none", "na", "n.a.", "missing", "-", "--", "\u2013", "\u2014", ".")
_FAILED_FORMULA = r"#[¡¿]?[A-Z/0]{3,}[!?]|#NV|#N/D|Err:5\d\d"


def gaps(cells: pd.Series, missing: Sequence[str] = (), among_words: bool = False) -> np.ndarray:
    """Which cells are empty or hold a mark for a gap: one of `missing`, or else a usual one."""
    defaults = MISSING if among_words else MISSING + WORDS_FOR_MISSING
    marks = [_pattern(mark) for mark in missing] or [*map(re.escape, defaults), _FAILED_FORMULA]
    text = (cells.map(str, "ignore") if cells.dtype == object else cells).astype("string")
    return text.str.strip().str.fullmatch(f"(?:{'|'.join(marks)}|)", na=True).to_numpy(bool)


def _pattern(mark: str) -> str:
    """-999 is also -999.0, as which a column of floats has it."""
    whole = re.fullmatch(r"(-?\d+)(?:[.,]0+)?", mark)
    return f"{whole[1]}(?:[.,]0+)?" if whole else re.escape(mark)


def is_text(cells: pd.Series) -> bool:
    return holds_text(cells) and pd.api.types.infer_dtype(cells.astype(object)) == "string"


def holds_text(cells: pd.Series) -> bool:
    """Whether some cells may be text."""
    if isinstance(cells.dtype, pd.CategoricalDtype):
        cells = cells.cat.categories
    return pd.api.types.infer_dtype(cells) in ("string", "mixed", "mixed-integer")


def read(
    cells: pd.Series, kind: str, known: Notation, decimal: str = "", separator: str | None = ","
) -> tuple[pd.Series, Notation]:
    """`cells` as numbers or dates, and how they are written. A typed cell keeps its value.

    Args:
        kind: "number", "date" or "duration". Durations include "3 days" and "1:30:00".
        known: How the column was written before, which settles what its cells leave open.
        decimal: The mark that the user has named.
        separator: Between the cells of their file, if it has several columns.
    """
    if kind == "date" and isinstance(cells.dtype, pd.PeriodDtype):
        cells = cells.dt.to_timestamp()
    is_typed = cells.dtype.kind == "M" if kind == "date" else not holds_text(cells)
    if is_typed:
        return cells, Notation.noted_on(cells)
    if kind == "duration":
        cells = cells.astype("string").str.replace("days?$", "days 0:00:00", regex=True)
        cells = cells.str.replace(r"^(\d+:)", r"0 days \1", regex=True)
    positions = pd.factorize(cells.mask(gaps(cells, known.missing)))[0]
    codes, firsts = np.unique(positions, return_index=True)
    distinct = cells.iloc[firsts[codes >= 0]].astype(object)
    if kind == "date":
        values, notation = dates.read(distinct, known)
    else:
        values, notation = numbers.read(distinct, known, decimal, separator)
    spread = values.array.take(positions, allow_fill=True)
    return pd.Series(spread, cells.index, values.dtype, cells.name), notation


def write(values: pd.Series, notation: Notation) -> pd.Series:
    """The inverse of `read`."""
    if values.dtype.kind == "M":
        return dates.write(values, notation.date_format)
    text = values.astype("string").str.removesuffix(".0").str.replace(".", notation.decimal or ".")
    return notation.before + text + notation.after
