"""Rows that are filled in a cell at a time, within their rules. The SavedModel runs this too."""

import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from kvae.base import noise, spans
from kvae.columns import Gap, Number, Schema
from kvae.tables.network.levels import draw, level_of
from kvae.tables.network.vae import TableVAE
from kvae.tables.rules.expressions import BIG, Interval, between
from kvae.tables.rules.kinds import Limits, Lookup, Rule, class_count

HOPS, MOST_NEARBY = 3, 12  # how far along other rules, and how many, a cell looks ahead
MOSTLY = 0.5


@dataclasses.dataclass(frozen=True)
class Constraint:
    """What a cell must be: one of the `levels` or classes, from `low` to `high`, among `values`."""

    levels: np.ndarray
    low: float = -BIG
    high: float = BIG
    values: np.ndarray | None = None


class Hint(NamedTuple):
    """Another estimate of a number's mean in each row, and its weight."""

    means: np.ndarray
    weight: float | np.ndarray


class PartialRows:
    """Rows of which some cells are still open.

    Attributes:
    cells: [B] for each feature, as `Schema.cells` gives them. NaN is open.
    log_weight: [B], the log of the chance that the drawn cells had of being as `wanted`.
    """

    def __init__(
        self,
        vae: TableVAE,
        schema: Schema,
        rules: Sequence[Rule],
        cells: Mapping[Any, tf.Tensor],
        wanted: Mapping[Any, Constraint] | None = None,
    ) -> None:
        self.vae, self.rules, self.wanted = vae, list(rules), wanted or {}
        self.columns = schema.by_name
        self.index = {name: place for place, name in enumerate(self.columns)}
        self.order = [list(self.columns)[place] for place in vae.order]
        self.cells = {name: tf.convert_to_tensor(cells[name], tf.float64) for name in self.columns}
        self.codes = {name: self._code(name, own) for name, own in self.cells.items()}
        self._given = dict(self.cells)
        self.log_weight = tf.zeros_like(self.codes[self.order[0]])
        self._embed()

    def _embed(self) -> None:
        self.total = spans.padded(self.vae.embed, tf.stack(list(self.codes.values()), -1))

    def _plain(self, name: Any) -> Number | None:
        """The column, if its cells are numbers and not codes."""
        column = self.columns[name]
        return column if isinstance(column, Number) and not column.exact else None

    def _code(self, name: Any, cells: tf.Tensor) -> tf.Tensor:
        if (column := self._plain(name)) is None:
            return tf.cast(cells, tf.float32)
        return tf.where(
            tf.math.is_nan(cells), np.nan, tf.cast(level_of(column.levels, cells), tf.float32)
        )

    # Filling

    def sample(self, first: Sequence[Any], seed: tf.Tensor) -> None:
        """Draws which cells are empty and the other cells, and then values for the empty ones."""
        self.draw([*first, *self.order], noise.fold(seed, 0))
        gaps = {name: self.cells[name] for name, c in self.columns.items() if isinstance(c, Gap)}
        if gaps:
            rules = self.rules
            self.rules = [r for r in rules if not (isinstance(r, Lookup) and r.kind == "gaps")]
            for name, flags in gaps.items():
                self.cells[name], self.codes[name] = flags * np.nan, self.codes[name] * np.nan
            self._embed()
            self.draw(
                [n for n in self.order if n not in gaps and self._gap_of(n)], noise.fold(seed, 1)
            )
            self.rules, self.cells = rules, self.cells | gaps

    def keeps_rules(self) -> tf.Tensor:
        """[B]: whether a row breaks none, is as `wanted`, and got no negative amount from a sum."""
        broken = [rule.broken(self.cells, self.columns) for rule in self.rules]
        for name in dict.fromkeys(name for rule in self.rules for name in rule.names):
            if (column := self._plain(name)) and column.levels.values[0] >= 0:
                broken.append((self.cells[name] < 0) & tf.math.is_nan(self._given[name]))
        for name, wanted in self.wanted.items():
            level = tf.cast(self.codes[name], tf.int32)
            outside = (self.cells[name] < wanted.low) | (self.cells[name] > wanted.high)
            broken.append(outside | ~tf.gather(wanted.levels, level))
        return ~tf.reduce_any([tf.zeros_like(self.log_weight, tf.bool), *broken], 0)

    def leave_empty(self, rules: Iterable[Lookup]) -> None:
        """Marks the open cells that are empty by these rules, and no others, not to be filled."""
        for name in (name for name, column in self.columns.items() if isinstance(column, Gap)):
            self.cells[name] = tf.where(self.cells[name] == 1, np.float64("nan"), self.cells[name])
        for rule in rules:
            flags, is_open = self.cells[rule.target], tf.math.is_nan(self.cells[rule.target[1]])
            must = rule.broken(self.cells | {rule.target: tf.zeros_like(flags)}, self.columns)
            self.cells[rule.target] = tf.where(must & is_open, np.float64(1), flags)

    def draw(self, names: Iterable[Any], seed: tf.Tensor) -> None:
        """Draws the open cells of these features in turn, each given all that is known."""
        for name in dict.fromkeys(names):
            rows = self._open(name)
            if tf.executing_eagerly() and not len(rows):
                continue
            own, feature, said = (
                noise.fold(seed, self.index[name]),
                self.index[name],
                self.said(name, rows),
            )
            allowed, bounds = self._limits(name, rows)
            if allowed is None:
                level = self.vae.row.draw(feature, said, own)
            else:
                shares = self.vae.row.log_shares(feature, said)
                level = noise.categorical(_masked(shares, allowed), 1, own)[:, 0]
                if name in self.wanted:
                    mass = tf.reduce_logsumexp(tf.where(allowed, shares, -1e4), -1)
                    self.log_weight = tf.tensor_scatter_nd_add(self.log_weight, rows, mass)
            place = tf.cast(noise.uniform(tf.shape(level), noise.fold(own, 2)), tf.float64)
            value = tf.cast(level, tf.float64)
            if column := self._plain(name):
                value = draw(column.levels, level, place, bounds)
            elif isinstance(self.columns[name], Number):
                value += (place - 0.5) * 0.998
            self._write(name, rows, value, bounds, seen=True)

    def guess(self, names: Iterable[Any], hints: Mapping[Any, Hint] | None = None) -> None:
        """Gives each open cell its mean or its likeliest class, given the cells that were known."""
        for name in names:
            if len(rows := self._open(name)):
                shares, bounds = self.shares(name, rows)
                value, column = shares.argmax(1).astype("float64"), self.columns[name]
                if isinstance(column, Number):
                    means, weight = (hints or {}).get(name, Hint(np.zeros(len(self.total)), 0))
                    means = means[rows[:, 0]]
                    inside = bounds is None or np.clip(means, *bounds) == means
                    value = _mean(column, shares, Hint(means, weight * inside))
                self._write(name, rows, tf.constant(value), bounds, seen=False)

    def shares(self, name: Any, rows: tf.Tensor) -> tuple[np.ndarray, Interval | None]:
        """The probability of each level or class of a feature in `rows`, and a number's bounds."""
        logits = self.vae.row.log_shares(self.index[name], self.said(name, rows))
        allowed, bounds = self._limits(name, rows)
        return tf.nn.softmax(
            logits if allowed is None else _masked(logits, allowed)
        ).numpy(), bounds

    def deduce(self, but: Any = None) -> None:
        """Writes the numbers that rules leave no choice about, so that other cells can use them."""
        for name in self.order:
            if (
                name != but
                and self._plain(name)
                and self._nearby(name)
                and len(rows := self._open(name))
            ):
                low, high = self._narrowed(name, rows, usual=False).bounds[name]
                value = low[low == high]
                self._write(name, rows[low == high], value, Interval(value, value), seen=True)

    def said(self, name: Any, rows: tf.Tensor) -> tf.Tensor:
        group = self.vae.row.group_of(self.index[name])
        total = tf.gather_nd(self.total, rows)
        return spans.padded(lambda total: self.vae.predict_cells(group, total[None])[:, 0], total)

    def _gap_of(self, name: Any) -> list[Any]:
        owners = name[1:] if isinstance(name, tuple) else [name]
        return [
            ("gap", own) for own in owners if ("gap", own) in self.columns and name != ("gap", own)
        ]

    def _open(self, name: Any) -> tf.Tensor:
        """The rows [n, 1] in which the cell is neither known nor known to be empty."""
        is_open = tf.math.is_nan(self.cells[name])
        for gap in self._gap_of(name):
            is_open &= self.cells[gap] != 1
        return tf.where(is_open)

    def _write(
        self, name: Any, rows: tf.Tensor, value: tf.Tensor, bounds: Interval | None, seen: bool
    ) -> None:
        if (column := self._plain(name)) and bounds is not None:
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

    # What the rules leave open

    def _nearby(self, name: Any) -> list[Rule]:
        """The rules that bear on a feature, the most distant first."""
        names, found = {name}, list[Rule]()
        for hop in range(HOPS):
            ring = [
                r
                for r in self.rules
                if names.intersection(r.names) and not any(r is f for f in found)
            ]
            found += ring[: max(0, MOST_NEARBY - len(found))] if hop else ring
            names.update(own for rule in found for own in rule.names)
        return found[::-1]

    def _narrowed(self, name: Any, rows: tf.Tensor, usual: bool) -> Limits:
        rules = self._nearby(name)
        names = {name, *(own for rule in rules for own in rule.names)}
        limits = Limits(
            self.columns, {}, {}, {n: tf.gather_nd(self.codes[n], rows) for n in names}, usual
        )
        for own, code in limits.codes.items():
            is_open, count = tf.math.is_nan(code), class_count(self.columns[own])
            wanted = self.wanted.get(own) or Constraint(np.ones(count, bool))
            if own == name or any(isinstance(r, Lookup) and own in r.names for r in rules):
                is_known = tf.equal(code[:, None], np.arange(count, dtype="float32"))
                limits.allowed[own] = tf.where(
                    (is_open | (code >= count))[:, None], wanted.levels, is_known
                )
            if column := self._plain(own):
                free, cells = between(wanted.low, wanted.high), tf.gather_nd(self.cells[own], rows)
                if usual:
                    free = free.meet(between(column.levels.values[0], column.levels.values[-1]))
                limits.bounds[own] = free.where(is_open, Interval(cells, cells))
        for rule in rules:
            rule.narrow(limits)
        return limits

    def _limits(self, name: Any, rows: tf.Tensor) -> tuple[tf.Tensor | None, Interval | None]:
        """The levels or classes that a cell may take, and a number's bounds.

        They keep to what training showed, so that a total stays in its range, unless that leaves
        nothing.
        """
        if name not in self.wanted and not self._nearby(name):
            return None, None
        required = self._narrowed(name, rows, usual=False)
        if (column := self._plain(name)) is None:
            return required.allowed[name], None
        usual = self._narrowed(name, rows, usual=True).bounds[name].meet(required.bounds[name])
        bounds = usual.where(usual.low <= usual.high, required.bounds[name])
        first, last = (level_of(column.levels, end)[:, None] for end in bounds)
        every = tf.range(class_count(column))
        return required.allowed[name] & (every >= first) & (every <= last), bounds


def _masked(logits: tf.Tensor, allowed: tf.Tensor) -> tf.Tensor:
    """Where a row's known cells contradict each other, and nothing is allowed, everything is."""
    return tf.where(allowed | ~tf.reduce_any(allowed, -1, keepdims=True), logits, -np.inf)


def _mean(column: Number, shares: np.ndarray, hint: Hint) -> np.ndarray:
    """As the column is rounded. If it is mostly zeros, zero wherever that is likely."""
    levels, shares = column.levels, shares / shares.sum(1, keepdims=True, dtype="float64")
    if column.exact:
        return (shares @ np.arange(shares.shape[1])).round()
    mean = levels.nearest_valid(
        (1 - hint.weight) * (shares @ np.array(levels.values)) + hint.weight * hint.means
    )
    if 0 in levels.values and levels.counts[zero := levels.values.index(0)] > MOSTLY * sum(
        levels.counts
    ):
        return np.where(shares[:, zero] > MOSTLY, 0, mean)
    return mean
