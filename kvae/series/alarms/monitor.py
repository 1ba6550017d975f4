"""Scoring a log as its rows arrive."""

import threading
from collections.abc import Hashable

import numpy as np
import pandas as pd

from kvae.series.alarms.calibration import RECENT_STEPS
from kvae.series.alarms.evidence import Evidence
from kvae.series.alarms.scorer import Scorer
from kvae.series.log import clock
from kvae.series.log.clock import TICKS, Times
from kvae.series.log.layout import Layout, Log


class Monitor:
    """What `SeriesModel.monitor` returns. It keeps the last `context` steps of each machine.

    Threads may share it: their calls take turns.
    """

    def __init__(self, layout: Layout, scorer: Scorer, history: pd.DataFrame | None) -> None:
        self._layout = layout
        self._scorer = scorer
        self._one_at_a_time = threading.Lock()
        self._machines: dict[Hashable, _Machine] = {}
        if history is not None:
            for name, piece in self._by_machine(history, layout.read(history)):
                self._machines[name] = _Machine(layout, scorer, piece)
                self._machines[name].add(piece, scored=1)

    def score(self, rows: pd.DataFrame) -> pd.Series:
        """What `anomaly_score` would give for `rows` after all earlier ones. It remembers them.

        Raises:
            ValueError: If a row is older than its machine's latest, and not because the times
                have just leapt over it. No row of the call is kept.
        """
        scores = np.empty(len(rows))
        with self._one_at_a_time:
            pieces = self._by_machine(rows, self._layout.read(rows))
            for name, piece in pieces:
                if name in self._machines:
                    self._machines[name].require_order(piece)
            for name, piece in pieces:
                if name not in self._machines:
                    self._machines[name] = _Machine(self._layout, self._scorer, piece)
                scores[piece.rows] = self._machines[name].score(piece)
        return pd.Series(scores, rows.index, name="anomaly_score")

    def _by_machine(self, table: pd.DataFrame, log: Log) -> list[tuple[Hashable, Log]]:
        group = self._layout.group
        ends = log.ends
        names = [None] * len(ends)
        if group is not None:  # a known machine goes by its number, however it is spelled
            spelled = clock.find_column(table, group.name).iloc[log.rows[ends]].astype(str)
            known = log.machines[ends] < self._layout.machine_count
            names = np.where(known, log.machines[ends].astype(object), spelled).tolist()
        spans = map(slice, np.append(0, ends[:-1] + 1), ends + 1)
        return [(name, log.take(span)) for name, span in zip(names, spans, strict=False)]


