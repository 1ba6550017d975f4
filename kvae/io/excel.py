"""The rows of a sheet in a workbook. Each cell has the type that the workbook gives it."""

import io
import itertools
import re
import warnings
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import pandas as pd
from defusedxml import ElementTree
from openpyxl.cell.read_only import ReadOnlyCell
from openpyxl.reader.excel import ExcelReader
from openpyxl.utils import range_boundaries
from openpyxl.worksheet.worksheet import Worksheet

from kvae.io.header import Record, filled

SUFFIXES = (".xlsx", ".xlsm")
NOTE_ROWS = 10  # up to which a sheet of one column is taken for notes
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, LookupError, SyntaxError, TypeError, OSError)

Range = tuple[int, int, int, int]  # left, top, right and bottom, from 1


def records(path: Path, sheet: str | None, decimal: str) -> Iterator[Record]:
    """Each row with its number. A formula gives the value that was saved with it."""
    try:
        with warnings.catch_warnings(action="ignore"):
            reader = ExcelReader(_unstyled(path), read_only=True, data_only=True)
            reader.read()
        for page in reader.wb.worksheets:
            page.reset_dimensions()  # some programs state them wrongly
        name = _choose(path, reader.wb.worksheets, sheet)
        part = next(link.target for tab, link in reader.parser.find_sheets() if tab.name == name)
        rows = ([_value(cell, decimal) for cell in row] for row in reader.wb[name].rows)
        yield from _unmerged(rows, _merged_ranges(reader.archive.open(part)))
    except _DAMAGE as error:
        raise ValueError(f"{path} is no Excel workbook, or it is cut off or locked.") from error


def typed(cells: pd.DataFrame) -> pd.DataFrame:
    """Each column in its own dtype, if its cells share one."""
    return cells.mask(cells == "", None).infer_objects().convert_dtypes()


def _unstyled(path: Path) -> io.BytesIO:
    """A copy with no styles but the formats of numbers. openpyxl refuses many of the others."""
    copy = io.BytesIO(path.read_bytes())
    with zipfile.ZipFile(copy, "a") as archive:
        if "xl/styles.xml" in archive.namelist():
            styles = ElementTree.fromstring(archive.read("xl/styles.xml"))
            styles[:] = [part for part in styles if part.tag.endswith(("numFmts", "cellXfs"))]
            for style in styles.iterfind("*/*"):
                del style[:]
            archive.writestr("xl/styles.xml", ElementTree.tostring(styles))
    return copy


def _choose(path: Path, pages: list[Worksheet], sheet: str | None) -> str:
    pages = [page for page in pages if any(map(any, page.values))]
    shown = [page for page in pages if page.sheet_state == "visible"]
    names, tables = [page.title for page in pages], [*filter(_is_table, shown)] or shown
    if not names:
        raise ValueError(f"{path} is empty.")
    if sheet in names or (sheet is None and len(tables) == 1):
        return sheet or tables[0].title
    raise ValueError(f"{path} holds the sheets {names}. Choose one with --sheet.")


def _is_table(page: Worksheet) -> bool:
    rows = list(itertools.islice(filter(any, page.values), NOTE_ROWS + 1))
    return len(rows) > NOTE_ROWS or any(len(row) - row.count(None) > 1 for row in rows)


def _value(cell: ReadOnlyCell, decimal: str) -> Any:
    """A number that is shown as a postcode or a percentage is given as that text."""
    value = cell.value
    if isinstance(value, bool) or not isinstance(value, int | float):
        return "" if value is None else value
    if re.fullmatch(r"00+", cell.number_format) and isinstance(value, int):
        return str(value).zfill(len(cell.number_format))
    is_share = re.search(r"[0#] ?%", cell.number_format)
    return f"{value * 100:.15g}%".replace(".", decimal) if is_share else value


def _merged_ranges(xml: IO[bytes]) -> set[Range]:
    """Searches the XML, because openpyxl gives no merged ranges for a sheet that it streams."""
    references, block = set(), b""
    while more := xml.read(2**20):
        block = block[-100:] + more
        references |= set(re.findall(rb"""<[\w:]*mergeCell ref=["'](\w+\d:\w+\d)["']""", block))
    return {range_boundaries(text.decode()) for text in references}


def _unmerged(rows: Iterator[list[Any]], ranges: set[Range]) -> Iterator[Record]:
    """Each cell of a merged range has its value, but a title, heading or note is not repeated."""
    waiting, in_body, width = sorted(ranges, key=lambda merged: -merged[1]), False, 0
    active: list[tuple[int, int, int, Any]] = []
    for number, cells in enumerate(rows, 1):
        while cells and cells[-1] == "":
            cells.pop()
        in_body = in_body or not all(isinstance(cell, str) for cell in cells)
        width = max(width, len(cells))
        while waiting and waiting[-1][1] <= number:
            left, _, right, bottom = waiting.pop()
            is_wide = in_body and len(filled(cells)) > 1
            value = cells[left - 1] if left <= len(cells) else ""
            active.append((left - 1, min(right, width) if is_wide else left, bottom, value))
        active = [merged for merged in active if merged[2] >= number]
        for start, stop, _, value in active if filled(cells) else ():
            cells += [""] * (stop - len(cells))
            cells[start:stop] = [value] * (stop - start)
        yield number, cells
