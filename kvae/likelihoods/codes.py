"""A distribution for likelihoods that score and draw whole numbers in their own way."""

import tensorflow as tf
import tensorflow_probability as tfp
from tensorflow_probability import distributions as tfd

from kvae.likelihoods.base import Likelihood, Params


class Codes(tfd.Distribution):
    """The levels or categories of D features, as `likelihood` itself scores and draws them.

    A missing value has a log-probability of zero, as it has in the model.
    """

    def __init__(self, likelihood: Likelihood, params: Params) -> None:
        self._likelihood = likelihood
        self._params = params
        super().__init__(tf.float32, tfd.NOT_REPARAMETERIZED, False, True, name="Codes")

    def _batch_shape(self) -> tf.TensorShape:
        return self._head.shape[:-1].concatenate([self._likelihood.size])

    def _batch_shape_tensor(self) -> tf.Tensor:
        return tf.concat([tf.shape(self._head)[:-1], [self._likelihood.size]], 0)

    def _event_shape(self) -> tf.TensorShape:
        return tf.TensorShape([])

    def _event_shape_tensor(self) -> tf.Tensor:
        return tf.zeros([0], tf.int32)

    def _log_prob(self, x: tf.Tensor) -> tf.Tensor:
        gaps = tf.math.is_nan(x)
        return tf.where(gaps, 0.0, self._likelihood.log_prob(self._params, tf.where(gaps, 0.0, x)))

    def _sample_n(self, n: tf.Tensor, seed: tf.Tensor | int | None = None) -> tf.Tensor:
        copies = {name: tf.repeat(head[None], n, 0) for name, head in self._params.items()}
        return tf.round(self._likelihood.sample(copies, tfp.random.sanitize_seed(seed)))

    def _mean(self) -> tf.Tensor:
        return self._likelihood.mean(self._params)

    @property
    def _head(self) -> tf.Tensor:
        return next(iter(self._params.values()))
