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
from xml.etree.ElementTree import Element

import pandas as pd
from defusedxml import ElementTree
from openpyxl.cell.read_only import ReadOnlyCell
from openpyxl.reader.excel import ExcelReader
from openpyxl.utils import range_boundaries
from openpyxl.worksheet.worksheet import Worksheet
from openpyxl.xml.constants import MAX_ROW

from kvae.io import formulas
from kvae.io.header import Record, filled
from kvae.io.options import Options

SUFFIXES = (".xlsx", ".xlsm")
NOTE_ROWS = 10  # up to which a sheet of one column is taken for notes
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, LookupError, SyntaxError, TypeError, OSError)
# The built-in formats of East Asian and Thai editions, which openpyxl lacks, and their like.
_REGIONAL_FORMATS = {
    **dict.fromkeys([*range(27, 37), *range(50, 59), *range(71, 82)], 22),  # dates and times
    **dict.fromkeys([67, 68], 10),  # percentages
    79: 46,  # a duration
}
# In a format: quoted or escaped text, padding, and a colour, condition or currency.
_LITERAL = re.compile(r'"[^"]*"|[\\_*].|\[[^\]]*\]')

Range = tuple[int, int, int, int]  # left, top, right and bottom, from 1


def records(path: Path, options: Options) -> Iterator[Record]:
    """Each row with its number. A formula gives the value that was saved with it."""
    decimal = options.decimal or "."
    try:
        with warnings.catch_warnings(action="ignore"):
            reader = ExcelReader(_unstyled(path), read_only=True, data_only=True)
            reader.read()
        for page in reader.wb.worksheets:
            page.reset_dimensions()  # some programs state them wrongly
        name = _choose(path, reader.wb.worksheets, options.sheet)
        part = next(link.target for tab, link in reader.parser.find_sheets() if tab.name == name)
        wanted = range(options.header_line or 1, (options.last_line or MAX_ROW) + 1)
        unsaved = formulas.first_unsaved(reader.archive, part, wanted)
        if unsaved:
            problem = f"{path}, {unsaved}: a formula has no saved value."
            remedy = "Open the workbook in a spreadsheet program, recalculate it, and save it."
            raise ValueError(f"{problem} {remedy}")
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
            _replace_regional_formats(styles)
            archive.writestr("xl/styles.xml", ElementTree.tostring(styles))
    return copy


def _replace_regional_formats(styles: Element) -> None:
    defined = {entry.get("numFmtId") for entry in styles.iterfind("{*}numFmts/*")}
    for style in styles.iterfind("{*}cellXfs/*"):
        number = style.get("numFmtId", "0")
        if number not in defined and int(number) in _REGIONAL_FORMATS:
            style.set("numFmtId", str(_REGIONAL_FORMATS[int(number)]))


def _choose(path: Path, pages: list[Worksheet], sheet: str | None) -> str:
    pages = [page for page in pages if any(map(any, page.values))]
    shown = [page for page in pages if page.sheet_state == "visible"]
    names = [page.title for page in pages]
    tables = [*filter(_is_table, shown)] or shown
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
    is_share = "%" in _LITERAL.sub("", cell.number_format)
    return f"{value * 100:.15g}%".replace(".", decimal) if is_share else value


def _merged_ranges(xml: IO[bytes]) -> set[Range]:
    """Searches the XML, because openpyxl gives no merged ranges for a sheet that it streams."""
    references = set()
    block = b""
    while more := xml.read(2**20):
        block = block[-100:] + more
        references |= set(re.findall(rb"""<[\w:]*mergeCell ref=["'](\w+\d:\w+\d)["']""", block))
    return {range_boundaries(text.decode()) for text in references}


def _unmerged(rows: Iterator[list[Any]], ranges: set[Range]) -> Iterator[Record]:
    """Each cell of a merged range has its value, but a title, heading or note is not repeated."""
    waiting = sorted(ranges, key=lambda merged: -merged[1])
    in_body = False
    width = 0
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
