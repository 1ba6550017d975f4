"""Variational autoencoders on TensorFlow, Keras 3 and TensorFlow Probability."""

from kvae import (
    conditions,
    evaluation,
    latents,
    likelihoods,
    networks,
    objectives,
    penalties,
    plots,
    posteriors,
    priors,
    scores,
)
from kvae.base import noise as noise  # for objectives of your own
from kvae.loading import from_pretrained, load
from kvae.model import VAE

__version__ = "0.4.0"
__all__ = [
    "VAE",
    "conditions",
    "evaluation",
    "from_pretrained",
    "latents",
    "likelihoods",
    "load",
    "networks",
    "objectives",
    "penalties",
    "plots",
    "posteriors",
    "priors",
    "scores",
]
