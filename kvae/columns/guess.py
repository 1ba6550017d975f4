"""The guess of a column's type, from its own cells and its name."""

import re

import pandas as pd

from kvae.base.text import composed
from kvae.columns import notation
from kvae.columns.notation import dates, numbers

MOSTLY = 0.8  # of a column's cells, to take the others for mistakes
FEW_ROWS = 20  # below which all-different values are no sign of an identifier
_PLAIN_NUMBER = r"[+-]?\d*\.?\d+(?:[eE][+-]?\d+)?"
_ID_NAME = re.compile(r"(?i:(^|[\W_])(id|key|index|uuid)$|^unnamed)|[a-z](Id|ID)$")


def kind_of(seen: pd.Series) -> str:
    """The type of a DataFrame's column without its gaps, or the reason to leave it out."""
    content = pd.api.types.infer_dtype(seen)
    if content in ("boolean", "categorical"):
        return "category"
    if content in ("datetime64", "datetime", "date", "period"):
        return "date"
    if content in ("integer", "floating", "mixed-integer-float", "decimal", "timedelta64"):
        return "identifier" if _is_identifier(seen, content) else "number"
    if not seen.map(pd.api.types.is_hashable).all():
        return "nested values"
    return (notation.holds_text(seen) and meaning(seen, typed=True)) or kind_of_words(seen)


def meaning(cells: pd.Series, typed: bool) -> str | None:
    """ "number" or "date", if that is what text stands for.

    Args:
        typed: Whether the cells could have been numbers. Plain digits are then text on purpose.
    """
    text = cells.astype("string").str.strip()
    is_text = typed and pd.api.types.infer_dtype(cells) == "string"
    if is_text and text.dropna().str.fullmatch(_PLAIN_NUMBER).all():
        return None
    text = text[~notation.gaps(text)]
    if text.empty:
        return None
    return "number" if _are_numbers(text) else "date" if dates.share(text) >= MOSTLY else None


def kind_of_words(seen: pd.Series) -> str:
    text = pd.Series([composed(str(cell)) for cell in seen.tolist()])
    if len(text) < FEW_ROWS or text.nunique() <= len(text) / 2:
        return "category"
    if text.str.fullmatch(numbers.BARE).mean() > MOSTLY:
        return "numbers as text"
    return "free text" if text.str.contains(" ").mean() > 0.5 else "identifier"


def _is_identifier(seen: pd.Series, content: str) -> bool:
    """Whole numbers that count the rows, or that are named as a key and seldom repeat."""
    if len(seen) < FEW_ROWS or content not in ("integer", "floating"):
        return False
    if _ID_NAME.search(str(seen.name)) and seen.nunique() > len(seen) / 2:
        return all(cell % 1 == 0 for cell in seen.tolist())  # a gap turns integers into floats
    is_whole = content == "integer"
    return is_whole and seen.is_unique and int(seen.max()) - int(seen.min()) == len(seen) - 1


def _are_numbers(text: pd.Series) -> bool:
    """Whether text without gaps is meant as numbers, though some cells may be mistakes."""
    bare = text.str.fullmatch(numbers.BARE).to_numpy(bool)
    if _are_codes(text, bare):
        return False
    if bare.mean() >= MOSTLY or text.str.fullmatch(numbers.DURATION).any():
        return True
    if text.str.contains(r"\d").mean() < 0.5:
        return False
    parts = numbers.split(text.reset_index(drop=True))
    words = text[parts.digits.isna().to_numpy()]
    parts = parts.dropna()
    if parts.unit.str.fullmatch(f"(?:{numbers.MONEY}|%|)").sum() >= MOSTLY * len(text):
        return True
    if parts.digits.nunique() > numbers.MANY:
        return parts.unit.nunique() <= 3 and words.nunique() <= 2
    return parts.unit.nunique() == 1 and words.empty


def _are_codes(text: pd.Series, bare: pd.Series) -> bool:
    """Whether the spelling matters: 01234, +49301234, 12E3, 1.10 beside 1.1, or 3+ beside 2."""
    code = r"0\d+" if text.str.contains(r"\d[.,]\d").mean() > 0.5 else r"0\d+|\d+E\d+"
    if text.str.fullmatch(code).any() or text.str.fullmatch(r"\+[\d ]{9,}").all():
        return True
    distinct = text[bare].drop_duplicates()
    words = text[~bare]
    few = len(distinct) <= numbers.MANY
    if few and len(words) and words.duplicated(keep=False).all() and len(distinct) < bare.sum() / 2:
        return not words.str.fullmatch(numbers.PARTS).all()
    numbered = distinct.str.fullmatch(r"\d+\.[1-9]\d*")  # as sections and versions are
    merged = distinct[numbered].str.rstrip("0").duplicated().any()
    return bool(merged and (few or numbered.all()))
