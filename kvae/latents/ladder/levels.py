"""The resolutions of a ladder, and an example as each of them sees it.

A level with a grid of h x w stands for an image of 2h x 2w, as one patch of 2 x 2 pixels at each
position. The top level has one position, which holds a whole thumbnail or a whole vector.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import tensorflow as tf

TOP_SIDE = 4  # the most pixels across the thumbnail


class Level(NamedTuple):
    image: tuple[int, int, int]  # the height, width and channels that it stands for
    grid: tuple[int, int]
    values: int  # of that image, at one position
    width: int  # of the hidden state
    groups: int
    latents: int  # of one group, at one position

    @property
    def group_size(self) -> int:
        return math.prod(self.grid) * self.latents


def plan(image: tuple[int, int, int], width: int, groups: int, top_latents: int) -> list[Level]:
    """The levels from the top down. A vector is an image of one pixel."""
    rows, columns, channels = image
    levels = list[Level]()
    while max(rows, columns) > TOP_SIDE:
        grid = (math.ceil(rows / 2), math.ceil(columns / 2))
        values = 4 * channels
        hidden = max(width * min(len(levels) + 1, 3), min(2 * values, 4 * width))
        latents = max(math.ceil(min(values, hidden) / groups), min(2 + 2 * len(levels), 6))
        levels.append(Level((rows, columns, channels), grid, values, hidden, groups, latents))
        rows, columns = grid
    values = rows * columns * channels
    top_groups = groups if levels else 2 * groups
    top = Level((rows, columns, channels), (1, 1), values, 4 * width, top_groups, top_latents)
    return [top, *reversed(levels)]


def fold(image: tf.Tensor, level: Level) -> tf.Tensor:
    """[N, rows, columns, any] as `level` lays it out, with zeros beyond an odd side."""
    rows, columns, _ = level.image
    if level.grid == (1, 1):
        return tf.reshape(image, [-1, 1, 1, rows * columns * image.shape[-1]])
    if rows % 2 or columns % 2:
        image = tf.pad(image, [[0, 0], [0, rows % 2], [0, columns % 2], [0, 0]])
    return tf.nn.space_to_depth(image, 2)


def unfold(patches: tf.Tensor, level: Level) -> tf.Tensor:
    """The inverse of `fold`."""
    rows, columns, _ = level.image
    if level.grid == (1, 1):
        return tf.reshape(patches, [-1, rows, columns, patches.shape[-1] // (rows * columns)])
    image = tf.nn.depth_to_space(patches, 2)
    return image[:, :rows, :columns] if rows % 2 or columns % 2 else image


def enlarged(patches: tf.Tensor, above: Level) -> tf.Tensor:
    """The picture of the level `above` on the next one down, each pixel as a flat patch."""
    return tf.concat([unfold(patches, above)] * 4, -1)


class View(NamedTuple):
    """Examples at one level, each [B, h, w, values]."""

    patches: tf.Tensor  # with what the level above shows in each gap
    seen: tf.Tensor  # the share of each value's pixels that are there


def pyramid(image: tf.Tensor, seen: tf.Tensor, levels: Sequence[Level]) -> list[View]:
    """The views of `image` [B, H, W, C] from the top down. It is zero wherever `seen` is."""
    totals = []
    for level in reversed(levels):
        totals.append((fold(image, level), fold(seen, level)))
        if level is not levels[0]:
            image, seen = (tf.add_n(tf.split(each, 4, -1)) / 4 for each in totals[-1])
    views: list[View] = []
    for above, (total, share) in zip([levels[0], *levels], reversed(totals), strict=False):
        ground = enlarged(views[-1].patches, above) if views else 0.0
        views.append(View(tf.where(share > 0, total / tf.maximum(share, 1e-12), ground), share))
    return views
