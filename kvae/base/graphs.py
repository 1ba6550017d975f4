"""Running a function of tensors as its job repays: eagerly, as a graph, or compiled."""

import functools
import threading
import time
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from kvae.base import private, xla
from kvae.base.batch import map_arrays

# Eager calls take about as long as tracing does once they reach either.
EAGER_CALLS = 8
EAGER_SECONDS = 2.5
_TRACING = threading.RLock()  # TensorFlow and TFP keep global state while they trace


class Compiled:
    """`function`, traced once for each signature. With `jit=None`, XLA's rule decides on it."""

    def __init__(self, function: Callable[..., Any], jit: bool | None) -> None:
        self._function = function
        self._mode = xla.Mode(jit=jit)
        self._computations: dict[str, xla.Computation] = {}
        self._eager_seconds: list[float] = []

    def __call__(self, *args: Any, job_steps: float = 0) -> Any:
        args = map_arrays(tf.convert_to_tensor, args)
        return self._graph(args, job_steps)(*args)

    def small_job(self, *args: Any) -> Any:
        """The first calls run eagerly, so that no first answer waits for a trace.

        Later ones run the graph as it was traced. So the same arguments give the same bits.
        """
        args = map_arrays(tf.convert_to_tensor, args)
        with _TRACING:
            spent = self._eager_seconds
            if len(spent) < EAGER_CALLS and sum(spent) < EAGER_SECONDS:
                start = time.perf_counter()
                result = self._function(*args)
                spent.append(time.perf_counter() - start)
                return result
        graph = self._graph(args, job_steps=0)
        with private.graphs_unoptimised():
            return graph(*args)

    def _graph(self, args: Any, job_steps: float) -> Callable[..., Any]:
        # Without XLA, one trace serves any number of rows.
        specs = map_arrays(_any_rows if self._mode.jit is False else _spec, args)
        key = repr(specs)
        with _TRACING:
            if key not in self._computations:
                trace = _trace(self._function, specs, False)
                compile = functools.partial(_trace, trace, specs, True)
                self._computations[key] = xla.Computation(self._mode, trace, trace, compile)
            return self._computations[key].for_job(job_steps)


def _trace(function: Callable[..., Any], specs: Any, jit: bool) -> xla.Trace:
    traced = tf.function(lambda *args: function(*args), autograph=False, jit_compile=jit or None)
    return traced.get_concrete_function(*specs)


def _spec(tensor: tf.Tensor) -> tf.TensorSpec:
    return tf.TensorSpec(tensor.shape, tensor.dtype)


def _any_rows(tensor: tf.Tensor) -> tf.TensorSpec:
    return tf.TensorSpec((None, *tensor.shape[1:])[: tensor.shape.rank], tensor.dtype)
