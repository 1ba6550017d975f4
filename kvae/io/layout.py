"""Where the table is among a file's rows: its header, its body and its end."""

import collections
import itertools
import math
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple, Self

import pandas as pd

from kvae.base.text import composed
from kvae.columns.notation import MISSING, WORDS_FOR_MISSING, dates, numbers
from kvae.columns.schema import MOST_COLUMNS
from kvae.io.cells import unguarded

HEAD_ROWS = 100
CHUNK_CELLS = 2**19
_GAPS = {"", *MISSING, *WORDS_FOR_MISSING}
_UNIT = re.compile(
    rf"[\[(].*[\])]|\S*[°%/²³µ]\S*|[mkMGhcdn]?(g|m|s|[lL]|V|A|Wh?|Pa|Hz|N|J|bar)|{numbers.MONEY}"
    r"|[CFKh]|min|rpm|pp[mb]|dB|lbs?|oz|ft|in|mph|deg\w*|UTC"
)

Record = tuple[int, list[Any]]  # a line's number and cells, of which an empty one is ""


def filled(cells: list[Any]) -> list[str]:
    return [text for cell in cells if (text := str(cell).strip())]


class Layout:
    """Finds the header, which is on line `header_line` if that is given. With 0 there is none.

    Args:
        separator: Between the cells, or None for a sheet, whose rows end at their last value.

    Attributes:
        header: The header's cells as they were read.
        names: The name of each column.
        units: Of the columns that have one in a row under the header.
    """

    def __init__(
        self, path: Path, records: Iterator[Record], header_line: int | None, separator: str | None
    ) -> None:
        self.path, self.separator = path, separator
        rows, self._rest = _look_ahead(records, HEAD_ROWS + (header_line or 0))
        if not rows:
            raise ValueError(f"{path} is empty.")
        width = max(len(cells) for _, cells in rows)
        if width > MOST_COLUMNS:
            raise ValueError(f"{path} has {width:,} columns; the limit is {MOST_COLUMNS:,}.")
        if separator is None:
            rows = [(n, [*map(_as_name, cells), *[""] * (width - len(cells))]) for n, cells in rows]
        if header_line == 0:
            self.line, self.header = 0, [f"column_{i + 1}" for i in range(len(rows[0][1]))]
        elif header_line is None or header_line in dict(rows):
            self.line = header_line or _find_header(path, rows)
            self.header = dict(rows)[self.line]
        else:
            raise ValueError(f"{path} has nothing on line {header_line}.")
        self.names, self.units = self._names(), {}
        below = [row for row in rows if row[0] > self.line]
        if self.line and below and _Likeness.of(below).are_units:
            self.line, units = below[0][0], (cell.strip(" []()") for cell in below[0][1])
            self.units = {n: u for n, u in zip(self.names, units, strict=False) if u not in _GAPS}

    def _names(self) -> list[str]:
        given = unguarded(pd.Series(self.header, dtype="string").str.strip())
        names = [composed(name) or f"Unnamed: {index}" for index, name in enumerate(given)]
        if twice := [name for name, count in collections.Counter(names).items() if count > 1]:
            raise ValueError(
                f"{self.path}, line {self.line}: two columns are named {twice[0]!r}. Rename one."
            )
        return names

    def body(self) -> Iterator[Record]:
        """The rows below the header. An empty one is a gap if there is only one column."""
        last = self.line or None
        for line, cells in self._rest:
            if line <= self.line:
                continue
            if len(self.names) == 1 and cells:
                first = line - sum(str(cell).count("\n") for cell in cells)
                yield from ((blank, [""]) for blank in range((last or first) + 1, first))
                last = line
            if filled(cells) or (len(self.names) == 1 and cells):
                yield line, cells

    def frames(self, body: Iterable[Record]) -> Iterator[pd.DataFrame]:
        """DataFrames of the cells, indexed by line. There is at least one."""
        body = iter(body)
        for count in itertools.count():
            rows = dict(itertools.islice(body, max(1, CHUNK_CELLS // len(self.names))))
            if not rows and count:
                return
            cells = list(itertools.starmap(self._fitted, rows.items()))
            yield pd.DataFrame(cells, pd.Index(rows, name="line"), self.names, dtype=object)

    def _fitted(self, line: int, cells: list[Any]) -> list[Any]:
        width = len(self.names)
        if self.separator is None:
            cells = cells + [""] * (width - len(cells))
        if len(cells) < width or filled(cells[width:]):
            taken = f"--separator (taken to be {self.separator!r}), " if self.separator else ""
            raise ValueError(
                f"{self.path}, line {line}: {len(cells)} cells, but the header has {width}. "
                f"Check that line, or {taken}--header-line and --last-line."
            )
        if cells[:width] == self.header:
            raise ValueError(
                f"{self.path}, line {line}: the header appears again. Remove that line or, if "
                "the file has no header, pass --header-line 0."
            )
        return cells[:width]


def _as_name(cell: object) -> str:
    return str(cell).removesuffix(" 00:00:00")


def _look_ahead(records: Iterator[Record], count: int) -> tuple[list[Record], Iterator[Record]]:
    """The first rows that are not empty, and all the rows."""
    ahead, everything = itertools.tee(records)
    return list(itertools.islice((row for row in ahead if filled(row[1])), count)), everything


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
    def of(cls, rows: list[Record]) -> Self:
        """For the first of `rows`."""
        cells, counts = [cell.strip() for cell in rows[0][1]], collections.Counter[str]()
        below = [row for _, row in rows[1:] if row != rows[0][1]]
        whole = [cell for cell in cells if cell.isdigit()]
        numbered = whole == [str(index) for index in range(len(whole))]  # as pandas names columns
        years = len(cells) > 2 and all(re.fullmatch(r"(19|20)\d\d", cell) for cell in whole)
        for index, cell in enumerate(cells):
            if cell in _GAPS or (numbered and cell in whole):
                continue
            column = [row[index].strip() for row in below if index < len(row)]
            column = [text for text in column if text not in _GAPS]
            usual = collections.Counter(map(_form, column[-20:] or [cell])).most_common(1)[0][0]
            year = years and cell in whole and not any(re.fullmatch(r"\d{4}", v) for v in column)
            if usual == "word":
                counts["words"] += 1
                counts["strangers"] += cell not in column and 2 * len(set(column)) <= len(column)
            else:
                counts["values" if _form(cell) == usual and not year else "names"] += 1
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

    @property
    def are_units(self) -> bool:
        known = sum(bool(_UNIT.fullmatch(cell)) for cell in self.cells) > len(self.cells) / 2
        return self.is_heading and self.names > (0 if known else math.inf if self.words else 1)


def _find_header(path: Path, head: list[Record]) -> int:
    """The line of the last row of names above the data that is about as full as the table."""
    counts = [len(filled(cells)) for _, cells in head]
    usual = sorted(counts)[len(counts) * 3 // 4]
    start = next(i for i, count in enumerate(counts) if count >= max(usual - 1, min(usual, 2)))
    for index in range(start + 1, len(head) - 1):
        row, above = _Likeness.of(head[index:]), head[start][1]
        if row.is_data or (row.are_units and all(map(_UNIT.fullmatch, row.cells))):
            break
        is_fuller = counts[index] > counts[start]
        is_note = above[0].startswith("# ") or (is_fuller and len(above) < len(head[index][1]))
        is_unlike = row.names and row.names + row.strangers + is_fuller > 1
        if row.is_heading and (
            is_note or (is_unlike and len({*row.cells}) >= len({*filled(above)}))
        ):
            start = index
    line, cells = head[start]
    is_data, above = _Likeness.of(head[start:]).is_data, head[start - 1][1] if start else []
    if len(above) == len(cells):  # perhaps a header that leaves some columns without a name
        ends_named = bool(above[-1].strip())
        if is_data and (ends_named or len(filled(above)) > 1):
            return head[start - 1][0]
        if is_data is None and ends_named and not above[0].strip():
            return head[start - 1][0]
    if is_data:
        raise ValueError(
            f"{path}, line {line}: these look like values and not names of columns. Pass "
            f"--header-line 0 if there is no header, or --header-line {line} if this is it."
        )
    return line


def _form(cell: str) -> str:
    if found := numbers.PARTS.match(cell.replace("\u2212", "-")):
        return f"number of {found['after'] or ''}"
    return "date" if dates.SHAPE.match(cell) else "word"
