"""The loops behind `fit`, `evaluate` and `predict`.

Keras's own loops cannot serve here. With several steps in one call they overshoot
`steps_per_epoch` and `validation_steps`, they shuffle from a global generator, and they read
the data inside the graph, where a bad value cannot raise a clear error.
"""

import functools
import math
import warnings
from collections.abc import Callable, Container, Hashable, Iterable, Iterator
from typing import Any, NamedTuple, TypeAlias

import keras
import numpy as np
import tensorflow as tf
from keras.callbacks import TerminateOnNaN

from kvae.base import files, private, xla
from kvae.base.arguments import whole_number
from kvae.base.batch import map_arrays
from kvae.base.callers import user_level
from kvae.base.input_facts import InputFacts
from kvae.data.adapter import Feed
from kvae.data.reservoir import Reservoir
from kvae.data.rows import Rows
from kvae.data.sources import LARGE_BATCH, SMALL_BATCH, ArraySource, Source
from kvae.training import adam, distribute, fingerprint, names, precision
from kvae.training.blocks import BLOCK_STEPS, BlockRunner, Logs
from kvae.training.callbacks import swapped_average, want_each_batch
from kvae.training.checkpoints import Checkpoints, batch_size_in
from kvae.training.progress import Progress
from kvae.training.step import Stepper
from kvae.training.weights import Average, undone_if_not_finite

Callbacks: TypeAlias = keras.callbacks.CallbackList
Runner = BlockRunner | distribute.ReplicaRunner


