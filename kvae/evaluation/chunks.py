"""Running a function over any number of rows, in chunks of one shape."""

import functools
import threading
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
import tensorflow as tf
from tqdm.auto import tqdm

from kvae.base import xla
from kvae.base.batch import map_arrays
from kvae.base.threads import in_threads
from kvae.data.rows import Rows
from kvae.data.sources import ArraySource, Source

THREADS = 2  # one chunk's elementwise work overlaps the next one's matrix products
PROGRESS_AFTER = 3.0  # seconds
_TRACING = threading.RLock()  # TensorFlow and TFP keep global state while they trace


class Compiled:
    """`function`, traced once for each signature. With `jit=None`, XLA's rule decides on it."""

    def __init__(self, function: Callable[..., Any], jit: bool | None) -> None:
        self._function = function
        self._mode = xla.Mode(jit=jit)
        self._computations: dict[str, xla.Computation] = {}

    def __call__(self, *args: Any, job_steps: float = 0) -> Any:
        args = map_arrays(tf.convert_to_tensor, args)
        # Without XLA, one trace serves any number of rows.
        specs = map_arrays(_any_rows if self._mode.jit is False else _spec, args)
        key = repr(specs)
        with _TRACING:
            if key not in self._computations:
                trace = _trace(self._function, specs, False)
                compile = functools.partial(_trace, trace, specs, True)
                self._computations[key] = xla.Computation(self._mode, trace, trace, compile)
            run = self._computations[key].for_job(job_steps)
        return run(*args)


def _trace(function: Callable[..., Any], specs: Any, jit: bool) -> xla.Trace:
    traced = tf.function(lambda *args: function(*args), autograph=False, jit_compile=jit or None)
    return traced.get_concrete_function(*specs)


def _spec(tensor: tf.Tensor) -> tf.TensorSpec:
    return tf.TensorSpec(tensor.shape, tensor.dtype)


def _any_rows(tensor: tf.Tensor) -> tf.TensorSpec:
    return tf.TensorSpec((None, *tensor.shape[1:])[: tensor.shape.rank], tensor.dtype)


def map_rows(
    function: Callable[[Rows, int], Any],
    source: Source,
    size: int,
    progress: str | None = None,
    is_heavy: bool = False,
) -> Any:
    """Joins `function(chunk, index)` over `source`, cut into chunks of exactly `size` rows.

    The last chunk is padded. So nothing is compiled anew for a new number of rows, and a row's
    result does not depend on how the source is batched.

    Args:
        progress: The label of a progress bar, which shows only if the work takes a while.
        is_heavy: Whether a row is so much work that none is padded, and chunks run in turn.
    """
    total = len(source.rows.x) if isinstance(source, ArraySource) else None
    chunks = enumerate(_rebatch(source.epoch(source.batches()), size))

    def run(numbered: tuple[int, Rows]) -> tuple[int, Any]:
        index, rows = numbered
        count = len(rows.x)
        if count < size and not is_heavy:
            rows = rows.take(np.minimum(np.arange(size), count - 1))
        return count, map_arrays(lambda out: out.numpy()[:count], function(rows, index))

    results = []
    with tqdm(
        total=total, desc=progress, unit="rows", delay=PROGRESS_AFTER, disable=not progress
    ) as bar:
        for count, result in map(run, chunks) if is_heavy else in_threads(run, chunks, THREADS):
            results.append(result)
            bar.update(count)
    return map_arrays(lambda *parts: np.concatenate(parts), *results)


def _rebatch(batches: Iterable[Rows], size: int) -> Iterator[Rows]:
    held: list[Rows] = []
    count = 0
    shape = None
    for rows in batches:
        shape = shape or rows.x.shape[1:]
        if rows.x.shape[1:] != shape:
            raise ValueError(
                f"One call gives one array, so its examples must have one size. Received: shapes "
                f"{shape} and {rows.x.shape[1:]}. Resize them, or call it once for each size."
            )
        while len(rows.x):
            held.append(rows.take(slice(size - count)))
            rows = rows.take(slice(size - count, None))
            count += len(held[-1].x)
            if count == size:
                yield Rows.join(held)
                held = []
                count = 0
    if held:
        yield Rows.join(held)
