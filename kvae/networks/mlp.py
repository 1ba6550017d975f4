"""The default body."""

from typing import Any

import keras
import tensorflow as tf
from keras import layers

from kvae.base import noise
from kvae.base.arguments import real_number, whole_number
from kvae.base.parts import register
from kvae.networks.base import flatten


class Dropout(layers.Dropout):
    """Dropout on [B, W] from B + W random numbers. Drawing B x W takes half a step under XLA.

    A uniform 32-bit integer times an odd one is uniform, so each unit's chance is exact.
    """

    def call(self, inputs: tf.Tensor, training: bool = False) -> tf.Tensor:
        if not training:
            return inputs
        width = inputs.shape[1]
        seed = tf.cast(self.seed_generator.next(), tf.int32)
        bits = tf.bitcast(noise.bits([width + tf.shape(inputs)[0]], seed), tf.uint32)
        products = bits[width:, None] * tf.bitwise.bitwise_or(bits[:width], 1)
        kept = products >= tf.constant(int(self.rate * 2**32), tf.uint32)
        return inputs * tf.cast(kept, inputs.dtype) / (1 - self.rate)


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
        if self.dropout >= 1:
            raise ValueError(f"`dropout` must be below 1. Received: dropout={dropout}")

    def build(self, input_shape: Any) -> None:
        policy = {"dtype": self.dtype_policy}
        inputs = keras.Input((tf.TensorShape(input_shape[1:]).num_elements(),))
        hidden = layers.Dense(self.width, **policy)(inputs)
        for _ in range(self.depth):
            change = layers.LayerNormalization(**policy)(hidden)
            change = layers.Dense(self.width, "silu", **policy)(change)
            if self.dropout:
                change = Dropout(self.dropout, **policy)(change)
            change = layers.Dense(self.width, kernel_initializer="zeros", **policy)(change)
            hidden = layers.Add(**policy)([hidden, change])
        self.network = keras.Model(inputs, hidden)

    def call(self, x: tf.Tensor, training: bool = False) -> tf.Tensor:
        return self.network(flatten(x), training=training)

    def get_config(self) -> dict[str, Any]:
        sizes = {"width": self.width, "depth": self.depth, "dropout": self.dropout}
        return {**super().get_config(), **sizes}
