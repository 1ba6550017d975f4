"""q(z|x)."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from tensorflow_probability import distributions as tfd

from kvae.base import places
from kvae.base.batch import Batch
from kvae.base.codebook import Codebook
from kvae.base.parts import register
from kvae.base.shapes import Kind, kind_of
from kvae.base.special import softplus
from kvae.conditions import Condition
from kvae.likelihoods import Likelihood
from kvae.networks import own_bodies
from kvae.networks.base import Network, flatten
from kvae.networks.conv import ConvEncoder, axes_of
from kvae.networks.mlp import MLP
from kvae.posteriors import Posterior

MIN_SCALE = 1e-6


@register
class Encoder(Network):
    """Maps x [B, ...] to q(z|x), with batch shape [B] and event shape [latent_dim]."""

    heeds_gaps = False  # whether q widens by itself where values are missing
    gives_a_vector = True  # and not a grid of latents
    codebook: Codebook | None = None  # if the latents are tokens
    hidden_size = 0  # the most values in one of its arrays for one example, if that is many

    def __init__(
        self,
        body: keras.Layer,
        likelihood: Likelihood,
        condition: Condition | None,
        posterior: Posterior,
        latent_dim: int,
    ) -> None:
        super().__init__(body, likelihood, condition, name="encoder")
        self.posterior = posterior
        self.latent_dim = latent_dim

    def build(self, input_shape: Any) -> None:
        self.data_shape = self.row_shape = tuple(input_shape[1:])
        example = tf.zeros((1, self.likelihood.size), self.likelihood.data_dtype)
        size = self.likelihood.inputs(example, None).shape[-1]
        self.input_size = size + self._condition_size
        self.body_shape = self._body_shape(size)
        self.joiner: MLP | None = None
        self._build_top(self._build_body(self.body_shape))
        self.posterior.build(self.latent_dim)

    def _body_shape(self, size: int) -> tuple[int, ...]:
        """The MLP takes the condition beside the data. Any other body sees the data alone."""
        if isinstance(self.body, MLP):
            return (self.input_size,)
        # One-hot classes widen the last axis, or are the channels of a signal that has none.
        leading = self.data_shape[:-1]
        if isinstance(self.body, ConvEncoder):
            self.body.axes = self.body.axes or axes_of(self.data_shape)
            if size > self.likelihood.size and size % self.likelihood.size == 0:
                leading = leading or self.data_shape
        return *leading, size // math.prod(leading)

    def _build_top(self, hidden: tuple[int, ...]) -> None:
        width = self._joined(math.prod(hidden))
        self._build_heads(width, {"loc": self.latent_dim, "scale": self.latent_dim})
        if self.body_gives_moments:
            self._start_from_moments(math.prod(hidden))

    def _joined_outputs(self, outputs: Any) -> Any:
        """A body may give a mean and a log-variance, and then a draw, as Keras's tutorial does."""
        self.body_gives_moments = isinstance(outputs, list | tuple) and len(outputs) in (2, 3)
        if not self.body_gives_moments:
            return outputs
        return tf.concat([flatten(output) for output in outputs[:2]], -1)

    def check_body(self) -> None:
        """Refuses a body that expects something other than standardised floats."""
        if self.has_own_body:
            own_bodies.require_reads_floats(self.body, self.body_shape, self.name)
            own_bodies.require_reads_standard_units(self.body)

    def _start_from_moments(self, width: int) -> None:
        """The heads begin by passing on the body's two outputs. They can learn any other sense."""
        if width != 2 * self.latent_dim:
            raise ValueError(
                f"The encoder's body gives a mean and a log-variance of {width // 2} latents, and "
                f"latent_dim is {self.latent_dim}. Pass latent_dim={width // 2}."
            )
        if self.joiner is None:
            for head, kernel in zip(self.heads, np.hsplit(np.eye(width), 2), strict=True):
                head.kernel.assign(kernel)
            _, scale = self.heads
            scale.bias.assign(np.full(self.latent_dim, own_bodies.NARROW_START))

    def _joined(self, width: int) -> int:
        """The width after a small MLP has joined the condition on, if the body did not see it."""
        if math.prod(self.body_shape) == self.input_size:
            return width
        self.joiner = MLP(depth=1, dtype="float32")
        return self.joiner(tf.zeros((1, width + self._condition_size))).shape[-1]

    def call(
        self, x: tf.Tensor, condition: tf.Tensor | None = None, training: bool = False
    ) -> tfd.Distribution:
        return self.distribution(self.batch(x, condition), training)

    def distribution(self, batch: Batch, training: bool = False) -> tfd.Distribution:
        return self.posterior.distribution(self.gaussian_for(batch, training))

    @property
    def axes(self) -> int | None:
        """Those that its body convolves, if that has settled them."""
        return self.body.axes if isinstance(self.body, ConvEncoder) else None

    @property
    def data_kind(self) -> Kind:
        """Whether it reads vectors, signals or images."""
        return kind_of(self.data_shape, self.axes)

    @property
    def group_sizes(self) -> tuple[int, ...]:
        """The latents in each group that is drawn given the groups before it."""
        return (self.latent_dim,)

    def places_of_latents(self, example_shape: Sequence[Any]) -> list[Any]:
        """The sides of the grid of latents for such an example. One vector of latents has none."""
        return []

    def batch(
        self,
        x: tf.Tensor,
        y: tf.Tensor | None = None,
        *,
        gaps: bool = True,
        observe: Callable[[tf.Tensor], tf.Tensor] = tf.identity,
    ) -> Batch:
        """Flattens x, passes it through `observe`, and fills its gaps unless it has no `gaps`."""
        x = tf.cast(x, self.likelihood.data_dtype)
        if not places.fits(x.shape[1:], self.data_shape):
            raise ValueError(
                f"Expected a batch of examples of shape {self.data_shape}. "
                f"Received: shape {x.shape}. Use x[None] for one example."
            )
        if not self.likelihood.free_axes:
            x = tf.ensure_shape(x, (None, *self.data_shape))
        given = places.to_features(x, self.data_shape)
        x = observe(self.likelihood.without_unseen(given))
        mask = None
        if gaps or self.likelihood.unseen:
            # NaN times zero is NaN, in gradients too, so it must not reach any formula.
            mask = ~tf.math.is_nan(x)
            x = tf.where(mask, x, self.likelihood.location)
        return Batch(x, mask, self.condition_features(y), given)

    def gaussian_for(self, batch: Batch, training: bool = False) -> tfd.MultivariateNormalDiag:
        return self.gaussian(self.body_inputs(batch), training)

    def note(self, q: tfd.Distribution, batch: Batch, terms: Mapping[str, tf.Tensor]) -> None:
        """Hears what the objective made of `q` in a training step."""

    def body_inputs(self, batch: Batch) -> tf.Tensor:
        """[B, input_size]: the data, standardised, and then the condition."""
        inputs = self.likelihood.inputs(batch.x, batch.mask)
        if batch.condition is None:
            return inputs
        return tf.concat([inputs, batch.condition + tf.zeros_like(inputs[:, :1])], -1)

    def gaussian(self, inputs: tf.Tensor, training: bool = False) -> tfd.MultivariateNormalDiag:
        """Runs the body and the two heads on `body_inputs`."""
        size = math.prod(self.body_shape)
        data = tf.reshape(inputs[:, :size], [tf.shape(inputs)[0], *self.body_shape])
        outputs = self._joined_outputs(self.body(data, training=training))
        hidden = flatten(tf.cast(outputs, tf.float32))
        if self.joiner is not None:
            hidden = self.joiner(tf.concat([hidden, inputs[:, size:]], -1))
        return self.gaussian_from(hidden)

    def gaussian_from(self, hidden: tf.Tensor) -> tfd.MultivariateNormalDiag:
        loc, scale = (head(hidden) for head in self.heads)
        return tfd.MultivariateNormalDiag(loc, softplus(scale) + MIN_SCALE)

    def means(self, x: tf.Tensor, y: tf.Tensor | None, training: bool = False) -> tf.Tensor:
        return self.posterior.centre(self.gaussian_for(self.batch(x, y), training))

    @property
    def trainable(self) -> bool:
        return super().trainable

    @trainable.setter
    def trainable(self, value: bool) -> None:
        before = [(layer, layer.trainable) for layer in self._borrowed]
        vars(keras.Layer)["trainable"].fset(self, value)
        for layer, trainable in before:
            layer.trainable = trainable

    @property
    def _borrowed(self) -> list[keras.Layer]:
        """What it uses of the decoder's, and so leaves alone when it is frozen."""
        return [self.likelihood]

    def get_config(self) -> dict[str, Any]:
        posterior = keras.saving.serialize_keras_object(self.posterior)
        return {**super().get_config(), "posterior": posterior, "latent_dim": self.latent_dim}

    def compute_output_shape(self, input_shape: Any) -> tuple[Any, int]:
        return input_shape[0], self.latent_dim
