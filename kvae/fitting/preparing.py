"""Getting a model ready for its data: its sizes, its statistics, and all that a step needs."""

import contextlib
import dataclasses
from collections.abc import Callable

import numpy as np

from kvae import objectives
from kvae.base import noise
from kvae.base.summary import Summary
from kvae.core import assembly
from kvae.core.penalising import BLANK_ROWS, Penalising, blank_batch
from kvae.data import units
from kvae.data.adapter import Feed, InputAdapter
from kvae.data.rows import Rows
from kvae.fitting import retuning
from kvae.labels.supervised import Supervised
from kvae.training import distribute, survey
from kvae.training.engine import Engine


@dataclasses.dataclass(frozen=True)
class Preparer:
    """`model` gives the model as it is now, since building it may add a classifier."""

    model: Callable[[], Supervised]
    adapter: InputAdapter
    engine: Engine
    objective: objectives.Objective
    penalising: Penalising
    seed: int

    @property
    def is_trained(self) -> bool:
        return self.engine.progress.steps > 0

    def adapt(self, feed: Feed) -> bool:
        """Builds the model and reads its statistics. Returns whether it has read them.

        A trained model keeps those that it has, unless the data is in other units.
        """
        data, conditions = self._summarise(feed)
        if self.is_trained and not self._has_other_units(data):
            return False
        keras_model = self.engine.model
        with distribute.scope(self.engine.strategy):
            if not keras_model.built:
                assembly.plan(self.model().inference, data, conditions)
                keras_model.build((None, *data.example_shape))
            if not self.is_trained:
                assembly.check_bodies(self.model().inference)
                assembly.adapt(self.model().inference, data, conditions)
            else:
                assembly.adapt_likelihood(self.adapter.likelihood, data)
            self.engine.progress.note_data()
        self.adapter.remember(feed.source)
        return True

    def for_training(self, feed: Feed, takes_steps: bool = True) -> None:
        """Gets ready for `feed`, which may be the first data or show new features."""
        if not (self.engine.model.built and self.engine.progress.has_seen_data):
            self.adapt(feed)
        elif takes_steps:
            survey.widen(feed, self.adapter, self.engine.strategy)
            self.adapter.remember(feed.source)
        self.for_steps(feed)

    def for_steps(self, feed: Feed) -> None:
        """Makes the variables that a step needs, which cannot be made inside a compiled loop."""
        self.build_penalties(feed)
        self.engine.track(self._terms_of_objective())
        self.engine.track(penalty.name for penalty in self.penalising.penalties)
        self.engine.get_ready(self.adapter.likelihood.usual_shape)

    def build_penalties(self, feed: Feed) -> None:
        if self.penalising.is_built:
            return
        y = _first_rows(feed).y
        if self.adapter.condition is not None:
            y = self._blank_condition()
        with distribute.scope(self.engine.strategy), assembly.seeded(self.seed + 1):
            self.penalising.build(self.model().inference, y)

    def retune_if_misled(self, feed: Feed) -> None:
        """Looks at the first rows and, only if those mislead a trained model, at all the data."""
        model = self.model()
        if not (self.is_trained and retuning.can_retune(model.inference)):
            return
        rows = _first_rows(feed)
        x = self.adapter.targets(rows)
        condition = self.adapter.condition
        y = None if condition is None else condition.rows(rows.y, len(x))
        is_misled = len(x) > 0 and retuning.is_misled(model, x, y)
        if not distribute.gather(self.engine.strategy, np.array([[is_misled]])).any():
            return
        data, conditions = self._summarise(feed)
        y = self._conditions_in(conditions)
        if self._has_other_units(data):  # which is more often a mistake, and has its warning
            return
        if retuning.is_misled(model, data.sample.reshape(-1, *data.shape), y):
            retuning.retune(model, data, y)

    def _summarise(self, feed: Feed) -> tuple[Summary, Summary]:
        return survey.summarise(feed, self.adapter, self.engine.strategy)

    def _has_other_units(self, data: Summary) -> bool:
        return units.has_other_units(data.sample.reshape(-1, *data.shape), self.adapter.likelihood)

    def _conditions_in(self, summary: Summary) -> np.ndarray | None:
        condition = self.adapter.condition
        if condition is None:
            return None
        return summary.sample.reshape(-1, *condition.value_shape).astype(condition.value_dtype)

    def _blank_condition(self) -> np.ndarray | None:
        condition = self.adapter.condition
        if condition is None:
            return None
        return np.zeros((BLANK_ROWS, *condition.value_shape), condition.value_dtype)

    def _terms_of_objective(self) -> list[str]:
        """kvae's own objectives list theirs. Any other is run once, to see what it gives."""
        if type(self.objective) in objectives.NAMED.values():
            return list(self.objective.terms)
        inference = self.model().inference
        names: list[str] = []

        def run() -> None:
            joint = inference.infer(blank_batch(inference, self._blank_condition()))
            names[:] = self.objective(
                joint.q, joint.prior, joint.log_likelihood, noise.make_seed(0)
            )

        self.engine.strategy.run(run)
        return [name for name in names if name != "loss"]


def _first_rows(feed: Feed) -> Rows:
    """The first batch, without the hooks of an epoch."""
    with contextlib.closing(feed.source.whole.batches()) as batches:  # type: ignore[type-var]
        return next(batches)
