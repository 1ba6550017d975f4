"""From a file's cells to a model's values, a chunk at a time, and back in the same spelling."""

import dataclasses
import warnings
from collections.abc import Mapping, Sequence
from typing import Literal

import pandas as pd

from kvae.base.text import matches
from kvae.columns import Category, Column, Number, guess, notation
from kvae.columns.notation import dates, numbers
from kvae.columns.notation.base import Notation, note, refuse
from kvae.io.options import Options

FORMULA = r"\s*[=+@\t\r-]"  # how a cell starts if a spreadsheet would run it
_PLACE = "[A-Z]{2}|EMEA|APAC|LATAM"  # among which NA may be Namibia or North America


@dataclasses.dataclass
class Parser:
    """Reads the chunks of one file. What a chunk shows of a column's notation holds for the next.

    Attributes:
        types: The type of some columns. Those of the others are guessed.
        known: A fitted model's columns. With them nothing is guessed, and others stay as they are.
        source: A workbook says which cells are numbers and dates, and Parquet also which are gaps.
        separator: Between the file's cells, or None if it has one column.
        notations: How each column is written, so far.
    """

    options: Options
    types: Mapping[str, str]
    known: Sequence[Column] = ()
    source: Literal["text", "workbook", "parquet"] = "text"
    separator: str | None = ","
    notations: dict[str, Notation] = dataclasses.field(default_factory=dict)

    def __call__(self, raw: pd.DataFrame, units: Mapping[str, str]) -> pd.DataFrame:
        """`units` are those that stand under the header."""
        types = {header: self.types[name] for name, header in matches(self.types, raw).items()}
        columns = {str(column.name): column for column in self.known}
        known = {header: columns[name] for name, header in matches(columns, raw).items()}
        parsed = {}
        for name, cells in raw.items():
            cells = unguarded(cells) if self.source == "text" else cells
            column = known.get(name)
            if column or not columns:
                unit = units.get(name, "")
                style = self.notations.get(name) or self._first_notation(name, column, unit)
                kind = column.kind if column else types.get(name) or self._guess(cells, style)
                cells = self._read(cells, kind, style, column)
            if columns or not (name.startswith("Unnamed: ") and notation.gaps(cells).all()):
                parsed[name] = cells
        values = pd.DataFrame(parsed, raw.index)
        note(values, self.notations)
        return values

    def spell(self, name: str, values: pd.Series, beside: pd.Series) -> pd.Series:
        """`values` as text, in the way of the column's cells `beside` them."""
        if values.dtype.kind in "iufM":
            return notation.write(values, self.notations[name])
        for case in (str.lower, str.upper):
            if values.dtype.kind == "b" and beside.isin([case("true"), case("false")]).any():
                return values.astype("string").map(case)
        return values.astype("string")

    def _first_notation(self, name: str, column: Column | None, unit: str) -> Notation:
        style = dataclasses.replace(column.notation) if column else Notation()
        numbers.require_same_unit(name, style.unit, unit)
        style.unit = unit or style.unit
        style.date_format = self.options.date_format or style.date_format
        style.missing = list(self.options.missing or style.missing)
        return style

    def _guess(self, cells: pd.Series, style: Notation) -> str:
        is_told = style.date_format or style.missing or self.options.decimal
        if self.source == "parquet" and not is_told:
            return "ignore"  # the model reads its text, as it does a DataFrame's
        seen = cells[~notation.gaps(cells, style.missing)]
        if style.date_format and dates.could_be(seen, style.date_format):
            return "date"
        if not notation.holds_text(cells):
            return "category"  # which leaves a typed cell as it is
        kind = guess.meaning(seen if style.missing else cells, typed=self.source != "text")
        if self.source == "workbook" and not kind and guess.meaning(seen, typed=False):
            problem = "holds numbers that are stored as text, so they stay text."
            remedy = "To read them as numbers, give it the type 'number'."
            warnings.warn(f"Column {cells.name!r} {problem} {remedy}", stacklevel=2)
        return kind or "category"

    def _read(
        self, cells: pd.Series, kind: str, style: Notation, column: Column | None
    ) -> pd.Series:
        self.notations[str(cells.name)] = style
        if style.missing and not notation.holds_text(cells):
            cells = cells.mask(notation.gaps(cells, style.missing))
        if kind == "category" and notation.holds_text(cells):
            if self.source == "parquet":
                return cells.mask(cells.isin(style.missing))
            return _labels(cells, style, column.labels if isinstance(column, Category) else [])
        if kind not in ("number", "date"):
            return cells
        # Text in a workbook is no likelier to have decimal points than text between semicolons.
        separator = ";" if self.source == "workbook" else self.separator
        kind = column.read_as if isinstance(column, Number) else kind
        values, style = notation.read(cells, kind, style, self.options.decimal or "", separator)
        if values is not cells:
            self.notations[str(cells.name)] = style
        takes_floats = isinstance(column, Number) and not (column.is_integer or column.exact)
        return values.astype("Float64") if takes_floats and values.dtype == "Int64" else values


def unguarded(cells: pd.Series) -> pd.Series:
    """Without the apostrophe that keeps a spreadsheet from running a cell."""
    return cells.mask(cells.str.match(f"'+{FORMULA}"), cells.str.removeprefix("'"))


def _labels(cells: pd.Series, style: Notation, trained: list[object]) -> pd.Series:
    """Reads categories. A `trained` label is never a gap. "true" and "false" become booleans."""
    text = cells.astype("string").str.strip()
    words = [label for label in trained if isinstance(label, str)]
    truth = text.mask(notation.gaps(text, style.missing)).str.lower()
    if not words and truth.dropna().isin(["true", "false"]).all() and (trained or truth.count()):
        return (truth == "true").astype("boolean")
    among_words = bool(words or not trained)
    gaps = notation.gaps(text, style.missing, among_words) & ~text.isin(words).to_numpy()
    others = pd.Series(words or text[~gaps].unique(), dtype="string")
    if not style.missing and len(others) and others.str.fullmatch(_PLACE).mean() >= guess.MOSTLY:
        problem = "may be a gap, or a code like the others. Pass --missing NA if it is a gap, or"
        refuse(text, gaps & text.isin(["NA"]), f"{problem} --missing '' if only empty cells are.")
    labels = text.mask(gaps).str.normalize("NFC")
    by_stem = {_stem(word): word for word in [*labels.value_counts().index[::-1], *words]}
    for label in sorted({*labels.dropna().unique()} - {*by_stem.values(), *words})[:1]:
        problem = f"{label!r} is taken as another category than {by_stem[_stem(label)]!r}"
        warnings.warn(f"Column {cells.name!r}: {problem}.", stacklevel=2)
    return labels


def _stem(label: str) -> str:
    """Without the case or the full stop that a slip may have given a word."""
    return label.casefold().rstrip(".") if len(label) > 2 else label
