"""A uniform sample of the rows that pass by, in bounded memory (Vitter 1985, algorithm R)."""

from collections.abc import Iterator

import numpy as np

from kvae.base.sparse import SparseRows
from kvae.data.adapter import InputAdapter
from kvae.data.rows import Rows

MAX_VALUES = 2**24  # 64 MB in float32
MAX_SPARSE_VALUES = 2**21  # since whoever gives a sparse array is short of memory
MIN_ROWS = 256
MAX_ROWS = 10_000


class Reservoir:
    """Holds copies of the rows, as a built model with this `adapter` takes them."""

    def __init__(self, adapter: InputAdapter, seed: int) -> None:
        likelihood = adapter.likelihood
        self._adapter = adapter
        self._condition = adapter.condition
        self._capacity = _rows_in(MAX_VALUES, likelihood.size)
        self._random = np.random.default_rng(seed).spawn(1)[0]  # the data may come from that seed
        self._seen = 0
        # Memory is taken only as the rows are written.
        x = np.empty((self._capacity, *likelihood.data_shape), likelihood.data_dtype)
        y = None
        if self._condition is not None:
            shape = self._capacity, *self._condition.value_shape
            y = np.empty(shape, self._condition.value_dtype)
        self._slots = Rows(x, y, np.empty(self._capacity, "float32"))

    def __len__(self) -> int:
        return min(self._seen, self._capacity)

    @property
    def rows(self) -> Rows:
        return self._slots.view(slice(len(self)))

    def add(self, rows: Rows) -> None:
        """Takes a batch or a whole array. Rows with a weight of zero play no part."""
        if isinstance(rows.x, SparseRows) and not self._seen:
            self._capacity = _rows_in(MAX_SPARSE_VALUES, rows.x.shape[1])
        places = np.arange(len(rows.x)) if rows.weight is None else np.flatnonzero(rows.weight)
        numbers = np.arange(self._seen, self._seen + len(places))
        self._seen += len(places)
        drawn = (self._random.random(len(places)) * (numbers + 1)).astype(int)
        slots = np.where(numbers < self._capacity, numbers, drawn)
        taken = np.flatnonzero(slots < self._capacity)
        for start in range(0, len(taken), MIN_ROWS):  # a sparse array is made dense piece by piece
            piece = taken[start : start + MIN_ROWS]
            self._write(slots[piece], rows.take(places[piece]))

    def watching(self, batches: Iterator[Rows]) -> Iterator[Rows]:
        for rows in batches:
            self.add(rows)
            yield rows

    def _write(self, slots: np.ndarray, rows: Rows) -> None:
        if self._slots.y is None and self._adapter.has_targets(rows):
            clean = np.empty_like(self._slots.x)
            clean[: len(self)] = self._slots.x[: len(self)]
            self._slots = self._slots._replace(y=clean)
        x, y, weight = self._slots
        x[slots] = rows.x
        weight[slots] = 1 if rows.weight is None else rows.weight  # type: ignore[index]
        if self._condition is not None:
            y[slots] = self._condition.rows(rows.y, len(slots))
        elif y is not None:
            y[slots] = self._adapter.targets(rows)


def _rows_in(values: int, row_size: int) -> int:
    return int(np.clip(values // row_size, MIN_ROWS, MAX_ROWS))
