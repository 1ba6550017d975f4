"""How far a model's training has come, and the noise that follows from that."""

import keras
import tensorflow as tf

from kvae.base import noise
from kvae.training import distribute


class Progress:
    """A weight of `owner`: the seed, the training steps taken, and whether it has seen data.

    Keras does not save a `SeedGenerator`'s state, so one would not serve.
    """

    def __init__(self, owner: keras.Layer, seed: int) -> None:
        # int64, since TensorFlow cannot keep an int32 variable on a GPU.
        start = tf.constant([seed, 0, 0], tf.int64)
        fixed = {"trainable": False, "aggregation": "only_first_replica", "name": "state"}
        self._state = owner.add_weight((3,), lambda *_, **__: start, "int64", **fixed)
        self.test_steps = keras.metrics.Sum(name="test_steps")

    @property
    def seed(self) -> int:
        return int(self._state.numpy()[0])

    @property
    def steps(self) -> int:
        return int(self._state.numpy()[1])

    @property
    def has_seen_data(self) -> bool:
        return bool(self._state.numpy()[1:].any())

    def note_data(self) -> None:
        self._state.assign(self._state.numpy() | [0, 0, 1])

    def advance(self, training: bool) -> tuple[tf.Tensor, tf.Tensor | None]:
        """A fresh seed for one step and, in training, the number of steps taken before it.

        Evaluation counts on its own from zero, so it repeats and leaves training as it was.
        """
        seed, step, _ = tf.unstack(tf.cast(self._state.value, tf.int32))
        if training:
            self._state.assign_add([0, 1, 0])
            return noise.fold(tf.stack([seed, step]), distribute.replica_id()), step
        count = tf.cast(self.test_steps.result(), tf.int32)
        self.test_steps.update_state(1.0)
        return noise.fold(tf.stack([seed, -1 - count]), distribute.replica_id()), None
