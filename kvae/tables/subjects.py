"""Whom each row is about. docs/tables.md says how that is found."""

import itertools
import re
from collections.abc import Container
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from kvae.base.text import matches
from kvae.columns import guess
from kvae.columns.frames import ordinary

LEAST = 10  # subjects in a table
MANY = 20  # distinct values, from which a column that is not named for a person may identify one
SEARCHED_ROWS, SEARCHED_COLUMNS = 20_000, 100
_KEY = "id|key|uuid|guid|no|nr|num|number|code|name|ref|hash"
_PEOPLE = (
    "person|customer|cust|client|patient|user|member|employee|emp|staff|student|participant"
    "|respondent|account|household|driver|rider|player|guest|donor|visitor|buyer|borrower"
    "|e ?mail|email address|phone|card|iban|ssn|mrn|passport"
)
_PERSON = re.compile(rf"^({_PEOPLE}|(full )?name)$|\b({_PEOPLE}|subject)( ?({_KEY}))+$")
_THING = re.compile(
    r"\b(product|item|sku|article|part|model|brand|category|type|class|plan|drug|course|job|title"
    r"|store|shop|branch|site|hotel|school|venue|location|city|town|zip|postcode|postal|county"
    rf"|state|region|country|station|airport|route) ?({_KEY})?$"
)
_KEYED = re.compile(r"(\b|^[a-z])(id|key|uuid|guid)$")
_NUMBERED = re.compile(rf"id$|\b({_KEY}|subject)$")  # which many an amount is too
_EMAIL = r"[^@\s]+@[^@\s]+\.\w+"
Columns = dict[Any, pd.Series]


class Subjects(NamedTuple):
    """`ids` has an integer for each row. Without a `column`, each row is its own subject.

    Attributes:
        is_name: Whether the column only names the subject, and so is not modelled.
    """

    ids: np.ndarray
    column: Any = None
    is_name: bool = False

    @classmethod
    def of(cls, table: pd.DataFrame, name: Any, typed: Container[Any]) -> Self:
        """By the column or index level of that `name`. None finds one, and False takes none."""
        if not pd.api.types.is_hashable(name):
            raise ValueError(f"`subject` names one column. Join several into one. Received: {name}")
        levels = [level for level in table.index.names if level is not None]
        columns = {level: table.index.get_level_values(level).to_series() for level in levels}
        columns = {n: ordinary(cells) for n, cells in [*columns.items(), *table.items()]}
        columns = {n: cells for n, cells in columns.items() if _is_plain(cells)}
        name, is_name = _found(columns, typed) if name is None else (name, True)
        if name is None or name is False:
            return cls(np.arange(len(table)))
        if not (spelled := matches([name], columns)):
            raise ValueError(f"There is no column {name!r} with values to name the subject.")
        ids = _linked(name := spelled[name], columns)
        if (count := ids.max(initial=-1) + 1) < LEAST:
            raise ValueError(
                f"A table needs at least {LEAST} subjects, and {name!r} names {count}. If that "
                "column is not whom the rows are about, pass `subject=False`, or --no-subject."
            )
        return cls(ids, name, is_name)


def together(ids: np.ndarray) -> np.ndarray:
    """An order in which each subject's rows follow its first, so that a cut parts few subjects."""
    return np.argsort(_ids(ids), kind="stable")


def shuffled(table: pd.DataFrame, subject: Any, seed: int) -> np.ndarray:
    """A random order of the rows, which keeps subjects together if the table names them."""
    order = np.random.default_rng(seed).permutation(len(table))
    if subject in table.columns:
        return order[together(ordinary(table[subject]).to_numpy()[order])]
    return order


def _ids(cells: np.ndarray) -> np.ndarray:
    """A row with a gap is a subject of its own."""
    ids = pd.factorize(cells)[0]
    return np.where(ids < 0, ids.max(initial=-1) + np.cumsum(ids < 0), ids)


def _linked(name: Any, columns: Columns) -> np.ndarray:
    """Rows that lack the subject's name are one subject if they agree in its telling fields."""
    ids = pd.factorize(columns[name])[0]
    if (ids < 0).any() and (fields := _Keys(columns, name).telling(name)):
        codes = np.column_stack([pd.factorize(columns[field])[0] for field in fields])
        groups = np.unique(codes, axis=0, return_inverse=True)[1]
        ids = np.where((ids < 0) & (codes >= 0).any(1), ids.max() + 1 + groups, ids)
    return _ids(np.where(ids < 0, np.nan, ids))


