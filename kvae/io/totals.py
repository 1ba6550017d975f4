"""The rows that close a spreadsheet. Sums, averages and notes would pass for very strange data."""

import collections
import re
import warnings
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from kvae.io.header import Record, filled

TAIL_ROWS = 8
_SUM = re.compile(
    r"((grand|sub)[ -]?)?(totals?|sum)|(gesamt)?summe|(ins)?gesamt(ergebnis)?|somme|suma|soma"
    r"|totaa?le?( g[eé]n[eé]ral)?|итого|合計|合计|总计",
    re.IGNORECASE,
)
_MEAN = re.compile(r"average|avg|mean|mittelwert|durchschnitt|moyenne|promedio|media", re.I)
_STATISTIC = re.compile(rf"{_MEAN.pattern}|median|min(imum)?|max(imum)?|count|std|sd", re.I)
_NOTE = re.compile(r"(sources?|notes?|quelle|fuente|fonte) ?:|[*©]+ ?\w+ ", re.IGNORECASE)


class Totals:
    """Follows the rows as they are read, and refuses a table that ends in totals or notes.

    Args:
        last_line: Where the user says that the data ends. With it there is only a warning.
    """

    def __init__(self, path: Path, last_line: int | None) -> None:
        self.path = path
        self.last_line = last_line
        self._means: set[int] = set()  # the lines that say that they are averages
        self._tail = pd.DataFrame()
        self._earlier = pd.DataFrame(index=["sum", "count", "most"], dtype=float)

    def by_label(self, body: Iterable[Record], width: int) -> Iterator[Record]:
        tail: collections.deque[Record] = collections.deque(maxlen=TAIL_ROWS)
        sums: collections.Counter[str] = collections.Counter()
        for record in body:
            tail.append(record)
            label = _label(record[1])
            if _SUM.fullmatch(label):
                sums[label] += 1
            yield record
        self._means = {line for line, cells in tail if _MEAN.fullmatch(_label(cells))}
        suspect = None
        for line, cells in list(tail)[:1:-1]:
            label = _label(cells)
            alone = width > 1 and len(filled(cells)) == 1
            if sums[label] == 1:
                suspect = line, f"{label!r} looks like a row of totals"
            elif alone and _NOTE.match(filled(cells)[0]):
                suspect = line, f"{label!r} looks like a note below the table"
            elif not (alone or _STATISTIC.fullmatch(label)):
                break
        if suspect:
            self._complain(*suspect, tail[-1][0])

    def add(self, values: pd.DataFrame) -> None:
        """Takes note of the next typed rows."""
        rows = values.select_dtypes("number", exclude="timedelta").astype("float64")
        rows = pd.concat([self._tail, rows]) if len(self._tail) else rows
        self._earlier = _with_rows(self._earlier, rows[:-TAIL_ROWS])
        self._tail = rows[-TAIL_ROWS:]

    def by_value(self) -> None:
        """Looks among the last rows for one that adds up those above it, whatever its label."""
        for index, (line, row) in enumerate(self._tail.iterrows()):
            above = _with_rows(self._earlier, self._tail[:index])[row.index]
            if _sums_up(row.to_numpy(), above.to_numpy(), line in self._means):
                cause = "this looks like a row of totals or averages of the rows above"
                return self._complain(line, cause, self._tail.index[-1])

    def _complain(self, line: int, cause: str, end: int) -> None:
        problem = f"{self.path}, line {line}: {cause}."
        if self.last_line is None:
            remedy = f"--last-line {line - 1} to leave it out, or --last-line {end} if it is data."
            raise ValueError(f"{problem} Pass {remedy}")
        warnings.warn(f"{problem} It is read as data.", stacklevel=2)


def _label(cells: list[object]) -> str:
    return next((text for text in map(str, cells) if text.strip()), "").strip(" :.*")


def _sums_up(row: np.ndarray, above: np.ndarray, says_mean: bool) -> bool:
    total, count, most = above
    if says_mean:
        return bool((np.isclose(row * count, total, rtol=0.01) & (count >= 3)).any())
    rounding = np.where(total % 1, 1e-4 * abs(total), 0)
    sums = (abs(row - total) <= rounding) & (count >= 3) & (abs(row) > most)
    # One sum may be right by chance: among small integers, or among very many columns.
    telling = sums & ((row % 1 > 0) | (abs(row) > np.maximum(2 * most, 10)))
    return bool((telling.any() or sums.sum() > 1) and sums.sum() >= np.isfinite(row).sum() / 5)


def _with_rows(earlier: pd.DataFrame, rows: pd.DataFrame) -> pd.DataFrame:
    """Each column's sum, count and greatest size, with `rows` added."""
    total, count, most = earlier.reindex(columns=rows.columns).fillna(0).to_numpy()
    more = [total + rows.sum(), count + rows.count(), np.fmax(most, rows.abs().max())]
    return pd.DataFrame(np.array(more, float), earlier.index, rows.columns)
