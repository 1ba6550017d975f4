"""What Keras's stock step does and a custom one loses: a mean loss, an update and logs."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import keras
import tensorflow as tf

from kvae.base.batch import is_target
from kvae.training import distribute

GradientFilter = Callable[[Sequence[tf.Tensor | None]], list[tf.Tensor | None]]


class Stepper:
    """Serves the steps of `model`, any Keras model, and keeps the running means named `logged`."""

    compares = False  # whether `compile` was given metrics
    may_denoise = False  # whether those compare with a y of the shape of x
    gradient_filter: GradientFilter | None = None

    def __init__(self, model: keras.Model, logged: Iterable[str]) -> None:
        self._model = model
        self.trackers: list[keras.Metric] = []
        self.track(logged)

    def track(self, names: Iterable[str]) -> None:
        """Adds a running mean for each of `names` that has none yet."""
        known = [tracker.name for tracker in self.trackers]
        self.trackers += [keras.metrics.Mean(name=name) for name in names if name not in known]

    def mean_loss(self, losses: tf.Tensor, weight: tf.Tensor | None) -> tf.Tensor:
        """The mean of the weighted `losses` [B], plus the layers' regularisers.

        Replicas sum their gradients, so each returns only its own rows' part of that.
        """
        if weight is not None:
            losses *= tf.cast(weight, tf.float32)
        regularisers = [tf.reduce_sum(tf.cast(each, tf.float32)) for each in self._model.losses]
        rows = tf.cast(tf.size(losses), tf.float32)
        return (tf.reduce_sum(losses) + rows * sum(regularisers)) / distribute.total(rows)

    def update(self, gradients: Sequence[tf.Tensor | None], data: Any) -> None:
        """Applies the gradients of the trainable weights, which were taken on `data`."""
        optimizer = self._model.optimizer
        gradients = distribute.zero_without_rows(gradients, data)
        # Loss scaling must see the gradients that overflow, and skips them itself.
        if self.gradient_filter and not isinstance(optimizer, keras.optimizers.LossScaleOptimizer):
            gradients = self.gradient_filter(gradients)
        gradients = distribute.whole_for_clipping(optimizer, gradients)
        optimizer.apply(gradients, self._model.trainable_weights)

    def log(self, data: Any, loss: tf.Tensor, terms: Mapping[str, tf.Tensor]) -> dict[str, Any]:
        """Adds a step to the running means, and returns them."""
        x, y, weight = keras.utils.unpack_x_y_sample_weight(data)
        for metric in self._model.metrics:
            if metric.name == "loss":
                metric.update_state(distribute.total(loss), tf.shape(x)[0])
            elif metric.name in terms:
                metric.update_state(terms[metric.name], weight)
        if not self.compares:
            return self._model.get_metrics_result()
        guess = self._model.predict_step(data)
        if self.may_denoise and is_target(x, y):
            x = tf.reshape(y, tf.shape(x))
        x = tf.cast(x, guess.dtype)
        known = tf.where(tf.math.is_nan(x + guess), guess, x)
        known, guess = (tf.where(tf.math.is_nan(t), tf.zeros_like(t), t) for t in (known, guess))
        return self._model.compute_metrics(x, known, guess, weight)
