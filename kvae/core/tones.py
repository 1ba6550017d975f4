"""A tone curve, which gives drawn pictures the contrast of real ones.

The mean of p(x|z) hedges: where a pixel may be black or white, it is grey. So the means have less
contrast than the data, and a haze lies around every edge. The curve undoes that by histogram
matching. It is one rising function, so it adds no noise and moves no edge. The channels share it,
since a curve for each would tint the pictures.
"""

import math
from typing import NamedTuple, Self

import numpy as np
import tensorflow as tf
from scipy.optimize import linprog

from kvae.base.summary import shared_range

STEPS = 64  # the straight pieces of a curve
QUANTILES = (np.arange(256) + 0.5) / 256
MAX_SLOPE = 2.0  # or else the faint marks of a model that has learned little would become static
IDENTITY_WEIGHT = 1e-3  # enough to decide the curve where no mean lies


class ToneCurve(NamedTuple):
    """`low` [C] and `high` [C] bound each channel. `levels` is the curve, at even steps."""

    low: np.ndarray
    high: np.ndarray
    levels: np.ndarray

    @classmethod
    def fit(cls, means: np.ndarray, pictures: np.ndarray) -> Self:
        """From `pictures` [N, H, W] or [N, H, W, C], and the `means` that reconstruct them."""
        channels = math.prod(pictures.shape[3:])
        values = pictures.reshape(len(pictures), -1).astype("float64")
        lows = np.fmin.reduce(values)
        highs = np.fmax.reduce(values)
        low = np.nan_to_num(np.fmin.reduce(lows.reshape(-1, channels)))
        high = np.nan_to_num(np.fmax.reduce(highs.reshape(-1, channels)))
        grid = np.linspace(low.min(), high.max(), STEPS + 1)
        means = means.reshape(values.shape)
        is_known = np.isfinite(values) & np.isfinite(means)
        if not (is_known.any() and shared_range(lows, highs)):
            return cls(low, high, grid)  # these are no pixels, or a few bright ones set the range
        return cls(low, high, _matched(grid, means[is_known], values[is_known]))

    def apply(self, means: tf.Tensor) -> tf.Tensor:
        """For flat pictures [B, D]. The result lies between `low` and `high`."""
        repeats = means.shape[1] // len(self.low)
        low = tf.tile(tf.constant(self.low, means.dtype), [repeats])
        high = tf.tile(tf.constant(self.high, means.dtype), [repeats])
        start = self.low.min()
        width = self.high.max() - start or 1
        place = (tf.clip_by_value(means, low, high) - start) * (STEPS / width)
        step = tf.floor(place)
        index = tf.clip_by_value(tf.cast(step, tf.int32), 0, STEPS)  # for a mean that is NaN
        rises = np.diff(self.levels, append=self.levels[-1])
        level = tf.gather(tf.constant(self.levels, means.dtype), index)
        rise = tf.gather(tf.constant(rises, means.dtype), index)
        return tf.clip_by_value(level + rise * (place - step), low, high)


def _matched(grid: np.ndarray, means: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Where `grid` must go, for `means` to have the histogram of `values`.

    Of all rising curves that are nowhere too steep, it takes the quantiles of `means` nearest to
    those of `values`. The error is absolute, so a background that fills most pixels is met exactly.
    """
    step = grid[1] - grid[0]
    drawn = np.concatenate([np.quantile(means.astype("float64"), QUANTILES), grid])
    wanted = np.concatenate([np.quantile(values, QUANTILES), grid])
    weights = np.repeat([1, IDENTITY_WEIGHT], [len(QUANTILES), len(grid)])
    # The unknowns, in steps: the first level, each piece's slope, and the errors below and above.
    passed = np.clip((drawn[:, None] - grid[:-1]) / step, 0, 1)
    errors = np.eye(len(drawn))
    equations = np.column_stack([np.ones(len(drawn)), passed, errors, -errors])
    costs = np.concatenate([np.zeros(len(grid)), weights, weights])
    bounds = [(0, STEPS)] + [(0, MAX_SLOPE)] * STEPS + [(0, None)] * (2 * len(drawn))
    solution = linprog(costs, A_eq=equations, b_eq=(wanted - grid[0]) / step, bounds=bounds).x
    return grid[0] + step * solution[: len(grid)].cumsum()
