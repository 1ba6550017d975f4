"""Real numbers as the condition."""

import numbers
from collections.abc import Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from kvae.base.arguments import whole_number
from kvae.base.parts import register
from kvae.base.summary import Summary
from kvae.conditions.amplified import Amplified


@register
class Vector(Amplified):
    """Real numbers on any scale, which booleans may stand among.

    Args:
        size: How many. By default the data decides.
        strength: What the networks see of a change by one standard deviation.
    """

    value_dtype = "float32"

    def __init__(
        self, size: int | None = None, *, strength: float | None = None, **kwargs: Any
    ) -> None:
        super().__init__(strength, **kwargs)
        self.size = 0 if size is None else whole_number("size", size)

    def coded(self, y: Any, count: int) -> Any:
        """A table of booleans and floats comes as an array of objects."""
        if y is None or isinstance(y, Mapping) or np.asarray(y).dtype.kind != "O":
            return y
        is_numeric = all(isinstance(value, numbers.Real | np.bool_) for value in np.ravel(y))
        return np.asarray(y, "float64") if is_numeric else y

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
        y = tf.reshape(tf.cast(y, tf.float32), [-1, self.size])
        return (y - self.location) / self.unit * self.strength

    def typical(self, count: int) -> np.ndarray:
        return np.tile(self.location.numpy(), (count, 1))

    def accepts(self, y: tf.Tensor) -> tf.Tensor:
        return tf.math.is_finite(y)

    def plan(self, summary: Summary) -> None:
        self.size = len(summary.low)

    def squared_length(self) -> int:
        return self.size

    def build(self, input_shape: Any) -> None:
        self.value_shape = (self.size,)
        self.location = self._statistic("location", self.size, 0)
        self.unit = self._statistic("unit", self.size, 1)
        super().build(input_shape)

    def adapt(self, summary: Summary) -> None:
        self.location.assign(summary.mean)
        self.unit.assign(summary.unit)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "size": self.size or None}
