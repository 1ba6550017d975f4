"""The standard normal prior."""

from typing import Any

import tensorflow as tf
from tensorflow_probability import distributions as tfd

from kvae.base.hierarchical import log_density
from kvae.base.parts import register
from kvae.priors.base import Encode, Prior, tempered


@register
class NormalPrior(Prior):
    """N(0, I)."""

    diagonal_gaussian = True

    def distribution(self, encode: Encode) -> tfd.Distribution:
        return standard_normal(self.latent_dim)

    def sample(self, encode: Encode, n: Any, seed: tf.Tensor, temperature: Any = None) -> tf.Tensor:
        return tempered(super().sample(encode, n, seed), temperature)

    def from_noise(self, encode: Encode, eps: tf.Tensor, u: tf.Tensor) -> tf.Tensor:
        return eps

    def plain_log_prob(self, encode: Encode, z: tf.Tensor) -> tf.Tensor:
        return log_density(z, 1.0)


def standard_normal(size: int) -> tfd.MultivariateNormalDiag:
    return tfd.MultivariateNormalDiag(tf.zeros(size), tf.ones(size))
