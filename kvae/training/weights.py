"""Looking after the weights between epochs."""

import contextlib
import math
from collections.abc import Callable, Iterator

import keras
import numpy as np
import tensorflow as tf

from kvae.base import private
from kvae.training import distribute
from kvae.training.blocks import Logs


@contextlib.contextmanager
def undone_if_not_finite(model: keras.Model, epoch: int) -> Iterator[Callable[[Logs], None]]:
    """Yields a check for the logs. However the epoch ends, it leaves weights that are finite."""
    variables = [*model.variables, *model.optimizer.variables]
    before = [tf.identity(variable.value) for variable in variables]
    failed = list[str]()

    def check(logs: Logs) -> None:
        if not math.isfinite(logs.get("loss", 0)):
            failed.append("loss")
        if failed:
            raise FloatingPointError(
                f"The {failed[0]} stopped being finite in epoch {epoch + 1}, so that epoch was "
                "undone. Lower the learning rate, clip gradients (global_clipnorm=), or look for "
                "extreme values in the data."
            )

    try:
        yield check
    finally:
        # A callback may have raised an error before `check` saw the logs.
        if not all(np.isfinite(m.result()) for m in model.metrics if m.name == "loss"):
            failed.append("loss")
        if not all(np.isfinite(weight.numpy()).all() for weight in model.trainable_weights):
            failed.append("weights")
        for variable, value in zip(variables, before, strict=True) if failed else ():
            variable.assign(value)
    check({})


class Average:
    """The optimiser's average of the weights, if it keeps one.

    A fit ends on that average. So it must start afresh whenever the weights are not as training
    left them, because a user or a callback has set them, or has frozen some.
    """

    def __init__(self, model: keras.Model) -> None:
        self._model = model
        self._left: dict[int, np.ndarray] = {}

    @property
    def _optimizer(self) -> keras.Optimizer:
        return getattr(self._model.optimizer, "inner_optimizer", self._model.optimizer)

    def _weights(self) -> dict[int, np.ndarray]:
        averages = self._optimizer.use_ema or hasattr(self._optimizer, "restart_average")
        return {id(w): w.numpy() for w in self._model.trainable_weights} if averages else {}

    def note_weights(self) -> None:
        self._left = self._weights()

    def restart_if_stale(self) -> None:
        """`SwapEMAWeights` swaps by adding and subtracting, and so leaves rounding errors."""
        left = self._left
        now = self._weights()
        if left.keys() != now.keys() or not all(
            np.allclose(left[k], now[k], 1e-4, 1e-5) for k in now
        ):
            self._restart()

    def finish(self, swapped: bool) -> None:
        """Puts the average in the model, unless a callback has already `swapped` it in."""
        self._restart() if swapped else self.restart_if_stale()
        self._optimizer.finalize_variable_values(private.optimized(self._optimizer))
        self.note_weights()

    def _restart(self) -> None:
        with distribute.scope(self._model.distribute_strategy):
            for weight, average in private.moving_averages(self._optimizer):
                average.assign(weight)
            if hasattr(self._optimizer, "restart_average"):
                self._optimizer.restart_average(private.optimized(self._optimizer))
        self.note_weights()
