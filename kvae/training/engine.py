"""The loops behind `fit`, `evaluate` and `predict`.

Keras's own loops cannot serve here. With several steps in one call they overshoot
`steps_per_epoch` and `validation_steps`, they shuffle from a global generator, and they read
the data inside the graph, where a bad value cannot raise a clear error.
"""

import contextlib
import functools
import math
import warnings
from collections.abc import Callable, Container, Hashable, Iterable, Iterator
from typing import Any, NamedTuple, TypeAlias

import keras
import numpy as np
import tensorflow as tf

from kvae.base import private, xla
from kvae.base.batch import map_arrays
from kvae.data.door import Feed
from kvae.data.rows import Rows
from kvae.data.sources import LARGE_BATCH, SMALL_BATCH
from kvae.training import distribute
from kvae.training.blocks import BLOCK_STEPS, BlockRunner, Logs
from kvae.training.callbacks import want_each_batch
from kvae.training.checkpoints import Checkpoints
from kvae.training.progress import Progress
from kvae.training.step import Stepper

# The steps that repay compiling. Training counts from the model's first step and not from this
# call's, so that a resumed run takes the path of an unbroken one.
FEW_STEPS = {"train": 400, "test": 50}

Callbacks: TypeAlias = keras.callbacks.CallbackList
Runner = BlockRunner | distribute.ReplicaRunner


class Plan(NamedTuple):
    """What one `fit` is asked to do."""

    train: Feed
    validation: Feed | None
    epochs: range
    shuffle: bool
    validation_freq: int | Container[int]
    inspect: Callable[[np.ndarray], None] | None  # sees the first batch

    @property
    def feeds(self) -> list[Feed]:
        return [feed for feed in (self.train, self.validation) if feed is not None]

    @property
    def settings(self) -> dict[str, object]:
        """What a checkpoint must share with it."""
        source = getattr(self.train.source, "whole", self.train.source)
        pace = {"steps_per_epoch": self.train.steps, "validation_freq": self.validation_freq}
        return {**pace, "batch_size": getattr(source, "batch_size", None), "shuffle": self.shuffle}

    def validates_after(self, epoch: int) -> bool:
        every = self.validation_freq
        return epoch in every if isinstance(every, Container) else epoch % every == 0


