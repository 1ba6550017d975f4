"""From the evidence of a row and those before it to its score.

    score = sqrt(sudden^2 + remote^2 + sum over the columns of (lasting + stuck)^2)

sudden: the costs of the last few rows, above the usual. lasting: the largest z-score among a
column's slow means of errors and squares. stuck: for repeats beyond any in training. remote: for
a reading far outside all of training.
"""

import math
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
import tensorflow as tf

from kvae.base import spans
from kvae.series.alarms.evidence import Evidence
from kvae.series.alarms.ranges import Ranges
from kvae.series.log.clock import TICKS
from kvae.series.log.layout import OVERLOAD
from kvae.series.log.scaling import fill_gaps

RECENT_STEPS = 4  # after which a cost ceases to raise an alarm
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
        weights: [columns], of the costs. Columns that move together share theirs.
        span: The steps over which costs are averaged.
        echo: The score that costs may keep once the recent steps are normal: a usual one.
        quiet: The z-score that some column reaches by chance. Below it, an error hardly counts.
        ends, margins: The columns' `Ranges`.
        remote: The score of a reading far outside them.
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
    weights: np.ndarray
    span: np.ndarray
    echo: np.ndarray
    quiet: np.ndarray
    ends: np.ndarray
    margins: np.ndarray
    remote: np.ndarray

    @classmethod
    def fit(
        cls, evidence: Evidence, values: np.ndarray, drifting: np.ndarray, weight: float
    ) -> Self:
        """Measures the `evidence` of the training rows.

        Args:
            values: [rows, numbers], without their seasons.
            drifting: For each channel, whether its level wanders.
            weight: That of the VAE. With it, costs count for more, and for longer.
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
        can_stick = np.arange(len(runs)) < values.shape[1]
        can_stick &= runs < min(LONGEST_RUN, len(lasting) / 4)
        gain = (1 + weight) / (COST_UNIT * math.sqrt(len(runs)))
        ranges = Ranges.fit(np.asarray(evidence.readings), drifting)
        calibration = cls(
            memory=np.array(MEMORY),
            limit=np.array(LIMIT),
            slack=np.array(SLACK),
            gain=np.array(gain),
            costs=costs,
            means=means,
            medians=medians,
            spreads=spreads,
            runs=np.where(can_stick, 1.5 * runs + 3, np.inf),
            weights=_weights(values, len(runs)),
            span=np.array(min(round(RECENT_STEPS / (1 - weight)), MEMORY // 2)),
            echo=np.array(np.inf),
            quiet=np.sqrt(2 * np.log(len(runs))),
            ends=ranges.ends,
            margins=ranges.margins,
            remote=np.array(0.0),
        )
        calibration = calibration._replace(echo=np.quantile(calibration._sudden(evidence), 0.97))
        return calibration._replace(remote=2 * np.quantile(calibration.score(evidence), 0.995))

    def score(self, evidence: Evidence) -> tf.Tensor:
        """[rows]."""
        of_rows = tf.stack([self._sudden(evidence), tf.reduce_max(self._remote(evidence), 1)], 1)
        terms = tf.concat([of_rows, self._lasting(evidence) + self._stuck(evidence)], 1)
        return tf.norm(terms, axis=1) + OVERLOAD * evidence.overloads

    def by_column(self, evidence: Evidence) -> tf.Tensor:
        """[rows, columns]: roughly what each adds to the score, whichever of them is the cause."""
        span = int(self.span)
        costs = self.weights * _mean(evidence.ticks, evidence.costs - self.costs, span, span / 2)
        lasting = self._lasting(evidence) + self._stuck(evidence)
        return self.gain * costs + lasting + self._remote(evidence)

    def _stuck(self, evidence: Evidence) -> tf.Tensor:
        return STUCK * tf.clip_by_value(evidence.runs / self.runs - 1, 0, MAX_STUCK)

    def _sudden(self, evidence: Evidence) -> tf.Tensor:
        costs = tf.reduce_sum(self.weights * fill_gaps(evidence.costs - self.costs), 1)

        span = int(self.span)
        slow = self.gain * _mean(evidence.ticks, costs, span, span / 2)
        recent = self.gain * _mean(evidence.ticks, costs, RECENT_STEPS, RECENT_STEPS / 2)
        recent *= math.sqrt(RECENT_STEPS / span)  # so that it is no noisier
        most = tf.sqrt(_positive(recent) ** 2 + self.echo**2)
        return tf.minimum(_positive(slow), most) * np.sign(self.gain)

    def _remote(self, evidence: Evidence) -> tf.Tensor:
        """[rows, columns]. A lone reading is left to its cost."""
        remoteness = Ranges(self.ends, self.margins).remoteness(evidence.readings)
        return self.remote * remoteness * _mean(evidence.ticks, remoteness, int(self.span))

    def _lasting(self, evidence: Evidence) -> tf.Tensor:
        """[rows, columns]. An error is discounted if the latest ones do not bear it out."""
        ticks = evidence.ticks
        errors = _clipped(evidence.errors, float(self.limit)) - self.means
        lasting = _mean(ticks, errors, self.window, float(self.memory)) - self.medians
        latest = _mean(ticks, errors, 2 * RECENT_STEPS) - self.medians
        signs = _signs(lasting)
        shortfall = tf.nn.relu(signs * (lasting - latest) - self.slack * _powers(errors))
        excess = tf.reduce_max((signs * lasting - 2 * shortfall) / self.spreads, 1)
        return _positive(excess - self.quiet)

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


def _weights(values: np.ndarray, columns: int) -> np.ndarray:
    """[columns], with a mean of one: 1 / sqrt(k) for each of k numbers that move as one."""
    correlations = pd.DataFrame(np.arcsinh(values)).corr().fillna(0).to_numpy()
    weights = np.ones(columns)
    weights[: values.shape[1]] = np.maximum((correlations**2).sum(1), 1) ** -0.5
    return weights / weights.mean()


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
