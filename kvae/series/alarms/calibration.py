"""From the evidence of a row and those before it to its score. docs/series.md has the formula."""

import math
from typing import NamedTuple, Self

import numpy as np
import tensorflow as tf

from kvae.base import spans
from kvae.series.alarms.evidence import Evidence
from kvae.series.log.clock import TICKS
from kvae.series.log.layout import OVERLOAD
from kvae.series.log.scaling import fill_gaps

RECENT_STEPS = 4  # over which costs are averaged
CONFIRMING_STEPS = 8  # over which a lasting error is confirmed
MEMORY = 24
LIMIT = 1.5
SLACK = 0.5
FAR_ERROR = 8  # times the limit
COST_UNIT = 0.7  # in nats, times the square root of the number of columns
STUCK = 6.0  # the score for each longest normal run of repeats
MAX_STUCK = 4.0  # the most such runs that count
LONGEST_RUN = 15  # of repeats in training, for a sensor that can be called stuck


class Calibration(NamedTuple):
    """The usual costs, errors and repeats of the training rows, against which a row is scored.

    Attributes:
        memory: The steps over which an error fades.
        limit: To which an error is clipped, so that a short fault leaves little behind.
        slack: How far the latest errors may fall short of a lasting one before it is discounted.
        gain: The score for each nat of excess cost.
        costs: [columns], the mean cost.
        means, medians, spreads: [2 x regressions, columns], of the errors and their lasting mean.
        runs: [columns], the most equal readings in a row, or infinity where any number is fine.
    """

    memory: np.ndarray
    limit: np.ndarray
    slack: np.ndarray
    gain: np.ndarray
    costs: np.ndarray
    means: np.ndarray
    medians: np.ndarray
    spreads: np.ndarray
    runs: np.ndarray

    @classmethod
    def fit(cls, evidence: Evidence, number_count: int, weight: float) -> Self:
        """Measures the `evidence` of the training rows.

        Args:
            weight: That of the VAE. With it, costs count for more beside lasting errors.
        """
        errors = _clipped(evidence.errors, LIMIT)
        runs = np.max(evidence.runs, 0)
        costs = np.ma.masked_invalid(evidence.costs).mean(0).filled(0)
        means = np.ma.masked_invalid(errors).mean(0).filled(0)
        lasting = _mean(evidence.ticks, errors - means, _window(MEMORY), MEMORY).numpy()
        thinned = lasting[:: len(lasting) // 4000 + 1]  # neighbours are nearly the same
        medians = np.median(thinned, 0)
        centred = thinned - medians
        high = np.quantile(centred * _signs(centred), 0.9, 0)
        # A square has the longer tail, so it counts half.
        spreads = np.maximum(high / 1.5, MEMORY**-0.5) * _powers(errors)
        can_stick = np.arange(len(runs)) < number_count
        can_stick &= runs < min(LONGEST_RUN, len(lasting) / 4)
        gain = (1 + weight) / (COST_UNIT * math.sqrt(len(runs)))
        return cls(
            memory=np.array(MEMORY),
            limit=np.array(LIMIT),
            slack=np.array(SLACK),
            gain=np.array(gain),
            costs=costs,
            means=means,
            medians=medians,
            spreads=spreads,
            runs=np.where(can_stick, 1.5 * runs + 3, np.inf),
        )

    def score(self, evidence: Evidence) -> tf.Tensor:
        """[rows]: sudden costs, lasting errors and stuck sensors, joined in one score."""
        ticks = evidence.ticks
        errors = _clipped(evidence.errors, float(self.limit)) - self.means
        lasting = _mean(ticks, errors, self.window, float(self.memory)) - self.medians
        latest = _mean(ticks, errors, CONFIRMING_STEPS) - self.medians
        signs = _signs(lasting)
        shortfall = tf.nn.relu(signs * (lasting - latest) - self.slack * _powers(errors))
        excess = tf.reduce_max((signs * lasting - 2 * shortfall) / self.spreads, 1)
        stuck = STUCK * tf.clip_by_value(evidence.runs / self.runs - 1, 0, MAX_STUCK)
        row_costs = tf.reduce_sum(fill_gaps(evidence.costs - self.costs), 1)
        recent_cost = _mean(ticks, row_costs, RECENT_STEPS, RECENT_STEPS / 2)
        sudden = _positive(self.gain * recent_cost) * np.sign(self.gain)
        terms = tf.concat([sudden[:, None], _positive(excess) + stuck], 1)
        score = tf.norm(terms, axis=1)
        return score + OVERLOAD * evidence.overloads

    @property
    def window(self) -> int:
        """The steps after which an error is dropped."""
        return _window(int(self.memory))

    @property
    def lookback(self) -> int:
        """The steps before a row over which its repeats are counted."""
        longest_run = self.runs[np.isfinite(self.runs)].max(initial=0)
        return math.ceil(1.25 * MAX_STUCK * longest_run) + 1


def _window(memory: int) -> int:
    return memory * 10 // 3


def _positive(values: tf.Tensor) -> tf.Tensor:
    return tf.math.softplus(2 * values) / 2


def _powers(errors: tf.Tensor) -> np.ndarray:
    """[2 x regressions, 1]: 1 for an error, and 2 for a square."""
    return np.repeat([1.0, 2.0], errors.shape[1] // 2)[:, None]


def _clipped(errors: tf.Tensor, limit: float) -> tf.Tensor:
    """An error far beyond the `limit` counts as none: its cost tells of it, and ends with it."""
    limits = limit ** _powers(errors)
    far = (FAR_ERROR * limit) ** _powers(errors)
    clipped = tf.where(abs(errors) > limits, tf.sign(errors) * limits, errors)
    return tf.where(abs(errors) > far, np.float64("nan"), clipped)


def _signs(excess: tf.Tensor) -> tf.Tensor:
    """An error is strange on either side, and a square only if it is large."""
    return tf.where(_powers(excess) == 1, tf.sign(excess), np.float64(1))


def _mean(ticks: tf.Tensor, values: tf.Tensor, window: int, memory: float = math.inf) -> tf.Tensor:
    """Averages `values` [N, ...] over the last `window` steps, fading with `memory`. A gap is 0."""
    flat = tf.reshape(fill_gaps(values), [-1, math.prod(values.shape[1:])])
    places = tf.range(tf.shape(ticks)[0])

    def chunk(_: tf.Tensor, rows: slice) -> tf.Tensor:
        past = slice(tf.maximum(rows.start - window, 0), rows.stop)
        back = places[rows, None] - places[past]
        steps = tf.cast(ticks[rows, None] - ticks[past], tf.float64) / TICKS
        counts = (back >= 0) & (back < window) & (steps < window)
        weights = tf.where(counts, tf.exp(-abs(steps) / memory), np.float64(0))
        total = tf.maximum(tf.reduce_sum(weights, 1, keepdims=True), min(memory, window))
        return weights / total @ flat[past]

    spec = tf.TensorSpec((None, flat.shape[1]), tf.float64)
    means = spans.in_chunks(chunk, tf.size(places), 256, spec)
    return tf.reshape(means, [-1, *values.shape[1:]])
