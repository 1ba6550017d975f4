"""p(x|z)."""

import math
from typing import Any

import keras
import tensorflow as tf
from tensorflow_probability import distributions as tfd

from kvae.batch import Batch
from kvae.likelihoods.base import Likelihood, Params
from kvae.networks.base import Network
from kvae.networks.conv import ConvDecoder


class Decoder(Network):
    """Maps z [B, latent_dim] to p(x|z), with batch shape [B] and event shape [D]."""

    def __init__(self, body: keras.Layer, likelihood: Likelihood) -> None:
        super().__init__(body, likelihood, name="decoder")

    def build(self, input_shape: Any) -> None:
        self.latent_dim: int = input_shape[-1]
        self.data_shape = self.likelihood.data_shape
        if isinstance(self.body, ConvDecoder) and not self.body.built:
            self.body.image_shape = self.data_shape
        hidden = self._build_body((self.latent_dim,))
        # A body that ends in a map of the data's own layout, as a convolutional one does, gets
        # heads that are shared between the positions.
        shared = hidden[:-1] in (self.data_shape, self.data_shape[:-1])
        self.positions = math.prod(hidden[:-1]) if shared else 1
        self.width = math.prod(hidden) // self.positions
        self.head_sizes = tuple(self.likelihood.heads().items())
        self._build_heads(self.width, {name: n // self.positions for name, n in self.head_sizes})

    def call(self, z: tf.Tensor, training: bool = False) -> tfd.Distribution:
        return self.likelihood.distribution(self.params(z, training))

    def params(self, z: tf.Tensor, training: bool = False) -> Params:
        """The heads' outputs, each [..., size], for z [..., J]."""
        z = tf.cast(z, tf.float32)
        if z.shape.rank < 2 or z.shape[-1] != self.latent_dim:
            raise ValueError(
                f"Expected latents of shape (rows, {self.latent_dim}). Received: shape {z.shape}"
            )
        hidden = self.body(tf.reshape(z, [-1, self.latent_dim]), training=training)
        hidden = tf.reshape(tf.cast(hidden, tf.float32), [-1, self.width])
        leading = tf.unstack(tf.shape(z))[:-1]
        return {
            name: tf.reshape(head(hidden), [*leading, size])
            for (name, size), head in zip(self.head_sizes, self.heads, strict=True)
        }

    def log_likelihood(self, batch: Batch, z: tf.Tensor, training: bool = False) -> tf.Tensor:
        """log p(x|z) [K, B], for z [K, B, J]."""
        return tf.reduce_sum(self.likelihood.log_prob(self.params(z, training), batch.x), -1)

    def shaped(self, x: tf.Tensor) -> tf.Tensor:
        """[B, D] in the shape of the data."""
        return tf.reshape(x, [tf.shape(x)[0], *self.data_shape])

    def predict_step(self, data: Any) -> tf.Tensor:
        """`predict` can only return tensors, so it gives the means."""
        return self.likelihood.mean(self.params(keras.utils.unpack_x_y_sample_weight(data)[0]))

    def compute_output_shape(self, input_shape: Any) -> tuple[Any, int]:
        return input_shape[0], math.prod(self.data_shape)
