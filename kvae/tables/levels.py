"""How a column of numbers becomes ordered levels, each with a cell on a well-behaved scale.

A VAE draws a score, and the level is the cell that the score falls in. So a value that many rows
share gets a wide cell and a finite probability, and skew or rounding need no special case.
"""

import dataclasses
from typing import Any, Self

import numpy as np
import tensorflow as tf
from scipy import special

MOST_LEVELS = 512
RANK_SHARE = 0.5  # of a score that comes from the value's rank; the rest keeps gaps and tails
MOST_DECIMALS = 9
PILE = 4  # rows on one value, from which it is sampled exactly


@dataclasses.dataclass
class Levels:
    """L levels, in the order of their values.

    Attributes:
        values: [L], a training value for each. A number belongs to the nearest.
        counts: [L], the training rows in each.
        exact: [L], whether samples take that very value or spread towards its neighbours.
        spread: The standard deviation, which measures how far outside the range a number is.
        decimals: Of the training values, or None if they are not rounded.
        step: The spacing of the grid that they lie on, in units of the last decimal.
    """

    values: list[float]
    counts: list[int]
    exact: list[bool]
    spread: float
    decimals: int | None
    step: int

    @classmethod
    def of(cls, x: np.ndarray) -> Self:
        """Learns the levels of the finite float64 numbers `x`."""
        values, counts = np.unique(x, return_counts=True)
        grid = _grid(values)
        own = counts
        if len(values) > MOST_LEVELS:  # evenly by rank, and more finely in the tails
            tails = special.ndtr(np.linspace(-1, 1, MOST_LEVELS // 4) * special.ndtri(1 / len(x)))
            ranks = np.concatenate([np.linspace(0, 1, MOST_LEVELS - len(tails)), tails])
            chosen = np.unique(np.quantile(x, ranks, method="nearest"))
            own, values = counts[np.searchsorted(values, chosen)], chosen
            counts = np.bincount(np.searchsorted(_between(values), x), minlength=len(values))
        exact = (own >= PILE) & (own >= 0.9 * counts) | (len(values) <= 2)
        extent = np.abs(x).max() or 1.0
        spread = float(np.std(x / extent) * extent) if len(values) > 1 else extent / 100
        return cls(values.tolist(), counts.tolist(), exact.tolist(), spread, *grid)

    def encode(self, x: np.ndarray) -> np.ndarray:
        """The level of each number. One outside the range adds its distance from it to the end."""
        values = np.array(self.values)
        outside = (x - np.clip(x, values[0], values[-1])) / self.spread
        return np.searchsorted(_between(values), x) + np.clip(outside, -1e6, 1e6)

    def decode(self, positions: Any) -> tf.Tensor:
        """The numbers at `positions`: levels, plus up to a half either way for a place within."""
        values, positions = np.array(self.values), tf.cast(positions, tf.float64)
        bounds = np.concatenate([values[:1], _between(values), values[-1:]])
        level = tf.clip_by_value(tf.round(positions), 0, len(values) - 1)
        index = tf.cast(level, tf.int32)
        low = tf.gather(np.where(self.exact, values, bounds[:-1]), index)
        high = tf.gather(np.where(self.exact, values, bounds[1:]), index)
        return self._on_grid(low + (high - low) * (positions - level + 0.5))

    def nearest_valid(self, x: np.ndarray) -> np.ndarray:
        """Rounds as the data is rounded. A column of a few set values gets one of them."""
        if all(self.exact):
            return np.array(self.values)[np.searchsorted(_between(np.array(self.values)), x)]
        return self._on_grid(tf.constant(x, tf.float64)).numpy()

    def _on_grid(self, x: tf.Tensor) -> tf.Tensor:
        if self.decimals is not None:
            scale = 10.0**self.decimals
            origin = float(round(self.values[0] * scale))
            units = origin + self.step * tf.round((x * scale - origin) / self.step)
            x = tf.math.divide_no_nan(units, scale)  # a graph turns `/` into an inexact product
        return tf.clip_by_value(x, self.values[0], self.values[-1])

    def shares(self) -> np.ndarray:
        """[L + 1], the share of rows below each edge."""
        return np.cumsum([0, *self.counts]) / sum(self.counts)

    def edges(self) -> np.ndarray:
        """[L + 1], the scores at which the cells meet."""
        values, rare = np.array(self.values), 0.25 / sum(self.counts)
        bounds = np.concatenate([values[:1], _between(values), values[-1:]])
        median = values[np.searchsorted(self.shares()[1:], 0.5)]
        by_size = 3 * np.arcsinh((bounds - median) / self.spread / 3)
        by_rank = special.ndtri(np.clip(self.shares(), rare, 1 - rare))
        return RANK_SHARE * by_rank + (1 - RANK_SHARE) * by_size


def _between(values: np.ndarray) -> np.ndarray:
    return values[:-1] / 2 + values[1:] / 2


def _grid(values: np.ndarray) -> tuple[int | None, int]:
    """The decimals of the sorted distinct `values`, and their common step."""
    single = np.abs(values).max() < 1e30 and (values.astype("float32") == values).all()
    for decimals in range(MOST_DECIMALS + 1):
        if np.abs(values).max() >= 2**53 / 10**decimals:
            break
        rounded = values.round(decimals)
        if (rounded.astype("float32") if single else rounded).tolist() == values.tolist():
            gaps = np.diff((values * 10**decimals).round().astype("int64"))
            return decimals, int(np.gcd.reduce(gaps)) or 1
    return None, 1
