"""The parser of dates: it finds a column's format, and reads and writes that.

A format is that of `strftime`, in which a field may have a flag: `%-d` has no leading zero, `%^b`
is in capitals, `%_p` is in small letters, and `%3f` has three digits. An offset is spelled out.
"""

import contextlib
import dataclasses
import datetime
import itertools
import re
from collections.abc import Iterator

import pandas as pd

from kvae.columns.notation.base import Notation, refuse

_WORD = "[A-Za-z]{3,9}"
_GAP = r"(?:[-/]|[.,]? |\.)"
SHAPE = re.compile(
    rf"(?:(?P<weekday>{_WORD}),? )?"
    rf"(?P<date>(?:\d{{1,4}}|{_WORD}){_GAP}(?:\d\d?|{_WORD}){_GAP}\d{{1,4}})"
    r"(?:(?:,? |T)(?P<clock>\d\d?(?::\d\d(?::\d\d(?:[.,]\d{1,9})?)?)?)(?P<half> ?[AaPp][Mm])?"
    r"(?P<offset> ?(?:Z|UTC|GMT|[+-][01]\d(?::?[0-5]\d)?))?)?"
)
_OFFSET = r"^(.*:(?:\d\d|%\d?[MSf])(?:[.,](?:\d+|%\d?f))?(?: ?(?:[AaPp][Mm]|%.?p))?)"
_OFFSET += r"( ?(?:Z|UTC|GMT|%z|[+-][01]\d(?::?[0-5]\d)?))$"
_VERSION = r"(?!(?:1[3-9]|[23]\d)\.1[012]\.)[1-9]?\d\.[1-9]?\d\.[1-9]\d"  # 3.11.10, but no 25.12.24
_MAX_MAJOR_VERSIONS = 7
_DIGITS_ALONE = r"(?:19|20)\d\d(?:\d\d){1,5}"  # from 202401 to 20240119130500
_FIELD = re.compile(r"(\d+|[A-Za-z]{2,})")
_DIRECTIVE = re.compile(r"%([-^_\d]?)([A-Za-z])")
_EXAMPLES = 200  # cells from which formats are proposed
_REMEDY = "Pass --date-format, as in %d/%m/%Y, or in a DataFrame apply pd.to_datetime."


def share(cells: pd.Series) -> float:
    """The share that are plainly dates, going by some of them. 20240119 is not."""
    text = _tidy(_some(cells))
    are_versions = all(re.fullmatch(_VERSION, cell) for cell in text)
    are_versions = are_versions and text.str.split(".").str[0].nunique() <= _MAX_MAJOR_VERSIONS
    if are_versions or not text.str.fullmatch(SHAPE).any():
        return 0
    return max(_times(text, form).count() for form in _formats(text)) / len(text)


def could_be(cells: pd.Series, form: str = "") -> bool:
    """Whether the cells all have this format or, without one, any format."""
    text = _tidy(_some(cells))
    wall = _without_offset(text)[0]
    return bool(len(text) and _parsed(wall, form or _formats(text)[0]).notna().all())


def read(cells: pd.Series, known: Notation) -> tuple[pd.Series, Notation]:
    """`cells` have no gaps. Those of the `known` shape must have its order of day and month."""
    if pd.api.types.infer_dtype(cells) in ("date", "datetime", "empty"):
        with contextlib.suppress(ValueError):  # their zones differ
            return pd.to_datetime(cells), known
    text = _tidy(cells)
    before = known.date_format
    forms = _formats(text, before)
    order = _order(before)
    rivals = {_order(form) for form in forms if order and _order(form)[3:] == order[3:]} - {order}
    readings = {form: _times(text, form) for form in forms if _order(form) not in rivals}
    best = max(readings, key=lambda form: readings[form].count())
    times = readings[best]
    like = f" like the others, which are {best}" if times.count() else ""
    refuse(cells, times.isna(), f"is not a date{like}. Correct it. {_REMEDY}")
    for form, other in readings.items():
        if other.notna().all():
            problem = f"is one of ambiguous dates, which may be {best} or {form}, so kvae cannot"
            refuse(cells, other != times, f"{problem} tell which part is the day. {_REMEDY}")
    offset = next(iter(_without_offset(_some(text))[1].dropna()), "")
    if offset and _zone(offset) != times.dt.tz:  # the offsets differ
        offset = "+00:00"
    return times, dataclasses.replace(known, date_format=_flagged(best, text) + offset)


