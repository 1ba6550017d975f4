"""p(x|z)."""

import math
from typing import Any

import keras
import tensorflow as tf
from tensorflow_probability import distributions as tfd

from kvae.batch import Batch
from kvae.conditions import Condition
from kvae.likelihoods import Columns
from kvae.likelihoods.base import Likelihood, Params
from kvae.networks.base import Network
from kvae.networks.conv import ConvDecoder


class Decoder(Network):
    """Maps z [B, latent_dim] to p(x|z), with batch shape [B] and event shape [D]."""

    def __init__(
        self, body: keras.Layer, likelihood: Likelihood, condition: Condition | None
    ) -> None:
        super().__init__(body, likelihood, condition, name="decoder")

    def build(self, input_shape: Any) -> None:
        self.latent_dim: int = input_shape[-1]
        self.data_shape = self.likelihood.data_shape
        if isinstance(self.body, ConvDecoder) and not self.body.built:
            self.body.image_shape = self.data_shape
        hidden = self._build_body((self.latent_dim + self._condition_size,))
        # A body that ends in a map of the data's own layout, as a convolutional one does, gets
        # heads that are shared between the positions.
        shared = hidden[:-1] in (self.data_shape, self.data_shape[:-1])
        shared &= not isinstance(self.likelihood, Columns)
        self.positions = math.prod(hidden[:-1]) if shared else 1
        self.width = math.prod(hidden) // self.positions
        self.head_sizes = tuple(self.likelihood.heads().items())
        self._build_heads(self.width, {name: n // self.positions for name, n in self.head_sizes})

    def call(
        self, z: tf.Tensor, condition: tf.Tensor | None = None, training: bool = False
    ) -> tfd.Distribution:
        params = self.params(z, self.condition_features(condition), training)
        return self.likelihood.distribution(params)

    def params(
        self, z: tf.Tensor, condition: tf.Tensor | None = None, training: bool = False
    ) -> Params:
        """The heads' outputs, each [..., B, size], for z [..., B, J] and a condition [B, C]."""
        z = tf.cast(z, tf.float32)
        if z.shape.rank < 2 or z.shape[-1] != self.latent_dim:
            raise ValueError(
                f"Expected latents of shape (rows, {self.latent_dim}). Received: shape {z.shape}"
            )
        if condition is not None:
            z = tf.concat([z, condition + tf.zeros_like(z[..., :1])], -1)
        hidden = self.body(tf.reshape(z, [-1, z.shape[-1]]), training=training)
        hidden = tf.reshape(tf.cast(hidden, tf.float32), [-1, self.width])
        leading = tf.unstack(tf.shape(z))[:-1]
        return {
            name: tf.reshape(head(hidden), [*leading, size])
            for (name, size), head in zip(self.head_sizes, self.heads, strict=True)
        }

    def log_likelihood(self, batch: Batch, z: tf.Tensor, training: bool = False) -> tf.Tensor:
        """log p(x|z) [K, B], for z [K, B, J]."""
        return self.observed_log_prob(self.params(z, batch.condition, training), batch)

    def observed_log_prob(self, params: Params, batch: Batch) -> tf.Tensor:
        """The sum of log p(x|z) over the features that are not missing."""
        log_prob = self.likelihood.log_prob(params, batch.x)
        return tf.reduce_sum(
            log_prob if batch.mask is None else tf.where(batch.mask, log_prob, 0.0), -1
        )

    def shaped(self, x: tf.Tensor) -> tf.Tensor:
        """[B, D] in the shape of the data."""
        return tf.reshape(x, [tf.shape(x)[0], *self.data_shape])

    def predict_step(self, data: Any) -> tf.Tensor:
        """`predict` can only return tensors, so it gives the means."""
        z, y, _ = keras.utils.unpack_x_y_sample_weight(data)
        return self.likelihood.mean(self.params(z, self.condition_features(y)))

    def compute_output_shape(self, input_shape: Any) -> tuple[Any, int]:
        return input_shape[0], math.prod(self.data_shape)
