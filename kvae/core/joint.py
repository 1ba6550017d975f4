"""p(x, z) for a batch of examples, as a function of z."""

from typing import NamedTuple

import tensorflow as tf
from tensorflow_probability import distributions as tfd

from kvae.base.batch import Batch
from kvae.base.stepwise import Stepwise
from kvae.likelihoods.base import Params
from kvae.networks import Decoder


class Joint(NamedTuple):
    """Takes z [K, B, J], and gives densities [K, B] in which missing values play no part."""

    prior: tfd.Distribution
    decoder: Decoder
    batch: Batch
    training: bool
    q: tfd.Distribution

    def params(self, z: tf.Tensor) -> Params:
        if isinstance(self.q, Stepwise) and self.q.drawn and self.q.drawn.z is z:
            return self.q.drawn.params()  # a ladder goes down through its decoder to draw z
        return self.decoder.params(z, self.batch.condition, self.training)

    def log_likelihood_of(self, params: Params) -> tf.Tensor:
        likelihood, mask = self.decoder.likelihood, self.batch.mask
        if self.training:
            params = likelihood.for_training(params, mask)
        return tf.reduce_sum(likelihood.log_prob_of_seen(params, self.batch.x, mask), -1)

    def log_likelihood(self, z: tf.Tensor) -> tf.Tensor:
        return self.log_likelihood_of(self.params(z))

    def log_prob(self, z: tf.Tensor) -> tf.Tensor:
        return self.log_likelihood(z) + self.prior.log_prob(z)
