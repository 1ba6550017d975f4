"""Numbers that scale a layer's features, as in FiLM (Perez et al. 2018).

A number such as brightness multiplies what z says. Dense layers learn a product slowly, and
meanwhile z takes the number in, so that an edit of it falls short.
"""

from collections.abc import Sequence
from typing import Any

import keras
import tensorflow as tf


class Dials(keras.Layer):
    """Gives `width` gains between 0 and 2, from the inputs at `places`. All start at 1."""

    def __init__(self, places: Sequence[int], width: int, **kwargs: Any) -> None:
        super().__init__(**{"dtype": "float32", **kwargs})
        self.places = tuple(places)
        self.kernel = self.add_weight((len(places), width), "zeros", name="kernel")
        self.built = True

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        numbers = tf.gather(inputs, self.places, axis=1)
        return 1 + tf.tanh(tf.matmul(numbers, self.kernel) / len(self.places))
