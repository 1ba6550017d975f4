"""A table's columns: their types, inferred or given, and their place in the VAE's input."""

import dataclasses
import re
from collections.abc import Mapping
from typing import Any, Self

import numpy as np
import pandas as pd

from kvae.tables.columns import KINDS, Category, Column, Number, plain
from kvae.tables.levels import Levels

MOST_COLUMNS = 5000
FEW_ROWS = 20  # below which all-different values are no sign of an identifier
TYPES = (*KINDS, "ignore")
_ID_NAME = re.compile(r"(?i:(^|[\W_])(id|key|index|uuid)$|^unnamed)|[a-z](Id|ID)$")


@dataclasses.dataclass
class Schema:
    """Attributes:
    columns: The modelled columns, in the table's order.
    ignored: The name of each other column, with the reason.
    """

    columns: list[Column]
    ignored: dict[Any, str]

    @classmethod
    def infer(cls, table: pd.DataFrame, types: Mapping[Any, str]) -> Self:
        check_frame(table)
        if not len(table):
            raise ValueError("The table has no rows.")
        if table.shape[1] > MOST_COLUMNS:
            raise ValueError(
                f"The table has {table.shape[1]:,} columns; the limit is {MOST_COLUMNS:,}."
            )
        for name, kind in types.items():
            if name not in table:
                raise ValueError(f"There is no column {name!r} to give a type. {_listing(table)}")
            if kind not in TYPES:
                raise ValueError(f"The type of {name!r} must be one of {TYPES}. Received: {kind!r}")
        schema = cls([], {})
        for name, series in table.items():
            if not isinstance(name, str | int):
                raise ValueError(f"Columns need strings or integers as names. Received: {name!r}")
            seen = series.dropna().rename(name)
            kind = "empty" if seen.empty else types.get(name) or _guess(seen)
            if kind in KINDS:
                schema.columns.append(KINDS[kind].fit(seen))
            else:
                schema.ignored[name] = "as asked" if kind == "ignore" else kind
        if not schema.columns:
            raise ValueError(f"No column can be modelled. Left out: {schema.ignored}")
        return schema

    @property
    def names(self) -> dict[str, Any]:
        """Each column's name, by the text that stands for it in a file."""
        return {str(column.name): column.name for column in self.columns}

    @property
    def numbers(self) -> list[Number]:
        return [column for column in self.columns if isinstance(column, Number)]

    @property
    def categories(self) -> list[Category]:
        """By their number of labels, so that those of one size can share a likelihood."""
        found = [column for column in self.columns if isinstance(column, Category)]
        return sorted(found, key=lambda column: len(column.labels))

    @property
    def features(self) -> list[Column]:
        """The columns in the order of the VAE's features."""
        return [*self.numbers, *self.categories]

    def encode(self, table: pd.DataFrame) -> np.ndarray:
        """[rows, features] in float32. Columns are found by name, and others are passed over."""
        check_frame(table)
        if lacking := [column.name for column in self.columns if column.name not in table]:
            raise ValueError(f"The table lacks the columns {lacking}. {_listing(table)}")
        codes = [column.encode(table[column.name]).astype("float32") for column in self.features]
        return np.column_stack(codes)

    def decode(self, codes: np.ndarray) -> pd.DataFrame:
        decoded = {c.name: c.decode(part) for c, part in zip(self.features, codes.T, strict=True)}
        return pd.DataFrame({column.name: decoded[column.name] for column in self.columns})

    def summary(self) -> pd.DataFrame:
        rows = {column.name: (column.kind, column.describe()) for column in self.columns}
        rows.update({name: ("ignore", reason) for name, reason in self.ignored.items()})
        return pd.DataFrame(rows.values(), list(rows), ["type", "values"])

    def to_json(self) -> dict[str, Any]:
        columns = [
            {"kind": c.kind, **dataclasses.asdict(c), "name": plain(c.name)} for c in self.columns
        ]
        return {"columns": columns, "ignored": [[plain(k), v] for k, v in self.ignored.items()]}

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> Self:
        columns = []
        for fields in map(dict, saved["columns"]):
            if "levels" in fields:
                fields["levels"] = Levels(**fields["levels"])
            columns.append(KINDS[fields.pop("kind")](**fields))
        return cls(columns, dict(saved["ignored"]))


def check_frame(table: Any) -> None:
    if not isinstance(table, pd.DataFrame):
        raise TypeError(f"Expected a pandas DataFrame. Received: {type(table).__name__}")
    if table.columns.has_duplicates:
        twice = table.columns[table.columns.duplicated()][0]
        raise ValueError(f"Two columns are named {twice!r}. Rename one.")


def _listing(table: pd.DataFrame) -> str:
    return f"It has: {', '.join(map(str, table.columns[:20]))}" + " ..." * (table.shape[1] > 20)


def _guess(seen: pd.Series) -> str:
    """The type of a column's present cells, or the reason to leave the column out."""
    content = pd.api.types.infer_dtype(seen)
    if content in ("boolean", "categorical"):
        return "category"
    if content in ("datetime64", "datetime", "date"):
        return "date"
    if content in ("floating", "mixed-integer-float", "decimal", "timedelta64"):
        return "number"
    if content == "integer":
        counter = seen.is_unique and int(seen.max()) - int(seen.min()) == len(seen) - 1
        named = _ID_NAME.search(str(seen.name)) and seen.nunique() > len(seen) / 2
        return "identifier" if len(seen) >= FEW_ROWS and (counter or named) else "number"
    if not seen.map(pd.api.types.is_hashable).all():
        return "nested values"
    text = seen.astype(str)
    if text.str.match(r"\d{4}-\d\d-\d\d($|[ T]\d)").all():
        return "date"
    if len(text) < FEW_ROWS or text.nunique() <= len(text) / 2:
        return "category"
    if pd.to_numeric(text, errors="coerce").notna().mean() > 0.8:
        return "numbers as text"
    return "free text" if text.str.contains(" ").mean() > 0.5 else "identifier"
