"""How a column of numbers becomes ordered levels, each with a cell on a well-behaved scale.

A VAE draws a score, and the level is the cell that the score falls in. So a value that many rows
share gets a wide cell and a finite probability, and skew or rounding need no special case.
"""

import dataclasses
import math
from types import ModuleType, SimpleNamespace
from typing import Any, ClassVar, Self

import numpy as np
from scipy import ndimage, special

MAX_LEVELS = 512
MAX_DECIMALS = 9
MAX_SET_VALUES = 20
LUCK = 1.5  # times Poisson's variance, which counts may have by chance
PILE = 4  # rows on one value, from which it is sampled exactly
FAR = 1e6  # deviations outside the range, from which a distance counts by its logarithm

Ops = ModuleType | SimpleNamespace  # NumPy, or functions of the same names for tensors


@dataclasses.dataclass
class Levels:
    """L levels, in the order of their values.

    Attributes:
        values: [L], one for each, which need not lie on the grid. A number belongs to the nearest.
        counts: [L], the training rows in each.
        exact: [L], whether samples take that very value or spread towards its neighbours.
        spread: The standard deviation, which measures how far outside the range a number is.
        decimals: Of the training values, or None if they are not rounded.
        step: The spacing of the grid that they lie on, in units of the last decimal.
        origin: A point of that grid, in the same units. By default the first value.
        piled: [L], the share of a level's rows that have its very value, if they are many.
    """

    dtype: ClassVar[str] = "float64"
    values: list[float]
    counts: list[int]
    exact: list[bool]
    spread: float
    decimals: int | None
    step: int
    origin: int | None = None
    piled: list[float] | None = None

    @classmethod
    def fit(cls, x: np.ndarray) -> Self:
        """Learns the levels of the finite numbers `x`, which are of the class's `dtype`."""
        values, counts = np.unique(x, return_counts=True)
        grid = cls._grid(values)
        exact = (counts >= PILE) | (len(values) <= 2)
        if len(values) > MAX_LEVELS:
            piles = _piles(values, counts)
            chosen = np.union1d(_by_rank(x, MAX_LEVELS - len(piles)), piles)
            ties = counts[np.searchsorted(values, chosen)]  # the rows with exactly each value
            values = chosen
            counts = np.bincount(np.searchsorted(between(values), x), minlength=len(values))
            exact = (ties >= PILE) & (ties >= 0.9 * counts)
        spread = cls._spread(x) if len(values) > 1 else (abs(values[0]) or 1.0) / 100
        return cls(values.tolist(), counts.tolist(), exact.tolist(), spread, *grid)

    @staticmethod
    def _spread(x: np.ndarray) -> float:
        extent = np.abs(x).max()
        return float(np.std(x / extent) * extent)

    @staticmethod
    def _grid(values: np.ndarray) -> tuple[int | None, int]:
        """The decimals of the sorted distinct `values`, and their common step."""
        single = np.abs(values).max() < 1e30 and (values.astype("float32") == values).all()
        for decimals in range(MAX_DECIMALS + 1):
            if np.abs(values).max() >= 2**53 / 10**decimals:
                break
            rounded = values.round(decimals)
            if (rounded.astype("float32") if single else rounded).tolist() == values.tolist():
                gaps = np.diff((values * 10**decimals).round().astype("int64"))
                return decimals, int(np.gcd.reduce(gaps)) or 1
        return None, 1

    @property
    def is_set(self) -> bool:
        """Whether these are a few set values, such as codes, with nothing between them."""
        return all(self.exact) and len(self.values) <= MAX_SET_VALUES

    def encode(self, x: np.ndarray) -> np.ndarray:
        """The level of each number. One outside the range adds its distance from it to the end.

        Any finite number gets a code that float32 holds, with room for the model's arithmetic.
        """
        values = np.array(self.values, self.dtype)
        gaps = np.isnan(x.astype("float64"))
        x = np.where(gaps, values[:1], x)
        half = _half_difference(x, np.clip(x, values[:1], values[-1:]))
        with np.errstate(over="ignore", divide="ignore", invalid="ignore"):
            near = half / self.spread * 2
            far = FAR * (1 + np.log(np.abs(half)) - np.log(self.spread) - np.log(FAR / 2))
        outside = np.where(np.abs(near) > FAR, np.copysign(far, half), near)
        return np.where(gaps, np.nan, np.searchsorted(between(values), x) + outside)

    def mean(self, positions: np.ndarray) -> np.ndarray:
        """The valid number that is nearest to the mean of each row of `positions`."""
        return self.nearest_valid(self.numbers(positions).mean(1))

    def numbers(self, positions: np.ndarray) -> np.ndarray:
        """`decode`, in the class's `dtype`."""
        return self.decode(positions)

    def decode(self, positions: Any, ops: Ops = np) -> Any:
        """The numbers at `positions`: levels, plus up to a half either way for a place within."""
        values = np.array(self.values)
        index, place = self._split(positions, ops)
        bounds = np.concatenate([values[:1], between(values), values[-1:]])
        low = ops.take(np.where(self.exact, values, bounds[:-1]), index)
        high = ops.take(np.where(self.exact, values, bounds[1:]), index)
        return self.on_grid(low + (high - low) * place, ops)

    def _split(self, positions: Any, ops: Ops) -> tuple[Any, Any]:
        """Each position's level, and its place in that from 0 to 1."""
        positions = ops.astype(positions, "float64")
        level = ops.clip(ops.round(positions), 0, len(self.values) - 1)
        return ops.astype(level, "int32"), positions - level + 0.5

    def nearest_valid(self, x: np.ndarray) -> np.ndarray:
        """Rounds as the data is rounded. A column of a few set values gets one of them."""
        if all(self.exact):
            return self._nearest_level(x)
        return self.on_grid(np.asarray(x, "float64"))

    def _nearest_level(self, x: np.ndarray) -> np.ndarray:
        values = np.array(self.values, self.dtype)
        return values[np.searchsorted(between(values), x)]

    def on_grid(self, x: Any, ops: Ops = np) -> Any:
        if self.decimals is not None:
            scale = 10.0**self.decimals
            origin = float(round(self.ends[0] * scale))
            x = ops.divide(origin + self.step * ops.round((x * scale - origin) / self.step), scale)
        return ops.clip(x, *self.ends)

    def grid_values(self) -> np.ndarray:
        """[L], each value rounded as the data is."""
        return np.where(self.exact, self.values, self.on_grid(np.array(self.values)))

    @property
    def ends(self) -> tuple[float, float]:
        """The least and the greatest number that is drawn: the outer values, on the grid."""
        low = self.values[0]
        high = self.values[-1]
        if self.origin is None or self.decimals is None or self.dtype == "object":
            return low, high
        scale = 10**self.decimals
        low, high = (round((end * scale - self.origin) / self.step) for end in (low, high))
        return (self.origin + self.step * low) / scale, (self.origin + self.step * high) / scale

    def widened(self, least: float, most: float) -> Self:
        """With outer levels that reach as far as the rows do for which they stand, roughly.

        Each moves out by twice its distance from the next, but not across zero or a limit.
        """
        values = list(self.values)
        for end, inner in ((0, 1), (-1, -2)) if len(values) > 2 and self.dtype != "object" else ():
            if not self.exact[end]:
                far = min(max(3 * self.values[end] - 2 * self.values[inner], least), most)
                values[end] = far if far * values[end] > 0 else 0
        return dataclasses.replace(self, values=values)

    def standardised(self) -> np.ndarray:
        """[L], each value in deviations from the mean."""
        values = np.array(self.values, self.dtype)
        above = _half_difference(values, values[:1]) / self.spread * 2
        return above - np.average(above, weights=self.counts)

    def shares(self) -> np.ndarray:
        """[L + 1], the share of rows below each edge."""
        return np.cumsum([0, *self.counts]) / sum(self.counts)

    def edges(self) -> np.ndarray:
        """[L + 1], the scores at which the cells meet.

        They come from the ranks, so that a bell curve gives each level its share of the rows. The
        ranks of a few rows are noisy, and are mixed with the values' sizes.
        """
        values = np.array(self.values, self.dtype)
        rare = 0.25 / sum(self.counts)
        bounds = np.concatenate([values[:1], between(values), values[-1:]])
        median = values[np.searchsorted(self.shares()[1:], [0.5])]
        by_size = 3 * np.arcsinh(_half_difference(bounds, median) / self.spread * 2 / 3)
        by_rank = special.ndtri(np.clip(self.shares(), rare, 1 - rare))
        share = np.interp(sum(self.counts), [300, 3000], [0.5, 1])
        return share * by_rank + (1 - share) * by_size

    def even_edges(self) -> np.ndarray:
        """`edges`, shared out afresh within short stretches, so that a smooth density fits.

        Where the counts are lumpier than chance, as with 40 hours a week, cells follow them.
        Elsewhere they follow the numbers, or samples would copy the training rows' luck.
        """
        edges = self.edges()
        counts = np.array(self.counts, float)
        values = np.array(self.values, self.dtype)
        if len(values) < 3:
            return edges
        steps = _half_difference(values[1:], values[:-1])
        room = np.append(steps[0], steps) + np.append(steps, steps[-1])
        width = 2.7 / counts.sum() ** (1 / 3)  # Freedman and Diaconis's, for a normal histogram
        stretch = np.unique(np.floor(between(edges) / width), return_inverse=True)[1]

        def summed(each: np.ndarray) -> np.ndarray:
            return np.bincount(stretch, each)[stretch]

        smooth = np.maximum(summed(counts) * (room / summed(room)), 1e-9)
        lumpiness = summed((counts - smooth) ** 2 / smooth) / summed(np.ones_like(counts))
        shares = smooth + (counts - smooth) * (1 - LUCK / np.maximum(lumpiness, LUCK))
        widths = summed(np.diff(edges)) * shares / summed(shares)
        return edges[0] + np.append(0, np.cumsum(widths))


