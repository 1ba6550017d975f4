"""Running a function over rows inside a graph, in bounded memory and few shapes."""

from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from kvae.base.batch import map_arrays

_POWERS = 2 ** np.arange(31, dtype="int32")


def padded(function: Callable[..., Any], *tensors: tf.Tensor | None) -> Any:
    """`function(*tensors)`, run on a number of rows that is a power of two.

    oneDNN keeps megabytes for each shape that it has multiplied, and never gives them back.
    """
    rows = tf.shape(tensors[0])[0]
    spare = tf.reduce_min(tf.where(tf.less_equal(rows, _POWERS), _POWERS, _POWERS[-1])) - rows

    def pad(tensor: tf.Tensor) -> tf.Tensor:
        more = tf.pad(tensor, [[0, spare], *[[0, 0]] * (len(tensor.shape) - 1)])
        return tf.ensure_shape(more, [None, *tensor.shape[1:]])

    return map_arrays(lambda result: result[:rows], function(*map_arrays(pad, tensors)))


def over_rows(
    function: Callable[..., tf.Tensor], size: int, spec: tf.TensorSpec, *tensors: tf.Tensor | None
) -> tf.Tensor:
    """`function(*tensors)`, padded, on at most `size` rows at a time."""

    def chunk(index: tf.Tensor, span: slice) -> tf.Tensor:
        return padded(function, *map_arrays(lambda tensor: tensor[span], tensors))

    return in_chunks(chunk, tf.shape(tensors[0])[0], size, spec)


def in_chunks(
    function: Callable[[tf.Tensor, slice], tf.Tensor], rows: Any, size: Any, spec: tf.TensorSpec
) -> tf.Tensor:
    """Joins `function(index, span)` over spans of `size` rows, inside the graph."""
    count = -(-rows // size)

    def body(index: tf.Tensor, results: tf.TensorArray) -> tuple[tf.Tensor, tf.TensorArray]:
        result = function(index, slice(index * size, (index + 1) * size))
        return index + 1, results.write(index, tf.cast(result, spec.dtype))

    # An empty first result gives `concat` a shape when there are no rows.
    length = tf.maximum(count, 1)
    results = tf.TensorArray(spec.dtype, length, infer_shape=False, element_shape=spec.shape)
    results = results.write(0, tf.zeros([0, *(side or 0 for side in spec.shape[1:])], spec.dtype))
    _, results = tf.while_loop(lambda i, _: i < count, body, (0, results), parallel_iterations=2)
    return results.concat()
