"""q(y|x) and p(y)."""

from typing import Any, Self

import keras
import numpy as np
import tensorflow as tf

from kvae.base.parts import Part
from kvae.conditions import Condition
from kvae.labels.teacher import Teacher
from kvae.networks.mlp import MLP

DROPOUT = 0.3


class Classifier(Part):
    """Maps standardised examples [B, D] to log q(y|x) [B, classes], and holds log p(y)."""

    teacher: Teacher | None = None  # that of the last `fit`

    def __init__(self, classes: int, policy: keras.DTypePolicy) -> None:
        super().__init__(name="classifier")
        self.classes = classes
        self._policy = policy

    @classmethod
    def for_condition(cls, condition: Condition | None, policy: keras.DTypePolicy) -> Self | None:
        """None, unless the condition is a label that may be unknown."""
        return cls(condition.size, policy) if condition is not None and condition.infer else None

    def build(self, input_shape: Any) -> None:
        """`input_shape` is that of the encoder's body, which sees the label too."""
        self.body = MLP(dropout=DROPOUT, dtype=self._policy)
        self.head = keras.layers.Dense(self.classes, kernel_initializer="zeros", dtype="float32")
        self.head(self.body(tf.zeros((1, input_shape[-1] - self.classes))))
        self.share_logits = self.add_weight((self.classes,), "zeros", name="share_logits")

    def call(self, inputs: tf.Tensor, training: bool = False) -> tf.Tensor:
        return tf.nn.log_softmax(self.head(self.body(inputs, training=training)))

    def log_shares(self) -> tf.Tensor:
        return tf.nn.log_softmax(tf.convert_to_tensor(self.share_logits))

    def start_from(self, counts: np.ndarray) -> None:
        """Gradient descent alone would take thousands of steps to find that a class is rare."""
        self.share_logits.assign(np.log(counts + 1))
