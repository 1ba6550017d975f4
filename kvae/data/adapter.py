"""Turning whatever a user passes as data into checked batches."""

import contextlib
import dataclasses
import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import keras
import numpy as np
import tensorflow as tf

from kvae.base import frames, input_facts, places
from kvae.base.arguments import whole_number
from kvae.base.batch import is_target
from kvae.base.input_facts import NO_FACTS, InputFacts
from kvae.conditions import Condition
from kvae.conditions.label import UNKNOWN
from kvae.data import units
from kvae.data.rows import Rows, check_shape, check_values
from kvae.data.sources import ArraySource, DatasetSource, PyDatasetSource, Source
from kvae.likelihoods import Likelihood, overloads

SURVEY_BATCHES = 200
NOT_CONDITIONAL = (
    "This model is not conditional. Make it with condition='label'. A grid takes a condition in "
    "`sample` alone, after `fit_prior(x, y)`."
)

Check = Callable[[Rows], Rows]


class Feed(NamedTuple):
    """A source, and how many of its batches make an epoch. None stands for all."""

    source: Source
    steps: int | None = None

    @property
    def length(self) -> int | None:
        return self.steps or self.source.num_batches

    def epoch(self) -> Iterator[Rows]:
        """One epoch, in the data's own order."""
        return self.source.epoch(self.source.batches(), self.steps)

    def survey(self) -> Iterator[Rows]:
        """One pass or, if that may never end, its beginning."""
        open_ended = self.source.endless or (self.steps and self.source.num_batches is None)
        steps = max(self.steps or 0, SURVEY_BATCHES) if open_ended else None
        return Feed(self.source, steps).epoch()


