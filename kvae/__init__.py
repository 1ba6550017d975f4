"""Variational autoencoders on TensorFlow, Keras 3 and TensorFlow Probability."""

from kvae import likelihoods, networks, objectives, plots, priors
from kvae.model import VAE

__version__ = "0.1.0"
__all__ = ["VAE", "likelihoods", "networks", "objectives", "plots", "priors"]
