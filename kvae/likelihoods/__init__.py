"""Likelihoods: the distribution p(x|z) that the decoder returns."""

from kvae.likelihoods.base import Likelihood
from kvae.likelihoods.bernoulli import Bernoulli
from kvae.likelihoods.gaussian import Gaussian

NAMED: dict[str, type[Likelihood]] = {
    "gaussian": Gaussian,
    "bernoulli": Bernoulli,
}

__all__ = ["Bernoulli", "Gaussian", "Likelihood"]
