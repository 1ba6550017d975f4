"""The rule for when XLA compiles a computation, and running one by that rule."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import tensorflow as tf

from kvae.base import devices

Trace: TypeAlias = tf.types.experimental.ConcreteFunction

MIN_STEPS = 400  # which repay the seconds that compiling takes
_SLOW_ON_CPU = ("Conv2D", "Conv3D", "DepthwiseConv")  # where oneDNN's kernels are faster
_MANY_COUNTS = 200_000  # in a batch, where XLA is no faster and its compiler still takes 250 MB


class Mode(NamedTuple):
    """How a model was asked to run. `jit` is None if that is left to kvae."""

    eager: bool = False
    jit: bool | None = None

    def compiles(self, steps: float) -> bool:
        """Whether to compile a job that is as much work as so many training steps."""
        return steps >= MIN_STEPS if self.jit is None else self.jit


def pays_off(trace: Trace, values: int = 0) -> bool:
    """Whether `trace` is faster once it is compiled, for batches of that many `values`."""
    slow = _SLOW_ON_CPU + ("Lgamma",) * (values > _MANY_COUNTS)
    graph = trace.graph.as_graph_def()
    inner = (node for function in graph.library.function for node in function.node_def)
    is_slow = any(node.op.startswith(slow) for node in (*graph.node, *inner))
    return not is_slow or devices.has_gpu()


class Computation:
    """Two ways to run `trace`: `plain`, and one that is made by `compile` when a job first asks.

    Args:
        values: Those of one batch.
    """

    def __init__(
        self,
        mode: Mode,
        trace: Trace,
        plain: Callable[..., Any],
        compile: Callable[[], Trace],
        values: int = 0,
    ) -> None:
        self._mode = mode
        self._trace = trace
        self._plain = plain
        self._compile = compile
        self._values = values
        self._fastest: Callable[..., Any] | None = None

    def for_job(self, steps: float) -> Callable[..., Any]:
        """The way for a job that is as much work as so many training steps."""
        if not self._mode.compiles(steps):
            return self._plain
        if self._fastest is None:
            self._fastest = self._choose()
        return self._fastest

    def _choose(self) -> Callable[..., Any]:
        if self._mode.jit:  # as the user asked, and with XLA's own error if it cannot
            return self._compile()
        if pays_off(self._trace, self._values):
            return Fallback(self._compile(), self._plain)
        return self._plain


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