def _found(columns: Columns, typed: Container[Any]) -> tuple[Any, bool]:
    """The likeliest identifier that repeats, and whether it is only a name and no amount."""
    names = [name for name in columns if name not in typed and _could_name(columns[name])]
    people = [name for name in names if _names_people(name, columns[name])]
    keys = _Keys(columns, *people)
    found = [name for name in people if columns[name].nunique() >= LEAST or keys.telling(name)]
    found += [name for name in names if name not in people and keys.is_key(name)]

    def merit(name: Any) -> tuple[bool | int, ...]:
        """Above all, it should keep together the fields that would give a person away."""
        fields = len(keys.telling(name))
        return fields > 0, name in people, fields, _is_text(columns[name]), keys.counts[name]

    if (best := max(found, key=merit, default=None)) is None:
        return None, False
    return best, best in people or _is_text(columns[best]) or bool(_NUMBERED.search(_words(best)))


def _words(name: Any) -> str:
    """Both "customerID" and "customer_id" give "customer id"."""
    return " ".join(re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", str(name))).lower()


def _is_plain(cells: pd.Series) -> bool:
    is_nested = cells.dtype.kind == "O" and not cells[:100].map(pd.api.types.is_hashable).all()
    return bool(cells.notna().any()) and not is_nested


def _is_text(cells: pd.Series) -> bool:
    return cells.dtype.kind not in "biufmM"


def _could_name(cells: pd.Series) -> bool:
    """Whether they repeat, and are whole numbers or texts that are no dates."""
    if (seen := cells.dropna()).is_unique:
        return False
    if _is_text(seen):
        return guess.kind_of(seen[:100]) != "date"
    return seen.dtype.kind in "iuf" and not (seen.astype("float64") % 1).any()


def _names_people(name: Any, cells: pd.Series) -> bool:
    if _PERSON.search(_words(name)):
        return True
    return _is_text(cells) and bool(cells.dropna()[:100].astype(str).str.fullmatch(_EMAIL).all())


class _Keys:
    """Which columns fix which, among the first of them and `more`."""

    def __init__(self, columns: Columns, *more: Any) -> None:
        names = [*list(columns)[:SEARCHED_COLUMNS], *more]
        self.rows = {name: columns[name].iloc[:SEARCHED_ROWS] for name in names}
        self.codes = pd.DataFrame({n: pd.factorize(cells)[0] for n, cells in self.rows.items()})
        self.counts = dict(zip(self.rows, self.codes.max() + 1, strict=True))
        self.texts = {name for name, cells in self.rows.items() if _is_text(cells)}

    def is_key(self, name: Any) -> bool:
        """Whether it repeats as a key does, and stands for no product or place."""
        count, words = self.counts.get(name, 0), _words(name)
        if count < MANY or _THING.search(words) or not (self.texts or _NUMBERED.search(words)):
            return False
        fixed, repeats = self.fixed(name), (self.codes[name] >= 0).sum() / count
        if any(_THING.search(_words(n)) and self.counts[n] > 0.8 * count for n in fixed):
            return False  # a product's price or code
        is_text = name in self.texts
        if _KEYED.search(words) or (
            is_text and guess.kind_of(self.rows[name].dropna()) == "identifier"
        ):
            return bool(fixed) or repeats < MANY
        if self.telling(name) and (_NUMBERED.search(words) or (is_text and len(fixed) > 1)):
            return repeats > 1.2
        return repeats > 1.2 and len(fixed) >= 3 and (is_text or len(fixed & self.texts) > 1)

    def telling(self, name: Any) -> list[Any]:
        """The columns that it fixes, and that have nearly as many values, as a salary has."""
        fixed = self.fixed(name)
        return [n for n in self.rows if n in fixed and 2 * self.counts[n] > self.counts[name]]

    def fixed(self, name: Any) -> set[Any]:
        """The other columns that vary, but not within nearly all the rows of one of its values."""
        codes, place = self.codes.to_numpy(), list(self.rows).index(name)
        ordered = codes[np.argsort(codes[:, place], kind="stable")]
        ordered = ordered[ordered[:, place] >= 0]
        differs = np.diff(ordered, axis=0) != 0
        if not len(within := differs[~differs[:, place]]):
            return set()
        by_chance = (np.diff(np.random.default_rng(0).permutation(ordered), axis=0) != 0).mean(0)
        return set(itertools.compress(self.rows, within.mean(0) < 0.05 * by_chance)) - {name}
