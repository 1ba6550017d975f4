"""Running a layer over large pictures a strip at a time, with the result of one whole pass.

A strip is small enough to stay near the processor. It is let go as soon as its result is there, so
a layer needs the memory of its input or of its output, and not that of both.
"""

import collections
import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple, TypeAlias, TypeVar

import tensorflow as tf

from kvae.base import devices, heap, places, private, spans
from kvae.base.threads import in_threads
from kvae.networks.moments import Moments, of_strip, pooled

STRIP_PIXELS = 2**13
GPU_STRIP_PIXELS = 2**18
WORKERS = 3  # strips at a time, so that no core waits between one operation and the next
MAX_UNCUT_PIXELS = 256**2  # of a picture in a graph, where a loop would slow the gradient
T = TypeVar("T")
U = TypeVar("U")


class Strip(NamedTuple):
    """Some rows of some pictures."""

    rows: tf.Tensor  # [pictures, rows, W, C]
    above: tf.Tensor  # some rows before them or, at the top of a picture, none: [pictures, 0, W, C]
    below: tf.Tensor  # likewise
    pictures: slice | None  # of the batch, unless they are all of it

    def own(self, values: tf.Tensor) -> tf.Tensor:
        """Of the batch's `values` [B, ...], those of its pictures."""
        return values if self.pictures is None else values[self.pictures]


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
    def cut(cls, x: tf.Tensor, cost: Any = 1, multiple: int = 4) -> "Strips":
        """Cuts `x` at a `multiple` of rows, for work in which each pixel counts `cost` times."""
        pictures, height, width, _ = places.sides(x)
        if not tf.executing_eagerly():
            if None not in x.shape[1:3] and height * width <= MAX_UNCUT_PIXELS:
                return cls([[x]])
            fitting = _strip_pixels() // cost // tf.maximum(pictures * width * multiple, 1)
            return cls([[x]], multiple * tf.maximum(fitting, 1))
        heap.keep_freed_blocks()
        rows = _rows_of_strip(cost * width, multiple)
        group = max(rows // height, 1)
        groups = [x[first : first + group] for first in range(0, max(pictures, 1), group)]
        tops = range(0, height, rows)
        return cls([[each[:, top : top + rows] for top in tops] for each in groups])

    def recut(self, cost: int = 1, multiple: int = 4) -> "Strips":
        """As `cut` of `join`, though a large picture is never in one piece."""
        if max(self._counts) == 1:
            return Strips.cut(self.join(), cost, multiple)
        rows = _rows_of_strip(cost * self.groups[0][0].shape[2], multiple)
        return Strips([list(_with_rows(rows, group)) for group in _using_up(self.groups)])

    @property
    def num_pixels(self) -> int | None:
        """In all its pictures. A graph counts on a few of those, and may not know their size."""
        shapes = [strip.shape for group in self.groups for strip in group]
        if None in shapes[0][1:3]:
            return None
        return sum((pictures or 4) * rows * width for pictures, rows, width, _ in shapes)

    @property
    def may_compile(self) -> bool:
        """A graph for any size is an export, which must also run where there is no XLA."""
        return self.num_pixels is not None

    def join(self) -> tf.Tensor:
        groups = [tf.concat(group, 1) for group in _using_up(self.groups)]
        return tf.concat(groups, 0)

    def moments(self) -> Moments:
        """The mean and the variance [B, C] of each channel, over the whole of each picture."""
        strips = [strip for group in self.groups for strip in group]
        of_strips = _grouped(_mapped(of_strip, strips, len(strips)), self._counts)
        heights = [[strip.shape[1] for strip in group] for group in self.groups]
        means, variances = zip(*map(pooled, of_strips, heights), strict=True)
        return Moments(tf.concat(means, 0), tf.concat(variances, 0))

    @property
    def _counts(self) -> list[int]:
        return [len(group) for group in self.groups]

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
        counts = self._counts
        jobs = zip(self._in_turn(), *(each._rows_in_turn() for each in others), strict=True)

        def run(given: tuple[Any, ...]) -> list[tf.Tensor]:
            return [function(*given) for function in functions]

        done = _mapped(run, jobs, sum(counts))
        return [Strips(_grouped(rows, counts)) for rows in zip(*done, strict=True)]

    def _in_turn(self) -> Iterator[Strip]:
        is_whole_batch = len(self.groups) == 1
        first = 0
        for group in _using_up(self.groups):
            pictures = slice(first, first + places.sides(group[0])[0])
            first = pictures.stop
            yield from _with_neighbours(group, None if is_whole_batch else pictures)

    def _rows_in_turn(self) -> Iterator[tf.Tensor]:
        for group in _using_up(self.groups):
            yield from _using_up(group)

    def _loop(self, function: StripFunction, x: tf.Tensor, *beside: tf.Tensor) -> tf.Tensor:
        def rows_first(index: tf.Tensor, span: slice) -> tf.Tensor:
            above = x[:, tf.maximum(span.start - 1, 0) : span.start]
            below = x[:, span.stop : span.stop + 1]
            strip = Strip(x[:, span], above, below, None)
            return tf.transpose(function(strip, *(each[:, span] for each in beside)), _SWAPPED)

        spec = tf.TensorSpec([None] * 4)
        joined = spans.in_chunks(rows_first, tf.shape(x)[1], self.num_rows, spec)
        return tf.transpose(joined, _SWAPPED)


_SWAPPED = 1, 0, 2, 3


def _strip_pixels() -> int:
    return GPU_STRIP_PIXELS if devices.has_gpu() else STRIP_PIXELS


def _rows_of_strip(pixels_of_row: int, multiple: int) -> int:
    return multiple * max(round(_strip_pixels() / pixels_of_row / multiple), 1)


def _with_rows(rows: int, group: list[tf.Tensor]) -> Iterator[tf.Tensor]:
    rest = group[0][:, :0]
    for strip in _using_up(group):
        rest = tf.concat([rest, strip], 1)
        while rest.shape[1] >= rows:
            yield rest[:, :rows]
            rest = rest[:, rows:]
    if rest.shape[1]:
        yield rest


def _mapped(function: Callable[[T], U], items: Iterable[T], count: int) -> Iterator[U]:
    """`map`, in threads if it can be. They know nothing of this one's graph, tape or device."""
    is_plain = tf.executing_eagerly() and not private.is_recording() and not devices.has_gpu()
    return in_threads(function, items, WORKERS) if is_plain and count > 1 else map(function, items)


def _grouped(items: Iterable[T], counts: list[int]) -> list[list[T]]:
    remaining = iter(items)
    return [list(itertools.islice(remaining, count)) for count in counts]


def _using_up(items: list[T]) -> Iterator[T]:
    queue = collections.deque(items)
    items.clear()
    while queue:
        yield queue.popleft()


def _with_neighbours(group: list[tf.Tensor], pictures: slice | None) -> Iterator[Strip]:
    count, _, width, channels = places.sides(group[0])
    none = tf.zeros([count, 0, width, channels])
    above = none
    for rows, below in itertools.pairwise(itertools.chain(_using_up(group), [none])):
        yield Strip(rows, above, below, pictures)
        above = rows
