"""Which signals are strange, and where, whatever their lengths. See docs/signals.md."""

import math

import numpy as np
import tensorflow as tf

from kvae.core import anomalies
from kvae.core.inference import Inference

DRAWS = 8
TOP_SHARE = 0.05


def misfit(inference: Inference, x: tf.Tensor, y: tf.Tensor | None) -> tuple[tf.Tensor, tf.Tensor]:
    """[B, D]: the nats that values cost beyond the best guess, smoothed in time. With the mask."""
    joint, z, _ = anomalies.fixed_draws(inference, x, y, DRAWS)
    likelihood = inference.likelihood
    params = joint.params(z)
    batch = joint.batch
    of_guess = likelihood.log_prob(params, likelihood.best_guess(likelihood.moments(params)))
    excess = tf.reduce_mean(of_guess - likelihood.log_prob_of_seen(params, batch.x, batch.mask), 0)
    return smoothed(excess, batch.mask, likelihood.data_shape[0]), batch.mask


def smoothed(values: tf.Tensor, mask: tf.Tensor, length: int) -> tf.Tensor:
    """[B, D]: a running mean of those that `mask` keeps, in each channel. Zero at the others."""

    def blurred(each: tf.Tensor) -> tf.Tensor:
        steps = tf.reshape(tf.where(mask, each, 0.0), [-1, length, values.shape[1] // length, 1])
        sums = tf.nn.conv2d(steps, anomalies.BELL[:, None, None, None], 1, "SAME")
        return tf.reshape(sums, [-1, values.shape[1]])

    return tf.where(mask, blurred(values) / tf.maximum(blurred(tf.ones_like(values)), 1.0), 0.0)


def score(misfit: tf.Tensor, mask: tf.Tensor) -> tf.Tensor:
    """[B]: the mean of the highest share of the values that are there."""
    most = math.ceil(TOP_SHARE * misfit.shape[1])
    lowest = tf.reduce_min(misfit, 1, keepdims=True)
    count = tf.maximum(TOP_SHARE * tf.reduce_sum(tf.cast(mask, tf.float32), 1, keepdims=True), 1.0)
    weights = tf.clip_by_value(count - np.arange(most, dtype="float32"), 0, 1) / count
    return tf.reduce_sum(weights * tf.math.top_k(tf.where(mask, misfit, lowest), most).values, 1)
