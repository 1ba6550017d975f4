"""What priors over tokens share, and the uniform one that training sees."""

import abc
import math
from collections.abc import Sequence
from typing import Any

import tensorflow as tf
import tensorflow_probability as tfp
from tensorflow_probability import distributions as tfd

from kvae.base import noise
from kvae.base.codebook import Codebook
from kvae.base.parts import register
from kvae.priors.base import Encode, Prior


class OverTokens(Prior):
    """A prior that follows from two methods on tokens. A density is then a probability."""

    codebook: Codebook

    @abc.abstractmethod
    def log_probs(self, tokens: tf.Tensor) -> tf.Tensor:
        """Of each of `tokens` [K, B, T], given those before it."""

    @abc.abstractmethod
    def draw(self, u: tf.Tensor, temperature: tf.Tensor | None = None) -> tf.Tensor:
        """The tokens that uniform noise `u` [N, T + 1] picks."""

    def distribution(self, encode: Encode) -> tfd.Distribution:
        return TokenDistribution(self)

    def sample(
        self, encode: Encode | None, n: Any, seed: tf.Tensor, temperature: Any = None
    ) -> tf.Tensor:
        u = noise.uniform([n, self.codebook.count + 1], seed)
        return self.codebook.latents(self.draw(u, temperature))

    def from_noise(self, encode: Encode, eps: tf.Tensor, u: tf.Tensor) -> tf.Tensor:
        """LiteRT lacks the normal distribution function. This is within 2e-4 of it (Page 1977)."""
        eps = eps[:, : self.codebook.count]
        each = tf.sigmoid(eps * (1.5976 + 0.070566 * eps * eps))
        return self.codebook.latents(self.draw(tf.concat([each, u], 1)))

    def plain_log_prob(self, encode: Encode | None, z: tf.Tensor) -> tf.Tensor:
        return tf.reduce_sum(self.log_probs_of_latents(z), -1)

    def log_probs_of_latents(self, z: tf.Tensor) -> tf.Tensor:
        """[..., T], for z [..., J]."""
        count = self.codebook.count
        leading = tf.unstack(tf.shape(z))[:-1]
        tokens = self.codebook.tokens(tf.reshape(z, [-1, count * len(self.codebook.levels)]))
        rows = leading[-1] if leading else 1
        each = self.log_probs(tf.reshape(tokens, [math.prod(leading[:-1]), rows, count]))
        return tf.reshape(each, [*leading, count])


@register
class UniformTokens(OverTokens):
    """Every token is as likely as any other."""

    placeholder = (
        "Tokens have no prior to draw from yet. Call `fit_prior` on the training data first, which "
        "takes minutes. With exact=True, `sample` draws equally likely tokens, which look like "
        "noise."
    )

    def __init__(self, levels: Sequence[int], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.codebook = Codebook(tuple(levels), ())

    def build(self, latent_dim: int, input_shape: Any) -> None:
        self.latent_dim = latent_dim
        levels = self.codebook.levels
        self.codebook = Codebook(levels, (latent_dim // len(levels),))

    def log_probs(self, tokens: tf.Tensor) -> tf.Tensor:
        return tf.zeros_like(tokens, tf.float32) - math.log(self.codebook.size)

    def draw(self, u: tf.Tensor, temperature: tf.Tensor | None = None) -> tf.Tensor:
        return tf.minimum(tf.cast(u[:, :-1] * self.codebook.size, tf.int32), self.codebook.size - 1)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "levels": list(self.codebook.levels)}


class TokenDistribution(tfd.Distribution):
    """Over latents [J]. `log_prob` gives the probability of the tokens that are nearest to them."""

    def __init__(self, prior: OverTokens) -> None:
        self.prior = prior
        super().__init__(tf.float32, tfd.NOT_REPARAMETERIZED, False, True, name="Tokens")

    def _log_prob(self, z: tf.Tensor) -> tf.Tensor:
        return self.prior.plain_log_prob(None, z)

    def _sample_n(self, n: tf.Tensor, seed: tf.Tensor | int | None = None) -> tf.Tensor:
        return self.prior.sample(None, n, tfp.random.sanitize_seed(seed))

    def _batch_shape(self) -> tf.TensorShape:
        return tf.TensorShape([])

    def _batch_shape_tensor(self) -> tf.Tensor:
        return tf.constant([], tf.int32)

    def _event_shape(self) -> tf.TensorShape:
        return tf.TensorShape([self.prior.codebook.count * len(self.prior.codebook.levels)])

    def _event_shape_tensor(self) -> tf.Tensor:
        return tf.constant(self._event_shape())
