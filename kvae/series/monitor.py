"""Scoring a log as its rows arrive."""

from collections.abc import Hashable

import numpy as np
import pandas as pd

from kvae.series import clock
from kvae.series.clock import TICKS, Times
from kvae.series.log import Layout, Log
from kvae.series.scorer import Scorer


class Monitor:
    """What `SeriesModel.monitor` returns. It keeps the last `context` steps of each machine."""

    def __init__(self, layout: Layout, scorer: Scorer, history: pd.DataFrame | None) -> None:
        self._layout, self._scorer = layout, scorer
        self._pasts: dict[Hashable, _Past] = {}
        if history is not None:
            for name, piece in self._by_machine(history, layout.read(history)):
                self._pasts[name] = past = _Past(piece)
                past.keep(past.extended(piece, layout), scorer.context)

    def score(self, rows: pd.DataFrame) -> pd.Series:
        """What `anomaly_score` would give for `rows` after all earlier ones. It remembers them.

        Raises:
            ValueError: If a row is older than its machine's latest. No row of the call is kept.
        """
        pieces = self._by_machine(rows, self._layout.read(rows))
        for name, piece in pieces:
            if name in self._pasts and self._layout.clock.column is not None:
                self._require_order(name, piece.instants[0], self._pasts[name].log.instants[-1])
        scores = np.empty(len(rows))
        for name, piece in pieces:
            past = self._pasts.get(name) or _Past(piece)
            log = past.extended(piece, self._layout)
            places = np.arange(len(log.rows) - len(piece.rows), len(log.rows))
            scores[piece.rows] = self._scorer.scores(log, places)
            past.keep(log, self._scorer.context)
            self._pasts[name] = past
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

    def _require_order(self, name: Hashable, instant: float, latest: float) -> None:
        if instant < latest:
            late, latest = self._layout.clock.labels(np.array([instant, latest]))
            raise ValueError(
                f"The row at {late} is late: the monitor has already seen {latest}. No row of this "
                "call was kept. Drop it, or score it with `anomaly_score(rows, history=...)`."
            )


class _Past:
    """One machine's latest rows, in arrays with room to spare, so that a row is seldom copied."""

    def __init__(self, like: Log) -> None:
        self._store, self._span = like.take(slice(0)), slice(0, 0)

    @property
    def log(self) -> Log:
        return self._store.take(self._span)

    def extended(self, piece: Log, layout: Layout) -> Log:
        """The past and then `piece`, which is not kept yet."""
        past, count = self.log, len(piece.rows)
        if len(past.rows):
            ends = Times(
                *(np.array([a[-1], b[0]]) for a, b in zip(past.times, piece.times, strict=True))
            )
            gap = np.diff(layout.ticks(ends)[0])[0] if layout.clock.column else TICKS
            piece = piece._replace(
                ticks=piece.ticks - piece.ticks[0] + past.ticks[-1] + max(gap, 0)
            )
        if self._span.stop + count > len(self._store.rows):
            self._move(len(past.rows) + count)
        new = slice(self._span.stop, self._span.stop + count)
        for stored, field in zip(self._store, piece, strict=True):
            stored[new] = field
        return self._store.take(slice(self._span.start, new.stop))

    def keep(self, log: Log, steps: int) -> None:
        """The last `steps` of what `extended` gave, and enough for a change of the clocks."""
        oldest = log.ticks[-1] - steps * TICKS - 2 * np.ptp(log.shifts)
        start = self._span.start
        self._span = slice(start + int(np.searchsorted(log.ticks, oldest)), start + len(log.rows))
        if 4 * len(self.log.rows) < len(self._store.rows):
            self._move(len(self.log.rows))

    def _move(self, needed: int) -> None:
        past = self.log
        self._store = Log(*(np.resize(field, (2 * needed, *field.shape[1:])) for field in past))
        self._span = slice(0, len(past.rows))
