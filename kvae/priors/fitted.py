"""The priors that `VAE.fit_prior` makes, and the one for continuous latents."""

import abc
import copy
from typing import Any, Self

import keras
import numpy as np
import tensorflow as tf
from tensorflow_probability import distributions as tfd

from kvae.base import noise, spans
from kvae.base.hierarchical import log_density
from kvae.priors.base import Encode, tempered


class FittedPrior(abc.ABC):
    """It has the methods of a `Prior`, but it is no layer, so `fit` does not train it.

    Files hold its `arrays` under the names `ARRAYS`, and its constructor takes them.
    """

    ARRAYS: tuple[str, ...]
    arrays: list[keras.Variable]
    variables: list[keras.Variable]  # which its graphs read
    diagonal_gaussian = False
    y: tf.Tensor | None = None
    _features: Any = None

    def given(self, y: tf.Tensor | None, features: Any = tf.identity) -> Self:
        """p(z|y) for each row of `y`, whose `features` are [B, C]. Without `y` it is p(z)."""
        conditioned = copy.copy(self)
        conditioned.y, conditioned._features = y, features
        return conditioned

    @abc.abstractmethod
    def distribution(self, encode: Encode) -> tfd.Distribution: ...

    @abc.abstractmethod
    def sample(
        self, encode: Encode, n: Any, seed: tf.Tensor, temperature: Any = None
    ) -> tf.Tensor: ...

    @abc.abstractmethod
    def from_noise(self, encode: Encode, eps: tf.Tensor, u: tf.Tensor) -> tf.Tensor: ...

    @abc.abstractmethod
    def plain_log_prob(self, encode: Encode | None, z: tf.Tensor) -> tf.Tensor: ...


class FittedMixture(FittedPrior):
    """Component m has the weight softmax(logits)[m], and draws loc[m] + scale_tril[m] eps.

    A condition with the features c adds (c, 1) times `slopes` [C + 1, M] to the logits.
    """

    ARRAYS = ("logits", "slopes", "loc", "scale_tril")

    def __init__(self, *arrays: np.ndarray) -> None:
        logits, slopes, loc, scale_tril = (array.astype("float32") for array in arrays)
        self.components, self.latent_dim = loc.shape
        inverse = np.linalg.inv(scale_tril.astype("float64"))  # LiteRT has no triangular solve
        values = logits, slopes, loc, scale_tril, inverse
        self.variables = [keras.Variable(v, dtype="float32", trainable=False) for v in values]
        self.arrays = self.variables[:4]
        tensors = (variable.value for variable in self.variables)
        self.logits, self.slopes, self.loc, self.scale_tril, self.inverse_tril = tensors

    def distribution(self, encode: Encode) -> tfd.Distribution:
        components = tfd.MultivariateNormalTriL(self.loc, self.scale_tril)
        mixture = _Mixture(tfd.Categorical(self._logits()), components)
        mixture.source = self
        return mixture

    def sample(self, encode: Encode, n: Any, seed: tf.Tensor, temperature: Any = None) -> tf.Tensor:
        def chunk(eps: tf.Tensor, u: tf.Tensor, y: tf.Tensor | None) -> tf.Tensor:
            return self.given(y, self._features).from_noise(encode, eps, u)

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
        each = log_density(eps, tf.linalg.diag_part(self.scale_tril))
        each = tf.reshape(each, tf.concat([tf.shape(z)[:-1], [self.components]], 0))
        each.set_shape([*z.shape[:-1], self.components])
        return tf.reduce_logsumexp(tf.nn.log_softmax(self._logits()) + each, -1)

    def _logits(self) -> tf.Tensor:
        """[B, M], or [M] without a condition."""
        if self.y is None:
            return tf.convert_to_tensor(self.logits)
        return self.logits + self.slopes[-1] + self._features(self.y) @ self.slopes[:-1]


class _Mixture(tfd.MixtureSameFamily):
    """TFP's mixture, with one matrix product in place of a triangular solve for each z."""

    source: FittedMixture | None = None  # which a copy by TFP lacks

    def log_prob(self, value: tf.Tensor, name: str = "log_prob") -> tf.Tensor:
        if self.source is None:
            return super().log_prob(value, name)
        return self.source.plain_log_prob(None, tf.cast(value, tf.float32))


def _times(matrices: tf.Variable, vectors: tf.Tensor) -> tf.Tensor:
    """Each of `matrices` [M, J, J] times each of `vectors` [N, J], as [N, M, J]."""
    count, size, _ = matrices.shape
    products = tf.matmul(vectors, tf.reshape(matrices, [-1, size]), transpose_b=True)
    return tf.reshape(products, [-1, count, size])
