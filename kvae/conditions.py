"""Conditions: a label or a vector that the encoder and the decoder both see."""

import abc
from typing import Any

import numpy as np
import tensorflow as tf

from kvae.arguments import whole_number
from kvae.parts import Part, register
from kvae.summary import Summary

MOST_CLASSES = 10_000


class Condition(Part, abc.ABC):
    """Turns y into `size` features for each row."""

    size: int
    value_shape: tuple[int, ...]  # of y for one row
    value_dtype: str

    def needs_data(self) -> bool:
        return not self.size

    def rows(self, y: Any, count: int) -> np.ndarray:
        """Checks `y`, one value or one for each of `count` rows, and returns the latter."""
        if y is None or np.asarray(y).dtype.kind not in "biuf":
            raise ValueError(
                "A conditional model needs numbers to condition on: give `fit`, `evaluate` and "
                f"`predict` data as (x, y), and other methods `condition=`. Received: {y!r:.60}"
            )
        y = np.asarray(y)
        if not np.isfinite(y).all():
            raise ValueError("The condition must be finite; it cannot have missing values.")
        return self._rows(y, count)

    @abc.abstractmethod
    def _rows(self, y: np.ndarray, count: int) -> np.ndarray: ...

    @abc.abstractmethod
    def features(self, y: tf.Tensor) -> tf.Tensor:
        """[B, size] in float32."""

    @abc.abstractmethod
    def accepts(self, y: tf.Tensor) -> tf.Tensor:
        """Which values are valid, for the SavedModel's own check."""

    @abc.abstractmethod
    def plan(self, summary: Summary) -> None:
        """Settles `size` from the data, if it was not given."""

    def adapt(self, summary: Summary) -> None:
        """Sets any weights that are read off the data."""


@register
class Label(Condition):
    """A class from 0 to `num_classes` - 1. By default the data's largest label is the last."""

    value_shape, value_dtype = (), "int32"

    def __init__(self, num_classes: int | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        given = num_classes is not None
        self.size = whole_number("num_classes", num_classes, most=MOST_CLASSES) if given else 0

    def _rows(self, y: np.ndarray, count: int) -> np.ndarray:
        top = (self.size or MOST_CLASSES) - 1
        if y.shape not in ((), (count,), (count, 1)):
            raise ValueError(f"Expected one label, or {count} of them. Received: shape {y.shape}")
        if (bad := (y < 0) | (y > top) | (y % 1 != 0)).any():
            raise ValueError(
                f"Labels are whole numbers from 0 to {top}. Received: {y[bad][0]}. If the training "
                "rows lack the last class, make the model with Label(num_classes=...)."
            )
        return np.broadcast_to(y.ravel(), count).astype("int32")

    def features(self, y: tf.Tensor) -> tf.Tensor:
        return tf.one_hot(tf.reshape(tf.cast(y, tf.int32), [-1]), self.size)

    def accepts(self, y: tf.Tensor) -> tf.Tensor:
        return (y >= 0) & (y < self.size)

    def plan(self, summary: Summary) -> None:
        self.size = self.size or int(summary.high[0]) + 1

    def build(self, input_shape: Any = None) -> None:
        self.built = True

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "num_classes": self.size or None}


@register
class Vector(Condition):
    """`size` real numbers on any scale. By default the data decides how many."""

    value_dtype = "float32"

    def __init__(self, size: int | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.size = 0 if size is None else whole_number("size", size)

    def _rows(self, y: np.ndarray, count: int) -> np.ndarray:
        size = self.size or (y.shape[1] if y.ndim == 2 else 1)
        y = y.reshape(-1, 1) if size == 1 and y.ndim < 2 else y
        if y.shape not in ((size,), (1, size), (count, size)):
            raise ValueError(
                f"Expected a condition of shape ({size},) or ({count}, {size}). "
                f"Received: shape {y.shape}"
            )
        return np.broadcast_to(y, (count, size)).astype("float32")

    def features(self, y: tf.Tensor) -> tf.Tensor:
        return (tf.reshape(tf.cast(y, tf.float32), [-1, self.size]) - self.location) / self.unit

    def accepts(self, y: tf.Tensor) -> tf.Tensor:
        return tf.math.is_finite(y)

    def plan(self, summary: Summary) -> None:
        self.size = len(summary.low)

    def build(self, input_shape: Any = None) -> None:
        self.value_shape = (self.size,)
        self.location = self._statistic("location", self.size, 0)
        self.unit = self._statistic("unit", self.size, 1)

    def adapt(self, summary: Summary) -> None:
        self.location.assign(summary.mean)
        self.unit.assign(summary.unit)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "size": self.size or None}


NAMED: dict[str, type[Condition]] = {"label": Label, "vector": Vector}

__all__ = ["Condition", "Label", "Vector"]
