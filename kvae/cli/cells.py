"""From the text of cells to numbers, dates, booleans and gaps, as people spell them."""

import contextlib
import re
import warnings
from collections.abc import Mapping

import pandas as pd
from pandas.tseries.api import guess_datetime_format

from kvae.cli.output import FORMULA
from kvae.tables.columns import Category
from kvae.tables.schema import Schema

MISSING = ("NA", "N/A", "n/a", "NaN", "nan", "NaT", "null", "NULL", "#N/A", "<NA>", "\\N", "?")
# In a column of text these may well be categories, unless a column of numbers has them too.
PERHAPS_MISSING = ("None", "none", "na", "n.a.", "missing", "-", "--", "\u2013", "\u2014", ".")
MOSTLY = 0.8  # of a column's cells, to take the others for mistakes

_GROUPING = " '\u00a0\u202f\u2019"
_NUMBER = {
    mark: rf"[+-]?((\d+|[1-9]\d{{0,2}}([{other}{_GROUPING}]\d{{3}})+)([{mark}]\d*)?|[{mark}]\d+)"
    r"([eE][+-]?\d+)?"
    for mark, other in (".,", ",.")
}
_LAKHS = r"\d\d?(,\d\d)+,\d{3}([.]\d+)?"
_LIKE_NUMBER = rf"[(+-]*[$€£¥]? ?({_NUMBER['.']}|{_NUMBER[',']}|{_LAKHS}) ?[%$€£)-]?"
_LIKE_DATE = (
    r"(\d{1,4}[-/.]\d\d?[-/.]\d{2,4}|\d{4}[-/.]\d\d?[-/.]\d|\d\d?[ -][A-Za-z]{3,9}[ -]\d{2,4}"
    r"|[A-Za-z]{3,9}\.? \d\d?,? \d{4})($|[ T,])"
)
_SHORT_YEAR = re.compile(r"^(\d\d?[-/. ](?:\d\d?|[A-Za-z]+)[-/. ])(\d\d)\b")


class Parser:
    """Types the chunks of one file. The first chunk settles how the file spells things.

    Args:
        types: The type of some columns. Those of the others are inferred.
        schema: A fitted model's columns. With it nothing is inferred, and others stay text.
    """

    def __init__(
        self,
        types: Mapping[str, str],
        schema: Schema | None,
        decimal: str | None,
        date_format: str | None,
        missing: tuple[str, ...],
    ) -> None:
        self.decimal, self.date_format, self.missing = decimal, date_format, missing
        self.types, self.schema = dict(types), schema
        self.known = {str(column.name): column for column in schema.columns} if schema else {}
        self.types.update({name: column.kind for name, column in self.known.items()})
        self._date_formats: dict[str, str] = {}

    def __call__(self, raw: pd.DataFrame) -> pd.DataFrame:
        raw = raw.set_axis(_unguarded(raw.columns.to_series()).tolist(), axis=1)
        text = raw.apply(lambda cells: _unguarded(cells.str.strip()))
        gaps = ["", *(self.missing or MISSING + PERHAPS_MISSING)]
        seen = text.mask(text.isin(gaps))
        kinds = {name: self.types.get(name) or self._guess(seen[name].dropna()) for name in text}
        numbers = [name for name, kind in kinds.items() if kind == "number"]
        self.decimal = self.decimal or _decimal_mark(seen[numbers], raw.attrs["separator"])
        if self.schema is None and not self.missing:
            gaps = [
                gap
                for gap in gaps
                if gap not in PERHAPS_MISSING or text[numbers].isin([gap]).any(axis=None)
            ]
        typed = {}
        for name, kind in kinds.items():
            if kind == "number":
                typed[name] = self._numbers(seen[name])
            elif kind == "date":
                typed[name] = self._dates(seen[name])
            elif kind == "category":
                typed[name] = self._categories(text[name], gaps)
            elif not (name.startswith("Unnamed: ") and seen[name].isna().all()):
                typed[name] = raw[name]
        return pd.DataFrame(typed, raw.index)

    def _guess(self, seen: pd.Series) -> str:
        if self.schema is not None or seen.empty:
            return "ignore"
        if seen.str.match(_LIKE_DATE).mean() >= MOSTLY:
            return "date"
        codes = seen.str.fullmatch(r"0\d+").any()  # such as postcodes, where the zero matters
        like = seen.str.replace("\u2212", "-").str.fullmatch(_LIKE_NUMBER)
        return "number" if like.mean() >= MOSTLY and not codes else "category"

    def _numbers(self, cells: pd.Series) -> pd.Series:
        mark, text = self.decimal or ".", cells.str.replace("\u2212", "-")
        _refuse(
            cells, ~text.str.fullmatch(_NUMBER[mark]), f"a number with {mark!r} before its decimals"
        )
        digits = text.str.replace(f"[^0-9eE+{mark}-]", "", regex=True).str.replace(mark, ".")
        numbers = digits.astype("Float64")
        if digits.str.fullmatch(r"[+-]?\d+").all() and (numbers.abs() >= 2**53).any():
            return digits  # such as identifiers, whose last digits a float would lose
        whole = bool((numbers % 1 == 0).all() and (numbers.abs() < 2**53).all())
        trained = self.known.get(str(cells.name))
        return (
            numbers.astype("Int64")
            if whole and (trained is None or "int" in trained.dtype.lower())
            else numbers
        )

    def _dates(self, cells: pd.Series) -> pd.Series:
        name, seen = str(cells.name), cells.dropna()
        if name not in self._date_formats and len(seen):
            self._date_formats[name] = self.date_format or _date_format(seen)
        times = _to_times(cells, self._date_formats.get(name, "ISO8601"))
        _refuse(cells, cells.notna() & times.isna(), "a date like the others")
        return times

    def _categories(self, cells: pd.Series, gaps: list[str]) -> pd.Series:
        trained = self.known.get(str(cells.name))
        labels = trained.labels if isinstance(trained, Category) else []
        cells = cells.mask(cells.isin(set(gaps) - set(labels)))
        truth = cells.str.lower()
        if truth.dropna().isin(["true", "false"]).all() and not any(
            isinstance(v, str) for v in labels
        ):
            return (truth == "true").astype("boolean")
        return cells


