"""Running a traced computation through XLA where that works and pays off."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import tensorflow as tf

Trace: TypeAlias = tf.types.experimental.ConcreteFunction

_SLOW_ON_CPU = ("Conv2D", "Conv3D", "DepthwiseConv")  # where oneDNN's kernels are faster
_MANY_COUNTS = 200_000  # in a batch, where XLA is no faster and its compiler still takes 250 MB


class Mode(NamedTuple):
    """How a model was asked to run. `jit` is None if that is left to kvae."""

    eager: bool
    jit: bool | None


def pays_off(trace: Trace, values: int = 0) -> bool:
    """Whether to compile `trace`, for batches of that many `values`."""
    slow = _SLOW_ON_CPU + ("Lgamma",) * (values > _MANY_COUNTS)
    graph = trace.graph.as_graph_def()
    inner = (node for function in graph.library.function for node in function.node_def)
    is_slow = any(node.op.startswith(slow) for node in (*graph.node, *inner))
    return not is_slow or bool(tf.config.list_logical_devices("GPU"))


class Fallback:
    """Runs `compiled` or, if XLA refuses it at the first call, `plain`.

    No list tells what XLA can compile. It refuses before it runs anything, so no step is repeated.
    """

    def __init__(self, compiled: Trace, plain: Callable[..., Any]) -> None:
        self._compiled = compiled
        self._plain = plain
        self._chosen: Callable[..., Any] | None = None

    def __call__(self, *args: Any) -> Any:
        if self._chosen is None:
            try:
                result = self._compiled(*args)
                self._chosen = self._compiled
                return result
            except tf.errors.OpError:
                self._chosen = self._plain
        return self._chosen(*args)
