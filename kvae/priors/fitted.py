"""The prior that `VAE.fit_prior` makes: a mixture of Gaussians with full covariances."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from tensorflow_probability import distributions as tfd

from kvae.base import noise, spans
from kvae.base.hierarchical import log_density
from kvae.priors.base import Encode, Prior, tempered

Features = Callable[[tf.Tensor], tf.Tensor]  # [B, C] of a condition y


class FittedPrior(Prior):
    """Component m has the weight softmax(logits)[m], and draws loc[m] + scale_tril[m] eps.

    A condition with the features c adds (c, 1) times `slopes` [C + 1, M] to the logits. Nothing
    trains it. It is no weight of its model, whose files hold its `arrays` on the side.
    """

    ARRAYS = ("logits", "slopes", "loc", "scale_tril")  # part of the saved formats

    def __init__(
        self, logits: np.ndarray, slopes: np.ndarray, loc: np.ndarray, scale_tril: np.ndarray
    ) -> None:
        super().__init__(name="fitted_prior")
        self.components, self.latent_dim = loc.shape
        arrays = map(_constant, (logits, slopes, loc, scale_tril))
        self.logits, self.slopes, self.loc, self.scale_tril = arrays
        # LiteRT has no triangular solve.
        self.inverse_tril = _constant(np.linalg.inv(self.scale_tril.numpy().astype("float64")))
        self.built = True

    @property
    def arrays(self) -> Mapping[str, np.ndarray]:
        """The constructor's arguments."""
        return {name: getattr(self, name).numpy() for name in self.ARRAYS}

    def distribution(self, encode: Encode) -> tfd.Distribution:
        return self.given(None).distribution(encode)

    def given(self, y: tf.Tensor | None, features: Features = tf.identity) -> "ConditionedMixture":
        return ConditionedMixture(self, y, features)


@dataclasses.dataclass(frozen=True)
class ConditionedMixture:
    """p(z|y) for each row of `y` or, without it, p(z). It has the methods of a `Prior`."""

    prior: FittedPrior
    y: tf.Tensor | None
    features: Features

    def distribution(self, encode: Encode) -> tfd.Distribution:
        components = tfd.MultivariateNormalTriL(self.prior.loc.value, self.prior.scale_tril.value)
        mixture = _Mixture(tfd.Categorical(self._logits()), components)
        mixture.source = self
        return mixture

    def sample(self, encode: Encode, n: Any, seed: tf.Tensor, temperature: Any = None) -> tf.Tensor:
        def chunk(eps: tf.Tensor, u: tf.Tensor, y: tf.Tensor | None) -> tf.Tensor:
            return self.prior.given(y, self.features).from_noise(encode, eps, u)

        size = self.prior.latent_dim
        eps = tempered(noise.normal([n, size], seed), temperature)
        u = noise.uniform([n, 1], noise.fold(seed, 0))
        return spans.over_rows(chunk, 1024, tf.TensorSpec((None, size)), eps, u, self.y)

    def from_noise(self, encode: Encode, eps: tf.Tensor, u: tf.Tensor) -> tf.Tensor:
        chosen = tf.cast(noise.pick(self._logits(), u), tf.int32)
        each = self.prior.loc.value + _times(self.prior.scale_tril, eps)
        return tf.reduce_sum(tf.one_hot(chosen, self.prior.components)[..., None] * each, 1)

    def plain_log_prob(self, encode: Encode | None, z: tf.Tensor) -> tf.Tensor:
        prior = self.prior
        offsets = tf.reduce_sum(prior.inverse_tril.value * prior.loc.value[:, None], -1)
        eps = _times(prior.inverse_tril, tf.reshape(z, [-1, prior.latent_dim])) - offsets
        each = log_density(eps, tf.linalg.diag_part(prior.scale_tril.value))
        each = tf.reshape(each, tf.concat([tf.shape(z)[:-1], [prior.components]], 0))
        each.set_shape([*z.shape[:-1], prior.components])
        return tf.reduce_logsumexp(tf.nn.log_softmax(self._logits()) + each, -1)

    def _logits(self) -> tf.Tensor:
        """[B, M], or [M] without a condition."""
        logits, slopes = self.prior.logits.value, self.prior.slopes.value
        if self.y is None:
            return tf.convert_to_tensor(logits)
        return logits + slopes[-1] + self.features(self.y) @ slopes[:-1]


class _Mixture(tfd.MixtureSameFamily):
    """TFP's mixture, with one matrix product in place of a triangular solve for each z."""

    source: ConditionedMixture | None = None  # which a copy by TFP lacks

    def log_prob(self, value: tf.Tensor, name: str = "log_prob") -> tf.Tensor:
        if self.source is None:
            return super().log_prob(value, name)
        return self.source.plain_log_prob(None, tf.cast(value, tf.float32))


def _constant(value: np.ndarray) -> keras.Variable:
    return keras.Variable(value, dtype="float32", trainable=False, autocast=False)


def _times(matrices: keras.Variable, vectors: tf.Tensor) -> tf.Tensor:
    """Each of `matrices` [M, J, J] times each of `vectors` [N, J], as [N, M, J]."""
    count, size, _ = matrices.shape
    products = tf.matmul(vectors, tf.reshape(matrices.value, [-1, size]), transpose_b=True)
    return tf.reshape(products, [-1, count, size])
