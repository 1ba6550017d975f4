"""The loops behind `fit` and `evaluate`.

Keras's own loops cannot serve here. With several steps in one call they overshoot
`steps_per_epoch` and `validation_steps`, they shuffle from a global generator, and they read
the data inside the graph, where a bad value cannot raise a clear error.
"""

import contextlib
import itertools
import math
from collections.abc import Callable, Iterator
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from kvae import private
from kvae.batch import Rows
from kvae.sources import ArraySource, Feed, Source
from kvae.training.blocks import BLOCK_STEPS, Logs
from kvae.training.checkpoints import Checkpoints


def fit(
    model: keras.Model,
    train: Feed,
    validation: Feed | None,
    validate_at: Callable[[int], bool],
    epochs: range,
    shuffle: bool,
    callbacks: keras.callbacks.CallbackList,
    checkpoints: Checkpoints | None,
) -> None:
    model.stop_training = False
    callbacks.on_train_begin()
    epochs = range(private.take_restored_epoch(model) or epochs.start, epochs.stop)
    if checkpoints is not None:
        checkpoints.restore()
        epochs = range(max(epochs.start, checkpoints.epoch), epochs.stop)
    seed = model.noise_seed if shuffle else None
    stream = train.source.cycle(seed, model.steps_taken)
    logs: Logs = {}
    for epoch in epochs:
        if model.stop_training:
            break
        model.reset_metrics()
        callbacks.on_epoch_begin(epoch)
        # The order follows from the seed and the steps taken, so two short fits equal a long one.
        key = None if seed is None else (seed, model.steps_taken)
        batches = (
            itertools.islice(stream, train.steps) if train.steps else train.source.batches(key)
        )
        with _undone_if_not_finite(model, epoch) as check:
            for logs in _run(model, "train", train.source, batches, callbacks):
                check(logs)
                if model.stop_training:
                    break
        if validation is not None and validate_at(epoch + 1):
            scores = evaluate(model, validation, callbacks)
            logs = {**logs, **{f"val_{name}": value for name, value in scores.items()}}
        callbacks.on_epoch_end(epoch, logs)
        if checkpoints is not None:
            checkpoints.save(epoch + 1)
    model.optimizer.finalize_variable_values(model.trainable_weights)
    callbacks.on_train_end(logs)


def train_once(model: keras.Model, feed: Feed) -> Logs:
    """One step on the only batch of `feed`. Unlike `fit`, it leaves an average of weights aside."""
    model.reset_metrics()
    with _undone_if_not_finite(model, 0) as check:
        (logs,) = _run(
            model, "train", feed.source, feed.source.batches(), keras.callbacks.CallbackList()
        )
        check(logs)
    return logs


def evaluate(model: keras.Model, feed: Feed, callbacks: keras.callbacks.CallbackList) -> Logs:
    model.stop_evaluating = False
    callbacks.on_test_begin()
    model.reset_metrics()
    batches = itertools.islice(feed.source.batches(), feed.steps)
    logs: Logs = {}
    for logs in _run(model, "test", feed.source, batches, callbacks):  # noqa: B007
        if model.stop_evaluating:
            break
    callbacks.on_test_end(logs)
    return logs


def _run(
    model: keras.Model,
    mode: str,
    source: Source,
    batches: Iterator[Rows],
    callbacks: keras.callbacks.CallbackList,
) -> Iterator[Logs]:
    """Runs `batches` block by block, and yields the running logs after each."""
    if not isinstance(source, ArraySource):  # arrays are checked once, before the first step
        batches = map(model.check, batches)
    runner = model.runner(mode)
    most_steps = model.block_steps or (1 if _wants_each_batch(callbacks, mode) else BLOCK_STEPS)
    done = 0
    for block in runner.blocks(batches, most_steps):
        getattr(callbacks, f"on_{mode}_batch_begin")(done)
        logs = tf.nest.map_structure(_plain, runner(block))
        done += block.steps
        getattr(callbacks, f"on_{mode}_batch_end")(done - 1, logs)
        yield logs


def _plain(value: Any) -> Any:
    return float(value) if np.ndim(value) == 0 else value


def _wants_each_batch(callbacks: keras.callbacks.CallbackList, mode: str) -> bool:
    """Whether a user's own code listens to batches. Keras's callbacks cope with blocks."""
    hooks = [f"on_{mode}_batch_begin", f"on_{mode}_batch_end"]
    hooks += ["on_batch_begin", "on_batch_end"] if mode == "train" else []
    return any(
        not str(getattr(getattr(callback, hook), "__module__", "")).startswith("keras.")
        for callback in callbacks.callbacks
        for hook in hooks
    )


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
