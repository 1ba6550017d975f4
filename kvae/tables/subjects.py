"""Whom each row is about. docs/tables.md says how that is found."""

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
_PERSON = re.compile(
    r"\b(person|customer|cust|client|patient|user|member|employee|emp|student|participant|subject"
    r"|respondent|account|household|driver|rider|player|guest|donor|visitor|buyer|borrower"
    rf"|e ?mail|email address|phone|card|iban|ssn|mrn|passport) ?({_KEY})?$|^(full )?name$"
)
_THING = re.compile(
    r"\b(product|item|sku|article|part|model|brand|category|type|class|store|shop|branch|site|city"
    rf"|town|zip|postcode|postal|county|state|region|country|station|airport|route) ?({_KEY})?$"
)
_KEYED = re.compile(r"(\b|^[a-z])(id|key|uuid|guid)$")
_EMAIL = r"[^@\s]+@[^@\s]+\.\w+"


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
        is_name = True
        if name is None:
            name, is_name = _found(table, typed)
        if name is None or name is False:
            return cls(np.arange(len(table)))
        if spelled := matches([name], table.columns):
            ids = _ids(ordinary(table[name := spelled[name]]))
        elif name in table.index.names:
            ids = _ids(table.index.get_level_values(name))
        else:
            raise ValueError(f"There is no column {name!r} to name the subject.")
        if (count := ids.max(initial=-1) + 1) < LEAST:
            raise ValueError(
                f"A table needs at least {LEAST} subjects, and {name!r} names {count}. If that "
                "column is not whom the rows are about, pass `subject=False`, or --no-subject."
            )
        return cls(ids, name, is_name)


def together(ids: np.ndarray) -> np.ndarray:
    """An order in which each subject's rows follow its first, so that a cut parts few subjects."""
    return np.argsort(_ids(pd.Index(ids)), kind="stable")


def shuffled(table: pd.DataFrame, subject: Any, seed: int) -> np.ndarray:
    """A random order of the rows, which keeps subjects together if the table names them."""
    order = np.random.default_rng(seed).permutation(len(table))
    if subject in table.columns:
        return order[together(ordinary(table[subject]).to_numpy()[order])]
    return order


def _ids(cells: pd.Series | pd.Index) -> np.ndarray:
    """A row with a gap is a subject of its own."""
    ids = pd.factorize(cells)[0]
    return np.where(ids < 0, ids.max(initial=-1) + np.cumsum(ids < 0), ids)


def _found(table: pd.DataFrame, typed: Container[Any]) -> tuple[Any, bool]:
    """The likeliest identifier that repeats, and whether it is only a name and no amount."""
    columns = {name: ordinary(cells) for name, cells in table.items()}
    columns = {name: cells for name, cells in columns.items() if _is_plain(cells)}
    names = [name for name in columns if name not in typed and _could_name(columns[name])]
    keys = [name for name in names if _names_people(columns[name])] or _keys(columns, names)
    best = max(
        keys, key=lambda name: (columns[name].nunique(), _is_text(columns[name])), default=None
    )
    if best is None or columns[best].dropna().is_unique:
        return None, False
    words = _words(best)
    return best, _is_text(columns[best]) or bool(_PERSON.search(words) or _KEYED.search(words))


def _words(name: Any) -> str:
    """Both "customerID" and "customer_id" give "customer id"."""
    return " ".join(re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", str(name))).lower()


def _is_plain(cells: pd.Series) -> bool:
    is_nested = cells.dtype.kind == "O" and not cells[:100].map(pd.api.types.is_hashable).all()
    return bool(cells.notna().any()) and not is_nested


def _is_text(cells: pd.Series) -> bool:
    return cells.dtype.kind not in "biufmM"


def _could_name(cells: pd.Series) -> bool:
    if not _is_text(cells):
        return cells.dtype.kind in "iuf"
    return guess.kind_of(cells.dropna()[:100]) != "date"


def _names_people(cells: pd.Series) -> bool:
    seen = cells.dropna()
    if not _is_text(seen) and (seen.astype("float64") % 1).any():
        return False
    if _PERSON.search(_words(cells.name)) and seen.nunique() >= LEAST:
        return True
    return _is_text(seen) and bool(seen[:100].astype(str).str.fullmatch(_EMAIL).all())


def _keys(columns: dict[Any, pd.Series], names: list[Any]) -> list[Any]:
    """Those of `names` that repeat as a key does, and that stand for no product or place."""
    rows = {name: columns[name][:SEARCHED_ROWS] for name in list(columns)[:SEARCHED_COLUMNS]}
    codes = pd.DataFrame({name: pd.factorize(cells)[0] for name, cells in rows.items()})
    codes, keys = codes.loc[:, codes.nunique() > 1], []
    counts, things = codes.max() + 1, [name for name in codes if _THING.search(_words(name))]
    texts = {name for name in codes if _is_text(rows[name])}
    for name in (name for name in names if name in codes and name not in things):
        repeats, is_keyed = (codes[name] >= 0).sum() / counts[name], _KEYED.search(_words(name))
        if counts[name] < MANY or repeats == 1 or not (is_keyed or texts):
            continue
        fixed = _fixed_by(name, codes)
        if any(counts[thing] > 0.8 * counts[name] for thing in fixed.intersection(things)):
            continue  # a product's price or code
        if is_keyed or (name in texts and guess.kind_of(rows[name].dropna()) == "identifier"):
            is_key = bool(fixed) or repeats < MANY
        else:
            is_key = repeats > 1.2 and len(fixed) >= 3 and (name in texts or len(fixed & texts) > 1)
        if is_key:
            keys.append(name)
    return keys


def _fixed_by(name: Any, codes: pd.DataFrame) -> set[Any]:
    """The other columns that are the same in nearly all the rows with one value of `name`."""
    ordered = codes[codes[name] >= 0].sort_values(name).to_numpy()
    differs = np.diff(ordered, axis=0) != 0
    within = differs[~differs[:, codes.columns.get_loc(name)]].mean(0)
    by_chance = (np.diff(np.random.default_rng(0).permutation(ordered), axis=0) != 0).mean(0)
    return set(codes.columns[within <= 0.05 * by_chance]) - {name}