@dataclasses.dataclass(frozen=True)
class InputAdapter:
    """Accepts the data that a model with these parts can take."""

    likelihood: Likelihood
    condition: Condition | None

    @property
    def shape(self) -> tuple[int, ...] | None:
        return getattr(self.likelihood, "data_shape", None)

    @property
    def facts(self) -> InputFacts:
        facts = input_facts.facts_of(self.likelihood)
        if self.condition is not None and self.condition.by_name:
            return dataclasses.replace(facts, keeps_columns=True)
        return facts

    def remember(self, source: Source) -> None:
        """Keeps the names of the columns of `source`, once the model has taken it as its data."""
        facts = source.whole.facts
        if self.condition is None:
            facts = dataclasses.replace(facts, condition_names=None)
        input_facts.remember(self.likelihood, facts)

    def wrap(
        self, x: Any, y: Any = None, weight: Any = None, batch_size: int | None = None
    ) -> Source:
        """`as_source`, with the columns matched to those that the model knows."""
        return as_source(x, y, weight, batch_size, self.facts)

    def wrap_validation(self, data: Any, batch_size: int | None) -> Source:
        """Keras's `validation_data`, which may pack x, y and the weights in a list."""
        is_packed = isinstance(data, list) and len(data) <= 3
        return self.wrap(tuple(data) if is_packed else data, batch_size=batch_size)

    def in_given_order(self, result: Any, x: Any) -> Any:
        """A `result` [..., D] with a value for each feature, in the order of the columns of `x`."""
        order = frames.given_order(x[0] if isinstance(x, tuple) else x, self.facts.feature_names)
        if order is None or getattr(result, "shape", ())[-1:] != order.shape:
            return result
        return tf.gather(result, order, axis=-1) if tf.is_tensor(result) else result[..., order]

    def check(self, rows: Rows) -> Rows:
        self._checked_examples(rows.x)
        if self.condition is not None:
            rows = self._coded(rows)
            self.condition.rows(rows.y, len(rows.x))
        rows = rows.numeric()
        if self.has_targets(rows):
            self._checked_examples(self.targets(rows))
        return rows

    def has_targets(self, rows: Rows) -> bool:
        """Whether their y is the clean version of their x, as for a denoiser."""
        return self.condition is None and is_target(rows.x, rows.y)

    def targets(self, rows: Rows) -> np.ndarray:
        """The examples that the decoder is to draw."""
        return rows.y.reshape(rows.x.shape) if self.has_targets(rows) else rows.x

    def _check_shapes(self, source: Source) -> None:
        """Of whole arrays, so that an error gives their own shapes and not those of a chunk."""
        if isinstance(source, ArraySource):
            check_shape(source.rows.x.shape, self.shape)
            if self.condition is not None:
                self.condition.rows(source.rows.y, len(source.rows.x))

    def _warning_of_units(self, source: Source, check: Check) -> Check:
        """`check`, which also compares the scale of `source` with the model's, once."""

        def warn(rows: Rows) -> None:
            x = source.rows.x if isinstance(source, ArraySource) else rows.x
            units.warn_of_other_units(x, self.likelihood)

        return _also_once(check, warn)

    def require_same_units(self, source: Source) -> None:
        """Refuses data on another scale than the model learned. Of a dataset it reads the start."""
        self._check_shapes(source)
        if isinstance(source, ArraySource):
            x = self._checked_examples(units.spread_rows(source.rows.x))
        else:
            x = np.concatenate(list(map(self._checked_examples, _first_examples(source))))
        units.refuse_other_units(x, self.likelihood)

    def _checked_examples(self, x: np.ndarray) -> np.ndarray:
        check_values(x, self.shape)
        self.likelihood.check(x)
        return x

    def _coded(self, rows: Rows) -> Rows:
        if self.condition is None:
            return rows
        return rows._replace(y=self.condition.coded(rows.y, len(rows.x)))

    def feed(
        self,
        source: Source,
        steps: int | None = None,
        argument: str | None = None,
        *,
        same_units: bool = False,
        check_first: Callable[[Rows], None] | None = None,
    ) -> Feed:
        """`steps` came as `argument`. Without one, the start of endless data will do.

        With `same_units`, data on another scale than the model learned gives a warning.
        `check_first` sees the first batch, and may refuse it.
        """
        if argument and steps is None and source.endless:
            raise ValueError(f"The data never ends. Set the batches to take with `{argument}`.")
        if self.shape is None:
            source.require_batched()
            if self.condition is not None:
                self.condition.forget()
        if isinstance(source, ArraySource):
            source = source.with_rows(self._coded(source.rows))
        self._check_shapes(source)
        steps = None if steps is None else whole_number(argument or "steps", steps)
        check = self._warning_of_units(source, self.check) if same_units else self.check
        if check_first is not None:
            check = _also_once(check, check_first)
        return Feed(source.checked(check), steps)

    def conditions(self, condition: Any, count: int) -> np.ndarray | None:
        """One condition for each of `count` rows. One value may stand for all."""
        if self.condition is not None:
            given = self.condition.as_given(self.facts.conditions_of(condition), count)
            return self.condition.rows(given, count)
        if condition is not None:
            raise ValueError(NOT_CONDITIONAL)
        return None

    def source(
        self,
        x: Any,
        condition: Any = None,
        latents: places.Shape | None = None,
        *,
        known: bool = False,
        scoring: bool = False,
    ) -> Source:
        """Examples or else `latents` of that shape, with their conditions as y and nothing else.

        For latents, or with `known`, no label may be unknown. For `scoring`, overloads pass.
        """

        def check(rows: Rows) -> Rows:
            x = rows.x
            if scoring:
                rows = rows._replace(x=self._in_all_channels(self._cast(x)))
                x = self._without_overloads(rows.x)
            check_values(x, latents or self.shape, gaps=not latents)
            if not latents:
                self.likelihood.check(x)
            y = None if self.condition is None else self.condition.rows(rows.y, len(rows.x))
            if (
                (known or latents)
                and self.condition
                and self.condition.infer
                and np.any(y == UNKNOWN)
            ):
                raise ValueError(
                    "This needs a label for each row, as `condition=`. The likeliest ones for x "
                    "are model.predict_proba(x).argmax(1)."
                )
            return Rows(rows.x.astype(self.likelihood.data_dtype, copy=False), y)

        facts = self.facts.for_latents() if latents else self.facts
        source = as_source(x, batch_size=1 if self.likelihood.free_axes else 1024, facts=facts)
        if condition is not None:
            if not isinstance(source, ArraySource):
                raise ValueError("A dataset must yield its own conditions, as (x, condition).")
            source.rows = Rows(source.rows.x, self.conditions(condition, len(source.rows.x)))
        if source.endless:
            raise ValueError("The data never ends. Cut it short first, as with dataset.take(n).")
        if isinstance(source, ArraySource):
            check_shape(source.rows.x.shape, latents or self.shape)
            if self.condition is not None:
                self.condition.rows(source.rows.y, len(source.rows.x))
        # It is read once, so arrays too are checked as they pass.
        return Source.checked(source, check if latents else self._warning_of_units(source, check))

    def traced_condition(self, condition: Any, rows: tf.Tensor) -> Any:
        """For a call inside `tf.function`. A tensor has no values yet, and so goes unchecked."""
        if self.condition is not None and any(map(tf.is_tensor, tf.nest.flatten(condition))):
            return self.condition.coded_in_graph(condition)
        return self.conditions(condition, rows.shape[0] or 1)

    def _cast(self, x: np.ndarray) -> np.ndarray:
        with np.errstate(over="ignore"):  # what is too large becomes infinite
            return x.astype(self.likelihood.data_dtype, copy=False)

    def _in_all_channels(self, x: np.ndarray) -> np.ndarray:
        """Grey pictures, in the colours of a model that takes both."""
        shape = self.likelihood.data_shape
        check_shape(x.shape, shape)
        free_axes = self.likelihood.free_axes
        return places.as_rows(x, shape).reshape(*x.shape[: 1 + free_axes], *shape[free_axes:])

    def _without_overloads(self, x: np.ndarray) -> np.ndarray:
        is_far = overloads.is_far(self.likelihood, tf.constant(x)).numpy()
        return np.where(is_far, np.nan, x) if is_far.any() else x


