"""The rows of delimited text, which may be compressed."""

import bz2
import collections
import csv
import gzip
import io
import itertools
import lzma
import re
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from kvae.io.header import Record
from kvae.io.layout import HEAD_ROWS

SEPARATORS = ",\t;|"
LONGEST_LINE = 2**24
FORMATS = "CSV, TSV, .xlsx or Parquet"
_COMPRESSIONS = {".gz": gzip, ".bz2": bz2, ".xz": lzma}
_OTHER_FORMATS = {".xls", ".xlsb", ".ods", ".json", ".jsonl", ".pdf", ".docx", ".numbers"}
_DAMAGE = (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, RuntimeError)


def find_separator(path: Path, encoding: str) -> str | None:
    """The one that splits the most of the first rows evenly. None if there is one column."""

    def consistency(separator: str) -> int:
        rows = (cells for _, cells in records(path, encoding, separator, strict=False) if cells)
        widths = collections.Counter(map(len, itertools.islice(rows, HEAD_ROWS)))
        return max((count for width, count in widths.items() if width > 1), default=0)

    best = max(SEPARATORS, key=consistency)
    return best if consistency(best) else None


def records(path: Path, encoding: str, separator: str, strict: bool = True) -> Iterator[Record]:
    """Each row with the number of its line. A blank line has no cells."""
    csv.field_size_limit(max(csv.field_size_limit(), LONGEST_LINE))
    lines, again = itertools.tee(_lines(path, encoding))
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)
    done = 0
    try:
        for cells in reader:
            source = list(itertools.islice(again, reader.line_num - done))
            done = reader.line_num
            if source[1:] and (rows := _with_ditto_marks(source, separator, len(cells))):
                yield from enumerate(rows, done - len(rows) + 1)
                continue
            if any(" " in line for line in source):  # keep spaces, except those before a quote
                spaced = next(csv.reader(source, delimiter=separator))
                if [cell.lstrip(" ") for cell in spaced] == [cell.lstrip(" ") for cell in cells]:
                    cells = spaced
            yield done, cells
    except csv.Error as error:
        if strict:
            raise ValueError(f"{path}, line {done + 1}: {error}. Check its quotes.") from error


def _with_ditto_marks(lines: list[str], separator: str, width: int) -> list[list[str]]:
    """The rows on `lines`, if each is whole and the quotes that join them are mere characters."""
    rows = [line.rstrip("\r\n").split(separator) for line in lines]
    are_stray = separator == "\t" or ('"' in rows[0] and '"' in rows[-1])
    return rows if are_stray and width > 1 and {*map(len, rows)} == {width} else []


def _opened(path: Path) -> IO[bytes]:
    """The file's bytes, decompressed. A member of a zip file outlives its closed archive."""
    suffix = path.suffix.lower()
    if suffix != ".zip":
        return _COMPRESSIONS[suffix].open(path) if suffix in _COMPRESSIONS else path.open("rb")
    with zipfile.ZipFile(path) as archive:
        names = [n for n in archive.namelist() if not re.search(r"(^|/)(\.|__MACOSX/)|/$", n)]
        if len(names) != 1:
            raise ValueError(f"{path} must hold one file. It holds {names!r:.200}.")
        return archive.open(names[0])


def _lines(path: Path, encoding: str) -> Iterator[str]:
    if path.suffix.lower() in _OTHER_FORMATS:
        raise ValueError(f"{path} is no {FORMATS} file. Save it as one.")
    try:
        with _opened(path) as stream, io.TextIOWrapper(stream, encoding, newline="") as file:
            for number, line in enumerate(iter(lambda: file.readline(LONGEST_LINE), ""), 1):
                if number == 1 and "\0" in line:
                    raise UnicodeError
                if len(line) == LONGEST_LINE:
                    limit = f"the limit is {LONGEST_LINE:,} characters a line"
                    raise ValueError(f"{path}, line {number}: {limit}.")
                yield line
    except UnicodeError as error:
        problem = f"{path} is not {encoding.removesuffix('-sig')} text."
        remedy = "Name its encoding, as in --encoding cp1252 or --encoding utf-16."
        raise ValueError(f"{problem} {remedy} If it is binary, give a {FORMATS} file.") from error
    except LookupError as error:
        raise ValueError(f"There is no encoding {encoding!r}.") from error
    except _DAMAGE as error:
        raise ValueError(f"{path} cannot be read: {error}") from error
