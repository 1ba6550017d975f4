"""p(x|z)."""

import math
from collections.abc import Sequence
from typing import Any

import keras
import tensorflow as tf
from tensorflow_probability import distributions as tfd

from kvae.base import places
from kvae.base.batch import Batch
from kvae.base.input_facts import InputFacts
from kvae.base.parts import register
from kvae.conditions import Condition
from kvae.likelihoods import Columns
from kvae.likelihoods.base import Likelihood, Params
from kvae.networks import own_bodies
from kvae.networks.base import SMALL_GAIN, Network
from kvae.networks.conv import ConvDecoder
from kvae.networks.dials import Dials


@register
class Decoder(Network):
    """Maps z [B, latent_dim] to p(x|z), with batch shape [B] and event shape [D]."""

    dials: Dials | None = None
    places_per_latent = 1  # of an example of free size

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
        self.input_size = self.latent_dim + self._condition_size
        hidden = self._build_body((self.input_size,))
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
        if self._ends_in_data(hidden):
            own_bodies.pass_through(self.heads[0], self.body, self.input_size)
        if self.condition is not None and self.condition.dials():
            places = [self.latent_dim + place for place in self.condition.dials()]
            self.dials = Dials(places, self.width)

    def _ends_in_data(self, hidden: tuple[int, ...]) -> bool:
        if not self.has_own_body or isinstance(self.likelihood, Columns):
            return False
        _, first_head_size = self.head_sizes[0]
        return own_bodies.ends_in_data(hidden, self.data_shape, first_head_size)

    def check_body(self) -> None:
        """Refuses a body that expects something other than latents."""
        if self.has_own_body:
            own_bodies.require_reads_floats(self.body, (self.input_size,), self.name)

    def call(
        self, z: tf.Tensor, condition: tf.Tensor | None = None, training: bool = False
    ) -> tfd.Distribution:
        return self.likelihood.distribution(self.params_for(z, condition, training))

    def log_likelihood(
        self, batch: Batch, q: tfd.Distribution, z: tf.Tensor, training: bool = False
    ) -> tf.Tensor:
        """log p(x|z) [K, B] for z [K, B, J], which may be draws from `q`."""
        return self.log_prob(batch, self.params_of(batch, q, z, training), training)

    def log_prob(self, batch: Batch, params: Params, training: bool = False) -> tf.Tensor:
        """log p(x|z) [..., B], from its `params`. Gaps play no part."""
        target = batch.target
        if training:
            params = self.likelihood.for_training(params, target.mask)
        each = self.likelihood.log_prob_of_seen(params, target.x, target.mask)
        return tf.reduce_sum(each, list(range(-1 - self.likelihood.free_axes, 0)))

    def params_of(
        self, batch: Batch, q: tfd.Distribution, z: tf.Tensor, training: bool = False
    ) -> Params:
        """Those of p(x|z) for the rows of `batch`, at z [K, B, J], which may be draws from `q`."""
        return self.given(batch.target, self.params_along(q, z, batch.condition, training))

    def given(self, batch: Batch, params: Params) -> Params:
        """`params` for the rows of `batch`, whose sums a likelihood may take as given."""
        params = self.cut_to(params, places.sides(batch.x)[1:])
        return self.likelihood.given_row(params, batch.x, batch.mask)

    def cut_to(self, params: Params, example_shape: Sequence[Any]) -> Params:
        """`params` without the places that lie beyond such an example."""
        return params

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
        hidden = self.features(z, condition, training)
        leading = tf.unstack(tf.shape(z))[:-1]
        return {
            name: tf.reshape(head(hidden), [*leading, size])
            for (name, size), head in zip(self.head_sizes, self.heads, strict=True)
        }

    def features(
        self, z: tf.Tensor, condition: tf.Tensor | None, training: bool = False
    ) -> tf.Tensor:
        """What the heads see: `width` numbers at each position of each example, as rows."""
        inputs = self._inputs(z, condition)
        inputs = tf.reshape(inputs, [-1, inputs.shape[-1]])
        hidden = tf.cast(self.body(inputs, training=training), tf.float32)
        if self.dials is not None:
            hidden = tf.reshape(hidden, [-1, self.positions, self.width])
            hidden *= self.dials(inputs)[:, None]
        return tf.reshape(hidden, [-1, self.width])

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
        return places.to_examples(self.likelihood.without_unseen(x), self.data_shape)

    def means(self, z: tf.Tensor, y: tf.Tensor | None, training: bool = False) -> tf.Tensor:
        return self.likelihood.without_unseen(self.likelihood.mean(self.params_for(z, y, training)))

    def compute_output_shape(self, input_shape: Any) -> tuple[Any, int]:
        return input_shape[0], math.prod(self.data_shape)
