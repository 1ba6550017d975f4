"""The fast path: batches are stacked into blocks, and one computation runs a block's steps."""

import functools
import itertools
import math
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from kvae.base import xla
from kvae.base.batch import map_arrays
from kvae.base.threads import ahead
from kvae.data.rows import Rows
from kvae.training.sums import hold_summands

BLOCK_STEPS = 64
BLOCK_BYTES = 2**23

Logs = dict[str, Any]


class Block(NamedTuple):
    """`steps` batches of one shape along a new first axis, which is padded to a fixed length.

    XLA compiles once for each shape, so the padding saves it from compiling for short blocks.
    """

    rows: Rows
    steps: int
    is_odd: bool = False  # a lone batch, such as a short last one


def stack(batches: Iterable[Rows], max_steps: int) -> Iterator[Block]:
    """Groups `batches` into blocks of at most `max_steps` steps and about `BLOCK_BYTES`."""
    for _, run in itertools.groupby(batches, _layout):
        yield from (_block(first, run, max_steps) for first in run)  # noqa: B031


def _block(first: Rows, rest: Iterator[Rows], max_steps: int) -> Block:
    size = sum(part.nbytes for part in first.arrays())
    capacity = int(np.clip(BLOCK_BYTES // size, 1, max_steps))
    taken = [first, *itertools.islice(rest, capacity - 1)]
    padding = [first] * (capacity - len(taken)) if taken[1:] else []
    stacked = map_arrays(lambda *parts: tf.constant(np.stack(parts)), *taken, *padding)
    return Block(stacked, len(taken), is_odd=len(taken) == 1 < capacity)


def _layout(rows: Rows) -> Any:
    return [(part.shape, part.dtype) for part in rows.arrays()]


class BlockRunner:
    """Runs `step`, a model's `train_step` or `test_step`, on each batch of a block.

    One trace of the step serves every batch size, with XLA or without.
    """

    def __init__(self, step: Callable[[Any], Logs], mode: xla.Mode) -> None:
        self._step = step
        self._mode = mode
        self._computations: dict[str, xla.Computation] = {}

    def blocks(self, batches: Iterator[Rows], max_steps: int) -> Iterator[Block]:
        return ahead(stack(batches, max_steps))

    def __call__(self, block: Block, job_steps: float) -> Logs:
        """`job_steps` is the length of the job that `block` belongs to."""
        data = block.rows.pack()
        if self._mode.eager:
            return _in_turn(self._step, data, block.steps)
        spec = map_arrays(lambda t: tf.TensorSpec((None, *t.shape[2:]), t.dtype), data)
        key = repr(spec)
        if key not in self._computations:
            step = _traced(self._step, spec)
            plain = functools.partial(_in_turn, functools.partial(_logs, step))
            compile = functools.partial(_compiled, step, spec)
            values = math.prod(block.rows.x.shape[1:])
            self._computations[key] = xla.Computation(self._mode, step, plain, compile, values)
        # An odd batch has a shape of its own, and so is a job of one step.
        run = self._computations[key].for_job(1 if block.is_odd else job_steps)
        return run(data, tf.constant(block.steps))


def _traced(step: Callable[[Any], Logs], spec: Any) -> xla.Trace:
    """It returns the logs, and what keeps its sums in order."""

    def ordered(data: Any) -> tuple[Logs, list[tf.Tensor]]:
        logs = step(data)
        return logs, hold_summands(tf.compat.v1.get_default_graph())

    return tf.function(ordered, autograph=False).get_concrete_function(spec)


def _logs(step: xla.Trace, data: Any) -> Logs:
    return step(data)[0]


def _in_turn(step: Callable[[Any], Logs], data: Any, steps: int) -> Logs:
    return [step(_batch(data, index)) for index in range(steps)][-1]


def _compiled(step: xla.Trace, spec: Any) -> xla.Trace:
    def loop(data: Any, steps: tf.Tensor) -> Logs:
        def body(index: tf.Tensor, logs: Logs) -> tuple[tf.Tensor, Logs]:
            return index + 1, _logs(step, _batch(data, index))

        blank = map_arrays(lambda t: tf.zeros(t.shape, t.dtype), step.structured_outputs[0])
        return tf.while_loop(lambda i, _: i < steps, body, (0, blank), parallel_iterations=1)[1]

    stacked = map_arrays(lambda s: tf.TensorSpec((None, *s.shape), s.dtype), spec)
    function = tf.function(loop, autograph=False, jit_compile=True)
    return function.get_concrete_function(stacked, tf.TensorSpec((), tf.int32))


def _batch(data: Any, index: Any) -> Any:
    return map_arrays(lambda part: part[index], data)
