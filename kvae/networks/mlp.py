"""The default body."""

from typing import Any

import keras
import tensorflow as tf
from keras import layers

from kvae.arguments import real_number, whole_number
from kvae.networks.base import flatten
from kvae.parts import register


@register
class MLP(keras.Model):
    """Residual blocks of dense layers, for examples of any shape.

    The path that skips the blocks is linear, so linear structure is learned at once.

    Args:
        width: The number of units in each layer.
        depth: The number of blocks, each of two layers.
        dropout: The share of units that each block drops in training.
    """

    def __init__(
        self, width: int = 256, depth: int = 2, dropout: float = 0.0, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.width = whole_number("width", width)
        self.depth = whole_number("depth", depth, least=0)
        self.dropout = real_number("dropout", dropout, zero=True)

    def build(self, input_shape: Any) -> None:
        policy = {"dtype": self.dtype_policy}
        inputs = keras.Input((tf.TensorShape(input_shape[1:]).num_elements(),))
        hidden = layers.Dense(self.width, **policy)(inputs)
        for _ in range(self.depth):
            change = layers.LayerNormalization(**policy)(hidden)
            change = layers.Dense(self.width, "silu", **policy)(change)
            if self.dropout:
                change = layers.Dropout(self.dropout, **policy)(change)
            change = layers.Dense(self.width, kernel_initializer="zeros", **policy)(change)
            hidden = layers.Add(**policy)([hidden, change])
        self.network = keras.Model(inputs, hidden)

    def call(self, x: tf.Tensor, training: bool = False) -> tf.Tensor:
        return self.network(flatten(x), training=training)

    def get_config(self) -> dict[str, Any]:
        sizes = {"width": self.width, "depth": self.depth, "dropout": self.dropout}
        return {**super().get_config(), **sizes}
