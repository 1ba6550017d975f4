"""The score of a series model, for a whole log or for a few of its rows."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, Self

import numpy as np
import tensorflow as tf

from kvae.base.graphs import Compiled
from kvae.series.alarms.calibration import Calibration
from kvae.series.alarms.detector import Detector
from kvae.series.alarms.evidence import Evidence, gather_evidence, lookback
from kvae.series.alarms.thresholds import Thresholds
from kvae.series.forecasts import training
from kvae.series.forecasts.autoregression import FROM_PAST
from kvae.series.forecasts.dynamics import Dynamics, TrainingRows
from kvae.series.forecasts.training import Trainer
from kvae.series.log.clock import TICKS
from kvae.series.log.layout import Log

MAX_ROWS = 100_000  # from which the thresholds are taken


@dataclasses.dataclass
class Scorer:
    """Scores rows and blames their columns, with graphs that are traced once."""

    dynamics: Dynamics
    detector: Detector | None
    calibration: Calibration
    thresholds: Thresholds

    def __post_init__(self) -> None:
        self._evidence = _graph(functools.partial(gather_evidence, self.dynamics, self.detector))
        self._score = _graph(self.calibration.score)
        self._lookback = lookback(self.dynamics, self.detector)
        self._blame = _graph(self.graph_of_blame)

    @classmethod
    def fit(
        cls, dynamics: Dynamics, log: Log, training_rows: TrainingRows, trainer: Trainer
    ) -> Self:
        profile = dynamics.profile
        drifting = dynamics.regressions[FROM_PAST].drifting
        count = profile.scaling.number_count
        detector = Detector.fit(profile, training_rows, drifting, trainer) if count else None
        traced_evidence = _graph(functools.partial(gather_evidence, dynamics, detector))
        rows = np.flatnonzero(~np.isnan(training_rows.deviations.values).all(1)).astype("int32")
        held = training.held_out(len(rows))[-MAX_ROWS:]
        rows = rows[-MAX_ROWS:]
        evidence = traced_evidence(log, rows)
        values = training_rows.deviations.values.numpy()[rows, :count]
        weight = float(detector.weight) if detector else 0
        calibration = Calibration.fit(evidence, values, drifting, weight)
        traced_score = _graph(calibration.score)
        thresholds = Thresholds.fit(traced_score, evidence, held, trainer.seed)
        scorer = cls(dynamics, detector, calibration, thresholds)
        scorer._evidence = traced_evidence
        scorer._score = traced_score
        return scorer

    @property
    def context(self) -> int:
        """The steps before a row on which its score depends."""
        reach = int(self.dynamics.profile.lags[-1]) + self._lookback + self.calibration.window + 1
        return max(reach, self.calibration.lookback)

    def scores(self, log: Log, rows: np.ndarray) -> np.ndarray:
        """Scores the `rows` of `log`, which are in order. The work grows with their number."""
        if not len(rows):
            return np.empty(0)
        recent = self.leading_to(log, rows)
        scores = self.score(self.evidence(log, recent))
        return scores[np.searchsorted(recent, rows)]

    def blame(self, log: Log, rows: np.ndarray) -> np.ndarray:
        """[rows, columns]: how far the score falls when a column is hidden, past and present."""
        if not len(rows):
            return np.empty((0, log.cells.shape[1]))
        recent = self.leading_to(log, rows)
        blame = self._blame(*self._needed(log, recent)).numpy()
        return blame[np.searchsorted(recent, rows)]

    def by_column(self, log: Log, rows: np.ndarray) -> np.ndarray:
        """[rows, columns]: a quick guess at the order of `blame`. An overload is infinite."""
        recent = self.leading_to(log, rows)
        parts = self.calibration.by_column(self.evidence(log, recent)).numpy()
        return np.where(np.isinf(log.cells[rows]), np.inf, parts[np.searchsorted(recent, rows)])

    def leading_to(self, log: Log, rows: np.ndarray) -> np.ndarray:
        """The rows whose evidence the scores of `rows` take."""
        furthest = np.array([self.calibration.window * TICKS])
        return _within(log.ticks, rows, furthest, nearest=np.zeros(1, int))

    def evidence(self, log: Log, rows: np.ndarray) -> Evidence:
        tensors = self._evidence(*self._needed(log, rows))
        return Evidence(*(part.numpy() for part in tensors))

    def score(self, evidence: Evidence) -> np.ndarray:
        return self._score(evidence).numpy()

    def graph_of_score(self, log: Log, rows: tf.Tensor) -> tf.Tensor:
        return self.calibration.score(gather_evidence(self.dynamics, self.detector, log, rows))

    def graph_of_blame(self, log: Log, rows: tf.Tensor) -> tf.Tensor:
        columns = tf.range(log.cells.shape[1] + 1)

        def without(column: tf.Tensor) -> tf.Tensor:
            cells = tf.where(columns[:-1] == column, np.float64("nan"), log.cells)
            return self.graph_of_score(log._replace(cells=cells), rows)

        # No column has the last number, so that one gives the whole score.
        scores = tf.map_fn(without, columns, fn_output_signature=tf.float64, parallel_iterations=1)
        return tf.transpose(scores[-1] - scores[:-1])

    def _needed(self, log: Log, rows: np.ndarray) -> tuple[Log, np.ndarray]:
        """The part of `log` on which the evidence of `rows` depends, and their places in it."""
        lags = self.dynamics.profile.lags * TICKS
        slack = TICKS + 2 * np.ptp(log.shifts)
        furthest = np.append(
            lags + self._lookback * TICKS + slack, self.calibration.lookback * TICKS
        )
        nearest = np.append(np.maximum(lags - slack, 0), 0)
        taken = _within(log.ticks, rows, furthest, nearest)
        return log.take(taken), np.searchsorted(taken, rows).astype("int32")


def _graph(function: Callable[..., Any]) -> Callable[..., Any]:
    """Optimising gains these little, so every job counts as small."""
    return Compiled(function, False).small_job


def _within(
    ticks: np.ndarray, rows: np.ndarray, furthest: np.ndarray, nearest: np.ndarray
) -> np.ndarray:
    """The places that lie between `furthest[i]` and `nearest[i]` ticks before any of the `rows`."""
    own = ticks[rows]
    breaks = np.flatnonzero(np.diff(own) > 8 * TICKS)  # rows that lie close are taken as one
    starts = np.searchsorted(ticks, own[np.append(0, breaks + 1), None] - furthest)
    stops = np.searchsorted(ticks, own[np.append(breaks, -1), None] - nearest, "right")
    opened = np.bincount(starts.ravel(), minlength=len(ticks) + 1)
    closed = np.bincount(stops.ravel(), minlength=len(ticks) + 1)
    return np.flatnonzero(np.cumsum(opened - closed))
