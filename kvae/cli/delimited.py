"""Delimited text as DataFrames of strings, indexed by line. Python's `csv` does the reading."""

import collections
import csv
import itertools
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from kvae.tables.schema import MOST_COLUMNS

SEPARATORS = ",\t;|"
HEAD_ROWS = 100
CHUNK_CELLS = 2**19
TOTALS = ("total", "totals", "grand total", "sum")

Record = tuple[int, list[str]]


def chunks(
    path: Path, encoding: str, separator: str | None, header: int | None
) -> Iterator[pd.DataFrame]:
    """Yields the rows below the header, which is on line `header` or else is looked for."""
    try:
        separator = separator or max(SEPARATORS, key=lambda s: _consistency(path, encoding, s))
        records = _records(path, encoding, separator)
        head = list(itertools.islice(records, HEAD_ROWS + (header or 0)))
        start = _find_header(path, head, header)
        names = _names(path, *head[start])
        body = itertools.chain(head[start + 1 :], records)
        for count in itertools.count():
            rows = dict(itertools.islice(body, CHUNK_CELLS // len(names)))
            if not rows and count:
                return
            yield _frame(path, names, rows, separator)
    except UnicodeError as error:
        raise ValueError(
            f"{path} is not {encoding.removesuffix('-sig')} text. Name its encoding, as in "
            "--encoding cp1252 or --encoding utf-16."
        ) from error
    except LookupError as error:
        raise ValueError(f"There is no encoding {encoding!r}.") from error


def _records(path: Path, encoding: str, separator: str, strict: bool = True) -> Iterator[Record]:
    """Each row that is not empty, with the number of its line."""
    with path.open(encoding=encoding, newline="") as file:
        reader = csv.reader(file, delimiter=separator, skipinitialspace=True, strict=strict)
        try:
            for cells in reader:
                if "".join(cells).strip():
                    yield reader.line_num, cells
        except csv.Error as error:
            if strict:
                raise ValueError(
                    f"{path}, line {reader.line_num}: {error}. Check its quotes."
                ) from error


def _consistency(path: Path, encoding: str, separator: str) -> int:
    """How many of the first rows this separator splits into the same two or more cells."""
    head = itertools.islice(_records(path, encoding, separator, strict=False), HEAD_ROWS)
    widths = collections.Counter(len(cells) for _, cells in head if len(cells) > 1)
    return max(widths.values(), default=0)


def _find_header(path: Path, head: list[Record], line: int | None) -> int:
    """The first row that is about as full as the table is wide. Rows above it are titles."""
    if not head:
        raise ValueError(f"{path} is empty.")
    if line is not None:
        if line not in (lines := [number for number, _ in head]):
            raise ValueError(f"{path} has nothing on line {line}.")
        return lines.index(line)
    filled = [sum(bool(cell.strip()) for cell in cells) for _, cells in head]
    usual = sorted(filled)[len(filled) * 3 // 4]
    start = next(i for i, count in enumerate(filled) if count >= max(usual - 1, min(usual, 2)))
    numbers = pd.to_numeric(pd.Series(head[start][1]), errors="coerce").dropna().tolist()
    if len(numbers) >= filled[start] / 2 and numbers != list(range(len(numbers))):
        raise ValueError(
            f"{path}, line {head[start][0]}: these look like values and not names of columns. "
            f"Add a header or, if this is it, pass --header-line {head[start][0]}."
        )
    return start


def _names(path: Path, line: int, cells: list[str]) -> list[str]:
    if len(cells) > MOST_COLUMNS:
        raise ValueError(f"{path} has {len(cells):,} columns; the limit is {MOST_COLUMNS:,}.")
    names = [cell.strip() or f"Unnamed: {index}" for index, cell in enumerate(cells)]
    if twice := [name for name, count in collections.Counter(names).items() if count > 1]:
        raise ValueError(f"{path}, line {line}: two columns are named {twice[0]!r}. Rename one.")
    return names


def _frame(
    path: Path, names: list[str], rows: dict[int, list[str]], separator: str
) -> pd.DataFrame:
    for line, cells in rows.items():
        if len(cells) < len(names) or "".join(cells[len(names) :]).strip():
            raise ValueError(
                f"{path}, line {line}: {len(cells)} cells, but the header has {len(names)}. "
                f"Check that line, or --separator (taken to be {separator!r}) and --header-line."
            )
        del cells[len(names) :]
        if [cell.strip() for cell in cells[:2]] == names[:2] and cells == names:
            raise ValueError(f"{path}, line {line}: the header appears again. Remove that line.")
    frame = pd.DataFrame(rows.values(), pd.Index(rows, name="line"), names, dtype="string")
    frame.attrs["separator"] = separator
    _refuse_totals(path, frame.iloc[:, 0])
    return frame


def _refuse_totals(path: Path, labels: pd.Series) -> None:
    """A spreadsheet's closing row of sums would pass for one very strange row."""
    totals = labels[labels.str.strip(" :").str.lower().isin(TOTALS)]
    if len(totals) == 1 and len(labels) > 2 and totals.index[0] == labels.index[-1]:
        raise ValueError(
            f"{path}, line {totals.index[0]}: {totals.iloc[0]!r} looks like a row of totals. "
            "Remove that line, or move it up if it is data."
        )
