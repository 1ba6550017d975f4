"""The base class of priors."""

import abc
from collections.abc import Callable
from typing import Any, Self

import tensorflow as tf
from tensorflow_probability import distributions as tfd

from kvae.base.parts import Part
from kvae.conditions import Condition

# The encoder's Gaussian, as a function of what its body sees.
Encode = Callable[[tf.Tensor], tfd.Distribution]
# A condition's features [B, C], as a function of y.
Features = Callable[[tf.Tensor], tf.Tensor]


class Prior(Part, abc.ABC):
    """p(z). A subclass adds its weights in `build` and defines `distribution`.

    Its config and its weights are all that a file needs of it, whether it learns in `fit` or after.
    """

    placeholder: str | None = None  # why `sample` refuses to draw from it, if it only stands in
    has_density = True  # without which it serves `sample` alone
    # If it draws a grid of latents whole, and not a place at a time: the size of the pictures.
    picture_sides: tuple[int, ...] | None = None
    condition: Condition | None = None  # one that it reads, and the networks do not

    def build(self, latent_dim: int, input_shape: Any) -> None:
        """Optional: adds the weights. `input_shape` is that of the encoder's body."""
        self.latent_dim = latent_dim

    def adapt(self, inputs: tf.Tensor) -> None:
        """May set the first weights from `inputs`, random examples as the body sees them."""

    def given(self, y: tf.Tensor | None, features: Features = tf.identity) -> Self:
        """p(z|y) for each row of `y`. By default that is p(z)."""
        return self

    def _view(self, **changed: Any) -> Self:
        """A prior with the same weights, and some other attributes."""
        view = object.__new__(type(self))  # `copy.copy` would save and load a Keras layer
        vars(view).update(vars(self), **changed)
        return view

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


class ConditionalPrior(Prior):
    """A prior whose methods read `y`, and its `condition_size` features. Without `y` it is p(z)."""

    y: tf.Tensor | None = None
    features: Features = staticmethod(tf.identity)

    def __init__(self, components: int, condition_size: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.components = components
        self.condition_size = condition_size

    def given(self, y: tf.Tensor | None, features: Features = tf.identity) -> Self:
        return self._view(y=y, features=features)

    def get_config(self) -> dict[str, Any]:
        sizes = {"components": self.components, "condition_size": self.condition_size}
        return super().get_config() | sizes


def tempered(eps: tf.Tensor, temperature: tf.Tensor | None) -> tf.Tensor:
    return eps if temperature is None else temperature * eps