class IntegerLevels(Levels):
    """Levels whose values are Python's integers, which lose no digit however large they are."""

    dtype = "object"

    @staticmethod
    def _spread(x: np.ndarray) -> float:
        return Levels._spread((x - x[:1]).astype("float64"))

    @staticmethod
    def _grid(values: np.ndarray) -> tuple[int | None, int]:
        return 0, math.gcd(*np.diff(values)) or 1

    def numbers(self, positions: np.ndarray) -> np.ndarray:
        firsts, index, steps = self._places(positions, np)
        return firsts[index] + self.step * np.frompyfunc(int, 1, 1)(steps)

    def decode(self, positions: Any, ops: Ops = np) -> Any:
        """As float64, which rounds them. `numbers` and `bits` are exact."""
        firsts, index, steps = self._places(positions, ops)
        return ops.take(firsts.astype("float64"), index) + float(self.step) * steps

    def bits(self, positions: Any, ops: Ops = np) -> Any:
        """The lowest 64 bits of each number, as int64."""
        firsts, index, steps = self._places(positions, ops)
        wrapped = (np.array([*firsts, self.step], object) % 2**64).astype("uint64").view("int64")
        return ops.take(wrapped[:-1], index) + wrapped[-1] * ops.astype(steps, "int64")

    def mean(self, positions: np.ndarray) -> np.ndarray:
        count = positions.shape[1]
        totals = self.numbers(positions).sum(1)
        if all(self.exact):
            return self._nearest_level((2 * totals + count) // (2 * count))
        above = totals - count * self.values[0]
        step = count * self.step
        return self.values[0] + self.step * ((2 * above + step) // (2 * step))

    def _places(self, positions: Any, ops: Ops) -> tuple[np.ndarray, Any, Any]:
        """The least number of every level, then each position's level and its steps above that."""
        values = np.array(self.values, object)
        index, place = self._split(positions, ops)
        units = (values - values[:1]) // self.step
        ends = between(units)
        first = np.where(self.exact, units, np.concatenate([units[:1], ends + 1]))
        last = np.where(self.exact, units, np.concatenate([ends, units[-1:]]))
        sizes = ops.take((last - first + 1).astype("float64"), index)
        return values[:1] + self.step * first, index, ops.floor(ops.clip(place, 0, 0.9999) * sizes)


def _by_rank(x: np.ndarray, count: int) -> np.ndarray:
    """So many of the numbers `x`: evenly by rank, and more finely in the tails."""
    tails = special.ndtr(np.linspace(-1, 1, MAX_LEVELS // 4) * special.ndtri(1 / len(x)))
    ranks = np.concatenate([np.linspace(0, 1, count - len(tails)), tails])
    return np.quantile(x, ranks, method="nearest")


def _piles(values: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """The commonest of the `values` that are far commoner than their neighbours, as 1/3 may be."""
    usual = ndimage.median_filter(counts, 2 * PILE + 1, mode="mirror")
    heights = np.where(counts > PILE * usual, counts, 0)
    highest = np.argsort(-heights, kind="stable")[: MAX_LEVELS // 4]
    return values[highest[heights[highest] > 0]]


def between(values: np.ndarray) -> np.ndarray:
    """The greatest number that belongs to each value but the last."""
    if values.dtype == object:
        return (values[:-1] + values[1:]) // 2
    return values[:-1] / 2 + values[1:] / 2


def _half_difference(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """(a - b) / 2 in float64, which neither overflows nor loses the last digits of integers."""
    return ((a - b) / 2).astype("float64") if a.dtype == object else a / 2 - b / 2
