"""What every step needs apart from the mathematics: noise, a mean loss, an update and logs."""

import random
from collections.abc import Mapping, Sequence
from typing import Any

import keras
import tensorflow as tf

from kvae import noise
from kvae.arguments import whole_number
from kvae.training import distribute


def default_optimizer() -> keras.Optimizer:
    return keras.optimizers.Adam(1e-3)


class Stepper(keras.Model):
    """Gives a custom `train_step` what the stock one does, and noise that can be saved."""

    _has_metrics = False
    _jit_choice: bool | str = "auto"

    def __init__(self, seed: int | None, **kwargs: Any) -> None:
        super().__init__(**{"autocast": False, **kwargs})
        self.seeded = seed is not None
        # Python's generator, so that `keras.utils.set_random_seed` governs an unseeded model.
        self.seed = random.getrandbits(31) if seed is None else whole_number("seed", seed, least=0)
        # Keras does not save a SeedGenerator's state, so this is a weight: the seed, the number
        # of training steps taken, and whether the data's statistics are known.
        self.state = self.add_weight(
            name="state",
            shape=(3,),
            initializer=lambda shape, dtype: tf.constant([self.seed, 0, 0], dtype),
            dtype="int64",  # TensorFlow cannot keep an int32 variable on a GPU
            trainable=False,
            aggregation="only_first_replica",
        )
        self._test_steps = keras.metrics.Sum(name="test_steps")

    @property
    def allows_xla(self) -> bool:
        return self._jit_choice is not False

    def mean_loss(self, losses: tf.Tensor, weight: tf.Tensor | None) -> tf.Tensor:
        """The mean of the weighted `losses` [B], plus the layers' regularisers.

        Replicas sum their gradients, so each returns only its own rows' part of that.
        """
        if weight is not None:
            losses *= tf.cast(weight, tf.float32)
        penalties = [tf.reduce_sum(tf.cast(penalty, tf.float32)) for penalty in self.losses]
        own = tf.cast(tf.size(losses), tf.float32)
        return (tf.reduce_sum(losses) + own * sum(penalties)) / distribute.total(own)

    def update_weights(self, gradients: Sequence[tf.Tensor | None], data: Any) -> None:
        """Applies the gradients of the trainable weights, which were taken on `data`."""

        def apply(gradients: list[tf.Tensor | None]) -> None:
            self.optimizer.apply(gradients, self.trainable_weights)

        if tf.executing_eagerly() or not self.allows_xla or tf.distribute.has_strategy():
            gradients = distribute.zero_without_rows(gradients, data)
            apply(distribute.whole_for_clipping(self.optimizer, gradients))
            return
        if not self.optimizer.global_clipnorm:  # which waits for every gradient anyway
            gradients = _after_all(gradients)
        # XLA fuses the update even where the rest of the step, as with convolutions, is not.
        tf.function(apply, autograph=False, jit_compile=True)(list(gradients))

    def log(self, data: Any, loss: tf.Tensor, terms: Mapping[str, tf.Tensor]) -> dict[str, Any]:
        """Adds a step to the running means, and returns them."""
        x, _, weight = keras.utils.unpack_x_y_sample_weight(data)
        for metric in self.metrics:
            if metric.name == "loss":
                metric.update_state(distribute.total(loss), tf.shape(x)[0])
            elif metric.name in terms:
                metric.update_state(terms[metric.name], weight)
        if self._has_metrics:
            predicted = self.predict_step(data)
            x = tf.cast(x, predicted.dtype)
            known = tf.where(tf.math.is_nan(x), predicted, x)
            return self.compute_metrics(x, known, predicted, weight)
        return self.get_metrics_result()

    @property
    def noise_seed(self) -> int:
        return int(self.state.numpy()[0])

    @property
    def steps_taken(self) -> int:
        """Loss scaling skips some updates, and a subclass's step may draw no noise."""
        return max(int(self.state.numpy()[1]), int(self.optimizer.iterations.numpy()))

    @property
    def is_chief(self) -> bool:
        """Whether this process writes files. In a cluster, only one does."""
        return distribute.is_chief(self.distribute_strategy)

    def _next_noise(self, training: bool) -> tuple[tf.Tensor, tf.Tensor | None]:
        """A fresh seed for one step and, in training, the number of steps taken before it.

        Evaluation counts on its own from zero, so it repeats and leaves training as it was.
        """
        seed, step, _ = tf.unstack(tf.cast(self.state.value, tf.int32))
        if training:
            self.state.assign_add([0, 1, 0])
            return noise.fold(tf.stack([seed, step]), distribute.replica_id()), step
        count = tf.cast(self._test_steps.result(), tf.int32)
        self._test_steps.update_state(1.0)
        return noise.fold(tf.stack([seed, -1 - count]), distribute.replica_id()), None

    @property
    def metrics(self) -> list[keras.Metric]:
        return [metric for metric in super().metrics if metric is not self._test_steps]

    def reset_metrics(self) -> None:
        super().reset_metrics()
        self._test_steps.reset_state()


def _after_all(gradients: Sequence[tf.Tensor | None]) -> list[tf.Tensor | None]:
    """The same gradients, but none is ready before the backward pass has ended.

    XLA is otherwise free to update a kernel while that pass still reads it, and so copies every
    kernel in every step. It ignores control dependencies, so this adds a zero that it cannot
    fold away, made from the gradients of the biases.
    """
    small = [g for g in gradients if isinstance(g, tf.Tensor) and g.shape.rank == 1]
    zero = 0 * sum(tf.cast(g[0], tf.float32) for g in small)
    return [g + tf.cast(zero, g.dtype) if isinstance(g, tf.Tensor) else g for g in gradients]
