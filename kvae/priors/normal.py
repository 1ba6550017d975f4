"""The standard normal prior."""

import tensorflow as tf
from tensorflow_probability import distributions as tfd

from kvae.parts import register
from kvae.priors.base import Encode, Prior


@register
class NormalPrior(Prior):
    """N(0, I)."""

    def distribution(self, encode: Encode) -> tfd.Distribution:
        return tfd.MultivariateNormalDiag(tf.zeros(self.latent_dim), tf.ones(self.latent_dim))
