"""The score of a signal, whatever its length. See docs/signals.md."""

import math

import numpy as np
import tensorflow as tf

from kvae.core.inference import Inference
from kvae.scores import maps
from kvae.scores.base import Score
from kvae.scores.draws import fixed_draws

TOP_SHARE = 0.05


class Misfit(Score):
    """The nats that a signal's worst stretches cost beyond the model's best guess."""

    draws = 8

    def anomaly_score(self, model: Inference, x: tf.Tensor, y: tf.Tensor | None) -> tf.Tensor:
        return mean_of_highest(*self.costs(model, x, y))

    def explain(self, model: Inference, x: tf.Tensor, y: tf.Tensor | None) -> tf.Tensor:
        costs, _ = self.costs(model, x, y)
        return tf.reshape(costs, [-1, *model.likelihood.data_shape])

    def costs(
        self, model: Inference, x: tf.Tensor, y: tf.Tensor | None
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """Returns each value's cost [B, D], smoothed in time, and the mask of the gaps."""
        likelihood = model.likelihood
        joint, z, _ = fixed_draws(model, x, y, self.draws)
        mask = joint.batch.mask
        params = joint.params(z)
        guess = likelihood.best_guess(likelihood.moments(params))
        of_guess = likelihood.log_prob(params, guess)
        of_data = likelihood.log_prob_of_seen(params, joint.batch.x, mask)
        excess = tf.reduce_mean(of_guess - of_data, 0)
        return maps.smoothed_in_time(excess, mask, likelihood.data_shape[0]), mask


def mean_of_highest(costs: tf.Tensor, mask: tf.Tensor) -> tf.Tensor:
    """[B]: the mean of the highest share of the `costs` [B, D] that `mask` keeps."""
    max_count = math.ceil(TOP_SHARE * costs.shape[1])
    seen = tf.reduce_sum(tf.cast(mask, tf.float32), 1, keepdims=True)
    count = tf.maximum(TOP_SHARE * seen, 1.0)
    weights = tf.clip_by_value(count - np.arange(max_count, dtype="float32"), 0, 1) / count
    lowest = tf.reduce_min(costs, 1, keepdims=True)
    highest = tf.math.top_k(tf.where(mask, costs, lowest), max_count).values
    return tf.reduce_sum(weights * highest, 1)
