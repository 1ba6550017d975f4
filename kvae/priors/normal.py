"""The standard normal prior."""

import tensorflow as tf
from tensorflow_probability import distributions as tfd

from kvae.parts import register
from kvae.priors.base import Encode, Prior


@register
class NormalPrior(Prior):
    """N(0, I)."""

    diagonal_gaussian = True

    def distribution(self, encode: Encode) -> tfd.Distribution:
        return standard_normal(self.latent_dim)


def standard_normal(size: int) -> tfd.MultivariateNormalDiag:
    return tfd.MultivariateNormalDiag(tf.zeros(size), tf.ones(size))
