"""The default decoder for counts with a size factor."""

from typing import Any

import keras
import tensorflow as tf

from kvae.base.parts import register

WIDTH = 96
PRODUCTS = 64


@register
class Bilinear(keras.Layer):
    """From latents and a condition to both of them, one hidden layer, and products of the two.

    The products let a batch act differently on each kind of cell. Deeper layers could do that too,
    but they also close the gaps between the kinds. docs/counts.md has the ablation.
    """

    def __init__(self, latent_dim: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.latent_dim = latent_dim

    def build(self, input_shape: Any) -> None:
        self.hidden = keras.layers.Dense(WIDTH, "relu", dtype=self.dtype_policy)
        self.hidden.build(input_shape)
        conditions = input_shape[1] - self.latent_dim
        if conditions:
            self.of_latents = self.add_weight((self.latent_dim, PRODUCTS), "lecun_normal")
            half = keras.initializers.RandomNormal(stddev=0.5)
            self.of_condition = self.add_weight((conditions, PRODUCTS), half)

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        z = inputs[:, : self.latent_dim]
        condition = inputs[:, self.latent_dim :]
        features = [inputs, self.hidden(inputs)]
        if condition.shape[1]:
            features.append((z @ self.of_latents) * (condition @ self.of_condition))
        return tf.concat(features, 1)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "latent_dim": self.latent_dim}
