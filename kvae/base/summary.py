"""What a model learns about its data before the first step: a sample, and each feature's range."""

import functools
import math
from collections.abc import Callable
from typing import Self

import numpy as np

SAMPLE_CELLS = 2**22
SAMPLE_ROWS = (256, 10_000)


class Summary:
    """Takes batches one at a time, in bounded memory, and describes the flattened features.

    The range is exact. Everything else comes from a uniform sample of the rows: those with the
    lowest random priority, which do not depend on how the rows were batched.
    """

    def __init__(self, shape: tuple[int, ...], stream: int = 0) -> None:
        self.shape = shape
        self.example_shape = shape  # which differs if each row is one place of an example
        features = math.prod(shape)
        self.low = np.full(features, np.inf)
        self.high = np.full(features, -np.inf)
        self._capacity = int(np.clip(SAMPLE_CELLS // max(features, 1), *SAMPLE_ROWS))
        self._random = np.random.default_rng(stream)
        self._kept = [np.empty((0, 1 + features))]  # the priority, then the row
        self._count = 0
        self._threshold = 1.0

    def add(self, x: np.ndarray) -> None:
        if not len(x):
            return
        x = x.reshape(len(x), -1)
        self.low = np.fmin(self.low, np.fmin.reduce(x))
        self.high = np.fmax(self.high, np.fmax.reduce(x))
        priority = self._random.random(len(x))
        keep = priority < self._threshold
        self._kept.append(np.column_stack([priority[keep], x[keep]]))
        self._count += int(keep.sum())
        if self._count > 2 * self._capacity:
            self._threshold = self._prune()[-1, 0]

    def _prune(self) -> np.ndarray:
        kept = np.concatenate(self._kept)
        kept = kept[np.argsort(kept[:, 0])[: self._capacity]]
        self._kept = [kept]
        self._count = len(kept)
        return kept

    def finish(self, gather: Callable[[np.ndarray], np.ndarray] = np.asarray) -> Self:
        """Ends the adding. `gather` joins the rows of an array to those of the other workers."""
        self._kept = [gather(self._prune())]
        self.low, self.high = gather(self.low[None]).min(0), gather(self.high[None]).max(0)
        self.sample = self._prune()[:, 1:]  # rows in a random order, [n, D] in float64
        self.unseen = self.low > self.high  # the features that are always missing
        self.low[self.unseen] = self.high[self.unseen] = 0
        return self

    def select(self, span: slice, shape: tuple[int, ...] | None = None) -> "Summary":
        """The summary of some of the features."""
        part = Summary(shape or self.low[span].shape)
        part.low = self.low[span]
        part.high = self.high[span]
        part.sample = self.sample[:, span]
        part.unseen = self.unseen[span]
        return part

    def split(self, shape: tuple[int, ...]) -> tuple["Summary", "Summary"]:
        """The leading features, which make examples of `shape`, and the rest."""
        size = math.prod(shape)
        return self.select(slice(size), shape), self.select(slice(size, None))

    def _average(self, values: np.ndarray) -> np.ndarray:
        """The mean over the sample's rows, leaving out the missing ones."""
        return np.nansum(values, 0) / self._seen

    @functools.cached_property
    def _seen(self) -> np.ndarray:
        return np.maximum((~np.isnan(self.sample)).sum(0), 1)

    @functools.cached_property
    def mean(self) -> np.ndarray:
        return self.low + self._average(self.sample - self.low)

    @functools.cached_property
    def pile(self) -> np.ndarray:
        """How far each feature piles up on one value: 0 below a tenth of rows, 1 from 0.3."""
        ordered = np.sort(self.sample, 0)
        rank = np.arange(len(ordered), dtype="int32")[:, None]
        starts = np.maximum.accumulate(np.where(ordered != np.roll(ordered, 1, 0), rank, 0))
        share = (rank - starts).max(0) / self._seen
        return np.where(self.low == self.high, 1, np.clip((share - 0.1) / 0.2, 0, 1))

    @functools.cached_property
    def limits(self) -> np.ndarray:
        """[2, D]: the ends of a piled feature's range that look like hard limits, or infinity.

        Those are both ends of a range that the features share, and otherwise an end with a pile.
        """
        ends = np.stack([self.low, self.high])
        varies = self.high > self.low
        if shared_range(self.low, self.high):
            shared = np.array([[self.low[varies].min()], [self.high[varies].max()]])
            within = (self.low >= shared[0]) & (self.high <= shared[1]) & ~self.unseen
            ends = shared
            hard = (self.pile > 0) & within
        else:
            piled = np.stack([(self.sample == end).sum(0) - 1 for end in ends]) / self._seen > 0.1
            hard = piled & varies
        return np.where(hard, ends, [[-np.inf], [np.inf]])

    @functools.cached_property
    def extent(self) -> np.ndarray:
        """The range that each feature may be expected to span, always above zero.

        Where most features span most of the overall range, as pixels do, they share it: a pixel
        that is rarely lit can still be lit in full. A constant feature borrows from the others.
        """
        ranges = self.high - self.low
        if not ranges.any():
            return np.where(self.low == 0, 1, np.abs(self.low))
        overall = shared_range(self.low, self.high)
        if overall:
            return np.full_like(ranges, overall)
        return np.where(ranges > 0, ranges, np.median(ranges[ranges > 0]))

    @functools.cached_property
    def unit(self) -> np.ndarray:
        """The scale to standardise by: the deviation, or more where that would mislead.

        It misleads for a feature that nearly always has one value, and for one whose extremes
        the sample missed.
        """
        variance = self._average(((self.sample - self.mean) / self.extent) ** 2)
        least = np.maximum(self.pile * self.extent / 3, (self.high - self.low) / 200)
        return np.maximum(variance**0.5 * self.extent, least)

    @property
    def by_channel(self) -> tuple[np.ndarray, np.ndarray]:
        """`mean` and `unit` for images, alike at all the pixels of a channel that share a range.

        A pixel's own statistics have sampling noise, which would print one grain on every picture.
        """
        mean = self.mean.copy()
        unit = self.unit.copy()
        channels = math.prod(self.shape[2:])
        for channel in range(channels):
            pixels = np.arange(channel, len(mean), channels)
            pixels = pixels[~self.unseen[pixels]]
            if shared_range(self.low[pixels], self.high[pixels]):
                unit[pixels] = np.sqrt(np.square(unit[pixels]).mean() + mean[pixels].var())
                mean[pixels] = mean[pixels].mean()
        return mean, unit

    @property
    def dtype(self) -> str:
        """float32, unless the data's offset or size is beyond what float32 resolves."""
        varies = self.high > self.low
        coarse = np.abs(self.mean) / self.unit > np.where(varies, 1e4, 1e5)
        extreme = np.abs(np.log10(self.unit)) > 15
        return "float64" if (coarse | extreme).any() else "float32"


def shared_range(low: np.ndarray, high: np.ndarray) -> float:
    """The range of all features together if most of them span most of it, and otherwise zero."""
    varies = high > low
    if not varies.any():
        return 0.0
    overall = high[varies].max() - low[varies].min()
    return float(overall) if np.median((high - low)[varies]) > overall / 2 else 0.0