class Plan(NamedTuple):
    """What one `fit` is asked to do."""

    train: Feed
    validation: Feed | None
    epochs: range
    shuffle: bool
    validation_freq: int | Container[int]
    reservoir: Reservoir | None  # which is to hold a sample of the training rows

    @property
    def feeds(self) -> list[Feed]:
        return [feed for feed in (self.train, self.validation) if feed is not None]

    @property
    def settings(self) -> dict[str, object]:
        """What a checkpoint must share with it."""
        source = self.train.source.whole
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
    min_batch_size = SMALL_BATCH  # by default: a trained model is thrown off by smaller batches

    def __init__(
        self,
        model: keras.Model,
        seed: int,
        logged: Iterable[str],
        constants: Callable[[], Hashable],
    ) -> None:
        self.model = model
        self._constants = constants
        self.progress = Progress(model, seed)
        self.stepper = Stepper(model, logged)
        self._average = Average(model)
        self.runners: dict[str, tuple[Hashable, Runner]] = {}
        self._first_objectives: dict[files.PathLike, object] = {}

    def configure(self, block_steps: int | str, jit_choice: bool | str, compares: bool) -> None:
        """Call it once the model is compiled."""
        auto = block_steps == "auto"
        self.block_steps = None if auto else whole_number("steps_per_execution", block_steps)
        self.jit_choice = jit_choice
        self.stepper.compares = compares
        self.runners = {}
        with distribute.scope(self.model.distribute_strategy):
            adam.fuse(self.model.optimizer)
        # Described now, because training may change the optimiser's own learning rate.
        self._optimizer_config = fingerprint.described(self.model.optimizer)

    def renew_optimizer(self) -> None:
        """Starts it afresh, for weights that have been replaced."""
        model = self.model
        if model.compiled:
            with distribute.scope(self.strategy):
                model.optimizer = type(model.optimizer).from_config(model.optimizer.get_config())
            self.configure(self.block_steps or "auto", self.jit_choice, self.stepper.compares)

    @property
    def mode(self) -> xla.Mode:
        model = self.model
        allowed = self.jit_choice is not False and private.supports_jit(model)
        asked = bool(model.compiled and model.jit_compile) or None
        return xla.Mode(model.run_eagerly, allowed and asked)

    @property
    def steps_taken(self) -> int:
        """Loss scaling skips some updates, and a subclass's step may draw no noise."""
        return max(self.progress.steps, int(self.model.optimizer.iterations.numpy()))

    @property
    def strategy(self) -> distribute.Strategy:
        return self.model.distribute_strategy

    def track(self, names: Iterable[str]) -> None:
        """Logs these terms of a step too, from now on."""
        with distribute.scope(self.strategy):
            self.stepper.track(names)

    def get_ready(self, shape: tuple[int, ...]) -> None:
        """Makes the variables that a step needs, which cannot be made inside a compiled loop."""
        model = self.model
        if not model.compiled:
            model.compile()
        with distribute.scope(model.distribute_strategy):
            if not model.optimizer.built:
                model.optimizer.build(model.trainable_weights)
            if self.stepper.compares:
                model.distribute_strategy.run(model.compute_metrics, (tf.zeros((1, *shape)),) * 3)

    def choose_batch_size(self, source: Source, wanted: Any, folder: files.PathLike | None) -> None:
        """For arrays: that of the run in `folder`, or what is `wanted` for their shape, or ours."""
        if isinstance(source, ArraySource):
            size = (folder is not None and batch_size_in(folder)) or wanted(source.rows.x.shape[1:])
            source.batch_size = size or max(source.batch_size, self.min_batch_size)

    def checkpoints(
        self,
        folder: files.PathLike,
        plan: Plan,
        callbacks: Callbacks,
        parts: dict[str, object],
        facts: InputFacts,
    ) -> Checkpoints:
        """`parts` are the model's arguments and then its networks. A run must keep to them."""
        roles = {name: parts.pop(name) for name in ("encoder", "decoder", "classifier")}
        settings = {name: fingerprint.described(part) for name, part in parts.items()}
        # As this run began, since a callback may have annealed it.
        settings["objective"] = self._first_objectives.setdefault(folder, settings["objective"])
        settings |= {"optimizer": self._optimizer_config, **plan.settings}
        variables = names.stable(self.model, parts | roles)
        return Checkpoints(folder, self.model, variables, callbacks, plan.feeds, settings, facts)

    def fit(self, plan: Plan, callbacks: Callbacks, checkpoints: Checkpoints | None) -> None:
        model = self.model
        source, steps = plan.train
        model.stop_training = False
        average = self._average
        stream_sample = plan.reservoir  # an array is sampled at once, and a stream as it passes
        if stream_sample is not None and isinstance(source.whole, ArraySource):
            stream_sample.add(source.whole.rows)
            stream_sample = None
        callbacks.on_train_begin()
        restored = private.take_restored_epoch(model)
        first = restored or plan.epochs.start
        if checkpoints is not None:
            checkpoints.restore()
            first = max(first, checkpoints.epoch)
        is_resumed = restored or (checkpoints and checkpoints.epoch)
        if is_resumed:  # the average was restored too
            average.note_weights()
        seed = self.progress.seed if plan.shuffle else None
        stream = source.cycle(seed, self.steps_taken)
        logs: Logs = {}
        for epoch in range(first, plan.epochs.stop):
            if model.stop_training:
                break
            model.reset_metrics()
            swapped = swapped_average(callbacks)
            callbacks.on_epoch_begin(epoch)
            if swapped:  # and now swapped back
                average.note_weights()
            # The order follows from the seed and the steps taken: two short fits equal a long one.
            if not steps:
                stream = source.batches(None if seed is None else (seed, self.steps_taken))
            elif source.restarts:
                stream = source.cycle(seed, self.steps_taken)
            batches = source.epoch(stream, steps)
            batches = self._noting_first(batches) if epoch == first else batches
            if stream_sample is not None and (steps or epoch == first):  # one whole pass will do
                batches = stream_sample.watching(batches)
            try:
                logs = self.train(batches, plan.train.length, callbacks, epoch)
            except FloatingPointError as error:
                if not any(isinstance(c, TerminateOnNaN) for c in callbacks.callbacks):
                    raise
                warnings.warn(str(error), stacklevel=user_level())
                break
            if plan.validation is not None and plan.validates_after(epoch + 1):
                scores = self.evaluate(plan.validation, callbacks)
                logs = {**logs, **{f"val_{name}": value for name, value in scores.items()}}
            callbacks.on_epoch_end(epoch, logs)
            if not swapped_average(callbacks):
                average.restart_if_stale()
            if checkpoints is not None:
                checkpoints.save(epoch + 1)
        if stream_sample is not None and is_resumed and not len(stream_sample):  # and was finished
            for rows in plan.train.survey():
                stream_sample.add(rows)
        if model.history.epoch:
            average.finish(swapped_average(callbacks))
        callbacks.on_train_end(logs)

    def _noting_first(self, batches: Iterator[Rows]) -> Iterator[Rows]:
        first = next(batches)
        if len(first.x) * distribute.num_workers(self.model.distribute_strategy) >= LARGE_BATCH:
            self.min_batch_size = LARGE_BATCH
        yield first
        yield from batches

    def train(
        self, batches: Iterator[Rows], length: int | None, callbacks: Callbacks, epoch: int = 0
    ) -> Logs:
        """One epoch of `length` batches, which is undone if it does not stay finite."""
        precision.require_wide_weights(self.model.trainable_weights)
        logs: Logs = {}
        # From the model's first step on, so that a resumed run takes the path of an unbroken one.
        steps = length and length + self.steps_taken
        self._average.restart_if_stale()
        with undone_if_not_finite(self.model, epoch) as check:
            for logs in self._run("train", batches, steps, callbacks):
                check(logs)
                if self.model.stop_training:
                    break
        self._average.note_weights()
        return logs

    def evaluate(self, feed: Feed, callbacks: Callbacks) -> Logs:
        self.model.stop_evaluating = False
        callbacks.on_test_begin()
        self.model.reset_metrics()
        logs: Logs = {}
        for logs in self._run("test", feed.epoch(), feed.length, callbacks):  # noqa: B007
            if self.model.stop_evaluating:
                break
        callbacks.on_test_end(logs)
        return logs

    def predict(self, step: Callable[[Any], Any], feed: Feed, callbacks: Callbacks) -> Any:
        callbacks.on_predict_begin()
        self.model.stop_predicting = False
        results = []
        for index, rows in enumerate(feed.epoch()):
            callbacks.on_predict_batch_begin(index)
            results.append(map_arrays(np.asarray, step(rows.pack())))
            callbacks.on_predict_batch_end(index, {"outputs": results[-1]})
            if self.model.stop_predicting:
                break
        callbacks.on_predict_end()
        return map_arrays(lambda *parts: np.concatenate(parts), *results)

    def in_keras_order(self, logs: Logs, as_dict: bool) -> Logs | list[Any]:
        order = dict.fromkeys([*self.model.get_metrics_result(), *logs])
        logs = {name: logs[name] for name in order if name in logs}
        return logs if as_dict else list(logs.values())

    def _run(
        self, kind: str, batches: Iterator[Rows], steps: int | None, callbacks: Callbacks
    ) -> Iterator[Logs]:
        """Runs `batches` block by block, and yields the running logs after each."""
        job_steps = math.inf if steps is None else steps
        runner = functools.partial(self._runner, kind, self.mode)
        max_steps = self.block_steps or (1 if want_each_batch(callbacks, kind) else BLOCK_STEPS)
        done = 0
        for block in runner().blocks(batches, max_steps):
            getattr(callbacks, f"on_{kind}_batch_begin")(done)
            # The runner is looked up again, since a callback may have changed the model.
            logs = tf.nest.map_structure(_plain, runner()(block, job_steps))
            done += block.steps
            getattr(callbacks, f"on_{kind}_batch_end")(done - 1, logs)
            yield logs

    def _runner(self, kind: str, mode: xla.Mode) -> Runner:
        model = self.model
        step = model.train_step if kind == "train" else model.test_step
        key = (
            mode,
            self._constants(),
            len(self.stepper.trackers),
            *map(id, model.trainable_weights),
        )
        if kind not in self.runners or self.runners[kind][0] != key:
            alone = model.distribute_strategy.num_replicas_in_sync == 1
            runner = BlockRunner(step, mode) if alone else distribute.ReplicaRunner(model, step)
            self.runners[kind] = key, runner
        return self.runners[kind][1]


def _plain(value: tf.Tensor) -> float | tf.Tensor:
    return float(value) if np.ndim(value) == 0 else value
