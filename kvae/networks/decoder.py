"""p(x|z)."""

import math
from typing import Any

import keras
import tensorflow as tf
from tensorflow_probability import distributions as tfd

from kvae.base.batch import Batch
from kvae.base.input_facts import InputFacts
from kvae.base.parts import register
from kvae.conditions import Condition
from kvae.likelihoods import Columns
from kvae.likelihoods.base import Likelihood, Params
from kvae.networks.base import SMALL_GAIN, Network
from kvae.networks.conv import ConvDecoder
from kvae.networks.dials import Dials


@register
class Decoder(Network):
    """Maps z [B, latent_dim] to p(x|z), with batch shape [B] and event shape [D]."""

    dials: Dials | None = None

    def __init__(
        self, body: keras.Layer, likelihood: Likelihood, condition: Condition | None
    ) -> None:
        super().__init__(body, likelihood, condition, name="decoder")

    @property
    def _facts(self) -> InputFacts:
        return super()._facts.for_latents()

    def build(self, input_shape: Any) -> None:
        self.latent_dim: int = input_shape[-1]
        self.row_shape = (self.latent_dim,)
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
        sizes = {name: size // self.positions for name, size in self.head_sizes}
        # A small head on so few features would learn brightness first, and the colours very late.
        gain = 1.0 if self.likelihood.of_photographs else SMALL_GAIN
        self._build_heads(self.width, sizes, gain)
        if self.condition is not None and self.condition.dials():
            places = [self.latent_dim + place for place in self.condition.dials()]
            self.dials = Dials(places, self.width)

    def call(
        self, z: tf.Tensor, condition: tf.Tensor | None = None, training: bool = False
    ) -> tfd.Distribution:
        return self.likelihood.distribution(self.params_for(z, condition, training))

    def log_prob(
        self, batch: Batch, q: tfd.Distribution, z: tf.Tensor, training: bool = False
    ) -> tf.Tensor:
        """log p(x|z) [K, B] for z [K, B, J], which may be draws from `q`. Gaps play no part."""
        params = self.given(batch, self.params_along(q, z, batch.condition, training))
        if training:
            params = self.likelihood.for_training(params, batch.mask)
        return tf.reduce_sum(self.likelihood.log_prob_of_seen(params, batch.x, batch.mask), -1)

    def given(self, batch: Batch, params: Params) -> Params:
        """`params` for the rows of `batch`, whose sums a likelihood may take as given."""
        return self.likelihood.given_row(params, batch.x, batch.mask)

    def params_along(
        self, q: tfd.Distribution, z: tf.Tensor, condition: tf.Tensor | None, training: bool = False
    ) -> Params:
        """`params`, for a decoder that can reuse what `q` computed in drawing z."""
        return self.params(z, condition, training)

    def params_for(self, z: tf.Tensor, y: tf.Tensor | None, training: bool = False) -> Params:
        return self.params(z, self.condition_features(y), training)

    def params(
        self, z: tf.Tensor, condition: tf.Tensor | None = None, training: bool = False
    ) -> Params:
        """The heads' outputs, each [..., B, size], for z [..., B, J] and a condition [B, C]."""
        z = self._inputs(z, condition)
        inputs = tf.reshape(z, [-1, z.shape[-1]])
        hidden = tf.cast(self.body(inputs, training=training), tf.float32)
        if self.dials is not None:
            hidden = tf.reshape(hidden, [-1, self.positions, self.width])
            hidden *= self.dials(inputs)[:, None]
        hidden = tf.reshape(hidden, [-1, self.width])
        leading = tf.unstack(tf.shape(z))[:-1]
        return {
            name: tf.reshape(head(hidden), [*leading, size])
            for (name, size), head in zip(self.head_sizes, self.heads, strict=True)
        }

    def _inputs(self, z: tf.Tensor, condition: tf.Tensor | None) -> tf.Tensor:
        z = tf.cast(z, tf.float32)
        if z.shape.rank < 2 or z.shape[-1] not in (self.latent_dim, None):
            raise ValueError(
                f"Expected latents of shape (rows, {self.latent_dim}). Received: shape {z.shape}"
            )
        z = tf.ensure_shape(z, [*z.shape[:-1], self.latent_dim])
        if condition is not None:
            z = tf.concat([z, condition + tf.zeros_like(z[..., :1])], -1)
        return z

    def shaped(self, x: tf.Tensor) -> tf.Tensor:
        """[B, D] in the shape of the data."""
        return tf.reshape(self.likelihood.without_unseen(x), [tf.shape(x)[0], *self.data_shape])

    def means(self, z: tf.Tensor, y: tf.Tensor | None, training: bool = False) -> tf.Tensor:
        return self.likelihood.without_unseen(self.likelihood.mean(self.params_for(z, y, training)))

    def compute_output_shape(self, input_shape: Any) -> tuple[Any, int]:
        return input_shape[0], math.prod(self.data_shape)
