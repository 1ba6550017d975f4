"""The base class of priors."""

import abc
from collections.abc import Callable
from typing import Any

import tensorflow as tf
from tensorflow_probability import distributions as tfd

from kvae.parts import Part

# The encoder's Gaussian, as a function of what its body sees.
Encode = Callable[[tf.Tensor], tfd.Distribution]


class Prior(Part, abc.ABC):
    """p(z). A subclass adds its weights in `build` and defines `distribution`."""

    def build(self, latent_dim: int, input_shape: Any) -> None:
        """`input_shape` is the shape of a batch as the encoder's body sees it."""
        self.latent_dim = latent_dim

    def adapt(self, inputs: tf.Tensor) -> None:
        """May set the first weights from `inputs`, random examples as the body sees them."""

    @abc.abstractmethod
    def distribution(self, encode: Encode) -> tfd.Distribution:
        """The prior, with event shape [J] and no batch shape."""

    def sample(self, encode: Encode, n: Any, seed: tf.Tensor) -> tf.Tensor:
        """Draws z [n, J]."""
        # TFP cannot draw nothing.
        return self.distribution(encode).sample(tf.maximum(n, 1), seed=seed)[:n]
