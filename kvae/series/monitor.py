"""Scoring a log as its rows arrive."""

from collections.abc import Hashable

import numpy as np
import pandas as pd

from kvae.series import clock
from kvae.series.clock import TICKS, Times
from kvae.series.evidence import Evidence
from kvae.series.log import Layout, Log
from kvae.series.scorer import Scorer


class Monitor:
    """What `SeriesModel.monitor` returns. It keeps the last `context` steps of each machine."""

    def __init__(self, layout: Layout, scorer: Scorer, history: pd.DataFrame | None) -> None:
        self._layout, self._scorer = layout, scorer
        self._machines: dict[Hashable, _Machine] = {}
        if history is not None:
            for name, piece in self._by_machine(history, layout.read(history)):
                self._machines[name] = _Machine(layout, scorer, piece)
                self._machines[name].add(piece, scored=1)

    def score(self, rows: pd.DataFrame) -> pd.Series:
        """What `anomaly_score` would give for `rows` after all earlier ones. It remembers them.

        Raises:
            ValueError: If a row is older than its machine's latest. No row of the call is kept.
        """
        pieces = self._by_machine(rows, self._layout.read(rows))
        for name, piece in pieces:
            if name in self._machines and self._layout.clock.column is not None:
                self._require_order(piece.instants[0], self._machines[name].log.instants[-1])
        scores = np.empty(len(rows))
        for name, piece in pieces:
            if name not in self._machines:
                self._machines[name] = _Machine(self._layout, self._scorer, piece)
            scores[piece.rows] = self._machines[name].add(piece, len(piece.rows))
        return pd.Series(scores, rows.index, name="anomaly_score")

    def _by_machine(self, table: pd.DataFrame, log: Log) -> list[tuple[Hashable, Log]]:
        group, ends = self._layout.group, log.ends
        names = [None] * len(ends)
        if group is not None:  # a known machine goes by its number, however it is spelled
            spelled = clock.find(table, group.name).iloc[log.rows[ends]].astype(str)
            known = log.machines[ends] < self._layout.machine_count
            names = np.where(known, log.machines[ends].astype(object), spelled).tolist()
        spans = map(slice, np.append(0, ends[:-1] + 1), ends + 1)
        return [(name, log.take(span)) for name, span in zip(names, spans, strict=False)]

    def _require_order(self, instant: float, latest: float) -> None:
        if instant < latest:
            late, latest = self._layout.clock.labels(np.array([instant, latest]))
            raise ValueError(
                f"The row at {late} is late: the monitor has already seen {latest}. No row of this "
                "call was kept. Drop it, or score it with `anomaly_score(rows, history=...)`."
            )


class _Machine:
    """One machine's latest rows, in arrays with room to spare, and the evidence of the last few."""

    def __init__(self, layout: Layout, scorer: Scorer, like: Log) -> None:
        self._layout, self._scorer = layout, scorer
        self._store, self._span = like.take(slice(0)), slice(0, 0)
        self._evidence: list[Evidence] = []

    @property
    def log(self) -> Log:
        return self._store.take(self._span)

    def add(self, piece: Log, scored: int) -> np.ndarray:
        """Remembers `piece`, and gives the scores of its last rows."""
        log, scorer = self._extended(piece), self._scorer
        end = len(log.rows)
        rows = scorer.leading_to(log, np.arange(end - scored, end))
        parts = *self._evidence, scorer.evidence(log, rows[rows >= end - len(piece.rows)])
        found = Evidence(*map(np.concatenate, zip(*parts, strict=True)))
        scores = scorer.score(found)[-scored:]
        self._evidence = [Evidence(*(part[-scorer.calibration.window :].copy() for part in found))]
        # A change of the clocks makes a cycle longer.
        oldest = log.ticks[-1] - scorer.context * TICKS - 2 * np.ptp(log.shifts)
        start = self._span.start
        self._span = slice(start + int(np.searchsorted(log.ticks, oldest)), start + end)
        if 4 * (kept := self._span.stop - self._span.start) < len(self._store.rows):
            self._move(kept)
        return scores

    def _extended(self, piece: Log) -> Log:
        past, count = self.log, len(piece.rows)
        if len(past.rows):
            ends = np.column_stack([np.array(past.take(-1).times), np.array(piece.take(0).times)])
            gap = np.diff(self._layout.ticks(Times(*ends))[0])[0]
            first = past.ticks[-1] + (max(gap, 0) if self._layout.clock.column else TICKS)
            piece = piece._replace(ticks=piece.ticks - piece.ticks[0] + first)
        if self._span.stop + count > len(self._store.rows):
            self._move(len(past.rows) + count)
        for stored, field in zip(self._store, piece, strict=True):
            stored[self._span.stop :][:count] = field
        return self._store.take(slice(self._span.start, self._span.stop + count))

    def _move(self, needed: int) -> None:
        past = self.log
        self._store = Log(*(np.resize(field, (2 * needed, *field.shape[1:])) for field in past))
        self._span = slice(0, len(past.rows))