def _also_once(check: Check, look: Callable[[Rows], None]) -> Check:
    """`check`, which shows the first rows that pass it to `look`."""
    is_due = True

    def checked(rows: Rows) -> Rows:
        nonlocal is_due
        rows = check(rows)
        if is_due:
            is_due = False
            look(rows)
        return rows

    return checked


def _first_examples(source: Source) -> Iterator[np.ndarray]:
    """The first batches of `source` that have one size, until they show its scale."""
    count = 0
    shape = None
    with contextlib.closing(source.batches()) as batches:  # type: ignore[type-var]
        for rows in source.epoch(batches, units.MAX_ROWS):
            shape = shape or rows.x.shape[1:]
            if rows.x.shape[1:] != shape:
                return
            yield rows.x
            count += len(rows.x)
            if count >= units.enough_rows(shape):
                return


def as_source(
    x: Any,
    y: Any = None,
    weight: Any = None,
    batch_size: int | None = None,
    facts: InputFacts = NO_FACTS,
) -> Source:
    """Wraps an array, a tuple of arrays, a batched `tf.data.Dataset` or a `PyDataset`.

    The columns of a DataFrame are matched to the names in `facts`, or else complete those.
    """
    if isinstance(x, tf.data.Dataset | keras.utils.PyDataset):
        if y is not None or weight is not None:
            raise ValueError(
                f"A {type(x).__name__} must yield its own labels and weights, as (x, y) or "
                "(x, y, weight). Leave out the arguments `y` and `sample_weight`."
            )
        source = DatasetSource(x) if isinstance(x, tf.data.Dataset) else PyDatasetSource(x)
        source.facts = facts
        return source
    if isinstance(x, Iterator):
        raise TypeError(
            f"The data is read more than once, which a {type(x).__name__} does not allow. "
            "Wrap it with tf.data.Dataset.from_generator."
        )
    if isinstance(x, tuple) and y is None and weight is None:
        x, y, weight = keras.utils.unpack_x_y_sample_weight(x)
    facts = facts.with_names_from(x, y)
    rows = Rows.from_arrays(facts.features_of(x), facts.conditions_of(y), weight)
    return ArraySource(rows, batch_size, facts)


def split(source: Source, share: float, batch_size: int | None) -> tuple[Source, Source | None]:
    """The rows to train on, and the `share` that Keras's `validation_split` holds out, if any."""
    if not share:
        return source, None
    if not isinstance(source, ArraySource):
        raise ValueError("`validation_split` needs arrays. For a dataset, pass `validation_data`.")
    count = len(source.rows.x)
    cut = math.floor(count * (1 - share))
    if not 0 < cut < count:
        raise ValueError(f"`validation_split={share}` of {count} rows leaves one side empty.")
    kept = source.rows.view(slice(cut))
    held = source.rows.view(slice(cut, None))
    return source.with_rows(kept), ArraySource(held, batch_size)
