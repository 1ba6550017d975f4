"""The parser of numbers: with either decimal mark, in groups, with a unit, or as a duration."""

import dataclasses
import re

import pandas as pd

from kvae.columns import integers
from kvae.columns.notation.base import Notation, UnreadableError, refuse

MANY = 20  # different numbers, beyond which they are no set of codes

_OTHER = {".": ",", ",": "."}
_GROUPING = " '\u00a0\u202f\u2019"
_DIGITS = {
    mark: rf"(?:(?:[0-9]+|[1-9][0-9]{{0,2}}(?:[{_OTHER[mark]}{_GROUPING}][0-9]{{3}})+{lakhs})"
    rf"(?:[{mark}][0-9]*)?|[{mark}][0-9]+)(?:[eE][+-]?[0-9]+)?"
    for mark, lakhs in [(".", "|[1-9][0-9]?(?:,[0-9]{2})+,[0-9]{3}"), (",", "")]
}
_NUMBER = {mark: f"[+-]?{digits}" for mark, digits in _DIGITS.items()}
_PLAIN = r"-?[0-9]+(?:\.[0-9]+)?"
_GROUPED_OR_WHOLE = r"-?(?:[0-9]+|[1-9][0-9]{0,2}\.[0-9]{3})"
BARE = f"(?:{_NUMBER['.']}|{_NUMBER[',']})"
DURATION = r"-?\d+ days?,? \+?\d+:\d\d:\d\d(?:\.\d+)?"  # as Python and pandas write one
MONEY = "(?:[A-Z]{0,2}[$€£¥₹₩₽₺₪]|USD|EUR|GBP|CHF)"
_UNIT = rf"\s*(?:{MONEY}|[%‰]|°[CF]?|[mk]?g|[mck]?m|m[ls]|lbs?|oz)|\s[^\W\d][\w/]{{0,9}}"
PARTS = re.compile(
    rf"^(?P<open>[(+-]?)(?P<before>{MONEY}\s*)?(?P<sign>[(+-]?)"
    rf"(?P<digits>{_DIGITS['.']}|{_DIGITS[',']})(?P<after>{_UNIT})?(?P<close>[)-]?)$"
)
_ACCOUNTING_ZERO = re.compile(rf"^({MONEY}\s*)[-\u2013]\Z|^[-\u2013](\s*{MONEY})\Z")
_SIGNS = {"": "", "+": "", "-": "-", "()": "-"}
_REMEDY = "Correct it, name it with --missing, or give the column another type."


def split(text: pd.Series) -> pd.DataFrame:
    """Each cell's signed `digits`, or NA if it is no number; its `unit`; and the text around."""
    if text.str.fullmatch(BARE).all():
        return pd.DataFrame({"digits": text, "unit": "", "before": "", "after": ""})
    text = text.str.replace(_ACCOUNTING_ZERO, r"\g<1>0\2", regex=True).str.replace("\u2212", "-")
    parts = text.str.extract(PARTS)
    around = parts.fillna("")
    sign = (around.open + around.sign + around.close).map(_SIGNS).astype("string")
    unit = (around.before + around.after).str.strip().str.replace("(..)s$", r"\1", regex=True)
    return around.assign(digits=sign + parts.digits, unit=unit)


def read(
    cells: pd.Series, known: Notation, decimal: str, separator: str | None
) -> tuple[pd.Series, Notation]:
    """`cells` have no gaps. They give integers if all of them are whole."""
    text = cells.astype("string").str.strip()
    is_infinite = text.str.fullmatch("[+-]?inf(?:inity)?", case=False).to_numpy(bool)
    if is_infinite.any():
        finite, style = read(cells[~is_infinite], known, decimal, separator)
        values = text.where(is_infinite).astype("Float64")
        values[~is_infinite] = finite.astype("Float64").array
        return values, style
    is_plain = "," not in (decimal, known.decimal) and text.str.fullmatch(_PLAIN).all()
    if is_plain and not text.str.fullmatch(_GROUPED_OR_WHOLE).all():  # as most columns are
        style = dataclasses.replace(known, decimal=".", separator=separator, before="", after="")
    elif text.str.fullmatch(DURATION).any():
        durations = pd.to_timedelta(text.where(~text.str.fullmatch(BARE)), errors="coerce")
        refuse(cells, durations.isna(), f"is not a duration like the others. {_REMEDY}")
        return durations, known
    else:
        text, style = _as_plain(cells, text, known, decimal, separator)
    values = text.astype("Float64")
    if (values.abs() < integers.FLOAT_LIMIT).all() and (values % 1 == 0).all():
        if not (decimal or style.thousands):  # 3475.0 says nothing about a later 3.475
            style.decimal = known.decimal
        return values.astype("Int64"), style
    if not text.str.fullmatch(r"[+-]?\d+").all():
        return values, style
    whole = list(map(int, text))
    dtype = {"int64": "Int64", "uint64": "UInt64", None: object}[integers.dtype_for(whole)]
    return pd.Series(whole, dtype=dtype), style


