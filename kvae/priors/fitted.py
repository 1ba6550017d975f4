"""The prior that `VAE.fit_prior` makes: a mixture of Gaussians with full covariances."""

from collections.abc import Mapping
from typing import Any, Self

import keras
import numpy as np
import tensorflow as tf
from tensorflow_probability import distributions as tfd

from kvae.base import noise, spans
from kvae.base.mixtures import Gaussians
from kvae.base.stepwise import log_density
from kvae.priors.base import Encode, Prior


class FittedPrior(Prior):
    """Component m has the weight softmax(logits)[m], and draws loc[m] + scale_tril[m] eps.

    Nothing trains it. It is no weight of its model, whose files hold its `arrays` on the side.
    """

    ARRAYS = ("logits", "loc", "scale_tril")  # part of the saved formats

    def __init__(self, logits: np.ndarray, loc: np.ndarray, scale_tril: np.ndarray) -> None:
        super().__init__(name="fitted_prior")
        self.components, self.latent_dim = loc.shape
        self.logits, self.loc, self.scale_tril = map(self._constant, (logits, loc, scale_tril))
        # LiteRT has no triangular solve.
        self.inverse_tril = self._constant(np.linalg.inv(self.scale_tril.numpy().astype("float64")))
        self.built = True

    @classmethod
    def of(cls, gaussians: Gaussians) -> Self:
        log_weights, means, covariances = gaussians
        return cls(log_weights, means, np.linalg.cholesky(covariances))

    @property
    def arrays(self) -> Mapping[str, np.ndarray]:
        """The constructor's arguments."""
        return {name: getattr(self, name).numpy() for name in self.ARRAYS}

    def _constant(self, value: np.ndarray) -> keras.Variable:
        return keras.Variable(value, dtype="float32", trainable=False, autocast=False)

    def distribution(self, encode: Encode) -> tfd.Distribution:
        components = tfd.MultivariateNormalTriL(self.loc.value, self.scale_tril.value)
        mixture = _Mixture(tfd.Categorical(self.logits.value), components)
        mixture.prior = self
        return mixture

    def gain_over(self, prior: tfd.Distribution, q: tfd.Distribution, seed: tf.Tensor) -> tf.Tensor:
        """What it adds to each row's ELBO in place of `prior`, from one draw of q."""
        z, _ = noise.draw(q, 1, seed)
        return (self.plain_log_prob(None, z) - prior.log_prob(z))[0]

    def sample(self, encode: Encode, n: Any, seed: tf.Tensor) -> tf.Tensor:
        return self.tempered(encode, n, seed, 1.0)

    def tempered(self, encode: Encode, n: Any, seed: tf.Tensor, heat: tf.Tensor) -> tf.Tensor:
        eps = heat * noise.normal([n, self.latent_dim], seed)
        u, spec = noise.uniform([n, 1], noise.fold(seed, 0)), tf.TensorSpec((None, self.latent_dim))
        return spans.over_rows(lambda *own: self.from_noise(encode, *own), 1024, spec, eps, u)

    def from_noise(self, encode: Encode, eps: tf.Tensor, u: tf.Tensor) -> tf.Tensor:
        chosen = tf.cast(noise.pick(self.logits.value, u), tf.int32)
        each = self.loc.value + self._times(self.scale_tril, eps)
        return tf.reduce_sum(tf.one_hot(chosen, self.components)[..., None] * each, 1)

    def plain_log_prob(self, encode: Encode | None, z: tf.Tensor) -> tf.Tensor:
        offsets = tf.reduce_sum(self.inverse_tril.value * self.loc.value[:, None], -1)
        eps = self._times(self.inverse_tril, tf.reshape(z, [-1, self.latent_dim])) - offsets
        each = log_density(eps, tf.linalg.diag_part(self.scale_tril.value))
        total = tf.reduce_logsumexp(tf.nn.log_softmax(self.logits.value) + each, -1)
        total = tf.reshape(total, tf.shape(z)[:-1])
        total.set_shape(z.shape[:-1])
        return total

    def _times(self, matrices: keras.Variable, vectors: tf.Tensor) -> tf.Tensor:
        """Each of `matrices` [M, J, J] times each of `vectors` [N, J], as [N, M, J]."""
        stacked = tf.reshape(matrices.value, [-1, self.latent_dim])
        products = tf.matmul(vectors, stacked, transpose_b=True)
        return tf.reshape(products, [-1, self.components, self.latent_dim])


class _Mixture(tfd.MixtureSameFamily):
    """TFP's mixture, with one matrix product in place of a triangular solve for each z."""

    prior: FittedPrior | None = None  # which a copy by TFP lacks

    def log_prob(self, value: tf.Tensor, name: str = "log_prob") -> tf.Tensor:
        if self.prior is None:
            return super().log_prob(value, name)
        return self.prior.plain_log_prob(None, tf.cast(value, tf.float32))
