"""A 3 x 3 convolution with a quarter of the products: F(4 x 4, 3 x 3) of Lavin and Gray (2016).

Each 4 x 4 *tile* of the output depends on a 6 x 6 *patch* of the input. The patch and the kernel
are each taken to 36 *points*, where the convolution is one product for each pair of channels.
Every step is a matrix product, over many tiles at once.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from kvae.base import places
from kvae.networks.pixels import Pixels
from kvae.networks.tracing import compiled

TILE = 4
POINTS = 0, 2 / 3, -2 / 3, 3 / 2, -3 / 2  # with half the rounding error of whole numbers
POINTS_AFTER_DOUBLING = 0, 1, -1, 2, -2
TILES_MULTIPLE = 6  # to which the tiles are padded: the rows that XLA multiplies at once
HAS_AVX_512 = bool(
    {"X86_V4", "AVX512F"} & {*np.show_config("dicts")["SIMD Extensions"].get("found", ())}
)


class Transforms(NamedTuple):
    """The three matrices, along one axis."""

    of_patch: np.ndarray  # [points, side of a patch]
    of_kernel: np.ndarray  # [points, 3]
    to_tile: np.ndarray  # [TILE, points]


def toom_cook(points: Sequence[float]) -> Transforms:
    """The transforms that evaluate polynomials at the `points`, and at infinity."""

    def values(terms: int) -> np.ndarray:
        return np.vstack([np.vander(points, terms, increasing=True), np.eye(terms)[-1]])

    return Transforms(np.linalg.inv(values(TILE + 2)).T, values(3), values(TILE).T)


def after_doubling(plain: Transforms) -> Transforms:
    """For an input whose pixels each stand for two. Its patches are 0 at -1, so that point goes."""
    of_patch = plain.of_patch @ np.eye(4)[[0, 1, 1, 2, 2, 3]]
    is_kept = abs(of_patch).max(1) > 1e-9
    return Transforms(of_patch[is_kept], plain.of_kernel[is_kept], plain.to_tile[:, is_kept])


TRANSFORMS = {1: toom_cook(POINTS), 2: after_doubling(toom_cook(POINTS_AFTER_DOUBLING))}  # by zoom


def at_points(kernel: tf.Tensor, zoom: int = 1) -> tf.Tensor:
    """Turns `kernel` [3, 3, inputs, outputs] into [points, inputs, outputs], for `convolve`."""
    points = _both_axes_at_once(TRANSFORMS[zoom].of_kernel, kernel)
    return tf.reshape(points, [-1, *kernel.shape[2:]])


def convolve(x: Pixels, kernel: tf.Tensor, zoom: int = 1, use_xla: bool = True) -> tf.Tensor:
    """A convolution of the strip `x`, with zeros beyond the picture's edges.

    Args:
        kernel: From `at_points`.
        zoom: With 2, each pixel first stands for 2 x 2, as after nearest upsampling.

    Returns:
        [B, zoom x.height, zoom x.width, outputs].
    """
    pictures, _, inputs = places.sides(x.values)
    slots = _slots_of_patches(x, TILE // zoom)
    patches = tf.gather(tf.reshape(x.values, [-1, inputs]), slots)
    tiles = _tiles(patches, kernel, zoom=zoom, use_xla=use_xla)
    _, count, outputs = places.sides(tiles)
    in_tiles = _places_in_tiles(pictures, zoom * x.height, zoom * x.width, count)
    return tf.gather(tf.reshape(tiles, [-1, outputs]), in_tiles)


def _transformed(matrix: np.ndarray, values: tf.Tensor) -> tf.Tensor:
    """Applies `matrix` along both axes of the square that is the first axis of `values`."""
    product = _both_axes_at_once if HAS_AVX_512 else _one_axis_at_a_time
    return tf.reshape(product(matrix, values), [len(matrix) ** 2, *places.sides(values)[1:]])


def _both_axes_at_once(matrix: np.ndarray, values: tf.Tensor) -> tf.Tensor:
    """Three times the arithmetic, and half the passes over memory."""
    square = tf.constant(np.kron(matrix, matrix), tf.float32)
    return square @ tf.reshape(values, [square.shape[1], -1])


def _one_axis_at_a_time(matrix: np.ndarray, values: tf.Tensor) -> tf.Tensor:
    outputs, inputs = matrix.shape
    once = tf.constant(matrix, tf.float32)
    down = tf.reshape(once @ tf.reshape(values, [inputs, -1]), [outputs, inputs, -1])
    return tf.constant(np.stack([matrix] * outputs), tf.float32) @ down


@compiled
def _tiles(patches: tf.Tensor, kernel: tf.Tensor, *, zoom: int) -> tf.Tensor:
    """From `patches` [pixels of a patch, tiles, inputs] to [pixels of a tile, tiles, outputs]."""
    transforms = TRANSFORMS[zoom]
    products = _transformed(transforms.of_patch, patches) @ kernel
    return _transformed(transforms.to_tile, products)


def _slots_of_patches(x: Pixels, step: int) -> tf.Tensor:
    """[pixels of a patch, tiles]: where each is among the slots of all the pictures."""
    offsets = tf.range(-1, step + 1)[:, None]
    rows = offsets + tf.range(0, x.height, step)
    columns = offsets + tf.range(0, x.width, step)
    in_picture = x.slot_at(rows[:, None, None, :, None], columns[:, None, None, :])
    pictures, length, _ = places.sides(x.values)
    slots = in_picture + length * tf.range(pictures)[:, None, None]
    slots = tf.reshape(slots, [(step + 2) ** 2, -1])
    return tf.pad(slots, [[0, 0], [0, -tf.shape(slots)[1] % TILES_MULTIPLE]])


def _places_in_tiles(pictures: Any, height: Any, width: Any, count: Any) -> tf.Tensor:
    """[pictures, height, width]: where each pixel is among those of `count` tiles."""
    down = -(-height // TILE)
    across = -(-width // TILE)
    rows = tf.range(height)[:, None]
    columns = tf.range(width)
    of_pictures = tf.range(pictures)[:, None, None] * down * across
    of_rows = rows % TILE * TILE * count + rows // TILE * across
    of_columns = columns % TILE * count + columns // TILE
    return of_pictures + of_rows + of_columns
