"""The mean and the variance of each channel of a picture, from those of its strips."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from kvae.base import places
from kvae.networks.tracing import traced_once


class Moments(NamedTuple):
    mean: tf.Tensor  # [pictures, C]
    variance: tf.Tensor


@traced_once
def of_strip(rows: tf.Tensor) -> Moments:
    mean = _mean_of_pixels(rows)
    squares = tf.math.squared_difference(rows, mean[:, None, None])
    return Moments(mean, _mean_of_pixels(squares))


def pooled(strips: Sequence[Moments], heights: Sequence[int]) -> Moments:
    """The variance is that within the strips plus that between them, so nothing cancels."""
    if len(strips) == 1:
        return strips[0]
    means, variances = (tf.stack(each) for each in zip(*strips, strict=True))
    shares = np.divide(heights, sum(heights), dtype="float32")[:, None, None]
    mean = tf.reduce_sum(shares * means, 0)
    return Moments(mean, tf.reduce_sum(shares * (variances + tf.square(means - mean)), 0))


def _mean_of_pixels(rows: tf.Tensor) -> tf.Tensor:
    """A product keeps to the order of memory, which `reduce_mean` does not."""
    pictures, height, width, channels = places.sides(rows)
    count = height * width
    shares = tf.fill([pictures, 1, count], 1 / tf.cast(count, tf.float32))
    return tf.squeeze(shares @ tf.reshape(rows, [pictures, count, channels]), 1)
