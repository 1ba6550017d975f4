"""The fast path: batches are stacked into blocks, and one computation runs a block's steps."""

import functools
import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from kvae import xla
from kvae.batch import Rows, map_arrays
from kvae.sources import ahead

BLOCK_STEPS = 64
BLOCK_BYTES = 2**24

Logs = dict[str, Any]


class Block(NamedTuple):
    """`steps` batches of one shape along a new first axis, which is padded to a fixed length.

    XLA compiles once for each shape, so the padding saves it from compiling for short blocks.
    """

    rows: Rows
    steps: int


def stack(batches: Iterable[Rows], most_steps: int) -> Iterator[Block]:
    """Groups `batches` into blocks of at most `most_steps` steps and about `BLOCK_BYTES`."""
    for _, run in itertools.groupby(batches, _layout):
        while (first := next(run, None)) is not None:
            size = sum(part.nbytes for part in first.arrays())
            capacity = int(np.clip(BLOCK_BYTES // size, 1, most_steps))
            block = map_arrays(functools.partial(_aligned, capacity), first)
            steps = 0
            for rows in itertools.chain([first], itertools.islice(run, capacity - 1)):
                for whole, part in zip(block.arrays(), rows.arrays(), strict=True):
                    whole[steps] = part
                steps += 1
            yield Block(map_arrays(_shared, block if steps > 1 else block.take(slice(1))), steps)


def _layout(rows: Rows) -> Any:
    return [(part.shape, part.dtype) for part in rows.arrays()]


def _aligned(count: int, part: np.ndarray) -> np.ndarray:
    """Room for `count` arrays like `part`, on the 64-byte boundary that TensorFlow requires."""
    room = np.empty(count * part.nbytes + 64, "uint8")
    start = -room.ctypes.data % 64
    return room[start : start + count * part.nbytes].view(part.dtype).reshape(count, *part.shape)


def _shared(array: np.ndarray) -> tf.Tensor:
    """A tensor on the array's own memory. `tf.convert_to_tensor` would copy it."""
    return tf.experimental.dlpack.from_dlpack(array.__dlpack__())


class BlockRunner:
    """Runs `step`, a model's `train_step` or `test_step`, on each batch of a block.

    Args:
        jit: Whether to use XLA. None leaves that to `xla.pays_off`.
    """

    def __init__(self, step: Callable[[Any], Logs], *, eager: bool, jit: bool | None) -> None:
        self._step, self._eager, self._jit = step, eager, jit
        self._loops: dict[str, Callable[[Any, tf.Tensor], Logs]] = {}

    def blocks(self, batches: Iterator[Rows], most_steps: int) -> Iterator[Block]:
        return ahead(stack(batches, most_steps))

    def __call__(self, block: Block) -> Logs:
        data = block.rows.pack()
        if self._eager:
            return [self._step(_batch(data, index)) for index in range(block.steps)][-1]
        spec = map_arrays(lambda t: tf.TensorSpec((None, None, *t.shape[2:]), t.dtype), data)
        if repr(spec) not in self._loops:
            self._loops[repr(spec)] = self._trace(spec)
        return self._loops[repr(spec)](data, tf.constant(block.steps))

    def _trace(self, spec: Any) -> Callable[[Any, tf.Tensor], Logs]:
        step = tf.function(self._step, autograph=False).get_concrete_function(
            map_arrays(lambda s: tf.TensorSpec(s.shape[1:], s.dtype), spec)
        )

        def loop(data: Any, steps: tf.Tensor) -> Logs:
            blank = map_arrays(lambda t: tf.zeros(t.shape, t.dtype), step.structured_outputs)
            _, logs = tf.while_loop(
                lambda index, _: index < steps,
                lambda index, _: (index + 1, step(_batch(data, index))),
                (0, blank),
                parallel_iterations=1,
            )
            return logs

        jit = xla.pays_off(step) if self._jit is None else self._jit
        traced = tf.function(loop, autograph=False, jit_compile=jit)
        return traced.get_concrete_function(spec, tf.TensorSpec((), tf.int32))


def _batch(data: Any, index: Any) -> Any:
    return map_arrays(lambda part: part[index], data)
