"""The score of a series model, for a whole log or for a few of its rows."""

import dataclasses
import functools
from typing import Self

import numpy as np
import tensorflow as tf

from kvae.evaluation.chunks import Compiled
from kvae.series import evidence, training
from kvae.series.autoregression import FROM_PAST
from kvae.series.calibration import Calibration
from kvae.series.clock import TICKS
from kvae.series.detector import Detector
from kvae.series.dynamics import Dynamics, Sample
from kvae.series.log import Log
from kvae.series.thresholds import Thresholds
from kvae.series.training import Training

MOST_ROWS = 100_000  # from which the thresholds are taken


@dataclasses.dataclass
class Scorer:
    dynamics: Dynamics
    detector: Detector | None
    calibration: Calibration
    thresholds: Thresholds

    def __post_init__(self) -> None:
        self._evidence = Compiled(
            functools.partial(evidence.of, self.dynamics, self.detector), False
        )
        self._score = Compiled(self.calibration.score, False)
        self._blame = Compiled(self.graph_of_blame, False)

    @classmethod
    def of(cls, dynamics: Dynamics, log: Log, sample: Sample, how: Training) -> Self:
        profile, drifting = dynamics.profile, dynamics.regressions[FROM_PAST].drifting
        count = profile.scaling.number_count
        detector = Detector.of(profile, sample, drifting, how) if count else None
        traced = Compiled(functools.partial(evidence.of, dynamics, detector), False)
        rows = np.flatnonzero(~np.isnan(sample.deviations.values).all(1)).astype("int32")
        held, rows = training.held_out(len(rows))[-MOST_ROWS:], rows[-MOST_ROWS:]
        found = traced(log, rows)
        calibration = Calibration.of(found, count)
        score = Compiled(calibration.score, False)
        scorer = cls(dynamics, detector, calibration, Thresholds.of(score, found, held, how.seed))
        scorer._evidence, scorer._score = traced, score
        return scorer

    @property
    def context(self) -> int:
        """The steps before a row on which its score depends."""
        lags = self.dynamics.profile.lags
        return max(int(lags[-1]) + self._margin, self.calibration.lookback)

    @property
    def _margin(self) -> int:
        return self.calibration.window + 1 + evidence.lookback(self.dynamics, self.detector)

    def scores(self, log: Log, rows: np.ndarray) -> np.ndarray:
        """Of the `rows` of `log`, which are in order. The work grows with their number alone."""
        if not len(rows):
            return np.empty(0)
        log, recent, wanted = self._needed(log, rows)
        return self._score(self._evidence(log, recent)).numpy()[wanted]

    def blame(self, log: Log, rows: np.ndarray) -> np.ndarray:
        """[rows, columns]: how far the score falls when a column is hidden, past and present."""
        if not len(rows):
            return np.empty((0, log.cells.shape[1]))
        log, recent, wanted = self._needed(log, rows)
        return self._blame(log, recent).numpy()[wanted]

    def graph_of_score(self, log: Log, rows: tf.Tensor) -> tf.Tensor:
        return self.calibration.score(evidence.of(self.dynamics, self.detector, log, rows))

    def graph_of_blame(self, log: Log, rows: tf.Tensor) -> tf.Tensor:
        columns = tf.range(log.cells.shape[1] + 1)

        def without(column: tf.Tensor) -> tf.Tensor:
            cells = tf.where(columns[:-1] == column, np.float64("nan"), log.cells)
            return self.graph_of_score(log._replace(cells=cells), rows)

        # No column has the last number, so that one gives the whole score.
        scores = tf.map_fn(without, columns, fn_output_signature=tf.float64, parallel_iterations=1)
        return tf.transpose(scores[-1] - scores[:-1])

    def _needed(self, log: Log, rows: np.ndarray) -> tuple[Log, np.ndarray, np.ndarray]:
        """The part of `log` that `rows` depend on, its rows that give evidence, and `rows` in those."""
        ticks, lags = log.ticks[rows], self.dynamics.profile.lags
        window = self.calibration.window * TICKS
        # Rows that lie close together share one stretch.
        breaks = np.flatnonzero(np.diff(ticks) > window)
        first, last = ticks[np.append(0, breaks + 1)], ticks[np.append(breaks, -1)]
        slack = TICKS + np.ptp(log.shifts) * 2
        back = np.append((lags + self._margin) * TICKS + slack, self.calibration.lookback * TICKS)
        ahead = np.append(np.maximum(lags * TICKS - slack, 0), 0)
        log = log.take(taken := _between(log.ticks, first[:, None] - back, last[:, None] - ahead))
        recent = _between(log.ticks, first - window, last)
        return log, recent.astype("int32"), np.searchsorted(taken[recent], rows)


def _between(ticks: np.ndarray, lows: np.ndarray, highs: np.ndarray) -> np.ndarray:
    """The places of the sorted `ticks` that lie in any of the intervals."""
    starts, stops = np.searchsorted(ticks, lows.ravel()), np.searchsorted(ticks, highs.ravel() + 1)
    count = functools.partial(np.bincount, minlength=len(ticks) + 1)
    return np.flatnonzero(np.cumsum(count(starts) - count(stops)))
