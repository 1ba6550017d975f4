"""Running a layer over large pictures a strip at a time, with the result of one whole pass.

A strip fits in the processor's cache. It is let go as soon as its result is there, so a layer
needs the memory of its input or of its output, and not that of both.
"""

import collections
import functools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import tensorflow as tf

from kvae.base import places, spans, xla

STRIP_VALUES = 2**20
GPU_STRIP_VALUES = 2**26
MAX_UNCUT_PIXELS = 256**2  # of a picture in a graph, where a loop would slow the gradient


class Strip(NamedTuple):
    """Some rows of some pictures."""

    rows: tf.Tensor  # [pictures, rows, W, C]
    above: tf.Tensor  # the row before them or, at the top of a picture, none: [pictures, 0, W, C]
    below: tf.Tensor  # likewise
    pictures: slice  # of the batch


StripFunction: TypeAlias = Callable[..., tf.Tensor]  # of a strip, and any rows beside it


class Strips:
    """A batch of pictures [B, H, W, C] in pieces. `map` and `join` use it up.

    In a graph there is one piece, and `map` loops over its rows.

    Attributes:
        groups: For each group of pictures, its strips from the top down. Small pictures share a
            strip, and a large one has many.
        num_rows: Of a strip, in a graph that loops.
    """

    def __init__(self, groups: list[list[tf.Tensor]], num_rows: Any = None) -> None:
        self.groups = groups
        self.num_rows = num_rows

    @classmethod
    def cut(cls, x: tf.Tensor, cost: Any, multiple: int = 4) -> "Strips":
        """Cuts `x` for work that makes `cost` values of each pixel, at a `multiple` of rows."""
        pictures, height, width, _ = places.sides(x)
        values = GPU_STRIP_VALUES if xla.has_gpu() else STRIP_VALUES
        if not tf.executing_eagerly():
            if None not in x.shape[1:3] and height * width <= MAX_UNCUT_PIXELS:
                return cls([[x]])
            fitting = values // cost // tf.maximum(pictures * width * multiple, 1)
            return cls([[x]], multiple * tf.maximum(fitting, 1))
        _keep_freed_memory()
        rows = multiple * max(round(values / cost / width / multiple), 1)
        group = max(rows // height, 1)
        groups = [x[first : first + group] for first in range(0, max(pictures, 1), group)]
        tops = range(0, height, rows)
        return cls([[each[:, top : top + rows] for top in tops] for each in groups])

    @property
    def num_pixels(self) -> int | None:
        """In all its pictures. A graph counts on a few of those, and may not know their size."""
        shapes = [strip.shape for group in self.groups for strip in group]
        if None in shapes[0][1:3]:
            return None
        return sum((pictures or 4) * rows * width for pictures, rows, width, _ in shapes)

    def join(self) -> tf.Tensor:
        groups = [tf.concat(group, 1) for group in _using_up(self.groups)]
        return tf.concat(groups, 0)

    def moments(self) -> tuple[tf.Tensor, tf.Tensor]:
        """The mean and the variance [B, C] of each channel, over the whole of each picture."""
        means, variances = zip(*map(_moments_of_group, self.groups), strict=True)
        return tf.concat(means, 0), tf.concat(variances, 0)

    def map(self, function: StripFunction, beside: "Strips | None" = None) -> "Strips":
        """`function(strip)`, or `function(strip, rows)` with the same rows of `beside`."""
        (result,) = self.map_each([function], beside)
        return result

    def map_each(
        self, functions: list[StripFunction], beside: "Strips | None" = None
    ) -> list["Strips"]:
        """Several `map`s, in one pass."""
        others = [] if beside is None else [beside]
        if self.num_rows is not None:
            wholes = [each.join() for each in (self, *others)]
            return [Strips([[self._loop(f, *wholes)]], self.num_rows) for f in functions]
        results = [Strips([]) for _ in functions]
        first = 0
        for group, *groups in zip(*(_using_up(s.groups) for s in (self, *others)), strict=True):
            pictures = slice(first, first + places.sides(group[0])[0])
            first = pictures.stop
            for result in results:
                result.groups.append([])
            for given in zip(
                _with_neighbours(group, pictures), *map(_using_up, groups), strict=True
            ):
                for function, result in zip(functions, results, strict=True):
                    result.groups[-1].append(function(*given))
        return results

    def _loop(self, function: StripFunction, x: tf.Tensor, *beside: tf.Tensor) -> tf.Tensor:
        def rows_first(index: tf.Tensor, span: slice) -> tf.Tensor:
            above = x[:, tf.maximum(span.start - 1, 0) : span.start]
            below = x[:, span.stop : span.stop + 1]
            strip = Strip(x[:, span], above, below, slice(None))
            return tf.transpose(function(strip, *(each[:, span] for each in beside)), _SWAPPED)

        spec = tf.TensorSpec([None] * 4)
        joined = spans.in_chunks(rows_first, tf.shape(x)[1], self.num_rows, spec)
        return tf.transpose(joined, _SWAPPED)


_SWAPPED = 1, 0, 2, 3


def _using_up(items: list[Any]) -> Iterator[Any]:
    queue = collections.deque(items)
    items.clear()
    while queue:
        yield queue.popleft()


def _with_neighbours(group: list[tf.Tensor], pictures: slice) -> Iterator[Strip]:
    none = tf.zeros_like(group[0][:, :0])
    firsts = [rows[:, :1] for rows in group[1:]]
    lasts = [rows[:, -1:] for rows in group[:-1]]
    for rows, above, below in zip(_using_up(group), [none, *lasts], [*firsts, none], strict=True):
        yield Strip(rows, above, below, pictures)


def _moments_of_group(group: list[tf.Tensor]) -> tuple[tf.Tensor, tf.Tensor]:
    """The variance is that within the strips plus that between them, so nothing cancels."""
    if len(group) == 1:
        return _moments(group[0])
    means, variances = (tf.stack(each) for each in zip(*map(_moments, group), strict=True))
    rows = np.array([strip.shape[1] for strip in group], "float32")
    shares = (rows / rows.sum())[:, None, None]
    mean = tf.reduce_sum(shares * means, 0)
    return mean, tf.reduce_sum(shares * (variances + tf.square(means - mean)), 0)


def traced_once(function: Callable[..., Any]) -> Callable[..., Any]:
    """Runs eager calls as a graph that serves tensors of all sizes. Keywords are constants."""
    traces: dict[Any, xla.Trace] = {}

    @functools.wraps(function)
    def run(*tensors: tf.Tensor | None, **constants: Any) -> Any:
        if not tf.executing_eagerly():
            return function(*tensors, **constants)
        ranks = tuple(None if tensor is None else tensor.ndim for tensor in tensors)
        key = ranks, *constants.items()
        if key not in traces:
            specs = [None if rank is None else tf.TensorSpec([None] * rank) for rank in ranks]
            graph = tf.function(lambda *args: function(*args, **constants), autograph=False)
            traces[key] = graph.get_concrete_function(*specs)
        return traces[key](*tensors)

    return run


@traced_once
def _moments(rows: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    return tf.nn.moments(rows, (1, 2))


@functools.cache
def _keep_freed_memory() -> None:
    """Frees one large block, after which glibc keeps such blocks for reuse (`man mallopt`).

    Else each strip's arrays come fresh from the system, which takes as long as their arithmetic.
    """
    np.empty(2**25 - 2**16, "uint8")
