"""One attribute's values as numbers: a class by its place among the known ones."""

import numbers
from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from kvae.base.text import composed
from kvae.conditions.base import NewClassError

Class = str | int | float | bool


def is_whole(values: np.ndarray) -> bool:
    """Whether their type, and not just their value, is that of integers."""
    if values.dtype.kind == "O":
        return all(type(_plain(value)) is int for value in values)
    return values.dtype.kind in "iu"


def is_real(values: np.ndarray) -> bool:
    """Whether they are numbers, and no booleans."""
    if values.dtype.kind == "O":
        plain = map(_plain, values)
        return all(isinstance(v, numbers.Real) and not isinstance(v, bool) for v in plain)
    return values.dtype.kind in "iuf"


def distinct(name: str, values: np.ndarray) -> set[Class]:
    """The classes among `values`."""
    if values.dtype.kind in "mM":
        raise ValueError(f"The attribute {name!r} holds times. Turn them into numbers or classes.")
    return {_class(name, value) for value in set(values.tolist())}


def in_order(name: str, classes: set[Class]) -> list[Class]:
    if len({isinstance(value, str) for value in classes}) > 1:
        raise ValueError(
            f"The attribute {name!r} mixes texts and numbers: {list(classes)!r:.200}. Make them "
            "all texts for a class, or all floats for a number."
        )
    return sorted(classes)


def places(name: str, values: np.ndarray, classes: Sequence[Class]) -> np.ndarray:
    """Where each of `values` stands among `classes`."""
    place_of = {value: place for place, value in enumerate(classes)}
    listed = values.tolist()
    for value in set(listed):
        found = _class(name, value)
        if isinstance(classes[0], str) and not isinstance(found, str):  # a category of numbers
            found = str(found) if str(found) in place_of else str(float(found))
        if found not in place_of:
            remedy = f" If it is a number, fit it as floats, or use Attributes(numbers=[{name!r}])."
            raise NewClassError(
                f"The attribute {name!r} has no class {found!r:.80}. It has {list(classes)!r:.400}."
                + (remedy if type(classes[0]) is int else "")
            )
        place_of[value] = place_of[found]
    return np.array([place_of[value] for value in listed])


def new_among(name: str, values: np.ndarray, classes: Sequence[Class]) -> set[Class]:
    """The classes of `values` that `places` would refuse."""
    new = set()
    for value in distinct(name, values):
        try:
            places(name, np.array([value], object), classes)
        except NewClassError:
            new.add(value)
    return new


def places_in_graph(values: tf.Tensor, classes: Sequence[Class]) -> tf.Tensor:
    """`places` in float32, with -1 for an unknown class."""
    known = tf.constant(classes, dtype_of(classes))
    values = tf.convert_to_tensor(values)
    values = values if values.dtype == tf.string else tf.cast(values, known.dtype)
    matches = tf.reshape(values, [-1, 1]) == known
    found = tf.argmax(tf.cast(matches, tf.int32), 1)
    return tf.where(tf.reduce_any(matches, 1), tf.cast(found, tf.float32), -1.0)


def dtype_of(classes: Sequence[Class] | None) -> tf.DType:
    """That of an attribute in a graph. Without classes it is a number."""
    if classes is None or any(isinstance(value, float) for value in classes):
        return tf.float32
    return {str: tf.string, bool: tf.bool, int: tf.int64}[type(classes[0])]


def reals(name: str, values: np.ndarray) -> np.ndarray:
    if not is_real(values):
        raise ValueError(
            f"The attribute {name!r} is a number. Received: {values[:3].tolist()!r:.80}"
        )
    values = values.astype("float64")
    if not np.isfinite(values).all():
        raise ValueError(f"The attribute {name!r} must be finite; it cannot have missing values.")
    return values


def _plain(value: Any) -> Any:
    return value.item() if isinstance(value, np.generic) else value


def _class(name: str, value: Any) -> Class:
    value = _plain(value)
    if isinstance(value, str | bytes):
        return composed(value.decode() if isinstance(value, bytes) else value)
    if isinstance(value, int):
        return value
    if str(value) in ("None", "nan", "<NA>", "NaT"):
        raise ValueError(f"The attribute {name!r} cannot have missing values. Give them a class.")
    if not isinstance(value, float):
        return str(value)
    return int(value) if value.is_integer() else float(str(np.float32(value)))  # 0.1 in any type
