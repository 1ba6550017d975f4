"""A normalising flow as the prior."""

from typing import Any

from tensorflow_probability import distributions as tfd

from kvae.flows import Flow
from kvae.parts import register
from kvae.priors.base import Encode, Prior
from kvae.priors.normal import standard_normal


@register
class FlowPrior(Flow, Prior):
    """N(0, I) pushed through a learned flow of `couplings` layers, each `width` wide."""

    def build(self, latent_dim: int, input_shape: Any) -> None:
        Prior.build(self, latent_dim, input_shape)
        self._build_couplings(latent_dim, 0)

    def distribution(self, encode: Encode) -> tfd.Distribution:
        return tfd.TransformedDistribution(standard_normal(self.latent_dim), self.bijector())
