"""How a column is written as text, and the error for a cell that is written otherwise."""

import dataclasses
import functools
import json
from collections.abc import Mapping

import numpy as np
import pandas as pd

from kvae.base.text import printable

_ATTRIBUTE = "kvae.notation"


@dataclasses.dataclass
class Notation:
    """Its fields are saved with a model. What the cells have not shown is empty.

    Attributes:
        decimal: The decimal mark.
        thousands: Whether the other mark sets off thousands, in a file with this `separator`.
        unit: What the numbers count, and `before` and `after` the text around their digits.
        date_format: As in `dates.py`.
        missing: The user's own marks for a gap, in place of the usual ones.
    """

    decimal: str = ""
    thousands: bool = False
    separator: str | None = ","
    unit: str = ""
    before: str = ""
    after: str = ""
    date_format: str = ""
    missing: list[str] = dataclasses.field(default_factory=list)

    @classmethod
    def noted_on(cls, cells: pd.Series) -> "Notation":
        """That of the file from which typed `cells` were read."""
        return cls(**_decoded(cells.attrs.get(_ATTRIBUTE, "{}")).get(str(cells.name), {}))


def note(table: pd.DataFrame, notations: Mapping[str, Notation]) -> None:
    """Keeps `notations` in the table's `attrs`: as text, because pandas copies those often."""
    table.attrs[_ATTRIBUTE] = json.dumps({name: vars(style) for name, style in notations.items()})


_decoded = functools.lru_cache(1)(json.loads)


class UnreadableError(ValueError):
    """A cell is ambiguous, or is unlike the rest of its column."""


def refuse(cells: pd.Series, bad: pd.Series | np.ndarray, problem: str) -> None:
    """Raises an error about the first cell that is `bad`, if one is."""
    if np.any(bad):
        row, cell = next(iter(cells[np.asarray(bad, bool)].items()))
        place = "Line" if cells.index.name == "line" else cells.index.name or "Row"
        message = f"{place} {row}, column {cells.name!r}: {cell!r:.200} {problem}"
        raise UnreadableError(printable(message))