def offsets(cells: pd.Series) -> pd.Series:
    """The seconds by which each cell says that it is ahead of UTC. It is NaN for UTC by name."""
    if isinstance(cells.dtype, pd.DatetimeTZDtype):
        ahead = (cells.dt.tz_localize(None) - cells.dt.tz_convert(None)).dt.total_seconds()
        return ahead * (float("nan") if str(cells.dt.tz) == "UTC" else 1)
    written = _without_offset(_tidy(cells))[1].astype(object)
    digits = [text for text in written.dropna().unique() if text[-1].isdigit()]
    seconds = {text: _zone(text).utcoffset(None).total_seconds() for text in digits}
    return written.map(seconds).astype("float64")


def write(times: pd.Series, form: str) -> pd.Series:
    """Without a format, in ISO 8601."""
    if not form:
        return times.astype(str)
    offset = re.match(_OFFSET, form)
    if offset and times.dt.tz:
        times = times.dt.tz_convert(_zone(offset[2]))
    start, *rest = _DIRECTIVE.split(form)
    text = pd.Series(start, times.index, object)
    for flag, letter, after in zip(rest[::3], rest[1::3], rest[2::3], strict=True):
        if letter == "f":
            nanoseconds = times.dt.microsecond * 1000 + times.dt.nanosecond
            field = nanoseconds.astype(str).str.zfill(9).str[: int(flag or 6)]
        else:
            field = times.dt.strftime(f"%{letter}")
        if flag == "-":
            field = field.str.removeprefix("0")
        elif flag in ("^", "_"):
            field = field.str.upper() if flag == "^" else field.str.lower()
        text += field.astype(object) + after
    return text


