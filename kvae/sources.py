"""Any accepted input as a source of NumPy batches, in an order that a seed decides."""

import abc
import collections
import itertools
import math
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, NamedTuple, TypeVar

import keras
import numpy as np
import tensorflow as tf

from kvae import private
from kvae.arguments import whole_number
from kvae.batch import Rows

SURVEY_BATCHES = 200

T = TypeVar("T")
U = TypeVar("U")


class Source(abc.ABC):
    """Data that can be passed over again and again."""

    num_batches: int | None = None  # in one pass, if known
    endless = False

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
            yield rows
        if empty:
            raise ValueError(
                "The data is empty: a pass over it gave no rows. Check its filters and splits. "
                "A dataset made from a generator must start that generator afresh for each pass."
            )

    def cycle(self, seed: int | None, step: int) -> Iterator[Rows]:
        """Pass after pass, from where a run that has taken `step` batches would stand."""
        first, skip = divmod(step, self.num_batches) if self.num_batches else (0, 0)
        for lap in itertools.count(first):
            yield from self.batches(None if seed is None else (seed, lap), skip * (lap == first))


class ArraySource(Source):
    def __init__(self, rows: Rows, batch_size: int | None) -> None:
        if batch_size is None:  # small data needs the steps, large data the speed
            batch_size = 32 if len(rows.x) < 10_000 else 128
        self.rows, self.batch_size = rows, whole_number("batch_size", batch_size)
        self.num_batches = math.ceil(len(rows.x) / self.batch_size)

    def _read(self, key: tuple[int, int] | None, skip: int) -> Iterator[Rows]:
        index = None if key is None else np.random.default_rng(key).permutation(len(self.rows.x))
        for start in range(skip * self.batch_size, len(self.rows.x), self.batch_size):
            span = slice(start, start + self.batch_size)
            yield self.rows.take(span if index is None else index[span])


class DatasetSource(Source):
    """A `tf.data.Dataset`, which decides its own order."""

    def __init__(self, dataset: tf.data.Dataset) -> None:
        if private.is_unbatched(dataset):
            raise ValueError(
                f"The dataset is not batched. Received: elements of {dataset.element_spec}. Call "
                ".batch(128) on it, or .unbatch().batch(128) if its elements are batches already."
            )
        self.dataset = dataset
        length = int(dataset.cardinality())
        self.num_batches = length if length >= 0 else None
        self.endless = length == tf.data.INFINITE_CARDINALITY

    def _read(self, key: tuple[int, int] | None, skip: int) -> Iterator[Rows]:
        return map(Rows.unpack, self.dataset.skip(skip) if skip else self.dataset)


class PyDatasetSource(Source):
    """A `keras.utils.PyDataset`. Its `workers` are threads."""

    def __init__(self, dataset: keras.utils.PyDataset) -> None:
        self.dataset = dataset
        self.num_batches = dataset.num_batches
        self.endless = self.num_batches is None

    def _read(self, key: tuple[int, int] | None, skip: int) -> Iterator[Rows]:
        index: Iterable[int] = itertools.count()
        if self.num_batches is not None:
            order = np.arange(self.num_batches)
            index = (order if key is None else np.random.default_rng(key).permutation(order))[
                skip:
            ].tolist()
        self.dataset.on_epoch_begin()
        yield from map(
            Rows.unpack, in_threads(self.dataset.__getitem__, index, max(1, self.dataset.workers))
        )
        self.dataset.on_epoch_end()


class Feed(NamedTuple):
    """A source, and how many of its batches make an epoch. None stands for all."""

    source: Source
    steps: int | None

    @property
    def length(self) -> int | None:
        return self.steps or self.source.num_batches

    def survey(self) -> Iterator[Rows]:
        """One pass or, if that may never end, its beginning."""
        batches = self.source.batches()
        if self.source.endless or (self.steps and self.source.num_batches is None):
            return itertools.islice(batches, max(self.steps or 0, SURVEY_BATCHES))
        return batches


def split(source: Source, share: float) -> tuple[Source, Any]:
    """Holds out the last rows, as Keras's `validation_split` does."""
    if not isinstance(source, ArraySource):
        raise ValueError("`validation_split` needs arrays. For a dataset, pass `validation_data`.")
    count = len(source.rows.x)
    cut = math.floor(count * (1 - share))
    if not 0 < cut < count:
        raise ValueError(f"`validation_split={share}` of {count} rows leaves one side empty.")
    kept, held = source.rows.take(slice(cut)), source.rows.take(slice(cut, None))
    return ArraySource(kept, source.batch_size), held.pack()


def as_source(x: Any, y: Any = None, weight: Any = None, batch_size: int | None = None) -> Source:
    """Wraps an array, a tuple of arrays, a batched `tf.data.Dataset` or a `PyDataset`."""
    if isinstance(x, tf.data.Dataset | keras.utils.PyDataset):
        if y is not None or weight is not None:
            raise ValueError(
                f"A {type(x).__name__} must yield its own labels and weights, as (x, y) or "
                "(x, y, weight). Leave out the arguments `y` and `sample_weight`."
            )
        return DatasetSource(x) if isinstance(x, tf.data.Dataset) else PyDatasetSource(x)
    if isinstance(x, Iterator):
        raise TypeError(
            f"The data is read more than once, which a {type(x).__name__} does not allow. "
            "Wrap it with tf.data.Dataset.from_generator."
        )
    packed = isinstance(x, tuple) and y is None and weight is None
    return ArraySource(Rows.unpack(x) if packed else Rows.of(x, y, weight), batch_size)


def in_threads(function: Callable[[T], U], items: Iterable[T], workers: int) -> Iterator[U]:
    """Like `map`, on `workers` threads, and never further ahead than they can work on."""
    pending: collections.deque[Future[U]] = collections.deque()
    with ThreadPoolExecutor(workers) as pool:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > workers:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def ahead(items: Iterator[T]) -> Iterator[T]:
    """Yields `items`, while another thread makes the next one."""
    with ThreadPoolExecutor(1) as pool:
        pending = pool.submit(next, items, None)
        while (item := pending.result()) is not None:
            pending = pool.submit(next, items, None)
            yield item
