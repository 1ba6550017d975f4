"""The Keras side of a VAE: `compile`, `fit`, `evaluate`, `predict` and `save`."""

import contextlib
import functools
import itertools
from collections import UserDict
from collections.abc import Container, MutableMapping
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from kvae import files
from kvae.arguments import whole_number
from kvae.batch import Rows, check_values
from kvae.sources import ArraySource, Feed, Source, as_source, split
from kvae.summary import Summary
from kvae.training import distribute, loop
from kvae.training.blocks import BlockRunner, Logs
from kvae.training.checkpoints import Checkpoints
from kvae.training.step import Stepper, default_optimizer

_LOG_WRITERS = keras.callbacks.CSVLogger | keras.callbacks.TensorBoard


class Trainer(Stepper):
    """A Keras model that learns its shape from its data, and trains on the fast path.

    It holds no mathematics. `VAE` supplies the steps and the three methods under "Hooks".
    """

    data_shape: tuple[int, ...] | None = None
    block_steps: int | None = None

    def __init__(self, seed: int | None, **kwargs: Any) -> None:
        super().__init__(seed, **kwargs)
        self._runners: MutableMapping[Any, Any] = UserDict()  # which Keras does not track

    # Hooks

    def _numbers(self, rows: Rows) -> np.ndarray:
        """Checks the values in `rows`, and returns those to summarise, [B, ...]."""
        raise NotImplementedError

    def _plan(self, summary: Summary, shape: tuple[int, ...]) -> None:
        """Settles whatever decides the shapes of the weights, before they exist."""
        raise NotImplementedError

    def _learn(self, summary: Summary) -> None:
        """Sets the weights that are read off the data."""
        raise NotImplementedError

    # Data

    def check(self, rows: Rows) -> Rows:
        """Returns `rows`, or raises an error that says why the model cannot take them."""
        check_values(rows.x, self.data_shape)
        self._numbers(rows)
        return rows

    def adapt(self, x: Any, y: Any = None) -> None:
        """Builds the model and learns the data's location and scale, as the first `fit` does."""
        self._adapt(Feed(distribute.share(self.distribute_strategy, as_source(x, y)), None))

    def _adapt(self, feed: Feed) -> None:
        batches, strategy = feed.survey(), self.distribute_strategy
        first = self.check(next(batches))
        shape = first.x.shape[1:]
        summary = Summary(self._numbers(first).shape[1:], distribute.worker_id(strategy))
        for rows in itertools.chain([first], batches):
            check_values(rows.x, shape)
            summary.add(Rows(self._numbers(rows), weight=rows.weight))
        summary.finish(functools.partial(distribute.gather, strategy))
        if np.isnan(summary.sample).all():
            raise ValueError("Nothing to learn from: every row is missing or has a weight of zero.")
        with self._scope():
            if not self.built:
                self._plan(summary, shape)
                self.build((None, *shape))
            self._learn(summary)
            self.state.assign(self.state.numpy() | [0, 0, 1])

    def _scope(self) -> contextlib.AbstractContextManager[Any]:
        """The scope of the strategy that the model was made under, so `fit` works outside it."""
        strategy = self.distribute_strategy
        return (
            contextlib.nullcontext()
            if strategy is tf.distribute.get_strategy()
            else strategy.scope()
        )

    @property
    def fitted(self) -> bool:
        """Whether the model has seen data."""
        return self.built and bool(self.state.numpy()[1:].any())

    def require_fit(self) -> None:
        if not self.fitted:
            raise RuntimeError("The model has seen no data yet. Call `fit` first.")

    def _feed(self, source: Source, steps: int | None, argument: str) -> Feed:
        if steps is None and source.endless:
            raise ValueError(
                f"The data never ends. Say how many batches to take with `{argument}`."
            )
        if isinstance(source, ArraySource):
            for rows in ArraySource(source.rows, 1024).batches():
                self.check(rows)
        source = distribute.share(self.distribute_strategy, source)
        return Feed(source, None if steps is None else whole_number(argument, steps))

    # Compiling

    def compile(
        self,
        optimizer: keras.Optimizer | str | None = None,
        *,
        steps_per_execution: int | str = "auto",
        jit_compile: bool | str = "auto",
        **kwargs: Any,
    ) -> None:
        """Optional. Takes the arguments of `keras.Model.compile`, apart from `loss`.

        Args:
            optimizer: Adam with a learning rate of 0.001 by default.
            steps_per_execution: The most steps in one block. See docs/speed.md for "auto".
            jit_compile: Whether to use XLA. "auto" uses it wherever it is the faster way.
            **kwargs: `run_eagerly`, and `metrics`, which compare x with its reconstruction.
                To them, a missing value is reconstructed without error.
        """
        if kwargs.get("loss") is not None:
            raise ValueError(
                "A VAE's loss comes from its `objective` and `likelihood`. Leave out `loss`. "
                f"Received: loss={kwargs['loss']!r}"
            )
        auto = steps_per_execution == "auto"
        self.block_steps = (
            None if auto else whole_number("steps_per_execution", steps_per_execution)
        )
        with self._scope():
            super().compile(
                default_optimizer() if optimizer is None else optimizer,
                jit_compile=jit_compile != "auto" and jit_compile,
                **kwargs,
            )
        self._jit_choice = jit_compile
        # Noted now, because training may change the optimiser's own learning rate.
        self.compiled_with = UserDict(optimizer=keras.optimizers.serialize(self.optimizer))
        self._has_metrics = bool(kwargs.get("metrics") or kwargs.get("weighted_metrics"))
        self._runners.clear()

    def get_compile_config(self) -> dict[str, Any]:
        if not self.compiled:
            return {}
        chosen = {
            "steps_per_execution": self.block_steps or "auto",
            "jit_compile": self._jit_choice,
        }
        return {**super().get_compile_config(), **chosen}

    def compile_from_config(self, config: dict[str, Any]) -> None:
        # Keras skips this for a model that overrides `compile`.
        self.compile(**keras.saving.deserialize_keras_object(config))
        if self.built:
            self.optimizer.build(self.trainable_variables)

    def _get_ready(self) -> None:
        """Makes the variables that a step needs, which cannot be made inside a compiled loop."""
        if not self.compiled:
            self.compile()
        with self._scope():
            if not self.optimizer.built:
                self.optimizer.build(self.trainable_variables)
            if self._has_metrics:
                example = tf.zeros((1, *(self.data_shape or ())))
                self.distribute_strategy.run(self.compute_metrics, (example,) * 3)

    def runner(self, mode: str) -> BlockRunner | distribute.ReplicaRunner:
        """The runner of `train_step` or `test_step`. It is traced anew if a layer was frozen."""
        jit = self.jit_compile or (None if self._jit_choice == "auto" else False)
        key = (mode, self.run_eagerly, jit, *map(id, self.trainable_weights))
        if key not in self._runners:
            step = self.train_step if mode == "train" else self.test_step
            if self.distribute_strategy.num_replicas_in_sync > 1:
                self._runners[key] = distribute.ReplicaRunner(self, step)
            else:
                self._runners[key] = BlockRunner(step, eager=self.run_eagerly, jit=jit)
        return self._runners[key]

    # Running

    def fit(
        self,
        x: Any = None,
        y: Any = None,
        batch_size: int | None = None,
        epochs: int = 1,
        verbose: int | str = "auto",
        callbacks: Any = None,
        validation_split: float = 0.0,
        validation_data: Any = None,
        shuffle: bool = True,
        class_weight: dict[int, float] | None = None,
        sample_weight: Any = None,
        initial_epoch: int = 0,
        steps_per_epoch: int | None = None,
        validation_steps: int | None = None,
        validation_batch_size: int | None = None,
        validation_freq: int | Container[int] = 1,
        *,
        checkpoint: files.PathLike | None = None,
    ) -> keras.callbacks.History:
        """Trains the model. The arguments are those of `keras.Model.fit`.

        `x` is an array, a batched `tf.data.Dataset` or a `PyDataset`. The first call builds the
        model and learns the data's location and scale, which takes one more pass over the data.

        Args:
            checkpoint: A folder for a checkpoint after each epoch. If it holds one, training goes
                on from there. See docs/long-runs.md.

        Raises:
            FloatingPointError: If the loss stops being finite. That epoch is undone.
        """
        if class_weight is not None:
            raise ValueError("A VAE has no classes to weigh. Pass `sample_weight` instead.")
        source = as_source(x, y, sample_weight, batch_size)
        if validation_split and validation_data is None:
            source, validation_data = split(source, validation_split)
        order = {"batch_size": getattr(source, "batch_size", None), "shuffle": shuffle}
        train = self._feed(source, steps_per_epoch, "steps_per_epoch")
        if not self.fitted:
            self._adapt(train)
        validation = None
        if validation_data is not None:
            if isinstance(validation_data, list) and len(validation_data) <= 3:  # as in Keras
                validation_data = tuple(validation_data)
            source = as_source(validation_data, batch_size=validation_batch_size or batch_size)
            validation = self._feed(source, validation_steps, "validation_steps")
        self._get_ready()
        callbacks = self._callbacks(callbacks, verbose, epochs, train, history=True)
        checkpoints, every = None, validation_freq
        if checkpoint is not None:
            feeds = [train] if validation is None else [train, validation]
            pace = {"steps_per_epoch": steps_per_epoch, "validation_freq": every}
            checkpoints = Checkpoints(checkpoint, self, callbacks, feeds, **pace, **order)
        loop.fit(
            self,
            train,
            validation,
            lambda epoch: epoch in every if isinstance(every, Container) else epoch % every == 0,
            range(initial_epoch, whole_number("epochs", epochs, least=0)),
            shuffle,
            callbacks,
            checkpoints,
        )
        return self.history

    def evaluate(
        self,
        x: Any = None,
        y: Any = None,
        batch_size: int | None = None,
        verbose: int | str = "auto",
        sample_weight: Any = None,
        steps: int | None = None,
        callbacks: Any = None,
        return_dict: bool = False,
    ) -> Any:
        """Returns the means of `loss`, `elbo`, `reconstruction` and `kl`, as Keras would."""
        self.require_fit()
        feed = self._feed(as_source(x, y, sample_weight, batch_size), steps, "steps")
        self._get_ready()
        logs = loop.evaluate(self, feed, self._callbacks(callbacks, verbose, 1, feed))
        return self._ordered(logs, return_dict)

    def train_on_batch(
        self, x: Any, y: Any = None, sample_weight: Any = None, return_dict: bool = False
    ) -> Any:
        """Takes one training step."""
        rows = Rows.of(x, y, sample_weight)
        feed = self._feed(ArraySource(rows, len(rows.x)), None, "steps")
        if not self.fitted:
            self._adapt(feed)
        self._get_ready()
        return self._ordered(loop.train_once(self, feed), return_dict)

    def test_on_batch(
        self, x: Any, y: Any = None, sample_weight: Any = None, return_dict: bool = False
    ) -> Any:
        """Evaluates one batch."""
        return self.evaluate(x, y, len(x), 0, sample_weight, return_dict=return_dict)

    def predict(self, x: Any, batch_size: int | None = None, *args: Any, **kwargs: Any) -> Any:
        """Returns reconstructions."""
        self.require_fit()
        if isinstance(source := as_source(x, batch_size=batch_size), ArraySource):
            self._feed(source, None, "steps")
            x = tf.data.Dataset.from_tensor_slices(source.rows.pack()).batch(source.batch_size)
        return super().predict(x, None, *args, **kwargs)

    def _ordered(self, logs: Logs, return_dict: bool) -> Any:
        names = dict.fromkeys([*self.get_metrics_result(), *logs])
        logs = {name: logs[name] for name in names if name in logs}
        return logs if return_dict else list(logs.values())

    def _callbacks(
        self, given: Any, verbose: int | str, epochs: int, feed: Feed, history: bool = False
    ) -> keras.callbacks.CallbackList:
        if isinstance(given, keras.callbacks.CallbackList):
            given = given.callbacks
        if not self.is_chief:
            given = [c for c in tf.nest.flatten(given or []) if not isinstance(c, _LOG_WRITERS)]
        return keras.callbacks.CallbackList(
            given,
            add_history=history,
            add_progbar=verbose != 0 and self.is_chief,
            verbose=verbose,
            epochs=epochs,
            steps=feed.length,
            model=self,
        )

    def save(self, filepath: files.PathLike, overwrite: bool = True, **kwargs: Any) -> None:
        """Writes a `.keras` file. If that fails, an earlier file of that name stays intact."""
        with files.replacing(filepath, keep=self.is_chief, overwrite=overwrite) as draft:
            super().save(draft, **kwargs)

    def save_weights(self, filepath: files.PathLike, overwrite: bool = True, **kwargs: Any) -> None:
        """As in Keras, and whole or not at all."""
        with files.replacing(filepath, keep=self.is_chief, overwrite=overwrite) as draft:
            super().save_weights(draft, **kwargs)
