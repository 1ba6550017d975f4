"""Functions of tensors that are traced once, and then serve tensors of all sizes."""

import functools
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from kvae.base import xla


def traced_once(function: Callable[..., Any]) -> Callable[..., Any]:
    """Runs it as one graph, which all its callers share. Keywords are constants."""
    traced = _for_all_sizes(function, jit_compile=False)

    @functools.wraps(function)
    def run(*tensors: tf.Tensor | None, **constants: Any) -> Any:
        if not tf.executing_eagerly():
            return traced(*tensors, **constants)
        # In the caller's thread, since handing small operations to another takes longer.
        with tf.experimental.function_executor_type("SINGLE_THREADED_EXECUTOR"):
            return traced(*tensors, **constants)

    return run


def compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    """Adds the keyword `use_xla`. Each new shape then costs some hundredths of a second."""
    traced = _for_all_sizes(function, jit_compile=True)

    @functools.wraps(function)
    def run(*tensors: tf.Tensor, use_xla: bool, **constants: Any) -> Any:
        return (traced if use_xla else function)(*tensors, **constants)

    return run


def _for_all_sizes(function: Callable[..., Any], jit_compile: bool) -> Callable[..., Any]:
    @functools.cache
    def trace(*specs: tf.TensorSpec | None, **constants: Any) -> xla.Trace:
        graph = tf.function(
            lambda *args: function(*args, **constants), autograph=False, jit_compile=jit_compile
        )
        return graph.get_concrete_function(*specs)

    def run(*tensors: tf.Tensor | None, **constants: Any) -> Any:
        return trace(*map(_of_any_size, tensors), **constants)(*tensors)

    return run


def _of_any_size(tensor: tf.Tensor | None) -> tf.TensorSpec | None:
    return None if tensor is None else tf.TensorSpec([None] * tensor.shape.rank, tensor.dtype)
