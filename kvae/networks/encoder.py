"""q(z|x)."""

import math
from collections.abc import Callable
from typing import Any

import keras
import tensorflow as tf
from tensorflow_probability import distributions as tfd

from kvae.batch import Batch
from kvae.conditions import Condition
from kvae.likelihoods import Likelihood
from kvae.networks.base import Network, flatten
from kvae.networks.mlp import MLP
from kvae.posteriors import Posterior
from kvae.special import softplus

MIN_SCALE = 1e-6


class Encoder(Network):
    """Maps x [B, ...] to q(z|x), with batch shape [B] and event shape [latent_dim]."""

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
        self.data_shape = tuple(input_shape[1:])
        example = tf.zeros((1, self.likelihood.size), self.likelihood.data_dtype)
        size = self.likelihood.inputs(example, None).shape[-1]
        self.input_size = size + self._condition_size
        # The MLP takes the condition beside the data. Any other body sees the data alone, in its
        # own shape, and a small MLP joins the condition to what comes out.
        if isinstance(self.body, MLP):
            self.body_shape: tuple[int, ...] = (self.input_size,)
        elif size == self.likelihood.size:
            self.body_shape = self.data_shape
        else:  # one-hot classes widen the last axis
            self.body_shape = (*self.data_shape[:-1], size // math.prod(self.data_shape[:-1]))
        width = math.prod(self._build_body(self.body_shape))
        self.joiner = None
        if math.prod(self.body_shape) < self.input_size:
            self.joiner = MLP(depth=1, dtype="float32")
            width = self.joiner(tf.zeros((1, width + self._condition_size))).shape[-1]
        self._build_heads(width, {"loc": self.latent_dim, "scale": self.latent_dim})
        self.posterior.build(self.latent_dim)

    def call(
        self, x: tf.Tensor, condition: tf.Tensor | None = None, training: bool = False
    ) -> tfd.Distribution:
        return self.infer(self.batch(x, condition), training)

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
        if not x.shape[1:].is_compatible_with(self.data_shape):
            raise ValueError(
                f"Expected a batch of examples of shape {self.data_shape}. "
                f"Received: shape {x.shape}. Use x[None] for one example."
            )
        given = flatten(tf.ensure_shape(x, (None, *self.data_shape)))
        x, mask = observe(given), None
        if gaps:  # NaN times zero is NaN, in gradients too, so it must not reach any formula
            mask = ~tf.math.is_nan(x)
            x = tf.where(mask, x, self.likelihood.location)
        return Batch(x, mask, self.condition_features(y), given)

    def infer(self, batch: Batch, training: bool = False) -> tfd.Distribution:
        """q(z|x) for a batch."""
        return self.posterior.distribution(self.gaussian_for(batch, training))

    def centre(self, batch: Batch) -> tf.Tensor:
        """The mean of q(z|x) or, under a flow, the image of the Gaussian's mean."""
        return self.posterior.centre(self.gaussian_for(batch))

    def gaussian_for(self, batch: Batch, training: bool = False) -> tfd.MultivariateNormalDiag:
        return self.gaussian(self.body_inputs(batch), training)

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
        hidden = flatten(tf.cast(self.body(data, training=training), tf.float32))
        if self.joiner is not None:
            hidden = self.joiner(tf.concat([hidden, inputs[:, size:]], -1))
        loc, scale = (head(hidden) for head in self.heads)
        return tfd.MultivariateNormalDiag(loc, softplus(scale) + MIN_SCALE)

    def predict_step(self, data: Any) -> tf.Tensor:
        """`predict` can only return tensors, so it gives the means."""
        return self.centre(self.batch(*keras.utils.unpack_x_y_sample_weight(data)[:2]))

    def compute_output_shape(self, input_shape: Any) -> tuple[Any, int]:
        return input_shape[0], self.latent_dim
