"""p(x, z) for a batch of examples, as a function of z, and q(z|x) beside it."""

from typing import NamedTuple

import tensorflow as tf
from tensorflow_probability import distributions as tfd

from kvae.base.batch import Batch
from kvae.likelihoods.base import Params
from kvae.networks import Decoder


class Joint(NamedTuple):
    """Takes z [K, B, J], and gives densities [K, B] in which missing values play no part."""

    prior: tfd.Distribution
    decoder: Decoder
    batch: Batch
    q: tfd.Distribution
    gaussian: tfd.MultivariateNormalDiag  # the encoder's, from which `q` is made

    def params(self, z: tf.Tensor) -> Params:
        return self.decoder.params_of(self.batch, self.q, z)

    def log_likelihood(self, z: tf.Tensor) -> tf.Tensor:
        return self.decoder.log_likelihood(self.batch, self.q, z)

    def log_prob(self, z: tf.Tensor) -> tf.Tensor:
        return self.log_likelihood(z) + self.prior.log_prob(z)
