"""How strange each row of a log is, from that row and earlier ones. docs/series.md explains."""

import math
from typing import NamedTuple, Self

import numpy as np
import tensorflow as tf

from kvae.series.clock import TICKS
from kvae.series.dynamics import Dynamics
from kvae.series.seasonal import Deviations, from_rows, latest

MEMORY, WINDOW = 12, 40  # in steps, over which a surprise fades; and the rows that it lasts for
LEAST_SPREAD = math.sqrt(1 / MEMORY)  # what the squares of Gaussian errors give
STUCK, MOST_STUCK = 6.0, 4.0  # the score for each further longest run, and the most such runs
LEVELS = np.linspace(0, 1, 2001)


class Calibration(NamedTuple):
    """What the training rows gave.

    Attributes:
        means, medians, spreads: [2 x paths, columns], of the surprise and of its lasting excess.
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
    def of(cls, dynamics: Dynamics, track: Deviations) -> Self:
        surprises = dynamics.surprises(track)
        capped = np.ma.masked_invalid(np.clip(surprises, -25, 25))
        means = capped.mean(0).filled(0)
        lasting = _lasting(track.ticks, surprises - means)
        medians, high = (
            np.median(lasting, 0),
            np.quantile(_sized(lasting - np.median(lasting, 0)), 0.9, 0),
        )
        runs = _runs(track).numpy().max(0)
        can_stick = (np.arange(len(runs)) < dynamics.count) & (runs < len(surprises) / 4)
        # A square has the longer tail, so it counts half.
        spreads = np.maximum(high / 1.5, LEAST_SPREAD) * np.repeat([1, 2], len(high) // 2)[:, None]
        runs, rows = np.where(can_stick, 1.5 * runs + 3, np.inf), np.array(len(surprises))
        norms = cls(means, medians, spreads, runs, LEVELS, rows)
        scores = _total(norms._of_columns(track, surprises))
        return norms._replace(scores=np.quantile(scores, LEVELS))

    def _of_columns(self, track: Deviations, surprises: tf.Tensor) -> tf.Tensor:
        excess = _sized(_lasting(track.ticks, surprises - self.means) - self.medians) / self.spreads
        stuck = STUCK * tf.clip_by_value(_runs(track) / self.runs - 1, 0, MOST_STUCK)
        return tf.math.softplus(2 * tf.reduce_max(excess, 1)) / 2 + stuck

    def score(self, dynamics: Dynamics, track: Deviations) -> tf.Tensor:
        return _total(self._of_columns(track, dynamics.surprises(track)))

    def blame(self, dynamics: Dynamics, track: Deviations) -> tf.Tensor:
        """[N, columns]: how far the score falls when a column is hidden, past and present."""
        count, nan = track.cells.shape[1], np.float64("nan")

        def without(column: tf.Tensor) -> tf.Tensor:
            own = dynamics.course.owners == column
            hidden = track._replace(
                cells=tf.where(tf.range(count, dtype=tf.int64) == column, nan, track.cells),
                values=tf.where(own, nan, track.values),
                known=tf.where(own, nan, track.known),
            )
            return self.score(dynamics, hidden)

        # No column has the last number, so that one gives the whole score.
        scores = tf.map_fn(
            without,
            tf.range(count + 1, dtype=tf.int64),
            fn_output_signature=tf.float64,
            parallel_iterations=1,
        )
        return tf.transpose(scores[-1] - scores[:-1])

    def reach(self, dynamics: Dynamics) -> int:
        """The steps before a row on which its score depends."""
        longest = MOST_STUCK * self.runs[np.isfinite(self.runs)].max(initial=0)
        return max(int(dynamics.course.lags[-1]) + WINDOW + 1, math.ceil(1.25 * longest) + 1)

    def threshold(self, rate: float) -> float:
        """Scores last a while, so a short log shows few of them: its tail is drawn out further."""
        median, high, own = np.interp([0.5, 0.9, 1 - rate], LEVELS, self.scores)
        tail = median + (high - median) * math.log(0.5 / rate) / math.log(5)
        stretches = float(self.rows) / (2 * MEMORY)
        own = max(own, tail) if stretches * rate < 10 else own
        return float(own * (1 + 1 / math.sqrt(stretches) + 8 / stretches))


def _sized(excess: tf.Tensor) -> tf.Tensor:
    """An error is strange on either side, and a square only if it is large."""
    errors, squares = tf.split(excess, 2, 1)
    return tf.concat([abs(errors), squares], 1)


def _total(of_columns: tf.Tensor) -> tf.Tensor:
    return tf.norm(of_columns, axis=-1)


def _lasting(ticks: tf.Tensor, excess: tf.Tensor) -> tf.Tensor:
    """The mean of `excess` [N, ...] over the latest rows, fading with time. A gap counts as 0."""
    excess, rows = tf.where(tf.math.is_nan(excess), np.float64(0), excess), tf.shape(ticks)[0]

    def add(back: tf.Tensor, total: tf.Tensor, weights: tf.Tensor) -> tuple[tf.Tensor, ...]:
        earlier = tf.maximum(tf.range(rows) - back, 0)
        steps = tf.cast(ticks - tf.gather(ticks, earlier), tf.float64) / TICKS
        weight = tf.exp(-steps / MEMORY) * tf.cast(
            (tf.range(rows) >= back) & (steps < WINDOW), tf.float64
        )
        weight = weight[:, None, None]
        return back + 1, total + weight * tf.gather(excess, earlier), weights + weight

    start = 0, tf.zeros_like(excess), tf.zeros_like(excess[:, :1, :1])
    _, total, weights = tf.while_loop(
        lambda back, *_: back < WINDOW, add, start, parallel_iterations=1
    )
    return total / tf.maximum(weights, MEMORY)


def _runs(track: Deviations) -> tf.Tensor:
    """[N, columns]: how many readings before each were the very same. Gaps are passed over."""
    cells, seen = track.cells, ~tf.math.is_nan(track.cells)
    before = tf.pad(latest(seen), [[1, 0], [0, 0]], constant_values=-1)[:-1]
    since = track.ticks[:, None] - tf.gather(track.ticks, tf.maximum(before, 0))
    same = (before >= 0) & (cells == from_rows(cells, before)) & (since < WINDOW * TICKS)
    repeats = tf.cumsum(tf.cast(same & (since > 0), tf.float64))
    return tf.where(seen, repeats - from_rows(repeats, latest(seen & ~same)), 0)
