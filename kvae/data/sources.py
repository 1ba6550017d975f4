"""Any accepted input as a source of NumPy batches, in an order that a seed decides."""

import abc
import contextlib
import itertools
import math
import warnings
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from kvae.base import private
from kvae.base.arguments import whole_number
from kvae.base.callers import user_level
from kvae.base.input_facts import NO_FACTS, InputFacts
from kvae.base.threads import in_threads, one_pass
from kvae.data.rows import Rows

SMALL_BATCH = 32
LARGE_BATCH = 128


class Source(abc.ABC):
    """Data that can be passed over again and again."""

    endless = False
    facts = NO_FACTS  # those that its batches are matched to, or that they gave
    check: Callable[[Rows], Rows] = staticmethod(Rows.numeric)  # which every batch goes through
    restarts = False  # whether each epoch reads afresh, and not on from the last one's iterator

    @property
    def whole(self) -> "Source":
        """All the data, of which this may be one worker's share."""
        return self

    @property
    def num_batches(self) -> int | None:
        """In one pass, if known."""
        return None

    def epoch(self, batches: Iterator[Rows], steps: int | None = None) -> Iterator[Rows]:
        """The first `steps` of `batches`, or all, as one epoch."""
        return itertools.islice(batches, steps)

    def checked(self, check: Callable[[Rows], Rows]) -> "Source":
        """Gives every batch to `check`, which raises an error or returns the rows to use."""
        self.check = check
        return self

    def first_shape(self) -> tuple[int, ...]:
        """That of the first examples."""
        with contextlib.closing(self.batches()) as batches:  # type: ignore[type-var]
            return next(batches).x.shape[1:]

    def require_batched(self) -> None:  # noqa: B027
        """Refuses single examples, for a model that does not know their shape yet."""

    @abc.abstractmethod
    def _read(self, key: tuple[int, int] | None, skip: int) -> Iterable[Rows]:
        """One pass without its first `skip` batches, shuffled by `key` where that is possible."""

    def _worth_a_step(self, rows: Rows) -> bool:
        return len(rows.x) > 0

    def batches(self, key: tuple[int, int] | None = None, skip: int = 0) -> Iterator[Rows]:
        """One pass, shuffled by `key` or, without one, in the data's own order."""
        empty = True
        for rows in filter(self._worth_a_step, self._read(key, skip)):
            empty = False
            yield self.check(rows)
        if empty:
            raise ValueError(
                "The data is empty: a pass over it gave no rows. Check its filters and splits. "
                "A dataset made from a generator must start that generator afresh for each pass."
            )

    def cycle(self, seed: int | None, step: int) -> Iterator[Rows]:
        """Pass after pass, from where a run that has taken `step` batches would stand."""
        count = self.num_batches
        first, skip = divmod(step, count) if count else (0, step * self.restarts)
        for lap in itertools.count(first):
            yield from self.batches(None if seed is None else (seed, lap), skip * (lap == first))


class ArraySource(Source):
    def __init__(self, rows: Rows, batch_size: int | None, facts: InputFacts = NO_FACTS) -> None:
        self.facts = facts
        if batch_size is None:  # small data needs the steps, large data the speed
            batch_size = SMALL_BATCH if len(rows.x) < 10_000 else LARGE_BATCH
        self.rows = rows
        self.batch_size = whole_number("batch_size", batch_size)

    @property
    def num_batches(self) -> int:
        return math.ceil(len(self.rows.x) / self.batch_size)

    def first_shape(self) -> tuple[int, ...]:
        return self.rows.x.shape[1:]

    def with_rows(self, rows: Rows) -> "ArraySource":
        return ArraySource(rows, self.batch_size, self.facts)

    def checked(self, check: Callable[[Rows], Rows]) -> Source:
        """Arrays are checked now, and once."""
        for start in range(0, len(self.rows.x), 1024):
            check(self.rows.take(slice(start, start + 1024)))
        return self.with_rows(self.rows.numeric())

    def _read(self, key: tuple[int, int] | None, skip: int) -> Iterator[Rows]:
        index = None if key is None else np.random.default_rng(key).permutation(len(self.rows.x))
        for start in range(skip * self.batch_size, len(self.rows.x), self.batch_size):
            span = slice(start, start + self.batch_size)
            yield self.rows.take(span if index is None else index[span])


class DatasetSource(Source):
    """A `tf.data.Dataset`, which decides its own order."""

    def __init__(self, dataset: tf.data.Dataset) -> None:
        self.dataset = dataset
        self._length = int(dataset.cardinality())
        self.endless = self._length == tf.data.INFINITE_CARDINALITY

    @property
    def num_batches(self) -> int | None:
        return self._length if self._length >= 0 else None

    def require_batched(self) -> None:
        batched = private.is_batched(self.dataset)
        spec = self.dataset.element_spec
        remedy = "Call .batch(128) on it or, if its elements are batches, .unbatch().batch(128)."
        if batched is None:
            warnings.warn(
                f"The dataset may not be batched: the first axis of {spec} is taken to count "
                f"rows. {remedy}",
                stacklevel=user_level(),
            )
        elif not batched:
            raise ValueError(f"The dataset is not batched. Received: elements of {spec}. {remedy}")

    def _read(self, key: tuple[int, int] | None, skip: int) -> Iterator[Rows]:
        # Deleting its iterator can wait for autotuning's timer, whose period doubles over a pass.
        return map(Rows.unpack, one_pass(self.dataset.skip(skip) if skip else self.dataset))


class PyDatasetSource(Source):
    """A `keras.utils.PyDataset`. Its `workers` are threads, unless it is not safe in those."""

    restarts = True  # its hooks may change what an index stands for

    def __init__(self, dataset: keras.utils.PyDataset) -> None:
        self.dataset = dataset
        self.endless = self.num_batches is None

    @property
    def num_batches(self) -> int | None:
        return self.dataset.num_batches

    def epoch(self, batches: Iterator[Rows], steps: int | None = None) -> Iterator[Rows]:
        self.dataset.on_epoch_begin()
        try:
            yield from itertools.islice(batches, steps)
        finally:
            batches.close()  # type: ignore[attr-defined]  # waits for the threads
            self.dataset.on_epoch_end()

    def _read(self, key: tuple[int, int] | None, skip: int) -> Iterator[Rows]:
        index: Iterable[int] = itertools.count(skip)
        if self.num_batches is not None:
            order = np.arange(self.num_batches)
            order = order if key is None else np.random.default_rng(key).permutation(order)
            index = order[skip:].tolist()

        batches: Any  # a generator
        if self.dataset.workers < 2 or self.dataset.use_multiprocessing:
            batches = (self.dataset[number] for number in index)
        else:
            batches = in_threads(self.dataset.__getitem__, index, self.dataset.workers)
        with contextlib.closing(batches):
            yield from map(self._matched, batches)

    def _matched(self, batch: Any) -> Rows:
        """The first batch that has names settles the order of the columns."""
        x, y, weight = keras.utils.unpack_x_y_sample_weight(batch)
        self.facts = self.facts.with_names_from(x, y)
        return Rows.unpack((self.facts.features_of(x), self.facts.conditions_of(y), weight))
