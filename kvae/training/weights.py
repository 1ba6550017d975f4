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
    before, failed = [tf.identity(variable.value) for variable in variables], list[str]()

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
        if not all(np.isfinite(weight.numpy()).all() for weight in model.trainable_weights):
            failed.append("weights")
        for variable, value in zip(variables, before, strict=True) if failed else ():
            variable.assign(value)
    check({})


class Average:
    """An optimiser's average of the weights during one `fit`, if it keeps one.

    The fit ends on that average. So it must start afresh whenever the weights are set from outside,
    before the fit or by a callback.
    """

    def __init__(self, model: keras.Model) -> None:
        self._model = model
        self._optimizer = getattr(model.optimizer, "inner_optimizer", model.optimizer)
        self._restart()
        self.note_weights()

    def note_weights(self) -> None:
        self._left = [weight.numpy() for weight in self._model.trainable_weights]

    def forget_weights(self) -> None:
        self._left = []

    def restart_if_stale(self) -> None:
        """`SwapEMAWeights` swaps by adding and subtracting, and so leaves rounding errors."""
        pairs = zip(self._left, self._model.trainable_weights, strict=False)
        if not all(np.allclose(left, now.numpy(), 1e-4, 1e-5) for left, now in pairs):
            self._restart()

    def finish(self) -> None:
        self.restart_if_stale()
        self._optimizer.finalize_variable_values(self._model.trainable_weights)

    def _restart(self) -> None:
        with distribute.scope(self._model.distribute_strategy):
            for weight, average in private.moving_averages(self._optimizer):
                average.assign(weight)
            if hasattr(self._optimizer, "restart_average"):
                self._optimizer.restart_average(self._model.trainable_weights)
