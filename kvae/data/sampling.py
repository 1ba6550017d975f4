"""A random sample of any data's rows, in bounded time and memory."""

import math
from collections.abc import Iterator

import numpy as np

from kvae.data.adapter import InputAdapter
from kvae.data.rows import Rows
from kvae.data.sources import ArraySource, DatasetSource, Source

READ_AHEAD = 10  # times the sample's size, of a dataset that can only be read in its own order
PART_ROWS, PART_VALUES = 1024, 2**20  # the most that are taken from an array at once


class RandomRows(Source):
    """One pass over a random sample of `size` rows of `source`, checked by `adapter`.

    The sample is the rows of lowest random priority. Until the length of the data is known, more
    than `size` rows might be among those, so all such pass, and `kept` then tells which were.
    """

    def __init__(
        self, source: Source, adapter: InputAdapter, size: int, random: np.random.Generator
    ) -> None:
        self._source = source
        self._adapter = adapter
        self._size = size
        self._random = random
        self._priorities = [np.zeros(0)]
        self._weights = [np.zeros(0)]

    def first_shape(self) -> tuple[int, ...]:
        return self._source.first_shape()

    def kept(self) -> tuple[np.ndarray, np.ndarray]:
        """After the pass: the places in it of the sample's rows, and their sample weights."""
        places = np.argsort(np.concatenate(self._priorities))[: self._size]
        return places, np.concatenate(self._weights)[places]

    def _read(self, key: tuple[int, int] | None, skip: int) -> Iterator[Rows]:
        source = self._source
        read = 0
        likelihood = self._adapter.likelihood
        condition = self._adapter.condition
        in_order = isinstance(source, DatasetSource) and not source.endless
        most = self._size * (READ_AHEAD if in_order else 1)
        for rows in self._batches():
            read += len(rows.x)
            total = min(max(read, len(rows.x) * (source.num_batches or 0)), most)
            priority = self._random.random(len(rows.x))
            weight = np.ones(len(rows.x)) if rows.weight is None else rows.weight
            taken = (priority * total < self._size) & (weight > 0)
            self._priorities.append(priority[taken])
            self._weights.append(weight[taken])
            y = condition and condition.rows(rows.y, len(rows.x))
            yield Rows(rows.x.astype(likelihood.data_dtype, copy=False), y).take(taken)
            if read >= most:
                break

    def _batches(self) -> Iterator[Rows]:
        source = self._source
        if isinstance(source, ArraySource):  # which may be a file far larger than memory
            total = len(source.rows.x)
            index = np.sort(self._random.choice(total, min(total, self._size), replace=False))
            size = np.clip(PART_VALUES // math.prod(source.first_shape()), 1, PART_ROWS)
            parts = np.split(index, range(size, len(index), size))
            return (self._adapter.check(source.rows.take(part)) for part in parts)
        order = int(self._random.integers(2**31)), 0
        return source.epoch(source.checked(self._adapter.check).batches(order))
