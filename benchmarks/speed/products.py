"""The time that some work's matrix products and convolutions would take at the machine's best."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import tensorflow as tf
import workload as w
from tensorflow.python.framework import op_callbacks

SIDE = 2000


@functools.cache
def best_speed() -> float:
    """Multiplications a second, in a product of two large float32 matrices."""
    square = tf.ones((SIDE, SIDE))
    return SIDE**3 / min(w.seconds(lambda: square @ square) for _ in range(20))


def multiplications(kind: str, inputs: Sequence[tf.Tensor], output: tf.Tensor) -> float:
    def size(tensor: tf.Tensor, axes: slice = slice(None)) -> int:
        return math.prod(tensor.shape[axes])

    if "MatMul" in kind:  # m k n is the root of m k times k n times m n
        matrices = (size(tensor, slice(-2, None)) for tensor in (*inputs, output))
        return size(output, slice(-2)) * math.sqrt(math.prod(matrices))
    if kind.startswith("Conv2D"):
        kernel = output if kind.endswith("Filter") else inputs[1]
        result = inputs[2] if "Backprop" in kind else output
        return size(result, slice(-1)) * size(kernel)
    return 0


def of(work: w.Work, times: float = 1) -> w.Work:
    """Counts them while `work` runs eagerly, and stands for doing it so many `times`."""
    counts = []

    def count(
        kind: str | bytes, inputs: Any, attributes: Any, outputs: Any, *_: Any, **__: Any
    ) -> None:
        if outputs and not tf.is_symbolic_tensor(outputs[0]):
            counts.append(multiplications(tf.compat.as_str(kind), inputs, outputs[0]))

    tf.config.run_functions_eagerly(True)
    work()  # and whatever a model does only once
    op_callbacks.add_op_callback(count)
    work()
    op_callbacks.remove_op_callback(count)
    tf.config.run_functions_eagerly(False)
    return lambda: w.Seconds(times * sum(counts) / best_speed())
