"""q(z|x)."""

import math
from typing import Any

import keras
import tensorflow as tf
from tensorflow_probability import distributions as tfd

from kvae.batch import Batch
from kvae.likelihoods import Likelihood
from kvae.networks.base import Network, flatten
from kvae.posteriors import Posterior
from kvae.special import softplus

MIN_SCALE = 1e-6


class Encoder(Network):
    """Maps x [B, ...] to q(z|x), with batch shape [B] and event shape [latent_dim]."""

    def __init__(
        self, body: keras.Layer, likelihood: Likelihood, posterior: Posterior, latent_dim: int
    ) -> None:
        super().__init__(body, likelihood, name="encoder")
        self.posterior = posterior
        self.latent_dim = latent_dim

    def build(self, input_shape: Any) -> None:
        self.data_shape = tuple(input_shape[1:])
        self.input_size = math.prod(self.data_shape)
        width = math.prod(self._build_body(self.data_shape))
        self._build_heads(width, {"loc": self.latent_dim, "scale": self.latent_dim})
        self.posterior.build(self.latent_dim)

    def call(self, x: tf.Tensor, training: bool = False) -> tfd.Distribution:
        return self.infer(self.batch(x), training)

    def batch(self, x: tf.Tensor) -> Batch:
        """Flattens x, in the dtype that the likelihood works in."""
        x = tf.cast(x, self.likelihood.data_dtype)
        if not x.shape[1:].is_compatible_with(self.data_shape):
            raise ValueError(
                f"Expected a batch of examples of shape {self.data_shape}. "
                f"Received: shape {x.shape}. Use x[None] for one example."
            )
        return Batch(flatten(tf.ensure_shape(x, (None, *self.data_shape))))

    def infer(self, batch: Batch, training: bool = False) -> tfd.Distribution:
        """q(z|x) for a batch."""
        return self.posterior.distribution(self.gaussian_for(batch, training))

    def centre(self, batch: Batch) -> tf.Tensor:
        """The mean of q(z|x) or, under a flow, the image of the Gaussian's mean."""
        return self.posterior.centre(self.gaussian_for(batch))

    def gaussian_for(self, batch: Batch, training: bool = False) -> tfd.MultivariateNormalDiag:
        return self.gaussian(self.body_inputs(batch), training)

    def body_inputs(self, batch: Batch) -> tf.Tensor:
        """What the body sees, [B, input_size]: the data, standardised."""
        return self.likelihood.inputs(batch.x)

    def gaussian(self, inputs: tf.Tensor, training: bool = False) -> tfd.MultivariateNormalDiag:
        """Runs the body and the two heads on `body_inputs`."""
        inputs = tf.reshape(inputs, [tf.shape(inputs)[0], *self.data_shape])
        hidden = flatten(tf.cast(self.body(inputs, training=training), tf.float32))
        loc, scale = (head(hidden) for head in self.heads)
        return tfd.MultivariateNormalDiag(loc, softplus(scale) + MIN_SCALE)

    def predict_step(self, data: Any) -> tf.Tensor:
        """`predict` can only return tensors, so it gives the means."""
        return self.centre(self.batch(keras.utils.unpack_x_y_sample_weight(data)[0]))

    def compute_output_shape(self, input_shape: Any) -> tuple[Any, int]:
        return input_shape[0], self.latent_dim
