"""How strange each row of a log is, from that row and earlier ones. docs/series.md explains."""

import math
from typing import NamedTuple, Self

import numpy as np
import tensorflow as tf

from kvae.series.clock import TICKS
from kvae.series.dynamics import Dynamics
from kvae.series.seasonal import Deviations, from_rows, latest

MEMORY, WINDOW = 12, 40  # the steps over which a surprise fades, and after which it is dropped
LEAST_SPREAD = math.sqrt(1 / MEMORY)  # what the squares of Gaussian errors give
STUCK, MOST_STUCK = 6.0, 4.0  # the score per longest normal run of repeats, and the most runs
LEVELS = np.linspace(0, 1, 2001)


class Calibration(NamedTuple):
    """What the training rows gave.

    Attributes:
        means, medians, spreads: [2 x regressions, columns], of the surprise and its lasting excess.
        runs: [columns], the most equal readings in a row, or infinity where any number is fine.
        scores: The quantiles at `LEVELS`.
        rows: How many there were.
    """

    means: np.ndarray
    medians: np.ndarray
    spreads: np.ndarray
    runs: np.ndarray
    scores: np.ndarray
    rows: np.ndarray

    @classmethod
    def of(cls, dynamics: Dynamics, deviations: Deviations) -> Self:
        surprises = dynamics.surprises(deviations)
        capped = np.ma.masked_invalid(np.clip(surprises, -25, 25))
        means = capped.mean(0).filled(0)
        lasting = _lasting(deviations.ticks, surprises - means)
        medians = np.median(lasting, 0)
        high = np.quantile(_magnitude(lasting - medians), 0.9, 0)
        runs = _runs(deviations).numpy().max(0)
        is_number = np.arange(len(runs)) < dynamics.profile.number_count
        can_stick = is_number & (runs < len(surprises) / 4)
        # A square has the longer tail, so it counts half.
        spreads = np.maximum(high / 1.5, LEAST_SPREAD) * np.repeat([1, 2], len(high) // 2)[:, None]
        runs, rows = np.where(can_stick, 1.5 * runs + 3, np.inf), np.array(len(surprises))
        calibration = cls(means, medians, spreads, runs, LEVELS, rows)
        scores = calibration._score(deviations, surprises)
        return calibration._replace(scores=np.quantile(scores, LEVELS))

    def _score(self, deviations: Deviations, surprises: tf.Tensor) -> tf.Tensor:
        lasting = _lasting(deviations.ticks, surprises - self.means)
        excess = _magnitude(lasting - self.medians) / self.spreads
        stuck = STUCK * tf.clip_by_value(_runs(deviations) / self.runs - 1, 0, MOST_STUCK)
        return tf.norm(tf.math.softplus(2 * tf.reduce_max(excess, 1)) / 2 + stuck, axis=-1)

    def score(self, dynamics: Dynamics, deviations: Deviations) -> tf.Tensor:
        return self._score(deviations, dynamics.surprises(deviations))

    def blame(self, dynamics: Dynamics, deviations: Deviations) -> tf.Tensor:
        """[N, columns]: how far the score falls when a column is hidden, past and present."""
        columns, nan = tf.range(deviations.cells.shape[1] + 1, dtype=tf.int64), np.float64("nan")

        def without(column: tf.Tensor) -> tf.Tensor:
            channels = dynamics.profile.owners == column
            hidden = deviations._replace(
                cells=tf.where(columns[:-1] == column, nan, deviations.cells),
                values=tf.where(channels, nan, deviations.values),
                known=tf.where(channels, nan, deviations.known),
            )
            return self.score(dynamics, hidden)

        # No column has the last number, so that one gives the whole score.
        scores = tf.map_fn(without, columns, fn_output_signature=tf.float64, parallel_iterations=1)
        return tf.transpose(scores[-1] - scores[:-1])

    def reach(self, dynamics: Dynamics) -> int:
        """The steps before a row on which its score depends."""
        longest = MOST_STUCK * self.runs[np.isfinite(self.runs)].max(initial=0)
        return max(int(dynamics.profile.lags[-1]) + WINDOW + 1, math.ceil(1.25 * longest) + 1)

    def threshold(self, rate: float) -> float:
        """A short log has few independent scores, so its tail is extrapolated and widened."""
        median, high, quantile = np.interp([0.5, 0.9, 1 - rate], LEVELS, self.scores)
        tail = median + (high - median) * math.log(0.5 / rate) / math.log(5)
        stretches = float(self.rows) / (2 * MEMORY)
        quantile = max(quantile, tail) if stretches * rate < 10 else quantile
        return float(quantile * (1 + 1 / math.sqrt(stretches) + 8 / stretches))


def _magnitude(excess: tf.Tensor) -> tf.Tensor:
    """An error is strange on either side, and a square only if it is large."""
    errors, squares = tf.split(excess, 2, 1)
    return tf.concat([abs(errors), squares], 1)


def _lasting(ticks: tf.Tensor, excess: tf.Tensor) -> tf.Tensor:
    """The mean of `excess` [N, ...] over the latest rows, fading with time. A gap counts as 0."""
    excess, rows = tf.where(tf.math.is_nan(excess), np.float64(0), excess), tf.shape(ticks)[0]

    def add(back: tf.Tensor, total: tf.Tensor, weights: tf.Tensor) -> tuple[tf.Tensor, ...]:
        earlier = tf.maximum(tf.range(rows) - back, 0)
        steps = tf.cast(ticks - tf.gather(ticks, earlier), tf.float64) / TICKS
        counts = tf.cast((tf.range(rows) >= back) & (steps < WINDOW), tf.float64)
        weight = (tf.exp(-steps / MEMORY) * counts)[:, None, None]
        return back + 1, total + weight * tf.gather(excess, earlier), weights + weight

    start = 0, tf.zeros_like(excess), tf.zeros_like(excess[:, :1, :1])
    _, total, weights = tf.while_loop(
        lambda back, *_: back < WINDOW, add, start, parallel_iterations=1
    )
    return total / tf.maximum(weights, MEMORY)


def _runs(deviations: Deviations) -> tf.Tensor:
    """[N, columns]: how many readings before each were the very same. Gaps are passed over."""
    cells, seen = deviations.cells, ~tf.math.is_nan(deviations.cells)
    before = tf.pad(latest(seen), [[1, 0], [0, 0]], constant_values=-1)[:-1]
    since = deviations.ticks[:, None] - tf.gather(deviations.ticks, tf.maximum(before, 0))
    same = (before >= 0) & (cells == from_rows(cells, before)) & (since < WINDOW * TICKS)
    repeats = tf.cumsum(tf.cast(same & (since > 0), tf.float64))
    return tf.where(seen, repeats - from_rows(repeats, latest(seen & ~same)), 0)