def _some(cells: pd.Series) -> pd.Series:
    return cells.iloc[:: len(cells) // _EXAMPLES + 1]


def _tidy(cells: pd.Series) -> pd.Series:
    text = cells.astype("string").str.replace("[\\s\u00a0\u202f]+", " ", regex=True).str.strip()
    text = text.str.replace(r"\bSept\b", "Sep", regex=True)
    return text.str.replace(r"^(\d+)\.0$|([AaPp])\. ?([Mm])\.", r"\1\2\3", regex=True)


def _without_offset(text: pd.Series) -> tuple[pd.Series, pd.Series]:
    if not text.str.fullmatch(_OFFSET).any():
        return text, text.mask(text.notna())
    wall = text.str.replace(_OFFSET, r"\1", regex=True)
    return wall, text.str.replace(_OFFSET, r"\2", regex=True).where(wall != text)


def _zone(offset: str) -> datetime.timezone:
    return datetime.timezone(pd.Timestamp(f"2000-01-01 00:00{offset}").utcoffset())


def _times(text: pd.Series, form: str) -> pd.Series:
    """With NaT for a cell that is no date. Offsets that differ give times in UTC.

    A cell of another shape, such as midnight without its time, takes the same order of fields.
    """
    wall, offsets = _without_offset(text.reset_index(drop=True))
    pieces = []
    left = wall
    forms = [form]
    while forms:
        parsed = _parsed(left, forms.pop())
        pieces.append(parsed.dropna())
        left = left[parsed.isna()]
        if not forms and len(left) and (len(pieces) == 1 or len(pieces[-1])):
            forms = [f for f in _formats_of(left.iloc[0]) if _order(f) in (_order(form), "")]
    times = pd.concat([p for p in pieces if len(p)] or pieces).reindex(wall.index)
    zones = {offset: _zone(offset) for offset in offsets.dropna().unique()}
    if zones:
        offsets = offsets.where(wall.str.contains(":"), offsets.bfill().ffill())
        shifts = offsets.map({offset: zone.utcoffset(None) for offset, zone in zones.items()})
        times = (times - shifts.astype("timedelta64[s]")).dt.tz_localize("UTC")
        same = set(zones.values())
        if len(same) == 1:
            times = times.dt.tz_convert(same.pop())
    return times.set_axis(text.index)


def _parsed(text: pd.Series, form: str) -> pd.Series:
    form = _DIRECTIVE.sub(r"%\2", re.sub(_OFFSET, r"\1", form))
    is_relative = text.isin(["now", "today"])  # for which pandas reads the clock, in any format
    return pd.to_datetime(text.mask(is_relative), format=form, errors="coerce")


def _order(form: str) -> str:
    """As "dmy/", with the separator. It is empty if a month's name or the year settles it."""
    fields = re.findall(r"%[-^_]?([dmyYbB])([^%]?)", form)
    letters = "".join(letter for letter, _ in fields)
    return "" if re.search("^Y|[bB]|^$", letters) else letters.lower() + fields[0][1]


def _formats(text: pd.Series, known: str = "") -> list[str]:
    """For each order of the fields, the format that reads the most cells. The best is first."""
    wall = _without_offset(_some(text))[0]
    proposed = [re.sub(_OFFSET, r"\1", known)] if known else []
    proposed += sorted({form for cell in wall for form in _formats_of(cell)})
    best: dict[str, str] = {}
    for form in sorted(proposed or ["%Y-%m-%d"], key=lambda form: -_parsed(wall, form).count()):
        best.setdefault(_order(form), form)
    return list(best.values())


def _formats_of(cell: str) -> Iterator[str]:
    """Each format that `cell` has the shape of."""
    if re.fullmatch(_DIGITS_ALONE, cell):
        yield "%Y%m%d%H%M%S"[: len(cell) - 2]
    if re.fullmatch(r"\d{4}-\d\d", cell):
        yield "%Y-%m"
    parts = SHAPE.fullmatch(cell)
    if not parts or parts["offset"]:
        return
    date = _FIELD.findall(parts["date"])
    # Beside a month's name, a year of two digits comes last.
    orders = ["ymd"] if len(date[0]) == 4 and date[0].isdigit() else ["dmy", "mdy"]
    if all(map(str.isdigit, date)) and len(date[0]) == len(date[2]) == 2:
        orders.append("ymd")
    weekday = ["aA"] if parts["weekday"] else []
    clock = ["I" if parts["half"] else "H", *"MSf"][: len(_FIELD.findall(parts["clock"] or ""))]
    gaps = _FIELD.split(cell)[:-1:2]
    for order in orders:
        choices = [*weekday, *map(_letters, order, date), *clock, *"p" * bool(parts["half"])]
        for letters in itertools.product(*choices):
            yield "".join(f"{gap}%{c}" for gap, c in zip(gaps, letters, strict=True))


def _letters(role: str, field: str) -> str:
    """The directives that could read `field` as the day, the month or the year."""
    if not field.isdigit():
        return "bB" if role == "m" else ""
    return {2: "y", 4: "Y"}.get(len(field), "") if role == "y" else role


def _flagged(form: str, text: pd.Series) -> str:
    """`form` with the flags that spell each field as the cells do."""
    wall = _without_offset(_some(text))[0]
    fields = zip(*map(_FIELD.findall, wall[_parsed(wall, form).notna()]), strict=False)

    def flagged(directive: re.Match[str]) -> str:
        letter = directive[2]
        texts = next(fields, ("00",))
        if letter == "f":
            return f"%{max(map(len, texts))}f"
        flags = {
            "-": any(len(text) == 1 for text in texts),
            "^": all(map(str.isupper, texts)),
            "_": all(map(str.islower, texts)),
        }
        return "%" + "".join(flag for flag, holds in flags.items() if holds) + letter

    return _DIRECTIVE.sub(flagged, form)
