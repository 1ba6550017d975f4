"""Rows that are filled in a cell at a time, within their rules. The SavedModel runs this too."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from kvae.base import noise, spans
from kvae.columns import Category, Gap, Number, Schema
from kvae.columns.levels import Levels
from kvae.tables.levels import NAN, draw
from kvae.tables.network.vae import TableVAE
from kvae.tables.rules.expressions import Interval
from kvae.tables.rules.kinds import Cells, Either, Lookup, Rule, is_plain
from kvae.tables.rules.propagation import ConstrainedRows, Wanted

MOSTLY = 0.5


class Hint(NamedTuple):
    """Another estimate of a number's mean in each row, its weight, and the levels that bound it."""

    means: np.ndarray
    weight: float | np.ndarray
    levels: Levels


class PartialRows(ConstrainedRows):
    """`log_weight` [B] is the log of the chance that the drawn cells had of being as `wanted`."""

    def __init__(
        self, vae: TableVAE, schema: Schema, rules: Sequence[Rule], cells: Cells, wanted: Wanted
    ) -> None:
        super().__init__(schema.by_name, rules, cells, wanted)
        self.vae = vae
        self.schema = schema
        self.index = {name: place for place, name in enumerate(self.columns)}
        self.order = [list(self.columns)[place] for place in vae.order]
        self.gaps = [name for name, column in self.columns.items() if isinstance(column, Gap)]
        self.log_weight = tf.zeros_like(self.codes[self.order[0]])
        self._embed()

    def _embed(self) -> None:
        self.total = spans.padded(self.vae.embed, tf.stack(list(self.codes.values()), -1))

    def sample(self, first: Sequence[Any], seed: tf.Tensor) -> None:
        """Draws which cells are empty and the other cells, and then values for the empty ones."""
        self.draw([*first, *self.order], noise.fold(seed, 0))
        gaps = {name: self.cells[name] for name in self.gaps}
        if gaps:
            rules = self.rules
            self.rules = [rule for rule in rules if rule.kind != "gaps"]
            for name, flags in gaps.items():
                self.cells[name] = flags * np.nan
                self.codes[name] = self.codes[name] * np.nan
            self._embed()
            self.draw(filter(self._gaps_of, self.order), noise.fold(seed, 1))
            self.rules = rules
            self.cells = self.cells | gaps

    def leave_empty(self, rules: Iterable[Lookup]) -> None:
        """Marks the open cells that are empty by these rules, and no others, not to be filled."""
        for name in self.gaps:
            self.cells[name] = tf.where(self.cells[name] == 1, NAN, self.cells[name])
        for rule in rules:
            flags = self.cells[rule.target]
            is_open = tf.math.is_nan(self.cells[rule.target[1]])
            must = rule.broken(self.cells | {rule.target: tf.zeros_like(flags)}, self.columns)
            self.cells[rule.target] = tf.where(must & is_open, np.float64(1), flags)

    def draw(self, names: Iterable[Any], seed: tf.Tensor) -> None:
        """Draws the open cells of these features in turn, each given all that is known."""
        for name in dict.fromkeys(names):
            rows = self._open(name)
            if _is_surely_empty(rows):
                continue
            feature = self.index[name]
            outputs = self._outputs(name, rows)
            key = noise.fold(seed, feature)
            allowed, bounds = self.limits(name, rows)
            if allowed is None:
                level = self.vae.row.draw(feature, outputs, key)
            else:
                shares = self.vae.row.log_shares(feature, outputs)
                level = noise.categorical(_masked(shares, allowed), 1, key)[:, 0]
                if name in self.wanted:
                    mass = tf.reduce_logsumexp(tf.where(allowed, shares, -1e4), -1)
                    self.log_weight = tf.tensor_scatter_nd_add(self.log_weight, rows, mass)
            place = tf.cast(noise.uniform(tf.shape(level), noise.fold(key, 2)), tf.float64)
            value = tf.cast(level, tf.float64)
            column = self.columns[name]
            if is_plain(column):
                value = draw(column.levels, level, place, bounds)
            elif isinstance(column, Number):
                value += (place - 0.5) * 0.998
            self._write(name, rows, value, bounds, seen=True)

    def guess(self, names: Iterable[Any], hints: Mapping[Any, Hint]) -> None:
        """Gives each open cell its mean or its likeliest class, given the cells that were known."""
        for name in names:
            rows = self._open(name)
            if len(rows):
                shares, bounds = self.shares(name, rows)
                column = self.columns[name]
                if isinstance(column, Category):  # "other" is no answer
                    shares = shares - (np.arange(shares.shape[1]) == column.unknown)
                value = shares.argmax(1).astype("float64")
                if isinstance(column, Number):
                    no_hint = Hint(np.zeros(len(self.total)), 0, column.levels)
                    means, weight, levels = hints.get(name, no_hint)
                    means = means[rows[:, 0]]
                    # Bounds come from the stored ranges, which a hint may rightly pass.
                    slack = np.ptp(levels.values) - np.ptp(column.levels.values)
                    inside = bounds is None or abs(np.clip(means, *bounds) - means) <= 2 * slack
                    value = _mean(column, shares, Hint(means, weight * inside, levels))
                    is_broken = self._falls_between(name, rows, value)
                    if is_broken.any():
                        value[is_broken] = column.levels.grid_values()[shares.argmax(1)[is_broken]]
                self._write(name, rows, tf.constant(value), bounds, seen=False)

    def _falls_between(self, name: Any, rows: tf.Tensor, means: np.ndarray) -> np.ndarray:
        """Whether each mean misses all the options of a rule, as 0 does for `x < -1 or x > 1`."""
        is_broken = np.zeros(len(means), bool)
        for rule in self.rules:
            if isinstance(rule, Either) and name in rule.names:
                cells = {other: tf.gather_nd(self.cells[other], rows) for other in rule.names}
                is_broken |= rule.broken(cells | {name: means}, self.columns).numpy()
        return is_broken

    def shares(self, name: Any, rows: tf.Tensor) -> tuple[np.ndarray, Interval | None]:
        """The probability of each level or class of a feature in `rows`, and a number's bounds."""
        logits = self.vae.row.log_shares(self.index[name], self._outputs(name, rows))
        allowed, bounds = self.limits(name, rows)
        logits = _masked(logits, allowed) if self.nearby(name) else logits
        return tf.nn.softmax(logits).numpy(), bounds

    def deduce(self, but: Any = None) -> None:
        """Writes the numbers that rules leave no choice about, so that other cells can use them."""
        for name in self.order:
            is_bound = name != but and is_plain(self.columns[name]) and self.nearby(name)
            if is_bound and not _is_surely_empty(rows := self._open(name)):
                low, high = self.narrowed(name, rows, as_trained=False).bounds[name]
                value = low[low == high]
                self._write(name, rows[low == high], value, Interval(value, value), seen=True)

    def _outputs(self, name: Any, rows: tf.Tensor) -> tf.Tensor:
        group = self.vae.row.group_of(self.index[name])
        total = tf.gather_nd(self.total, rows)
        return spans.padded(lambda total: self.vae.predict_cells(group, total[None])[:, 0], total)

    def _gaps_of(self, name: Any) -> list[Any]:
        """The gap features that say whether the columns behind a feature are empty."""
        gaps = [("gap", column) for column in self.schema.behind([name])]
        return [gap for gap in gaps if gap in self.columns and gap != name]

    def _open(self, name: Any) -> tf.Tensor:
        """The rows [n, 1] in which the cell is neither known nor known to be empty."""
        is_open = tf.math.is_nan(self.cells[name])
        for gap in self._gaps_of(name):
            is_open &= self.cells[gap] != 1
        return tf.where(is_open)

    def _write(
        self, name: Any, rows: tf.Tensor, value: tf.Tensor, bounds: Interval | None, seen: bool
    ) -> None:
        column = self.columns[name]
        if is_plain(column) and bounds is not None:
            value = tf.minimum(tf.maximum(value, bounds.low), bounds.high)
            if column.levels.decimals is not None:
                scale = 10.0**column.levels.decimals
                value = tf.math.divide_no_nan(tf.round(value * scale), scale)
            if name in self.wanted and (values := self.wanted[name].values) is not None:
                value = tf.gather(values, tf.argmin(abs(value[:, None] - values), 1))
        code = self._code(name, value)
        self.cells[name] = tf.tensor_scatter_nd_update(self.cells[name], rows, value)
        self.codes[name] = tf.tensor_scatter_nd_update(self.codes[name], rows, code)
        if seen:
            group = self.vae.row.group_of(self.index[name])
            added = spans.padded(lambda x: self.vae.embeddings(group, x)[0], code[:, None])
            self.total = tf.tensor_scatter_nd_add(self.total, rows, added)


def _is_surely_empty(rows: tf.Tensor) -> bool:
    """In a graph, that is not known."""
    return tf.executing_eagerly() and not len(rows)


def _masked(logits: tf.Tensor, allowed: tf.Tensor) -> tf.Tensor:
    """Where a row's known cells contradict each other, and nothing is allowed, everything is."""
    return tf.where(allowed | ~tf.reduce_any(allowed, -1, keepdims=True), logits, -np.inf)


def _mean(column: Number, shares: np.ndarray, hint: Hint) -> np.ndarray:
    """As the column is rounded. If it is mostly zeros, zero wherever that is likely."""
    levels = column.levels
    shares = shares / shares.sum(1, keepdims=True, dtype="float64")
    if column.exact:
        return (shares @ np.arange(shares.shape[1])).round()
    mean = shares @ np.array(levels.values)
    mean = hint.levels.nearest_valid((1 - hint.weight) * mean + hint.weight * hint.means)
    zero = levels.values.index(0) if 0 in levels.values else None
    if zero is not None and levels.counts[zero] > MOSTLY * sum(levels.counts):
        return np.where(shares[:, zero] > MOSTLY, 0, mean)
    return mean
