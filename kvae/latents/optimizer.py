"""What lets a deep model train untuned: an optimiser, and a guard against spikes."""

from collections.abc import Mapping, Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from kvae.base import private
from kvae.training import adam, distribute
from kvae.training.checkpoints import AVERAGE_START

BETA_1 = 0.9
BETA_2 = 0.99
WARM_UP_STEPS = 50
SETTLING_STEPS = 1000
AVERAGED_SHARE = 1 / 16
MIN_RATE = 1e-4
CLIPPED, SKIPPED = 2.0, 10.0  # times the usual norm


@keras.saving.register_keras_serializable("kvae", "Steady")  # its name in saved files
class AveragingAdam(keras.Optimizer):
    """Adam that warms up, slows down, and ends a `fit` on the mean of its latest weights.

    None of the three needs to know how long the run will be.
    """

    def __init__(self, learning_rate: float = 1.6e-2, **kwargs: Any) -> None:
        super().__init__(learning_rate, **kwargs)

    def build(self, variables: Sequence[keras.Variable]) -> None:
        if not self.built:
            super().build(variables)
            slots = self.add_optimizer_variables(variables, ["momentum", "velocity", "mean"])
            self._slots = list(zip(*slots, strict=True))
            self._pace = self.add_variable((), name="pace")
            self._average_start = self.add_variable((), name=AVERAGE_START)

    def apply(self, grads: Sequence[tf.Tensor | None], trainable_variables: Sequence[Any]) -> None:
        self.build(trainable_variables)
        time = tf.cast(self.iterations + 1, tf.float32)
        pace = tf.minimum(time / WARM_UP_STEPS, tf.math.rsqrt(1 + time / SETTLING_STEPS))
        self._pace.assign(pace * tf.sqrt(1 - BETA_2**time) / (1 - BETA_1**time))
        super().apply(grads, trainable_variables)
        averaged = AVERAGED_SHARE * (time - self._average_start)
        rate = tf.clip_by_value(1 / averaged, MIN_RATE, 1)
        for variable, mean in self._means(trainable_variables):
            mean.assign_add(rate * (variable - mean))

    def update_step(self, gradient: tf.Tensor, variable: tf.Variable, rate: tf.Tensor) -> None:
        *moments, _ = self._slots[private.slot_index(self, variable)]
        # `_pace` holds both of Adam's corrections.
        scalars = [0.0, 0.0, rate * self._pace, BETA_1, BETA_2, 1e-7]
        adam.update(variable, moments, gradient, scalars)

    def finalize_variable_values(self, variables: Sequence[keras.Variable]) -> None:
        for variable, mean in self._means(variables):
            variable.assign(mean)

    def restart_average(self, variables: Sequence[keras.Variable]) -> None:
        """Forgets the steps so far, unless their average is what the weights hold."""
        if not all(np.array_equal(*pair) for pair in self._means(variables)):
            self._average_start.assign(float(self.iterations.numpy()))
            for variable, mean in self._means(variables):
                mean.assign(variable)

    def _means(self, variables: Sequence[keras.Variable]) -> list[tuple[Any, Any]]:
        return [(v, self._slots[private.slot_index(self, v)][2]) for v in variables]

    def load_own_variables(self, store: Mapping[str, np.ndarray]) -> None:
        """Before format 3, the average always began at the first step."""
        saved = {key: store[key] for key in list(store.keys())}
        super().load_own_variables({str(len(self.variables) - 1): np.float32(0)} | saved)


class SpikeGuard:
    """Shortens a gradient that is far longer than usual, and skips one that is wild or NaN.

    It never skips two wild ones in a row: those come from bad weights, and are the way back.
    """

    def __init__(self, owner: keras.Layer) -> None:
        self._norms = owner.add_weight(  # the usual one, and the last
            (2,), "zeros", "float32", trainable=False, autocast=False, name="gradient_norms"
        )

    def __call__(self, gradients: Sequence[tf.Tensor | None]) -> list[tf.Tensor | None]:
        norm = tf.linalg.global_norm(distribute.total([g for g in gradients if g is not None]))
        finite = tf.math.is_finite(norm)
        usual, last = tf.unstack(self._norms.value)
        norm = tf.where(finite, norm, usual)
        usual = tf.where(usual == 0, norm, usual)
        kept = tf.minimum(norm, CLIPPED * usual)
        self._norms.assign(tf.stack([usual + 0.02 * (kept - usual), norm]))
        taken = finite & (norm > 0) & ((norm < SKIPPED * usual) | (last > CLIPPED * usual))
        factor = tf.where(taken, kept / norm, 0)
        return [None if g is None else tf.math.multiply_no_nan(g, factor) for g in gradients]
