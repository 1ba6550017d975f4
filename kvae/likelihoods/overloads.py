"""Values that lie too far out for the networks, such as an instrument's overload reading.

A network answers them with NaN, or with a scale so wide that they look normal. So they are taken
out of its input, and charged for here.
"""

import numpy as np
import tensorflow as tf

from kvae.base import places
from kvae.likelihoods.base import Likelihood
from kvae.likelihoods.gaussian import SMOOTH_FLOOR

# Distances from a feature's mean, in its units. Its training values all lie within 200.
SCORE_LIMIT = 1e3
DENSITY_LIMIT = 1e9  # beyond which the terms of a density overflow, or cancel to noise
MAX_SCORE = 1e30  # finite, and so is the sum of 10^8 such scores in float32


def is_far(likelihood: Likelihood, x: tf.Tensor) -> tf.Tensor:
    """Which values of `x` are scored as overloads, whether or not the likelihood takes them."""
    return tf.reshape(_distance(likelihood, x) > _score_limit(likelihood), tf.shape(x))


def set_aside(likelihood: Likelihood, x: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """`x` with a gap for each overload, and their costs in the same shape.

    An overload costs what it would under the narrowest Gaussian that a decoder can give. A value
    that the likelihood does not take is one too, and so is one where training had none.
    """
    away = _distance(likelihood, x)
    limit = _score_limit(likelihood)
    unknown = tf.math.is_nan(likelihood.without_unseen(away)) & ~tf.math.is_nan(away)
    overloaded = (away > limit) | _is_impossible(likelihood, x) | unknown
    errors = tf.clip_by_value(away, limit, SMOOTH_FLOOR * (2 * MAX_SCORE) ** 0.5) / SMOOTH_FLOOR
    costs = tf.where(overloaded, 0.5 * tf.square(errors), 0.0)
    rest = tf.where(tf.reshape(overloaded, tf.shape(x)), tf.constant(np.nan, x.dtype), x)
    return tf.ensure_shape(rest, x.shape), tf.reshape(costs, tf.shape(x))


def bounded(scores: tf.Tensor) -> tf.Tensor:
    """`scores`, with the highest score for any that has overflowed or is NaN."""
    return tf.where(tf.abs(scores) < MAX_SCORE, scores, MAX_SCORE)


def without_density(likelihood: Likelihood, x: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """`x` with a harmless value for each one whose density is zero, and which rows [B] had any."""
    is_zero = (_distance(likelihood, x) > DENSITY_LIMIT) | _is_impossible(likelihood, x)
    harmless = tf.where(is_zero, likelihood.location, tf.reshape(x, [-1, likelihood.size]))
    zeros = tf.reshape(tf.cast(is_zero, tf.float32), places.sides(x))
    return tf.reshape(harmless, places.sides(x)), places.totals(zeros, 1) > 0


def _distance(likelihood: Likelihood, x: tf.Tensor) -> tf.Tensor:
    """[B, D]: how many units each value of `x` [B, ...] lies from its feature's mean."""
    flat = tf.reshape(x, [-1, likelihood.size])
    return tf.cast(tf.abs(flat - likelihood.location) / likelihood.unit, tf.float32)


def _score_limit(likelihood: Likelihood) -> float:
    """With a size factor, a row may be any multiple of a usual one."""
    return DENSITY_LIMIT if likelihood.size_factor else SCORE_LIMIT


def _is_impossible(likelihood: Likelihood, x: tf.Tensor) -> tf.Tensor:
    """[B, D]: the values outside the likelihood's support."""
    possible = tf.math.is_nan(x) | likelihood.accepts(tf.convert_to_tensor(x))
    return ~tf.reshape(possible, [-1, likelihood.size])
