"""Where the table is among a file's rows: its header, its body and its end."""

import collections
import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from kvae.base.text import composed
from kvae.columns.schema import MAX_COLUMNS
from kvae.io import header
from kvae.io.cells import unguarded
from kvae.io.header import Record, filled

HEAD_ROWS = 100
CHUNK_CELLS = 2**19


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
        self.path = path
        self.separator = separator
        ahead, self._rest = itertools.tee(records)
        full = (row for row in ahead if filled(row[1]))
        rows = list(itertools.islice(full, HEAD_ROWS + (header_line or 0)))
        if not rows:
            raise ValueError(f"{path} is empty.")
        width = max(len(cells) for _, cells in rows)
        if width > MAX_COLUMNS:
            raise ValueError(f"{path} has {width:,} columns; the limit is {MAX_COLUMNS:,}.")
        if separator is None:
            rows = [(n, [*map(_as_name, cells), *[""] * (width - len(cells))]) for n, cells in rows]
        if header_line == 0:
            self.line = 0
            self.header = [f"column_{i + 1}" for i in range(len(rows[0][1]))]
        elif header_line is None or header_line in dict(rows):
            self.line = header_line or header.find(path, rows)
            self.header = dict(rows)[self.line]
        else:
            raise ValueError(f"{path} has nothing on line {header_line}.")
        self.names = self._names()
        self.units = {}
        below = [row for row in rows if row[0] > self.line]
        if self.line and below and (units := header.units(below)):
            self.line, self.units = below[0][0], dict(zip(self.names, units, strict=False))

    def _names(self) -> list[str]:
        given = unguarded(pd.Series(self.header, dtype="string").str.strip())
        names = [composed(name) or f"Unnamed: {index}" for index, name in enumerate(given)]
        twice = [name for name, count in collections.Counter(names).items() if count > 1]
        if twice:
            place = f"{self.path}, line {self.line}"
            raise ValueError(f"{place}: two columns are named {twice[0]!r}. Rename one.")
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
            if any(str(cell).strip() for cell in cells) or (len(self.names) == 1 and cells):
                yield line, cells

    def frames(self, body: Iterator[Record]) -> Iterator[pd.DataFrame]:
        """DataFrames of the cells, indexed by line. There is at least one."""
        for count in itertools.count():
            rows = dict(itertools.islice(body, max(1, CHUNK_CELLS // len(self.names))))
            if not rows and count:
                return
            cells = list(itertools.starmap(self._fitted, rows.items()))
            dtype = "string" if self.separator else object
            yield pd.DataFrame(cells, pd.Index(rows, name="line"), self.names, dtype)

    def _fitted(self, line: int, cells: list[Any]) -> list[Any]:
        width = len(self.names)
        if self.separator is None:
            cells = cells + [""] * (width - len(cells))
        if len(cells) < width or filled(cells[width:]):
            taken = f"--separator (taken to be {self.separator!r}), " if self.separator else ""
            remedy = f"Check that line, or {taken}--header-line and --last-line."
            problem = f"{len(cells)} cells, but the header has {width}."
            raise ValueError(f"{self.path}, line {line}: {problem} {remedy}")
        if cells[:width] == self.header:
            remedy = "Remove that line or, if the file has no header, pass --header-line 0."
            raise ValueError(f"{self.path}, line {line}: the header appears again. {remedy}")
        return cells[:width]


def _as_name(cell: object) -> str:
    return str(cell).removesuffix(" 00:00:00")