def _as_plain(
    cells: pd.Series, text: pd.Series, known: Notation, decimal: str, separator: str | None
) -> tuple[pd.Series, Notation]:
    """The `text` of the `cells` with decimal points, and without groups or units."""
    written = ~cells.map(pd.api.types.is_number).astype(bool) | cells.map(pd.api.types.is_bool)
    parts = split(text)
    refuse(cells, parts.digits.isna(), f"is not a number. {_REMEDY}")
    style = _with_unit(known, cells, parts)
    words = cells[written]
    parts = parts[written]
    if parts.digits.str.contains("[.,]").any():
        mark = _decimal_mark(words, parts, known, decimal, separator)
        fits = parts.digits.str.fullmatch(_NUMBER[mark])
        refuse(words, ~fits, f"is not a number with {mark!r} before its decimals. {_REMEDY}")
        grouped = parts.digits.str.contains(_OTHER[mark], regex=False).any()
        style.thousands = bool(grouped or (known.thousands and mark == known.decimal))
        style.decimal = mark
        style.separator = separator
    digits = parts.digits.str.replace(f"[^0-9eE+{style.decimal}-]", "", regex=True)
    text[written] = digits.str.replace(",", ".").array
    return text, style


def require_same_unit(name: object, before: str, now: str) -> None:
    if before and now and before != now:
        problem = f"Column {name!r} was in {before!r}, and is now in {now!r}."
        raise UnreadableError(f"{problem} Convert it to {before!r}.")


def _with_unit(known: Notation, cells: pd.Series, parts: pd.DataFrame) -> Notation:
    """All cells must have the commonest unit, but sums of money may go without their sign."""
    if parts.empty:
        return dataclasses.replace(known)
    is_money = parts.unit.str.fullmatch(MONEY).any()
    units = parts.unit[parts.unit != ""] if is_money else parts.unit
    unit = units.mode()[0]
    odd = ~parts.unit.isin([unit, ""] if is_money else [unit])
    expected = f"in {unit!r}" if unit else "a bare number"
    refuse(cells, odd, f"is not {expected} like the others. {_REMEDY}")
    require_same_unit(cells.name, known.unit, unit)
    before, after = parts[parts.unit == unit].iloc[0][["before", "after"]]
    return dataclasses.replace(known, unit=unit or known.unit, before=before, after=after)


def _decimal_mark(
    cells: pd.Series, parts: pd.DataFrame, known: Notation, given: str, separator: str | None
) -> str:
    is_marked = parts.digits.str.contains("[.,]").to_numpy(bool)
    marked = parts.digits[is_marked]
    whole = parts.digits[~is_marked & (parts.digits != "0")]
    fits = {mark: marked.str.fullmatch(pattern).sum() for mark, pattern in _NUMBER.items()}
    expected = given or (known.decimal if known.thousands and known.separator == separator else "")
    if fits.get(expected) or fits["."] != fits[","]:
        return expected if fits.get(expected) else max(fits, key=fits.__getitem__)
    # Each cell has one mark and three digits after it, as 1.150 and 1,150 have.
    shown = "," if marked.str.contains(",").any() else "."
    default = "," if separator == ";" else "."
    if shown == known.decimal or (known.decimal == default and not known.thousands):
        return known.decimal
    if parts.unit.isin(["$", "£", "¥"] if shown == "," else ["%"]).any():
        return "."
    # A program that writes 650 for 650.000 also writes 1.15 for 1.150.
    padded = len(whole) > 0 and marked.str.endswith("0").any()
    if padded and shown != default and (len(whole) > 2 or marked.str.endswith("000").any()):
        return default
    is_plain = shown == default == "." and not (known.thousands or padded)
    if not (is_plain and (whole.empty or separator == ",")):
        problem = "has a mark that may set off decimals or thousands."
        refuse(cells, is_marked, f"{problem} Pass --decimal . or --decimal ,")
    return "."