def _unguarded(cells: pd.Series) -> pd.Series:
    """Without the apostrophe that keeps a spreadsheet from running a cell."""
    return cells.str.replace(f"^'({FORMULA})", r"\1", regex=True)


def _refuse(cells: pd.Series, bad: pd.Series, expected: str) -> None:
    if len(wrong := cells[bad.fillna(False).astype(bool)]):
        raise ValueError(
            f"Line {wrong.index[0]}, column {cells.name!r}: {wrong.iloc[0]!r} is not {expected}. "
            "Correct it, name it with --missing, or fit with another --type for the column."
        )


def _decimal_mark(numbers: pd.DataFrame, separator: str) -> str | None:
    """The mark that more cells need. None if no cell has a mark."""
    marked = [cells[cells.str.contains("[.,]", na=False)] for _, cells in numbers.items()]
    if not any(map(len, marked)):
        return None
    cells = pd.concat(marked).str.replace("\u2212", "-")
    fits = {mark: int(cells.str.fullmatch(pattern).sum()) for mark, pattern in _NUMBER.items()}
    if fits["."] != fits[","]:
        return max(fits, key=fits.__getitem__)
    if not fits["."] or (separator != ";" and not cells.str.contains(",").any()):
        return "."
    raise ValueError(
        f"Line {cells.index[0]}: the mark in {cells.iloc[0]!r} may set off decimals or thousands. "
        "Pass --decimal . or --decimal ,"
    )


def _date_format(seen: pd.Series) -> str:
    """The one format that reads the most cells."""
    first = seen.iloc[0]
    formats = {form for cell in seen[:20] for form in _formats_of(cell)}
    readings = {form: _to_times(seen, form) for form in sorted(formats)}
    most = max((times.count() for times in readings.values()), default=0)
    best = [form for form, times in readings.items() if times.count() == most]
    if not best or not all(readings[best[0]].equals(readings[form]) for form in best):
        raise ValueError(
            f"Line {seen.index[0]}, column {seen.name!r}: cannot tell which part of {first!r} is "
            "the day. Pass --date-format, as in --date-format %d/%m/%Y."
        )
    return best[0]


def _formats_of(cell: str) -> set[str]:
    """Each way to read one date."""
    if re.match(r"\d{4}\D", cell):  # a leading year is always followed by the month
        return {"ISO8601", guess_datetime_format(cell) or "ISO8601"}
    longer = _SHORT_YEAR.sub(r"\g<1>20\2", cell)  # pandas guesses only years of four digits
    with warnings.catch_warnings(action="ignore"):
        found = {guess_datetime_format(longer, dayfirst) for dayfirst in (False, True)} - {None}
    if longer == cell:
        return found
    found = {form.replace("%Y", "%y") for form in found}
    return found | {re.sub(r"%[dm](.)%[dm](.)%y", r"%y\1%m\2%d", form) for form in found}


def _to_times(cells: pd.Series, form: str) -> pd.Series:
    with contextlib.suppress(ValueError):  # offsets that differ, as they do across summer time
        return pd.to_datetime(cells, format=form, errors="coerce")
    return pd.to_datetime(cells, format=form, errors="coerce", utc=True)