class _Machine:
    """One machine's latest rows, in arrays with room to spare, and the evidence of the last few.

    A leap of over `RECENT_STEPS` may be an outage or a wrong clock, and only later rows tell which.
    So the rows before it are kept. If a row then falls into the leap, those after it wait until
    their time comes.
    """

    def __init__(self, layout: Layout, scorer: Scorer, like: Log) -> None:
        self._layout = layout
        self._scorer = scorer
        self._store = like.take(slice(0))
        self._span = slice(0, 0)
        self._evidence: list[Evidence] = []
        self._waiting = like.take(slice(0))
        self._has_forgotten = False

    @property
    def log(self) -> Log:
        return self._store.take(self._span)

    def require_order(self, piece: Log) -> None:
        """Refuses a `piece` that begins before the latest row, unless that is in a recent leap."""
        log = self.log
        place = self._place(piece)
        if place == len(log.rows):
            return
        if place:
            is_in_leap = place in self._leaps(log)
        else:
            is_far = self._ticks_between(piece.take(0), log.take(0)) > RECENT_STEPS * TICKS
            is_in_leap = is_far and not self._has_forgotten
        if not is_in_leap:
            instants = np.array([piece.instants[0], log.instants[-1]])
            late, latest = self._layout.clock.labels(instants)
            raise ValueError(
                f"The row at {late} is late: the monitor has already seen {latest}. No row of this "
                "call was kept. Drop it, or score it with `anomaly_score(rows, history=...)`. If "
                "the clock was wrong, start a new monitor."
            )

    def score(self, piece: Log) -> np.ndarray:
        """Remembers `piece` in its place in time, and gives the scores of its rows."""
        self._rewind(self._place(piece))
        due = int(np.searchsorted(self._waiting.instants, piece.instants[-1], "right"))
        if not due:
            return self.add(piece, len(piece.rows))
        both = _joined(self._waiting.take(slice(due)), piece)
        merged = self._layout.log(both.machines, both.machines, both.times, both.cells)
        self._waiting = self._waiting.take(slice(due, None))
        return self.add(merged, len(merged.rows))[merged.rows >= due]

    def add(self, piece: Log, scored: int) -> np.ndarray:
        """Remembers `piece`, and gives the scores of its last rows."""
        log = self._extended(piece)
        scorer = self._scorer
        end = len(log.rows)
        rows = scorer.leading_to(log, np.arange(end - scored, end))
        if self._evidence:
            rows = rows[rows >= end - len(piece.rows)]
        pieces = [*self._evidence, scorer.evidence(log, rows)]
        evidence = Evidence(*map(np.concatenate, zip(*pieces, strict=True)))
        scores = scorer.score(evidence)[-scored:]
        window = scorer.calibration.window
        self._evidence = [Evidence(*(part[-window:].copy() for part in evidence))]
        last_sure = self._leaps(log).min(initial=end) - 1
        # A change of the clocks makes a cycle longer.
        oldest = log.ticks[last_sure] - scorer.context * TICKS - 2 * np.ptp(log.shifts)
        forgotten = int(np.searchsorted(log.ticks, oldest))
        self._has_forgotten |= forgotten > 0
        self._span = slice(self._span.start + forgotten, self._span.start + end)
        kept = self._span.stop - self._span.start
        if 4 * kept < len(self._store.rows):
            self._reallocate(kept)
        return scores

    def _place(self, piece: Log) -> int:
        """How many of the kept rows come before `piece`."""
        if self._layout.clock.column is None:
            return len(self.log.rows)
        return int(np.searchsorted(self.log.instants, piece.instants[0], "right"))

    def _leaps(self, log: Log) -> np.ndarray:
        """The places, among the last `context` rows, of those that follow a leap."""
        places = np.flatnonzero(np.diff(log.ticks) > RECENT_STEPS * TICKS) + 1
        return places[places >= len(log.rows) - self._scorer.context]

    def _rewind(self, place: int) -> None:
        """Sets the rows from `place` on aside."""
        if place < len(self.log.rows):
            later = _joined(self.log.take(slice(place, None)), self._waiting)
            self._waiting = later.take(slice(self._scorer.context))
            self._span = slice(self._span.start, self._span.start + place)
            self._evidence = []

    def _ticks_between(self, earlier: Log, later: Log) -> int:
        """The time from one row to another, in ticks."""
        ends = np.column_stack([np.array(earlier.times), np.array(later.times)])
        ticks, _ = self._layout.ticks(Times(*ends))
        return int(ticks[1] - ticks[0])

    def _extended(self, piece: Log) -> Log:
        """Stores `piece` after the kept rows, and returns them all."""
        past = self.log
        count = len(piece.rows)
        if len(past.rows):
            gap = self._ticks_between(past.take(-1), piece.take(0))
            first = past.ticks[-1] + (max(gap, 0) if self._layout.clock.column else TICKS)
            piece = piece._replace(ticks=piece.ticks - piece.ticks[0] + first)
        if self._span.stop + count > len(self._store.rows):
            self._reallocate(len(past.rows) + count)
        for stored, field in zip(self._store, piece, strict=True):
            stored[self._span.stop :][:count] = field
        return self._store.take(slice(self._span.start, self._span.stop + count))

    def _reallocate(self, needed: int) -> None:
        """Moves the kept rows to the start of new arrays, with room for twice the `needed` rows."""
        past = self.log
        self._store = Log(*(np.resize(field, (2 * needed, *field.shape[1:])) for field in past))
        self._span = slice(0, len(past.rows))


def _joined(first: Log, second: Log) -> Log:
    return Log(*map(np.concatenate, zip(first, second, strict=True)))
