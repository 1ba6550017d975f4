"""A normalising flow as the prior."""

from typing import Any

import tensorflow as tf
from tensorflow_probability import distributions as tfd

from kvae.base import spans
from kvae.base.flows import Flow
from kvae.base.hierarchical import log_density
from kvae.base.parts import register
from kvae.priors.base import Encode, Prior, tempered
from kvae.priors.normal import standard_normal


@register
class FlowPrior(Flow, Prior):
    """N(0, I) pushed through a learned flow of `couplings` layers, each `width` wide."""

    def build(self, latent_dim: int, input_shape: Any) -> None:
        Prior.build(self, latent_dim, input_shape)
        self._build_couplings(latent_dim, 0)

    def distribution(self, encode: Encode) -> tfd.Distribution:
        return tfd.TransformedDistribution(standard_normal(self.latent_dim), self.bijector())

    def sample(self, encode: Encode, n: Any, seed: tf.Tensor, temperature: Any = None) -> tf.Tensor:
        base = standard_normal(self.latent_dim).sample(tf.maximum(n, 1), seed=seed)[:n]
        spec = tf.TensorSpec((None, self.latent_dim))
        return spans.over_rows(self.bijector().forward, 1024, spec, tempered(base, temperature))

    def from_noise(self, encode: Encode, eps: tf.Tensor, u: tf.Tensor) -> tf.Tensor:
        return self.bijector().forward(eps)

    def plain_log_prob(self, encode: Encode, z: tf.Tensor) -> tf.Tensor:
        flow = self.bijector()
        return log_density(flow.inverse(z), 1.0) + flow.inverse_log_det_jacobian(z, 1)
