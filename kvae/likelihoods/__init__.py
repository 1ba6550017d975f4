"""Likelihoods: the distribution p(x|z) that the decoder returns."""

from kvae.likelihoods.base import Likelihood
from kvae.likelihoods.bernoulli import Bernoulli
from kvae.likelihoods.gaussian import Gaussian
from kvae.likelihoods.logistic import DiscretisedLogistic

NAMED: dict[str, type[Likelihood]] = {
    "gaussian": Gaussian,
    "bernoulli": Bernoulli,
    "logistic": DiscretisedLogistic,
}

__all__ = ["Bernoulli", "DiscretisedLogistic", "Gaussian", "Likelihood"]
