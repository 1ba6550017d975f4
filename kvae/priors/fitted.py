"""The mixture that is fitted to the codes of continuous latents, after training."""

from typing import Any, Self

import keras
import numpy as np
import tensorflow as tf
from tensorflow_probability import distributions as tfd

from kvae.base import noise, spans
from kvae.base.hierarchical import log_density
from kvae.base.parts import register
from kvae.priors.base import ConditionalPrior, Encode, tempered


@register
class FittedMixture(ConditionalPrior):
    """Component m has the weight softmax(logits)[m], and draws loc[m] + scale_tril[m] eps.

    A condition with the features c adds (c, 1) times `slopes` [C + 1, M] to the logits.
    """

    @classmethod
    def from_parameters(
        cls, logits: np.ndarray, slopes: np.ndarray, loc: np.ndarray, scale_tril: np.ndarray
    ) -> Self:
        prior = cls(components=len(logits), condition_size=len(slopes) - 1)
        prior.build(loc.shape[1], None)
        scale_tril = scale_tril.astype("float32")
        inverse = np.linalg.inv(scale_tril.astype("float64"))  # LiteRT has no triangular solve
        prior.set_weights([logits, slopes, loc, scale_tril, inverse])
        return prior

    def build(self, latent_dim: int, input_shape: Any) -> None:
        super().build(latent_dim, input_shape)
        self.logits = self._fixed("logits", self.components)
        self.slopes = self._fixed("slopes", self.condition_size + 1, self.components)
        self.loc = self._fixed("loc", self.components, latent_dim)
        self.scale_tril = self._fixed("scale_tril", self.components, latent_dim, latent_dim)
        self.inverse_tril = self._fixed("inverse_tril", self.components, latent_dim, latent_dim)

    def _fixed(self, name: str, *shape: int) -> keras.Variable:
        return self.add_weight(shape, "zeros", trainable=False, autocast=False, name=name)

    def distribution(self, encode: Encode) -> tfd.Distribution:
        components = tfd.MultivariateNormalTriL(self.loc.value, self.scale_tril.value)
        mixture = _Mixture(tfd.Categorical(self._logits()), components)
        mixture.source = self
        return mixture

    def sample(self, encode: Encode, n: Any, seed: tf.Tensor, temperature: Any = None) -> tf.Tensor:
        def chunk(eps: tf.Tensor, u: tf.Tensor, y: tf.Tensor | None) -> tf.Tensor:
            return self.given(y, self.features).from_noise(encode, eps, u)

        eps = tempered(noise.normal([n, self.latent_dim], seed), temperature)
        u = noise.uniform([n, 1], noise.fold(seed, 0))
        return spans.over_rows(chunk, 1024, tf.TensorSpec((None, self.latent_dim)), eps, u, self.y)

    def from_noise(self, encode: Encode, eps: tf.Tensor, u: tf.Tensor) -> tf.Tensor:
        chosen = tf.cast(noise.pick(self._logits(), u), tf.int32)
        each = self.loc + _times(self.scale_tril, eps)
        return tf.reduce_sum(tf.one_hot(chosen, self.components)[..., None] * each, 1)

    def plain_log_prob(self, encode: Encode | None, z: tf.Tensor) -> tf.Tensor:
        offsets = tf.reduce_sum(self.inverse_tril * self.loc[:, None], -1)
        eps = _times(self.inverse_tril, tf.reshape(z, [-1, self.latent_dim])) - offsets
        each = log_density(eps, tf.linalg.diag_part(self.scale_tril.value))
        each = tf.reshape(each, tf.concat([tf.shape(z)[:-1], [self.components]], 0))
        each.set_shape([*z.shape[:-1], self.components])
        return tf.reduce_logsumexp(tf.nn.log_softmax(self._logits()) + each, -1)

    def _logits(self) -> tf.Tensor:
        """[B, M], or [M] without a condition."""
        if self.y is None:
            return tf.convert_to_tensor(self.logits)
        return self.logits + self.slopes[-1] + self.features(self.y) @ self.slopes[:-1]


class _Mixture(tfd.MixtureSameFamily):
    """TFP's mixture, with one matrix product in place of a triangular solve for each z."""

    source: FittedMixture | None = None  # which a copy by TFP lacks

    def log_prob(self, value: tf.Tensor, name: str = "log_prob") -> tf.Tensor:
        if self.source is None:
            return super().log_prob(value, name)
        return self.source.plain_log_prob(None, tf.cast(value, tf.float32))


def _times(matrices: keras.Variable, vectors: tf.Tensor) -> tf.Tensor:
    """Each of `matrices` [M, J, J] times each of `vectors` [N, J], as [N, M, J]."""
    count, size, _ = matrices.shape
    products = tf.matmul(vectors, tf.reshape(matrices, [-1, size]), transpose_b=True)
    return tf.reshape(products, [-1, count, size])
