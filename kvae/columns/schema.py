"""A table's columns: their types, inferred or given, and their place in the VAE's input."""

import dataclasses
import warnings
from collections.abc import Iterable, Mapping
from typing import Any, Self

import numpy as np
import pandas as pd

from kvae.base.text import matches, plain, printable
from kvae.columns import guess, notation
from kvae.columns.base import Column
from kvae.columns.category import Category
from kvae.columns.date import Date
from kvae.columns.derived import Gap, Span
from kvae.columns.frames import check_frame, ordinary
from kvae.columns.levels import IntegerLevels, Levels
from kvae.columns.notation.base import Notation, UnreadableError
from kvae.columns.number import Number

MAX_COLUMNS = 5000
KINDS: dict[str, type[Column]] = {kind.kind: kind for kind in (Number, Date, Category)}
TYPES = (*KINDS, "ignore")


@dataclasses.dataclass
class Schema:
    """Attributes:
    columns: The modelled columns, in the table's order.
    ignored: The name of each other column, with the reason.
    derived: The gaps and spans that the model learns as well.
    """

    columns: list[Column]
    ignored: dict[Any, str]
    derived: list[Column] = dataclasses.field(default_factory=list)

    @classmethod
    def infer(cls, table: pd.DataFrame, types: Mapping[Any, str]) -> Self:
        check_frame(table)
        if not len(table):
            raise ValueError("The table has no rows.")
        if table.shape[1] > MAX_COLUMNS:
            limit = f"the limit is {MAX_COLUMNS:,}"
            raise ValueError(f"The table has {table.shape[1]:,} columns; {limit}.")
        typed = matches(types, table.columns)
        for name, kind in types.items():
            if name not in typed:
                raise ValueError(f"There is no column {name!r} to give a type. {_listing(table)}")
            if kind not in TYPES:
                raise ValueError(f"The type of {name!r} must be one of {TYPES}. Received: {kind!r}")
        types = {typed[name]: kind for name, kind in types.items()}
        schema = cls([], {})
        for name, series in table.items():
            if not isinstance(name, str | int):
                raise ValueError(f"Columns need strings or integers as names. Received: {name!r}")
            seen = ordinary(series).dropna().rename(name)
            kind = types.get(name, "")
            if seen.empty or kind == "ignore":
                schema.ignored[name] = "empty" if seen.empty else "as asked"
                continue
            column = KINDS[kind].fit(seen) if kind else _inferred(seen)
            if isinstance(column, str):
                schema.ignored[name] = column
            else:
                schema.columns.append(column)
        if not schema.columns:
            raise ValueError(f"No column can be modelled. Left out: {schema.ignored}")
        return schema

    def warn_of_ignored(self) -> None:
        left = {name: why for name, why in self.ignored.items() if why != "as asked"}
        if left:
            listed = ", ".join(f"{name!r} ({why})" for name, why in left.items())
            warnings.warn(f"Not modelled: {listed}. Give a type to include one.", stacklevel=3)

    @property
    def numbers(self) -> list[Number]:
        return [column for column in self.columns + self.derived if isinstance(column, Number)]

    @property
    def categories(self) -> list[Category]:
        """By their number of classes, so that those of one size can share a likelihood."""
        columns = [c for c in self.columns + self.derived if isinstance(c, Category)]
        return sorted(columns, key=lambda column: len(column.counts))

    @property
    def features(self) -> list[Column]:
        """The columns in the order of the VAE's features."""
        return [*self.numbers, *self.categories]

    @property
    def by_name(self) -> dict[Any, Column]:
        return {column.name: column for column in self.features}

    def behind(self, names: Iterable[Any]) -> set[Any]:
        """The table's own columns, from which the features with these `names` come."""
        return {c for name in names for c in (name[1:] if isinstance(name, tuple) else [name])}

    def names_in(self, table: pd.DataFrame) -> dict[Any, Any]:
        """Each column's name as `table` spells it."""
        check_frame(table)
        spelled = matches(self.types, table.columns)
        lacking = [column.name for column in self.columns if column.name not in spelled]
        if lacking:
            raise ValueError(f"The table lacks the columns {lacking}. {_listing(table)}")
        return {column.name: spelled[column.name] for column in self.columns}

    def cells(
        self, table: pd.DataFrame, names: Iterable[Any] | None = None
    ) -> dict[Any, np.ndarray]:
        """Some features or all, in float64: numbers as they are, and the codes of all else.

        Columns are found by name, and others are passed over.
        """
        columns = self.by_name
        spelled = self.names_in(table)
        names = list(columns if names is None else names)
        cells = {}
        for name in self.behind(names):
            series = ordinary(table[spelled[name]])
            columns[name].require_unit(series)
            cells[name] = columns[name].cells(series)
        for name in names:
            span = columns[name]
            if isinstance(span, Span):
                with np.errstate(over="ignore"):
                    cells[name] = span.rounded(cells[name[1]] - cells[name[2]])
            elif name not in cells:
                cells[name] = np.isnan(cells[name[1]]).astype("float64")
        return {name: cells[name] for name in names}

    def codes(self, cells: Mapping[Any, np.ndarray]) -> np.ndarray:
        """[rows, features] in float32, as the networks take them."""
        return np.column_stack([c.codes(cells[c.name]).astype("float32") for c in self.features])

    def encode(self, table: pd.DataFrame) -> np.ndarray:
        return self.codes(self.cells(table))

    def standardised(self, x: np.ndarray) -> np.ndarray:
        """The numbers among the codes `x`, in deviations from their means, or NaN for a gap."""
        scores = np.empty((len(x), len(self.numbers)))
        for place, column in enumerate(self.numbers):
            codes = x[:, place].astype("float64")
            known = column.levels.standardised()
            level = np.nan_to_num(codes).clip(0, len(known) - 1).round()
            scores[:, place] = known[level.astype(int)] + (codes - level)
        return scores

    def column(self, name: Any) -> Column:
        """The one that a user's `name` stands for."""
        columns = {column.name: column for column in self.columns}
        spelled = matches([name], columns)
        if not spelled:
            raise ValueError(f"There is no modelled column {name!r}. They are: {list(columns)}")
        return columns[spelled[name]]

    def without(self, table: pd.DataFrame, names: Iterable[Any]) -> pd.DataFrame:
        """`table` with gaps in these columns, whether or not it has them."""
        check_frame(table)
        names = list(names)
        table = table.copy(deep=False)
        for spelled in ({n: n for n in names} | matches(names, table.columns)).values():
            table[spelled] = None
        return table

    def decode(self, codes: np.ndarray) -> pd.DataFrame:
        parts = dict(zip(self.by_name, codes.T, strict=True))
        return pd.DataFrame({c.name: c.decode(parts[c.name]) for c in self.columns})

    @property
    def types(self) -> dict[Any, str]:
        modelled = {column.name: column.kind for column in self.columns}
        return modelled | dict.fromkeys(self.ignored, "ignore")

    def summary(self) -> pd.DataFrame:
        rows = {column.name: (column.kind, column.describe()) for column in self.columns}
        rows.update({name: ("ignore", reason) for name, reason in self.ignored.items()})
        return pd.DataFrame(rows.values(), list(map(shown_name, rows)), ["type", "values"])

    def to_json(self) -> dict[str, Any]:
        columns = [{"kind": c.kind, **dataclasses.asdict(c)} for c in self.columns + self.derived]
        for fields in columns[: len(self.columns)]:  # a derived column's name stays a tuple
            fields["name"] = plain(fields["name"])
        ignored = [[plain(name), reason] for name, reason in self.ignored.items()]
        return {"columns": columns, "ignored": ignored}

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> Self:
        schema = cls([], dict(saved["ignored"]))
        for fields in map(_migrated, map(dict, saved["columns"])):
            fields["notation"] = Notation(**fields["notation"])
            if "levels" in fields:
                levels = IntegerLevels if fields.get("exact") else Levels
                fields["levels"] = levels(**fields["levels"])
            kind = fields.pop("kind")
            if kind in KINDS:
                schema.columns.append(KINDS[kind](**fields))
            else:
                fields["name"] = tuple(fields["name"])
                schema.derived.append((Gap if kind == "gap" else Span)(**fields))
        return schema


def shown_name(name: Any) -> Any:
    """pandas itself escapes tabs and line breaks, so a name with one can still be looked up."""
    return printable(name, keep="\t\n\r") if isinstance(name, str) else name


def _listing(table: pd.DataFrame) -> str:
    names = ", ".join(map(printable, table.columns[:20]))
    return f"It has: {names}" + " ..." * (table.shape[1] > 20)


def _inferred(seen: pd.Series) -> Column | str:
    """The column, or the reason to leave it out. Unreadable numbers or dates count as words."""
    kind = guess.kind_of(seen)
    try:
        return KINDS[kind].fit(seen) if kind in KINDS else kind
    except UnreadableError as why:
        if not notation.holds_text(seen):
            raise
        if guess.kind_of_words(seen) != "category":
            return str(why)
        warnings.warn(f"Column {seen.name!r} is taken as categories. {why}", stacklevel=4)
        return Category.fit(seen)


def _migrated(fields: dict[str, Any]) -> dict[str, Any]:
    """Older files have no notation, but for the format of dates that were text."""
    if fields.get("form") == "text":
        fields |= {"form": None, "text_dtype": fields["dtype"]}
    return {"notation": {"date_format": fields.pop("text_format", None) or ""}} | fields
