"""How strange a row is, and which cells make it so. docs/tables.md gives the formula.

It is all in TensorFlow, so that Python and the SavedModel run the same code.
"""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from kvae.base import spans
from kvae.base.graphs import Compiled
from kvae.columns import Gap, Schema, Span
from kvae.export import archive
from kvae.tables.anomalies.clusters import Centres
from kvae.tables.levels import NAN, or_zero
from kvae.tables.network.costs import Costs
from kvae.tables.network.vae import TableVAE
from kvae.tables.rules.kinds import Cells, Rule

FORGIVEN = 0.5  # of what a category costs for being rare
RULE_SCORE = 20.0
RULE_NATS = 30.0
CHUNK_ROWS = 2048


class RobustScaler(NamedTuple):
    """What normal rows give: each feature's mean cost, and each measure's median and spread."""

    costs: np.ndarray
    medians: np.ndarray
    spreads: np.ndarray


UNSCALED = RobustScaler(np.zeros(1), np.zeros(2), np.ones(2))


@dataclasses.dataclass
class Scorer:
    """Takes cells as `Schema.cells` gives them. `centres` is None if there are no numbers."""

    vae: TableVAE
    schema: Schema
    rules: Sequence[Rule]
    centres: Centres | None
    scaler: RobustScaler = UNSCALED

    def to_arrays(self) -> archive.Arrays:
        return archive.flattened({"scaler": self.scaler, "normal": self.centres})

    @functools.cached_property
    def costs(self) -> Costs:
        index = {name: place for place, name in enumerate(self.schema.by_name)}
        pairs = [(c.name, c.name[1]) for c in self.schema.derived if isinstance(c, Span)]
        fixed = [tuple(rule.names) for rule in self.rules if rule.kind == "value"]
        tied = {*pairs, *(pair[::-1] for pair in pairs), *fixed}
        return Costs.given_the_rest(self.vae, sorted((index[a], index[b]) for a, b in tied))

    def learn(self, train: np.ndarray, held: np.ndarray) -> None:
        """Fits `scaler` to the codes of held-out rows, and of others if those are few."""
        x = self.without_gap_flags(np.concatenate([held, train[: max(0, 200 - len(held))]])[:2000])
        costs = self._cell_costs(x, self.costs(x.numpy())).numpy()
        means = np.nansum(costs, 0) / np.maximum((~np.isnan(costs)).sum(0), 1)
        measures = self._measures(x, np.nan_to_num(costs - means))
        low, medians, high = np.quantile(measures, [0.25, 0.5, 0.75], 0)
        spreads = np.maximum(high - low, [1, 0.2])
        self.scaler = RobustScaler(means, medians, spreads)

    def without_gap_flags(self, x: tf.Tensor) -> tf.Tensor:
        return tf.where([isinstance(c, Gap) for c in self.schema.features], np.float32("nan"), x)

    def scores(self, cells: Cells, progress: str | None = "score") -> np.ndarray:
        codes = self.schema.codes(cells)
        if 0 < len(codes) <= self.costs.chunk_rows:
            in_order = [cells[name] for name in self.schema.by_name]
            return self._one_graph.small_job(in_order, codes).numpy()
        x = self.without_gap_flags(codes)
        return self.score_from(cells, x, self.costs(x.numpy(), progress)).numpy()

    @functools.cached_property
    def _one_graph(self) -> Compiled:
        """For a few rows, which would otherwise spend their time between the operations."""

        def scores(in_order: list[tf.Tensor], codes: tf.Tensor) -> tf.Tensor:
            cells = dict(zip(self.schema.by_name, in_order, strict=True))
            x = self.without_gap_flags(codes)
            return self.score_from(cells, x, self.costs.in_graph(x))

        return Compiled(scores, False)

    def blame(self, cells: Cells) -> dict[Any, np.ndarray]:
        x = self.without_gap_flags(self.schema.codes(cells))
        blame = self.blame_from(cells, x, self.costs(x.numpy(), "explain"))
        return {name: nats.numpy() for name, nats in blame.items()}

    def score_from(self, cells: Cells, x: tf.Tensor, costs: tf.Tensor) -> tf.Tensor:
        """From the codes `x` without their gap flags, and what `costs` gave for those."""
        surprise, remote = self._terms(x, self._excess(x, costs))
        return surprise + remote + RULE_SCORE * sum(broken for _, broken in self._broken(cells))

    def blame_from(self, cells: Cells, x: tf.Tensor, costs: tf.Tensor) -> dict[Any, tf.Tensor]:
        """The nats by which each of the table's cells is stranger than usual, or NaN for a gap."""
        schema = self.schema
        excess = self._excess(x, costs)
        each = tf.unstack(tf.where(tf.math.is_nan(x), NAN, excess), axis=1)
        blame = dict(zip(schema.by_name, each, strict=True))

        def add(names: Sequence[Any], nats: tf.Tensor) -> None:
            for name in schema.behind(names):
                blame[name] = tf.where(nats != 0, or_zero(blame[name]) + nats, blame[name])

        if self.centres is not None:  # remoteness is shared out by each number's own distance
            squares = tf.square(self._in_chunks(self.centres.offsets, x, len(schema.numbers)))
            nats = tf.nn.relu(self._terms(x, excess)[1]) * self.scaler.spreads[0]
            shares = squares * (nats / (tf.reduce_sum(squares, 1) + 1))[:, None]
            for column, share in zip(schema.numbers, tf.unstack(shares, axis=1), strict=True):
                add([column.name], share)
        for span in (column.name for column in schema.derived if isinstance(column, Span)):
            add([span], or_zero(blame[span]) / 2)
        for rule, broken in self._broken(cells):
            add(rule.names, RULE_NATS * broken)
        return {column.name: blame[column.name] for column in schema.columns}

    def _broken(self, cells: Cells) -> list[tuple[Rule, tf.Tensor]]:
        columns = self.schema.by_name
        shown = (rule for rule in self.rules if rule.text)
        return [(rule, tf.cast(rule.broken(cells, columns), tf.float64)) for rule in shown]

    def _excess(self, x: tf.Tensor, costs: tf.Tensor) -> tf.Tensor:
        return or_zero(self._cell_costs(x, costs) - self.scaler.costs)

    def _cell_costs(self, x: tf.Tensor, costs: tf.Tensor) -> tf.Tensor:
        """A number's is a density on its scale of scores. A category is forgiven for being rare."""
        row = self.vae.row
        count = len(self.schema.numbers)
        x = or_zero(x)
        parts = []
        if count:
            widths = row.cell(row.groups[0], x[:, :count])[1]
            parts.append(costs[:, :count] + tf.math.log(tf.cast(widths, tf.float64)))
        counts = [column.counts for column in self.schema.categories]
        if counts:
            rarities = [np.append(np.log(sum(each)) - np.log(each), 0) for each in counts]
            parts.append(self._category_costs(costs[:, count:], _looked_up(rarities, x[:, count:])))
        return tf.concat(parts, 1)

    def _category_costs(self, costs: tf.Tensor, rarity: tf.Tensor) -> tf.Tensor:
        return costs - FORGIVEN * rarity

    @functools.cached_property
    def _levels(self) -> list[np.ndarray]:
        return [column.levels.standardised() for column in self.schema.numbers]

    def _standardised(self, x: tf.Tensor) -> tf.Tensor:
        """As `Schema.standardised`."""
        codes = tf.cast(x[:, : len(self._levels)], tf.float64)
        last = np.array([len(levels) - 1 for levels in self._levels], "float64")
        level = tf.round(tf.minimum(tf.nn.relu(or_zero(codes)), last))
        return _looked_up(self._levels, level) + (codes - level)

    def _in_chunks(
        self, function: Callable[[tf.Tensor], tf.Tensor], x: tf.Tensor, width: int
    ) -> tf.Tensor:
        """`function` of the standardised numbers."""

        def chunk(index: tf.Tensor, span: slice) -> tf.Tensor:
            return function(self._standardised(x[span]))

        spec = tf.TensorSpec((None, width), tf.float64)
        return spans.in_chunks(chunk, tf.shape(x)[0], CHUNK_ROWS, spec)

    def _measures(self, x: tf.Tensor, excess: tf.Tensor) -> tf.Tensor:
        surprise = self._surprise(excess)[:, None]
        others = len(self.scaler.medians) - 1
        if self.centres is None:
            return tf.pad(surprise, [[0, 0], [0, others]])
        return tf.concat([surprise, self._in_chunks(self.centres.distances, x, others)], 1)

    def _surprise(self, excess: tf.Tensor) -> tf.Tensor:
        """A cell that is all too predictable makes up for no other."""
        return tf.reduce_sum(tf.nn.relu(excess), 1)

    def _terms(self, x: tf.Tensor, excess: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        measures = (self._measures(x, excess) - self.scaler.medians) / self.scaler.spreads
        share = len(self.schema.numbers) / sum(not isinstance(c, Gap) for c in self.schema.features)
        return self._weighted(measures, share)

    def _weighted(self, measures: tf.Tensor, share: float) -> tuple[tf.Tensor, tf.Tensor]:
        """The surprise and the distance, given the `share` of the columns that are numbers."""
        return tf.asinh(measures[:, 0] / 2), share**2 * measures[:, 1]


def _looked_up(tables: Sequence[np.ndarray], codes: tf.Tensor) -> tf.Tensor:
    """Each column of `codes` in its own table."""
    starts = np.cumsum([0, *map(len, tables[:-1])])
    return tf.gather(np.concatenate(tables), tf.cast(codes, tf.int64) + starts)