class Engine:
    """Runs the steps of `model`, of which it uses only what every Keras model has.

    Args:
        constants: What a trace of a step freezes. When that changes, the step is traced anew.
    """

    block_steps: int | None = None
    jit_choice: bool | str = "auto"
    least_batch_size = SMALL_BATCH  # by default: a trained model is thrown off by smaller batches

    def __init__(
        self,
        model: keras.Model,
        seed: int,
        logged: Iterable[str],
        constants: Callable[[], Hashable],
    ) -> None:
        self._model, self._constants = model, constants
        self.progress, self.stepper = Progress(model, seed), Stepper(model, logged)
        self.runners: dict[str, tuple[Hashable, Runner]] = {}

    @property
    def mode(self) -> xla.Mode:
        model = self._model
        allowed = self.jit_choice is not False and private.supports_jit(model)
        asked = bool(model.compiled and model.jit_compile) or None
        return xla.Mode(model.run_eagerly, allowed and asked)

    @property
    def steps_taken(self) -> int:
        """Loss scaling skips some updates, and a subclass's step may draw no noise."""
        return max(self.progress.steps, int(self._model.optimizer.iterations.numpy()))

    def get_ready(self, shape: tuple[int, ...]) -> None:
        """Makes the variables that a step needs, which cannot be made inside a compiled loop."""
        model = self._model
        if not model.compiled:
            model.compile()
        with distribute.scope(model.distribute_strategy):
            if not model.optimizer.built:
                model.optimizer.build(model.trainable_weights)
            if self.stepper.compares:
                model.distribute_strategy.run(model.compute_metrics, (tf.zeros((1, *shape)),) * 3)

    def fit(self, plan: Plan, callbacks: Callbacks, checkpoints: Checkpoints | None) -> None:
        model, (source, steps) = self._model, plan.train
        model.stop_training = False
        callbacks.on_train_begin()
        first = private.take_restored_epoch(model) or plan.epochs.start
        if checkpoints is not None:
            checkpoints.restore()
            first = max(first, checkpoints.epoch)
        seed = self.progress.seed if plan.shuffle else None
        stream = source.cycle(seed, self.steps_taken)
        logs: Logs = {}
        for epoch in range(first, plan.epochs.stop):
            if model.stop_training:
                break
            model.reset_metrics()
            callbacks.on_epoch_begin(epoch)
            # The order follows from the seed and the steps taken: two short fits equal a long one.
            if not steps:
                stream = source.batches(None if seed is None else (seed, self.steps_taken))
            elif source.restarts:
                stream = source.cycle(seed, self.steps_taken)
            batches = source.epoch(stream, steps)
            batches = self._noting_first(batches, plan) if epoch == first else batches
            try:
                logs = self.train(batches, plan.train.length, callbacks, epoch)
            except FloatingPointError as error:
                if not any(
                    isinstance(c, keras.callbacks.TerminateOnNaN) for c in callbacks.callbacks
                ):
                    raise
                warnings.warn(str(error), stacklevel=3)
                break
            if plan.validation is not None and plan.validates_after(epoch + 1):
                scores = self.evaluate(plan.validation, callbacks)
                logs = {**logs, **{f"val_{name}": value for name, value in scores.items()}}
            callbacks.on_epoch_end(epoch, logs)
            if checkpoints is not None:
                checkpoints.save(epoch + 1)
        # Before the first update, an average of the weights is all zeros.
        if model.history.epoch and model.optimizer.iterations.numpy():
            model.optimizer.finalize_variable_values(model.trainable_weights)
        callbacks.on_train_end(logs)

    def _noting_first(self, batches: Iterator[Rows], plan: Plan) -> Iterator[Rows]:
        first = next(batches)
        if len(first.x) * distribute.num_workers(self._model.distribute_strategy) >= LARGE_BATCH:
            self.least_batch_size = LARGE_BATCH
        if plan.inspect is not None:
            plan.inspect(first.x)
        yield first
        yield from batches

    def train(
        self, batches: Iterator[Rows], length: int | None, callbacks: Callbacks, epoch: int = 0
    ) -> Logs:
        """One epoch of `length` batches, which is undone if it does not stay finite."""
        logs: Logs = {}
        with _undone_if_not_finite(self._model, epoch) as check:
            for logs in self._run(
                "train", batches, length and length + self.steps_taken, callbacks
            ):
                check(logs)
                if self._model.stop_training:
                    break
        return logs

    def evaluate(self, feed: Feed, callbacks: Callbacks) -> Logs:
        self._model.stop_evaluating = False
        callbacks.on_test_begin()
        self._model.reset_metrics()
        logs: Logs = {}
        for logs in self._run("test", feed.epoch(), feed.length, callbacks):  # noqa: B007
            if self._model.stop_evaluating:
                break
        callbacks.on_test_end(logs)
        return logs

    def predict(self, step: Callable[[Any], Any], feed: Feed, callbacks: Callbacks) -> Any:
        callbacks.on_predict_begin()
        self._model.stop_predicting, results = False, []
        for index, rows in enumerate(feed.epoch()):
            callbacks.on_predict_batch_begin(index)
            results.append(map_arrays(np.asarray, step(rows.pack())))
            callbacks.on_predict_batch_end(index, {"outputs": results[-1]})
            if self._model.stop_predicting:
                break
        callbacks.on_predict_end()
        return map_arrays(lambda *parts: np.concatenate(parts), *results)

    def in_keras_order(self, logs: Logs, as_dict: bool) -> Logs | list[Any]:
        names = dict.fromkeys([*self._model.get_metrics_result(), *logs])
        logs = {name: logs[name] for name in names if name in logs}
        return logs if as_dict else list(logs.values())

    def _run(
        self, kind: str, batches: Iterator[Rows], steps: int | None, callbacks: Callbacks
    ) -> Iterator[Logs]:
        """Runs `batches` block by block, and yields the running logs after each."""
        small = steps is not None and steps < FEW_STEPS[kind]
        runner = functools.partial(self._runner, kind, self.mode, small)
        most_steps = self.block_steps or (1 if want_each_batch(callbacks, kind) else BLOCK_STEPS)
        done = 0
        for block in runner().blocks(batches, most_steps):
            getattr(callbacks, f"on_{kind}_batch_begin")(done)
            logs = tf.nest.map_structure(_plain, runner()(block))  # a callback may have changed it
            done += block.steps
            getattr(callbacks, f"on_{kind}_batch_end")(done - 1, logs)
            yield logs

    def _runner(self, kind: str, mode: xla.Mode, small: bool) -> Runner:
        model, name = self._model, f"{kind}, small" if small and mode.jit is None else kind
        step = model.train_step if kind == "train" else model.test_step
        key = (mode, self._constants(), *map(id, model.trainable_weights))
        if name not in self.runners or self.runners[name][0] != key:
            if model.distribute_strategy.num_replicas_in_sync > 1:
                self.runners[name] = key, distribute.ReplicaRunner(model, step)
            else:
                self.runners[name] = key, BlockRunner(step, mode, small)
        return self.runners[name][1]


def _plain(value: tf.Tensor) -> float | tf.Tensor:
    return float(value) if np.ndim(value) == 0 else value


@contextlib.contextmanager
def _undone_if_not_finite(model: keras.Model, epoch: int) -> Iterator[Callable[[Logs], None]]:
    """Yields a check for the logs. If they or the weights stop being finite, undoes the epoch."""
    variables = [*model.variables, *model.optimizer.variables]
    before = [tf.identity(variable.value) for variable in variables]

    def fail(what: str) -> None:
        for variable, value in zip(variables, before, strict=True):
            variable.assign(value)
        raise FloatingPointError(
            f"The {what} stopped being finite in epoch {epoch + 1}, so that epoch was undone. "
            "Lower the learning rate, clip gradients (global_clipnorm=), or look for extreme "
            "values in the data."
        )

    yield lambda logs: None if math.isfinite(logs.get("loss", 0)) else fail("loss")
    if not all(np.isfinite(weight.numpy()).all() for weight in model.trainable_weights):
        fail("weights")
