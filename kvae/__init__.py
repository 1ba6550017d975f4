"""Variational autoencoders on TensorFlow, Keras 3 and TensorFlow Probability."""

from kvae import (
    conditions,
    evaluation,
    likelihoods,
    networks,
    objectives,
    plots,
    posteriors,
    priors,
)
from kvae.loading import load
from kvae.model import VAE

__version__ = "0.1.0"
__all__ = [
    "VAE",
    "conditions",
    "evaluation",
    "likelihoods",
    "load",
    "networks",
    "objectives",
    "plots",
    "posteriors",
    "priors",
]
