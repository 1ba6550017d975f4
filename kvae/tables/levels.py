"""A column's `Levels` in a TensorFlow graph."""

from types import SimpleNamespace

import numpy as np
import tensorflow as tf

from kvae.columns.levels import FAR, Levels, between

NAN = np.float64("nan")  # a bare NaN would become a float32
OPS = SimpleNamespace(
    astype=tf.cast,
    clip=tf.clip_by_value,
    divide=tf.math.divide_no_nan,  # a graph turns `/` into an inexact product
    floor=tf.floor,
    round=tf.round,
    take=tf.gather,
)


def or_zero(x: tf.Tensor) -> tf.Tensor:
    return tf.where(tf.math.is_nan(x), tf.zeros_like(x), x)


def level_of(levels: Levels, x: tf.Tensor) -> tf.Tensor:
    """The level of each number. One outside the range is at its end."""
    ends = np.append(between(np.array(levels.values)), np.inf)
    return tf.minimum(tf.searchsorted(ends, x), len(levels.values) - 1)


def encode(levels: Levels, x: tf.Tensor) -> tf.Tensor:
    """As `Levels.encode`."""
    half = x / 2 - tf.clip_by_value(x, levels.values[0], levels.values[-1]) / 2
    near = half / levels.spread * 2
    far = FAR * (1 + tf.math.log(abs(half)) - np.log(levels.spread) - np.log(FAR / 2))
    outside = tf.where(abs(near) > FAR, tf.sign(half) * far, near)
    return tf.where(tf.math.is_nan(x), x, tf.cast(level_of(levels, x), tf.float64) + outside)


def draw(
    levels: Levels, level: tf.Tensor, place: tf.Tensor, bounds: tuple[tf.Tensor, tf.Tensor] | None
) -> tf.Tensor:
    """The number at `place`, from 0 to 1, in each `level`. None strays into a void."""
    values = np.array(levels.values)
    half = np.diff(values / 2)
    below = np.append(0, half)
    above = np.append(half, 0)
    inner = (below > 0) & (above > 0)
    typical = np.median(half) if len(half) else 0
    reach = np.where(inner, 3 * np.maximum(np.minimum(below, above), typical), 3 * typical)
    below, above = (np.where(levels.exact, 0, np.minimum(side, reach)) for side in (below, above))
    low = tf.gather(values - below, level)
    high = tf.gather(values + above, level)
    if levels.piled is not None:
        piled = tf.gather(np.array(levels.piled), level)
        low, high = (tf.where(place < piled, tf.gather(values, level), end) for end in (low, high))
        place = tf.math.divide_no_nan(tf.nn.relu(place - piled), 1 - piled)
    if bounds is not None:
        low, high = (tf.minimum(tf.maximum(end, bounds[0]), bounds[1]) for end in (low, high))
    return levels.on_grid(low * (1 - place) + high * place, OPS)
