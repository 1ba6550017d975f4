"""The two forms that data takes: NumPy rows on the way in, and tensors in the model."""

from collections.abc import Callable
from typing import Any, NamedTuple

import keras
import numpy as np
import tensorflow as tf

NUMERIC_KINDS = "biuf"


class Rows(NamedTuple):
    """Examples as the user gave them, in NumPy. The first axis of each field counts rows."""

    x: np.ndarray
    y: Any = None
    weight: np.ndarray | None = None

    @classmethod
    def of(cls, x: Any, y: Any = None, weight: Any = None) -> "Rows":
        """Converts arrays or tensors, and checks that they are numeric rows of one length."""
        x = _numeric("x", x)
        if x.ndim < 2:
            raise ValueError(
                "Expected a batch of examples, with shape (rows, ...). Received: shape "
                f"{x.shape}. Use x[None] for one example, x[:, None] for examples of one "
                "number, and .batch(size) on a tf.data.Dataset."
            )
        if y is not None:
            y = np.asarray(y) if isinstance(y, list) else tf.nest.map_structure(np.asarray, y)
            if any(part.dtype.kind not in NUMERIC_KINDS for part in tf.nest.flatten(y)):
                y = None  # labels such as file names, which a compiled step cannot carry
        if weight is not None:
            weight = _numeric("sample_weight", weight).astype("float32")
            weight = weight[:, 0] if weight.shape[1:] == (1,) else weight
            if weight.ndim != 1 or not (np.isfinite(weight) & (weight >= 0)).all():
                raise ValueError(
                    "`sample_weight` must hold one finite weight of zero or more for each row. "
                    f"Received: shape {weight.shape}, from {weight.min()} to {weight.max()}"
                )
        rows = cls(x, y, weight)
        if any(part.shape[:1] != x.shape[:1] for part in rows.arrays()):
            raise ValueError(
                "x, y and the weights must have the same number of rows. "
                f"Received: shapes {[part.shape for part in rows.arrays()]}"
            )
        return rows

    @classmethod
    def unpack(cls, data: Any) -> "Rows":
        """Converts x, (x, y) or (x, y, weight)."""
        return cls.of(*keras.utils.unpack_x_y_sample_weight(data))

    def pack(self) -> Any:
        """Returns x, (x, y) or (x, y, weight), as `train_step` takes them."""
        if self.weight is not None:  # Keras's own packing would drop it where y is None
            return tuple(self)
        return self.x if self.y is None else (self.x, self.y)

    def arrays(self) -> list[np.ndarray]:
        return [part for part in tf.nest.flatten(self) if part is not None]

    def take(self, index: Any) -> "Rows":
        return map_arrays(lambda part: part[index], self)


def map_arrays(function: Callable[..., Any], *structures: Any) -> Any:
    """Applies `function` across nests of one structure. None stays None."""
    return tf.nest.map_structure(
        lambda *parts: None if parts[0] is None else function(*parts), *structures
    )


def _numeric(name: str, value: Any) -> np.ndarray:
    array = np.asarray(value)
    if array.dtype == tf.bfloat16.as_numpy_dtype:
        return array.astype("float32")
    if array.dtype.kind not in NUMERIC_KINDS:
        raise TypeError(
            f"`{name}` must be an array of real numbers. Received: {type(value).__name__} with "
            f"dtype {array.dtype}. Pick out the numbers and convert them with .astype('float32')."
        )
    return array.astype(array.dtype.newbyteorder("="), copy=False)


def check_values(x: np.ndarray, shape: tuple[int, ...] | None, gaps: bool = True) -> None:
    """Refuses infinities, examples without `shape` if that is known, and NaN unless `gaps`."""
    if shape is not None and x.shape[1:] != shape:
        remedy = "Use x[None] for one example." if x.shape == shape else "Reshape the data."
        raise ValueError(
            f"Expected a batch of examples of shape {shape}. Received: shape {x.shape}. {remedy}"
        )
    if 0 in x.shape[1:]:
        raise ValueError(f"The examples are empty. Received: shape {x.shape}")
    if x.dtype.kind == "f" and (bad := np.isinf(x) if gaps else ~np.isfinite(x)).any():
        raise ValueError(
            f"The data must be finite. Received: {x[bad][0]} at position "
            f"{tuple(np.argwhere(bad)[0][1:].tolist())} of an example. Drop such rows"
            + (", or mark the values as missing with NaN." if gaps else ".")
        )


class Batch(NamedTuple):
    """Examples as the model's parts see them."""

    x: tf.Tensor  # [B, D], flattened, in the user's units, with a harmless value in each gap
    mask: tf.Tensor | None  # [B, D], false in the gaps; None if there can be none
    condition: tf.Tensor | None  # [B, C], as features
    given: tf.Tensor  # [B, D], as it came
