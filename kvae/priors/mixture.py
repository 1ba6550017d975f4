"""Mixtures of diagonal Gaussians as priors: one with free components, and the VampPrior."""

import abc
import math
from typing import Any

import keras
import tensorflow as tf
from tensorflow_probability import distributions as tfd

from kvae.base import noise
from kvae.base.arguments import whole_number
from kvae.base.hierarchical import log_density
from kvae.base.parts import register
from kvae.base.special import softplus
from kvae.priors.base import Encode, Prior, tempered

MIN_SCALE = 1e-3


class GaussianMixture(tfd.MixtureSameFamily):
    """TFP's mixture, with a density that is one matrix product and forms no [..., M, J] array."""

    def __init__(self, logits: tf.Tensor, loc: tf.Tensor, scale: tf.Tensor) -> None:
        super().__init__(tfd.Categorical(logits), tfd.Independent(tfd.Normal(loc, scale), 1))
        self.logits = logits
        self.loc = loc
        self.scale = scale

    @classmethod
    def _parameter_properties(cls, dtype: tf.DType, num_classes: int | None = None) -> Any:
        """The parent's, which hold here too. TFP warns unless a subclass says so."""
        return tfd.MixtureSameFamily.parameter_properties(dtype, num_classes)

    def log_prob(self, value: tf.Tensor, name: str = "log_prob") -> tf.Tensor:
        # In float64, because the terms of the expanded square nearly cancel for a narrow component.
        z, loc, scale = (tf.cast(part, tf.float64) for part in (value, self.loc, self.scale))
        powers = tf.concat([z * z, z, tf.ones_like(z[..., :1])], -1)
        constant = tf.reduce_sum(tf.square(loc / scale), -1, keepdims=True)
        factors = tf.concat([1 / (scale * scale), -2 * loc / (scale * scale), constant], -1)
        squares = tf.cast(tf.tensordot(powers, factors, [[-1], [1]]), tf.float32)
        log_volumes = tf.reduce_sum(tf.math.log(math.sqrt(2 * math.pi) * self.scale), -1)
        return tf.reduce_logsumexp(tf.nn.log_softmax(self.logits) - log_volumes - squares / 2, -1)


class Mixture(Prior):
    def __init__(self, components: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.components = whole_number("components", components)

    @abc.abstractmethod
    def _parameters(self, encode: Encode) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
        """The components' logits [M], means [M, J] and scales [M, J]."""

    def distribution(self, encode: Encode) -> tfd.Distribution:
        return GaussianMixture(*self._parameters(encode))

    def sample(self, encode: Encode, n: Any, seed: tf.Tensor, temperature: Any = None) -> tf.Tensor:
        # TFP would draw from all M components for each z.
        logits, loc, scale = self._parameters(encode)
        chosen = noise.categorical(logits[None], n, noise.fold(seed, 0))[0]
        eps = tempered(noise.normal([n, self.latent_dim], seed), temperature)
        return tf.gather(loc, chosen) + tf.gather(scale, chosen) * eps

    def from_noise(self, encode: Encode, eps: tf.Tensor, u: tf.Tensor) -> tf.Tensor:
        logits, loc, scale = self._parameters(encode)
        chosen = tf.cast(noise.pick(logits, u), tf.int32)
        return tf.gather(loc, chosen) + tf.gather(scale, chosen) * eps

    def plain_log_prob(self, encode: Encode, z: tf.Tensor) -> tf.Tensor:
        logits, loc, scale = self._parameters(encode)
        each = log_density((z[..., None, :] - loc) / scale, scale)
        return tf.reduce_logsumexp(tf.nn.log_softmax(logits) + each, -1)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "components": self.components}


@register
class MixturePrior(Mixture):
    """A mixture of `components` diagonal Gaussians with learned weights, means and scales."""

    def __init__(self, components: int = 32, **kwargs: Any) -> None:
        super().__init__(components, **kwargs)

    def build(self, latent_dim: int, input_shape: Any) -> None:
        super().build(latent_dim, input_shape)
        shape = (self.components, latent_dim)
        self.logits = self.add_weight(shape[:1], "zeros", name="logits")
        self.loc = self.add_weight(shape, keras.initializers.RandomNormal(0, 0.5), name="loc")
        self.scale = self.add_weight(shape, "zeros", name="scale")

    def _parameters(self, encode: Encode) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
        logits, loc, scale = map(tf.convert_to_tensor, (self.logits, self.loc, self.scale))
        return logits, loc, softplus(scale) + MIN_SCALE


@register
class VampPrior(Mixture):
    """The even mixture of the encoder's Gaussians at `components` learned pseudo-inputs.

    From Tomczak and Welling (2018). The pseudo-inputs start as random examples. Each step
    encodes all of them, so it costs as much as that many more rows in the encoder.
    """

    def __init__(self, components: int = 100, **kwargs: Any) -> None:
        super().__init__(components, **kwargs)

    def build(self, latent_dim: int, input_shape: Any) -> None:
        super().build(latent_dim, input_shape)
        shape = (self.components, input_shape[-1])
        jitter = keras.initializers.RandomNormal(0, 0.05)
        self.pseudo_inputs = self.add_weight(shape, jitter, name="pseudo_inputs")
        self._jitter = self.pseudo_inputs.numpy()  # sets copies of one example apart

    def adapt(self, inputs: tf.Tensor) -> None:
        examples = tf.gather(inputs, tf.range(self.components) % len(inputs))
        self.pseudo_inputs.assign(examples + self._jitter)

    def _parameters(self, encode: Encode) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
        gaussians = encode(tf.convert_to_tensor(self.pseudo_inputs))
        return tf.zeros(self.components), gaussians.mean(), gaussians.stddev()
