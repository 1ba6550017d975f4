"""From rows over a threshold to events, each of one column."""

from typing import NamedTuple

import numpy as np

from kvae.series.alarms.scorer import Scorer
from kvae.series.log.clock import TICKS
from kvae.series.log.layout import Log

LULL = 12  # the most steps between two rows of one event


class Events(NamedTuple):
    """Each is [events], in the order of the log. `first` and `last` are places in it."""

    first: np.ndarray
    last: np.ndarray
    scores: np.ndarray
    columns: np.ndarray


def find_events(scorer: Scorer, log: Log, rows: np.ndarray, threshold: float) -> Events:
    """The events among the `rows` of `log`. Each row over the `threshold` is in one at least."""
    scores = scorer.scores(log, rows)
    is_over = scores > threshold
    alarms = _Alarms(scorer, log, rows[is_over], threshold)
    scores = scores[is_over]
    culprits = alarms.culprits(scores)
    alone = alarms.scores_alone(culprits, scores)
    # A row that takes several columns to raise its alarm goes to the one that does most.
    is_own = (alone > threshold) | (alone == alone.max(0, initial=-np.inf))
    own_scores = np.where(alone > threshold, alone, scores)
    found = []
    for columns, is_at_fault, own in zip(culprits, is_own, own_scores, strict=True):
        for incident in np.flatnonzero(columns >= 0):
            members = alarms.members[incident]
            members = members[is_at_fault[members]]
            for run in _runs(log.ticks[alarms.rows[members]]):
                first, last = alarms.rows[members[run[[0, -1]]]]
                found.append((first, last, own[members[run]].max(), columns[incident]))
    first, last, peaks, columns = np.reshape(sorted(found), (-1, 4)).T
    return Events(first.astype(int), last.astype(int), peaks, columns.astype(int))


def _runs(ticks: np.ndarray) -> list[np.ndarray]:
    """The places of `ticks`, split wherever there is a lull."""
    lulls = np.flatnonzero(np.diff(ticks) > LULL * TICKS)
    return [run for run in np.split(np.arange(len(ticks)), lulls + 1) if len(run)]


class _Alarms:
    """The `rows` of a log that are over the threshold. An incident is a run of them."""

    def __init__(self, scorer: Scorer, log: Log, rows: np.ndarray, threshold: float) -> None:
        self._scorer = scorer
        self._log = log
        self._threshold = threshold
        self.rows = rows
        self.members = _runs(log.ticks[rows])
        ends = np.array([rows[members[-1]] for members in self.members[:-1]], int)
        # Each row of the log goes with the incident that it is in, or that comes next.
        self._incidents = np.searchsorted(ends, np.arange(len(log.rows)))

    def culprits(self, scores: np.ndarray) -> np.ndarray:
        """[ranks, incidents]: the columns at fault, and -1 beyond an incident's last.

        The worst column is hidden, and then the next, until no alarm is left. So a column that is
        only predicted from a faulty one is not blamed.
        """
        scores = scores.copy()
        culprits = np.zeros((0, len(self.members)), int)
        for _ in range(self._log.cells.shape[1]):
            peaks = np.array([members[scores[members].argmax()] for members in self.members], int)
            is_open = scores[peaks] > self._threshold
            if not is_open.any():
                break
            culprits = np.vstack([culprits, self._worst(culprits, self.rows[peaks], is_open)])
            is_over = scores > self._threshold
            scores[is_over] = self._scorer.scores(self._without(culprits), self.rows[is_over])
        return culprits

    def _worst(self, culprits: np.ndarray, peaks: np.ndarray, is_open: np.ndarray) -> np.ndarray:
        """[incidents]: the next column whose hiding lowers each open one's peak the most.

        Each try scores all the peaks again, so only the likeliest few are tried.
        """
        peaks = peaks[is_open]
        parts = self._scorer.by_column(self._without(culprits), peaks)
        parts[self._is_among(culprits)[is_open]] = -np.inf
        count = min(4, parts.shape[1] - len(culprits))
        suspects = np.full((count, len(is_open)), -1)
        suspects[:, is_open] = np.argsort(-parts, 1, kind="stable")[:, :count].T
        logs = (self._without(np.vstack([culprits, each])) for each in suspects)
        best = np.zeros(len(is_open), int)
        best[is_open] = np.argmin([self._scorer.scores(log, peaks) for log in logs], 0)
        return suspects[best, np.arange(len(best))]

    def scores_alone(self, culprits: np.ndarray, scores: np.ndarray) -> np.ndarray:
        """[ranks, rows]: the `scores` with an incident's other culprits hidden."""
        by_row = culprits[:, self._incidents[self.rows]] >= 0
        alone = np.where(by_row, scores, -np.inf)
        for rank, has_culprit in enumerate(by_row):
            is_shared = has_culprit & (by_row.sum(0) > 1)
            others = np.delete(culprits, rank, 0)
            alone[rank, is_shared] = self._scorer.scores(
                self._without(others), self.rows[is_shared]
            )
        return alone

    def _is_among(self, culprits: np.ndarray) -> np.ndarray:
        """[incidents, columns]."""
        return (culprits[..., None] == np.arange(self._log.cells.shape[1])).any(0)

    def _without(self, culprits: np.ndarray) -> Log:
        is_hidden = self._is_among(culprits)[self._incidents]
        return self._log._replace(cells=np.where(is_hidden, np.nan, self._log.cells))
