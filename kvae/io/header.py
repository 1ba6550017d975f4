"""Telling a table's header from its titles, its units and its data."""

import collections
import re
import warnings
from pathlib import Path
from typing import Any, NamedTuple, Self

from kvae.columns.notation import MISSING, WORDS_FOR_MISSING, dates, numbers

_GAPS = {"", *MISSING, *WORDS_FOR_MISSING}
_UNIT = re.compile(
    rf"[\[(].*[\])]|\S*[°%/²³µ]\S*|[mkMGhcdn]?(g|m|s|[lL]|V|A|Wh?|Pa|Hz|N|J|bar)|{numbers.MONEY}"
    r"|[CFKh]|min|rpm|pp[mb]|dB|lbs?|oz|ft|in|mph|UTC|(?i:deg.*|celsius|percent|volts|met[er]+s)"
)
_NO_UNIT = re.compile(r"[\[(]? ?[-\u2010-\u2015\u2212]+ ?[\])]?")

Record = tuple[int, list[Any]]  # a line's number and cells, of which an empty one is ""


def filled(cells: list[Any]) -> list[str]:
    return [text for cell in cells if (text := str(cell).strip())]


class _Likeness(NamedTuple):
    """How a row's cells compare with the columns below them.

    Attributes:
        values, names: Those above numbers or dates that are of their form, and that are not.
        words: Those above words. Of these, `strangers` are not among a column's few categories.
        repeated: Those that appear again in their column.
    """

    cells: list[str]
    values: int = 0
    names: int = 0
    words: int = 0
    strangers: int = 0
    repeated: int = 0

    @classmethod
    def measure(cls, rows: list[Record]) -> Self:
        """For the first of `rows`."""
        cells = [cell.strip() for cell in rows[0][1]]
        counts = collections.Counter[str]()
        below = [row for _, row in rows[1:] if row != rows[0][1]]
        whole = [cell for cell in cells if cell.isdigit()]
        numbered = whole == [str(index) for index in range(len(whole))]  # as pandas names columns
        years = len(cells) > 2 and all(re.fullmatch(r"(19|20)\d\d", cell) for cell in whole)
        for index, cell in enumerate(cells):
            if cell in _GAPS or (numbered and cell in whole):
                continue
            column = [row[index].strip() for row in below if index < len(row)]
            column = [text for text in column if text not in _GAPS]
            form = collections.Counter(map(_form, column[-20:] or [cell])).most_common(1)[0][0]
            year = years and cell in whole and not any(re.fullmatch(r"\d{4}", v) for v in column)
            if form == "word":
                counts["words"] += 1
                counts["strangers"] += cell not in column and 2 * len(set(column)) <= len(column)
            else:
                counts["values" if _form(cell) == form and not year else "names"] += 1
            counts["repeated"] += cell in column
        return cls([cell for cell in cells if cell not in _GAPS], **counts)

    @property
    def is_data(self) -> bool | None:
        """None if nothing tells."""
        if self.names:
            return self.values > self.names and self.values >= len(self.cells) / 2
        return True if self.values or self.repeated >= max(1, self.words / 2) else None

    @property
    def is_heading(self) -> bool:
        return not self.repeated and all(_form(cell) == "word" for cell in self.cells)


def units(rows: list[Record]) -> list[str]:
    """Each column's unit, if the first of the `rows` below a header is a row of units."""
    if _is_dashes(rows):
        return [""] * len(rows[0][1])
    row = _Likeness.measure(rows)
    known = sum(bool(_UNIT.fullmatch(cell)) for cell in row.cells)
    if row.is_heading and row.names and 2 * known >= len(row.cells) + bool(row.words):
        return [cell.strip(" []()") if cell.strip() in row.cells else "" for cell in rows[0][1]]
    return []


def _is_dashes(rows: list[Record]) -> bool:
    """Whether the first row has only dashes, which say that the columns have no unit.

    In a file of one column a dash is a gap, and among words that repeat it, a category.
    """
    first = [cell.strip() for cell in rows[0][1]]
    if len(first) < 2 or not all(map(_NO_UNIT.fullmatch, filled(first))):
        return False
    for index, dash in enumerate(first):
        column = filled([cells[index] for _, cells in rows[1:] if index < len(cells)])
        has_values = any(_form(cell) != "word" for cell in column)
        if dash in column and not has_values:
            return False
    return True


def find(path: Path, head: list[Record]) -> int:
    """The line of the last row of names above the data that is about as full as the table."""
    counts = [len(filled(cells)) for _, cells in head]
    width = sorted(counts)[len(counts) * 3 // 4]
    start = next(i for i, count in enumerate(counts) if count >= max(width - 1, min(width, 2)))
    for index in range(start + 1, len(head) - 1):
        row = _Likeness.measure(head[index:])
        above = head[start][1]
        if row.is_data or units(head[index:]):
            break
        more = len({*row.cells}) - len({*filled(above)})
        is_note = above[0].startswith("# ") or (more > 0 and len(above) < len(head[index][1]))
        signs = row.names + (more > 0) + (row.strangers > 0 and len(row.cells) == 2)
        if row.is_heading and (is_note or (more >= 0 and row.names and signs > 1)):
            if not (is_note or more):
                title = head[start][0]
                line = head[index][0]
                guess = f"line {title} is taken for a title, and line {line} for the header."
                remedy = "If that is wrong, pass --header-line."
                warnings.warn(f"{path}: {guess} {remedy}", stacklevel=2)
            start = index
    line, cells = head[start]
    is_data = _Likeness.measure(head[start:]).is_data
    above = head[start - 1][1] if start else []
    if len(above) == len(cells):  # perhaps a header that leaves some columns without a name
        ends_named = bool(above[-1].strip())
        heads_data = is_data and (ends_named or len(filled(above)) > 1)
        if heads_data or (is_data is None and ends_named and not above[0].strip()):
            return head[start - 1][0]
    if is_data:
        problem = f"{path}, line {line}: these look like values and not names of columns."
        remedy = f"--header-line 0 if there is no header, or --header-line {line} if this is it."
        raise ValueError(f"{problem} Pass {remedy}")
    return line


def _form(cell: str) -> str:
    number = numbers.PARTS.match(cell.replace("\u2212", "-"))
    if number:
        return f"number of {number['after'] or ''}"
    return "date" if dates.SHAPE.match(cell) else "word"
