"""Matching the columns of a DataFrame by name. pandas is not imported, since arrays need none."""

import collections
from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import sparse

from kvae.base.text import matches

Names = tuple[str, ...]


def names_of(value: Any) -> Names | None:
    """The columns of a frame of pandas, Polars or Arrow, as texts. Anything else has none."""
    value = _unwrapped(value)
    # The class is asked, since a frame or a Series also has an attribute for each of its labels.
    if hasattr(type(value), "column_names"):
        return tuple(value.column_names)
    if hasattr(type(value), "columns"):
        return tuple(map(str, value.columns))
    return None


def by_name(value: Any, names: Names | None, role: str) -> Any:
    """The columns `names` of `value`, in that order. What has no names is left as it is.

    The keys of a dict, and the labels of a Series, stand for columns where there are several.

    Args:
        role: What `value` is, for errors.
    """
    if names is None:
        return value
    value = _unwrapped(value)
    given = names_of(value)
    if given == names:
        return value
    if given is not None:
        places = _places(names, given, role)
        return value.iloc[:, places] if hasattr(value, "iloc") else np.asarray(value)[:, places]
    if len(names) > 1 and (is_dict(value) or hasattr(value, "iloc")):
        labels, columns = zip(*value.items(), strict=True) if len(value) else ((), ())
        places = _places(names, tuple(map(str, labels)), role)
        return np.stack(np.broadcast_arrays(*(columns[place] for place in places)), -1)
    return value


def as_columns(value: Any) -> Any:
    """A frame, a dict or one row of a DataFrame as a dict of arrays. Anything else is kept."""
    names = names_of(value)
    if names is not None:
        value = _unwrapped(value)
        if len(set(names)) < len(names):
            raise ValueError(f"Two columns have one name. Received: {_listed(list(names))}")
        labels = value.columns if hasattr(value, "iloc") else names
        return {name: as_array(value[label]) for name, label in zip(names, labels, strict=True)}
    if hasattr(value, "iloc") and isinstance(value.name, str) and value.index.dtype.kind != "O":
        return {value.name: as_array(value)}  # one column
    if is_dict(value) or hasattr(value, "iloc"):
        return {str(name): _kept(values) for name, values in value.items()}
    return value


def as_array(column: Any) -> np.ndarray:
    """Categories become texts, so that they stay classes even if they are numbers."""
    if str(getattr(column, "dtype", "")) == "category" and not column.isna().any():
        return np.asarray(column).astype(str)
    if np.ma.is_masked(column):
        return np.ma.filled(column.astype(object), np.nan)
    return np.asarray(column, object if isinstance(column, list | tuple) else None)


def given_order(value: Any, names: Names | None) -> np.ndarray | None:
    """The indices that put the columns `names` in the order of the frame `value`, if it differs."""
    given = names_of(value)
    if names is None or given is None or given == names:
        return None
    return np.argsort(_places(names, given, "data"))


def _kept(column: Any) -> Any:
    """A tensor stays one, since in a graph it has no values."""
    return column if hasattr(type(column), "__tf_tensor__") else as_array(column)


def _places(names: Names, given: Names, role: str) -> list[int]:
    """Where each of `names` stands among the `given` ones."""
    spelled = matches(names, given)
    lacking = [name for name in names if name not in spelled]
    if lacking:
        raise ValueError(
            f"The {role} lacks {len(lacking)} of the columns that the model was fitted on: "
            f"{_listed(lacking)}. It has {_listed(list(given))}. Columns are matched by name. "
            "To match them by position, pass an array."
        )
    counts = collections.Counter(given) | collections.Counter(names)
    for name in names:
        if max(counts[name], counts[spelled[name]]) > 1:
            raise ValueError(
                f"Two columns are named {name!r}, so they cannot be matched by name. Give the "
                f"{role} the columns that the model was fitted on, in that order."
            )
    place_of = {name: place for place, name in enumerate(given)}
    return [place_of[spelled[name]] for name in names]


def _listed(names: list[str]) -> str:
    return f"{names[:5]!r:.200}" + " and more" * (len(names) > 5)


def is_dict(value: Any) -> bool:
    return isinstance(value, Mapping) and not sparse.issparse(value)  # which the DOK format is


def _unwrapped(value: Any) -> Any:
    """A dict of one array or frame stands for that."""
    return next(iter(value.values())) if is_dict(value) and len(value) == 1 else value
