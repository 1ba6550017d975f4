"""From the arguments of `fit` and `evaluate` to the engine's loops."""

import dataclasses
import functools
from collections.abc import Callable, Container
from typing import Any, NamedTuple, Protocol

from kvae.base import files
from kvae.base.arguments import whole_number
from kvae.base.limits import MAX_INT32
from kvae.data.adapter import Feed, InputAdapter, as_source, split
from kvae.data.crops import Crops
from kvae.data.reservoir import Reservoir
from kvae.data.sources import Source
from kvae.evaluation.ex_post import ExPost
from kvae.fitting import habits
from kvae.fitting.preparing import Preparer
from kvae.training import distribute
from kvae.training.blocks import Logs
from kvae.training.callbacks import listed
from kvae.training.engine import Engine, Plan
from kvae.training.resuming import keep_dense_bodies, source_for_run


class Data(NamedTuple):
    """Examples as a user gave them."""

    x: Any
    y: Any = None
    sample_weight: Any = None
    batch_size: int | None = None


class Validation(NamedTuple):
    """Keras's arguments that begin with `validation_`."""

    split: float
    data: Any
    steps: int | None
    batch_size: int | None
    freq: int | Container[int]


class Schedule(NamedTuple):
    initial_epoch: int
    epochs: int
    steps_per_epoch: int | None
    shuffle: bool


class Batching(Protocol):
    """What a kind of latents says about the batches of training."""

    crop: int | None

    def batch_size(self, shape: tuple[int, ...]) -> int | None: ...


@dataclasses.dataclass(frozen=True)
class Trainer:
    """Trains and evaluates a VAE.

    Attributes:
        run_parts: What a checkpoint must share with the model, once that is built.
        reads_y: Whether a penalty or a step of the user's may read y.
        keeps_old: Whether only new classes learn. The heads and the footprint then stay.
    """

    preparer: Preparer
    ex_post: ExPost
    batching: Batching
    run_parts: Callable[[], dict[str, object]]
    reads_y: bool
    keeps_old: bool = False

    @property
    def _engine(self) -> Engine:
        return self.preparer.engine

    @property
    def _adapter(self) -> InputAdapter:
        return self.preparer.adapter

    def adapt(self, data: Data) -> None:
        feed = self._cropped(self._feed(self._adapter.wrap(*data), same_units=False))
        if self.preparer.adapt(feed):
            self.ex_post.reset()
        self.preparer.build_penalties(feed)

    def fit(
        self,
        data: Data,
        validation: Validation,
        schedule: Schedule,
        callbacks: Any,
        verbose: int | str,
        folder: files.PathLike | None,
    ) -> None:
        """`folder` is for checkpoints."""
        engine = self._engine
        if folder is not None:
            files.require_writable(files.local(folder) / "epoch")
            inference = self.preparer.model().inference
            keep_dense_bodies(inference.encoder, inference.decoder, folder)
        plan = self._plan(data, validation, schedule, folder)
        callbacks = listed(
            engine.model,
            callbacks,
            verbose,
            history=True,
            penalties=[penalty.name for penalty in self.preparer.penalising.penalties],
            epochs=schedule.epochs,
            steps=plan.train.length,
            validation_freq=validation.freq,
        )
        checkpoints = None
        if folder is not None:
            facts = self._adapter.facts
            checkpoints = engine.checkpoints(folder, plan, callbacks, self.run_parts(), facts)
        is_resumed = checkpoints is not None and checkpoints.epoch > 0
        if plan.epochs and not (
            is_resumed or self.keeps_old
        ):  # only now can nothing more be refused
            self.preparer.retune_if_misled(plan.train)
        with self.ex_post.training(plan.reservoir, lambda: engine.steps_taken):
            engine.fit(plan, callbacks, checkpoints)

    def _plan(
        self, data: Data, validation: Validation, schedule: Schedule, folder: files.PathLike | None
    ) -> Plan:
        """Checks the data, and gets the model ready for it."""
        epochs = range(schedule.initial_epoch, whole_number("epochs", schedule.epochs, least=0))
        source = source_for_run(functools.partial(as_source, *data), self._adapter.facts, folder)
        held_size = validation.batch_size or data.batch_size
        source, held = split(source, validation.split if validation.data is None else 0, held_size)
        if data.batch_size is None:
            self._engine.choose_batch_size(source, self.batching.batch_size, folder)
        is_trained = self.preparer.is_trained
        train = self._feed(source, schedule.steps_per_epoch, "steps_per_epoch", is_trained)
        train = self._cropped(train)
        self.preparer.for_training(train, takes_steps=len(epochs) > 0)
        self.preparer.model().prepare(train, is_trained)
        if validation.data is not None:  # only now are the names of the columns known
            held = self._adapter.wrap_validation(validation.data, held_size)
        held_out = None
        if held is not None:
            held_out = self._cropped(self._feed(held, validation.steps, "validation_steps"))
        reservoir = self._new_reservoir()
        return Plan(train, held_out, epochs, schedule.shuffle, validation.freq, reservoir)

    def train_on_batch(self, data: Data) -> Logs:
        engine = self._engine
        source = self._adapter.wrap(*data._replace(batch_size=MAX_INT32))
        feed = self._cropped(self._feed(source, same_units=self.preparer.is_trained))
        self.preparer.for_training(feed)
        engine.model.reset_metrics()
        reservoir = self.ex_post.reservoir or self._new_reservoir()
        batches = feed.epoch() if reservoir is None else reservoir.watching(feed.epoch())
        with self.ex_post.training(reservoir, lambda: engine.steps_taken, is_whole_fit=False):
            return engine.train(batches, 1, listed(engine.model, None, 0))

    def evaluate(self, data: Data, steps: int | None, callbacks: Any, verbose: int | str) -> Logs:
        feed = self._feed(self.batched(data), steps, "steps")
        self.preparer.for_steps(feed)
        callbacks = listed(self._engine.model, callbacks, verbose, steps=feed.length)
        return self._engine.evaluate(feed, callbacks)

    def unchecked(self, data: Data, steps: int | None) -> Feed:
        """The training data as it came, with any class in it."""
        return Feed(Source.checked(self._adapter.wrap(*data), lambda rows: rows), steps)

    def batched(self, data: Data) -> Source:
        """By default, examples of free size come one at a time, since each may fill the memory."""
        if data.batch_size is None and self._adapter.likelihood.free_axes:
            data = data._replace(batch_size=1)
        return self._adapter.wrap(*data)

    def _cropped(self, feed: Feed) -> Feed:
        side = self.batching.crop
        return feed if side is None else feed._replace(source=Crops(feed.source, side))

    def _feed(
        self,
        source: Source,
        steps: int | None = None,
        argument: str | None = None,
        same_units: bool = True,
    ) -> Feed:
        check_first = None
        if self._adapter.condition is None:
            check_first = functools.partial(habits.refuse_unclear_y, is_read=self.reads_y)
        feed = self._adapter.feed(
            source, steps, argument, same_units=same_units, check_first=check_first
        )
        return distribute.share(self._engine.strategy, feed)

    def _new_reservoir(self) -> Reservoir | None:
        needs_rows = self.ex_post.needs_rows(self.preparer.model().inference)
        return (
            Reservoir(self._adapter, self.preparer.seed)
            if needs_rows and not self.keeps_old
            else None
        )
