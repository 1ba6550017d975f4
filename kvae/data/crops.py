"""Training on pieces of large pictures, for a model that takes any size."""

import itertools
from collections.abc import Iterator

import numpy as np

from kvae.base.batch import is_target
from kvae.data.rows import Rows
from kvae.data.sources import Source


class Crops(Source):
    """The batches of `source`, with each picture cut at random to at most `side` pixels a side."""

    check = staticmethod(lambda rows: rows)  # `source` has checked them

    def __init__(self, source: Source, side: int) -> None:
        self._source = source
        self._side = side
        self.endless = source.endless
        self.restarts = source.restarts

    @property
    def whole(self) -> Source:
        return self._source.whole

    @property
    def num_batches(self) -> int | None:
        return self._source.num_batches

    def epoch(self, batches: Iterator[Rows], steps: int | None = None) -> Iterator[Rows]:
        return self._source.epoch(batches, steps)

    def _read(self, key: tuple[int, int] | None, skip: int) -> Iterator[Rows]:
        for number, rows in zip(itertools.count(skip), self._source.batches(key, skip)):
            yield self._cut(rows, np.random.default_rng([*(key or ()), number]))

    def _cut(self, rows: Rows, random: np.random.Generator) -> Rows:
        spare = np.maximum(np.array(rows.x.shape[1:3]) - self._side, 0)
        if not spare.any():
            return rows
        corners = random.integers(spare + 1, size=(len(rows.x), 2))

        def cut(pictures: np.ndarray) -> np.ndarray:
            pairs = zip(pictures.reshape(rows.x.shape), corners, strict=True)
            pieces = [x[top:, left:][: self._side, : self._side] for x, (top, left) in pairs]
            return np.stack(pieces)

        return rows._replace(x=cut(rows.x), y=cut(rows.y) if is_target(rows.x, rows.y) else rows.y)
