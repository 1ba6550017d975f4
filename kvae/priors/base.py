"""The base class of priors."""

import abc
from collections.abc import Callable
from typing import Any, Protocol

import tensorflow as tf
from tensorflow_probability import distributions as tfd

from kvae.base.parts import Part

# The encoder's Gaussian, as a function of what its body sees.
Encode = Callable[[tf.Tensor], tfd.Distribution]
Features = Callable[[tf.Tensor], tf.Tensor]  # [B, C] of a condition y


class Conditioned(Protocol):
    """A prior for some rows, whose conditions it may depend on. `Prior` explains the methods."""

    def distribution(self, encode: Encode) -> tfd.Distribution: ...
    def sample(self, encode: Encode, n: tf.Tensor, seed: tf.Tensor) -> tf.Tensor: ...
    def tempered(
        self, encode: Encode, n: tf.Tensor, seed: tf.Tensor, heat: tf.Tensor
    ) -> tf.Tensor: ...
    def from_noise(self, encode: Encode, eps: tf.Tensor, u: tf.Tensor) -> tf.Tensor: ...
    def plain_log_prob(self, encode: Encode, z: tf.Tensor) -> tf.Tensor: ...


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

    def given(self, y: tf.Tensor | None, features: Features = tf.identity) -> Conditioned:
        """p(z|y), which for most priors is p(z)."""
        return self

    def sample(self, encode: Encode, n: Any, seed: tf.Tensor) -> tf.Tensor:
        """Draws z [n, J]."""
        # TFP cannot draw nothing.
        return self.distribution(encode).sample(tf.maximum(n, 1), seed=seed)[:n]

    def tempered(self, encode: Encode, n: Any, seed: tf.Tensor, heat: tf.Tensor) -> tf.Tensor:
        """`sample`, with `heat` times the spread. By default that is about the prior's mean."""
        mean = tf.reduce_mean(self.sample(encode, 4096, tf.constant([0, 0])), 0)
        return mean + heat * (self.sample(encode, n, seed) - mean)

    def from_noise(self, encode: Encode, eps: tf.Tensor, u: tf.Tensor) -> tf.Tensor:
        """`sample`, from normal `eps` [n, J] and uniform `u` [n, 1]. Some exports need it."""
        raise NotImplementedError(f"{type(self).__name__} does not define `from_noise`.")

    def plain_log_prob(self, encode: Encode, z: tf.Tensor) -> tf.Tensor:
        """log p(z). LiteRT cannot convert float64, and garbles TFP's own Gaussian density."""
        return self.distribution(encode).log_prob(z)
