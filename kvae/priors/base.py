"""The base class of priors."""

import abc
from collections.abc import Callable
from typing import Any

import tensorflow as tf
from tensorflow_probability import distributions as tfd

from kvae.base.parts import Part

# The encoder's Gaussian, as a function of what its body sees.
Encode = Callable[[tf.Tensor], tfd.Distribution]


class Prior(Part, abc.ABC):
    """p(z). A subclass adds its weights in `build` and defines `distribution`."""

    def build(self, latent_dim: int, input_shape: Any) -> None:
        """Optional: adds the weights. `input_shape` is that of the encoder's body."""
        self.latent_dim = latent_dim

    def adapt(self, inputs: tf.Tensor) -> None:
        """May set the first weights from `inputs`, random examples as the body sees them."""

    @abc.abstractmethod
    def distribution(self, encode: Encode) -> tfd.Distribution:
        """The prior, with event shape [J] and no batch shape.

        `encode` maps inputs to the encoder's Gaussian. Only a prior such as "vamp" needs it.
        """

    def sample(self, encode: Encode, n: Any, seed: tf.Tensor, temperature: Any = None) -> tf.Tensor:
        """Draws z [n, J]. A `temperature` multiplies the spread, by default about the mean."""
        z = self.distribution(encode).sample(tf.maximum(n, 1), seed=seed)[:n]  # TFP cannot draw 0
        if temperature is None:
            return z
        mean = tf.reduce_mean(self.distribution(encode).sample(4096, seed=tf.constant([0, 0])), 0)
        return mean + temperature * (z - mean)

    def from_noise(self, encode: Encode, eps: tf.Tensor, u: tf.Tensor) -> tf.Tensor:
        """`sample`, from normal `eps` [n, J] and uniform `u` [n, 1]. Some exports need it."""
        raise NotImplementedError(f"{type(self).__name__} does not define `from_noise`.")

    def plain_log_prob(self, encode: Encode, z: tf.Tensor) -> tf.Tensor:
        """log p(z). LiteRT cannot convert float64, and garbles TFP's own Gaussian density."""
        return self.distribution(encode).log_prob(z)


def tempered(eps: tf.Tensor, temperature: tf.Tensor | None) -> tf.Tensor:
    return eps if temperature is None else temperature * eps
