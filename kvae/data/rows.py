"""Examples in NumPy, as they come in."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import keras
import numpy as np
import tensorflow as tf
from scipy import sparse

from kvae.base import places
from kvae.base.batch import CHANNELS_LAST, map_arrays
from kvae.base.frames import is_dict
from kvae.base.sparse import SparseRows

NUMERIC_KINDS = "biuf"
MAX_COLOURS = 4  # so that an array [N, H, 3] is one picture, and not N grey ones
NOT_IN_GRAPH = (
    "This method works on arrays, so call it outside `tf.function`. Inside one, `encode`, `decode` "
    "and `reconstruct` give tensors, and `model.encoder` and `model.decoder` give distributions."
)


class Rows(NamedTuple):
    """Examples as the user gave them, in NumPy. The first axis of each field counts rows.

    Of a whole array, `x` may be `SparseRows`. What `take` gives is always dense.
    """

    x: np.ndarray
    y: Any = None
    weight: np.ndarray | None = None

    @classmethod
    def from_arrays(cls, x: Any, y: Any = None, weight: Any = None) -> "Rows":
        """Converts arrays or tensors, and checks that they are numeric rows of one length."""
        x = _numeric("x", x)
        if x.ndim < 2:
            raise ValueError(
                "The data is not batched: expected a shape (rows, ...). Received: shape "
                f"{x.shape}. Use x[None] for one example, x[:, None] for examples of one "
                "number, and .batch(size) on a tf.data.Dataset."
            )
        if y is not None:
            y = _array(y) if isinstance(y, list) else tf.nest.map_structure(_array, y)
        if weight is not None:
            weight = _numeric("sample_weight", weight).astype("float32")
            weight = weight[:, 0] if weight.shape[1:] == (1,) else weight
            if weight.ndim != 1 or not (np.isfinite(weight) & (weight >= 0)).all():
                raise ValueError(
                    "`sample_weight` must hold one finite weight of zero or more for each row. "
                    f"Received: shape {weight.shape}, from {weight.min()} to {weight.max()}"
                )
        rows = cls(x, y, weight)
        shapes = [part.shape for part in rows.numeric().arrays()]
        if any(shape[:1] != x.shape[:1] for shape in shapes):
            raise ValueError(
                f"x, y and the weights must have the same number of rows. Received: shapes {shapes}"
                + (". Call .batch(size) on a tf.data.Dataset." if () in shapes else "")
            )
        if all(part.shape[:1] == x.shape[:1] for part in rows.arrays()):
            return rows
        # Text that is not one for each row: most models drop it, and a condition refuses it.
        return cls(x, np.zeros(len(x), "V1"), weight)

    def numeric(self) -> "Rows":
        """Without labels such as file names, which a compiled step cannot carry."""
        if _holds_numbers(self.y):
            return self
        entries = self.y.items() if isinstance(self.y, dict) else ()
        kept = {name: entry for name, entry in entries if _holds_numbers(entry)}
        return self._replace(y=kept or None)

    @classmethod
    def unpack(cls, data: Any) -> "Rows":
        """Converts a batch: x, (x, y) or (x, y, weight)."""
        rows = cls.from_arrays(*keras.utils.unpack_x_y_sample_weight(data))
        return rows._replace(x=rows.x[:])

    def pack(self) -> Any:
        """Returns x, (x, y) or (x, y, weight), as `train_step` takes them."""
        if self.weight is not None:  # Keras's own packing would drop it where y is None
            return tuple(self)
        return self.x if self.y is None else (self.x, self.y)

    def arrays(self) -> list[np.ndarray]:
        return [part for part in tf.nest.flatten(self) if part is not None]

    @staticmethod
    def join(parts: Iterable["Rows"]) -> "Rows":
        return map_arrays(lambda *arrays: np.concatenate(arrays), *parts)

    def take(self, index: slice | np.ndarray) -> "Rows":
        return map_arrays(lambda part: part[index], self)

    def view(self, span: slice) -> "Rows":
        """`take`, without a copy."""
        return map_arrays(lambda p: p.view(span) if isinstance(p, SparseRows) else p[span], self)


def _holds_numbers(nest: Any) -> bool:
    return all(part is None or part.dtype.kind in NUMERIC_KINDS for part in tf.nest.flatten(nest))


def _array(value: Any) -> np.ndarray:
    """`value` in NumPy, with NaN for whatever a mask hides."""
    if tf.is_symbolic_tensor(value):
        raise RuntimeError(NOT_IN_GRAPH)
    if sparse.issparse(value):
        return value.toarray()
    if isinstance(value, tf.SparseTensor):
        value = tf.sparse.to_dense(tf.sparse.reorder(value))
    if isinstance(value, list) and any(map(np.ma.is_masked, value)):
        value = np.ma.array(value)
    if np.ma.is_masked(value) and value.dtype.kind in NUMERIC_KINDS:
        return np.ma.filled(value.astype(np.result_type(value, np.float32)), np.nan)
    if np.ma.is_masked(value):
        return np.ma.filled(value.astype(object), np.nan)
    return np.asarray(value)


def _numeric(name: str, value: Any) -> Any:
    if is_dict(value):
        if len(value) != 1:
            raise TypeError(
                f"`{name}` must be one array, or a dict of one. Received: a dict of {list(value)}. "
                "Pick one feature or join them, as in dataset.map(lambda row: row['image'])."
            )
        (value,) = value.values()
    if isinstance(value, tf.RaggedTensor) or _is_ragged(value):
        raise TypeError(
            f"The examples in `{name}` differ in length. Pad them with NaN, as with "
            "keras.utils.pad_sequences(x, length, 'float32', 'post', value=np.nan). "
            "For a grid of latents, pass pictures of one size, or a dataset of such batches."
        )
    if sparse.issparse(value) and value.ndim == 2:
        value = SparseRows(value)
    array = value if isinstance(value, SparseRows) else _array(value)
    if array.dtype == tf.bfloat16.as_numpy_dtype:
        return array[:].astype("float32")
    if array.dtype.kind not in NUMERIC_KINDS:
        raise TypeError(
            f"`{name}` must be an array of real numbers. Received: {type(value).__name__} with "
            f"dtype {array.dtype}. Pick out the numbers and convert them with .astype('float32')."
        )
    return array if array.dtype.isnative else array[:].astype(array.dtype.newbyteorder("="))


def _is_ragged(value: Any) -> bool:
    return isinstance(value, list) and len(set(map(np.shape, value))) > 1


def check_shape(given: tuple[int, ...], shape: tuple[int, ...] | None) -> None:
    """Refuses a batch of the `given` shape unless its examples have `shape`, if that is known."""
    if shape is None or given[1:] == shape:
        return
    if None in shape:
        return _check_pictures(given, shape)
    remedy = "Reshape the data."
    if given == shape:
        remedy = "It is not batched: use x[None] for one example, or .batch(size) on a dataset."
    elif (*given[2:], given[1]) == shape:
        remedy = f"Transpose it: {CHANNELS_LAST}"
    elif given[2:] == shape[1:] and len(shape) < 3 and given[1] < shape[0]:
        remedy = f"Reshape the data or, if these are signals, pad them with NaN to {shape[0]}."
    elif given[2:] == shape[1:] and len(shape) < 3:
        remedy = f"Reshape the data or, if these are signals, cut them into pieces of {shape[0]}."
    raise ValueError(
        f"Expected a batch of examples of shape {shape}. Received: shape {given}. {remedy}"
    )


def _check_pictures(given: tuple[int, ...], shape: places.Shape) -> None:
    """For a model that takes any height and width."""
    channels = places.num_features(shape)
    is_one_picture = len(given) == 3 and given[2] <= MAX_COLOURS and given[1] > MAX_COLOURS
    if places.fits(given[1:], shape) and not is_one_picture:
        return
    remedy = f"Give each pixel {channels} values."
    if is_one_picture or len(given) == 2:
        remedy = "It is not batched: use x[None] for one example, or .batch(size) on a dataset."
    elif len(given) == 4 and given[1] in (1, channels):
        remedy = f"Transpose it: {CHANNELS_LAST}"
    raise ValueError(
        f"Expected a batch of shape (rows, height, width, {channels}). Received: shape {given}. "
        f"{remedy}"
    )


def check_values(x: np.ndarray, shape: tuple[int, ...] | None, gaps: bool = True) -> None:
    """Refuses infinities, examples without `shape` if that is known, and NaN unless `gaps`."""
    check_shape(x.shape, shape)
    if 0 in x.shape[1:]:
        raise ValueError(f"The examples are empty. Received: shape {x.shape}")
    if x.dtype.kind == "f" and (bad := np.isinf(x) if gaps else ~np.isfinite(x)).any():
        raise ValueError(
            f"The data must be finite. Received: {x[bad][0]} at position "
            f"{tuple(np.argwhere(bad)[0][1:].tolist())} of an example. Drop such rows"
            + (", or mark the values as missing with NaN." if gaps else ".")
        )
