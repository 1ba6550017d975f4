"""Constraint propagation: what rules and conditions leave open for the unknown cells of rows."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
import tensorflow as tf

from kvae.columns import Category, Column
from kvae.tables.levels import level_of
from kvae.tables.rules.expressions import BIG, Interval, between
from kvae.tables.rules.kinds import Cells, Columns, Limits, Lookup, Rule, class_count, is_plain

HOPS, MAX_NEARBY = 3, 12  # how far along other rules, and how many, a cell looks ahead


@dataclasses.dataclass(frozen=True)
class Constraint:
    """What a cell must be: one of the `levels` or classes, from `low` to `high`, among `values`."""

    levels: np.ndarray
    low: float = -BIG
    high: float = BIG
    values: np.ndarray | None = None


Wanted: TypeAlias = Mapping[Any, Constraint]  # by column


class ConstrainedRows:
    """`cells` are [B] for each feature, as `Schema.cells` gives them. NaN is an open cell."""

    def __init__(
        self, columns: Columns, rules: Sequence[Rule], cells: Cells, wanted: Wanted
    ) -> None:
        self.columns = columns
        self.rules = rules
        self.wanted = wanted
        self.cells = {name: tf.convert_to_tensor(cells[name], tf.float64) for name in columns}
        self.codes = {name: self._code(name, values) for name, values in self.cells.items()}
        self._given = dict(self.cells)

    def _code(self, name: Any, cells: tf.Tensor) -> tf.Tensor:
        column = self.columns[name]
        if not is_plain(column):
            return tf.cast(cells, tf.float32)
        level = tf.cast(level_of(column.levels, cells), tf.float32)
        return tf.where(tf.math.is_nan(cells), np.nan, level)

    def keeps_rules(self) -> tf.Tensor:
        """[B]: whether a row breaks none, is as `wanted`, and got no negative amount from a sum."""
        broken = [tf.zeros_like(next(iter(self.codes.values())), tf.bool)]
        broken += [rule.broken(self.cells, self.columns) for rule in self.rules]
        for name in dict.fromkeys(name for rule in self.rules for name in rule.names):
            column = self.columns[name]
            if is_plain(column) and column.levels.values[0] >= 0:
                broken.append((self.cells[name] < 0) & tf.math.is_nan(self._given[name]))
        for name, wanted in self.wanted.items():
            level = tf.cast(self.codes[name], tf.int32)
            outside = (self.cells[name] < wanted.low) | (self.cells[name] > wanted.high)
            broken.append(outside | ~tf.gather(wanted.levels, level))
        return ~tf.reduce_any(broken, 0)

    def nearby(self, name: Any) -> list[Rule]:
        """The rules that bear on a feature, the most distant first."""
        names = {name}
        rules = list[Rule]()
        for hop in range(HOPS):
            taken = set(map(id, rules))
            ring = [r for r in self.rules if names.intersection(r.names) and id(r) not in taken]
            rules += ring[: max(0, MAX_NEARBY - len(rules))] if hop else ring
            names.update(other for rule in rules for other in rule.names)
        return rules[::-1]

    def narrowed(self, name: Any, rows: tf.Tensor, as_trained: bool) -> Limits:
        rules = self.nearby(name)
        names = {name, *(other for rule in rules for other in rule.names)}
        codes = {other: tf.gather_nd(self.codes[other], rows) for other in names}
        limits = Limits(self.columns, {}, {}, codes, as_trained)
        for other, code in codes.items():
            is_open = tf.math.is_nan(code)
            column = self.columns[other]
            count = class_count(column)
            wanted = self.wanted.get(other) or Constraint(np.ones(count, bool))
            is_looked_up = any(isinstance(r, Lookup) and other in r.names for r in rules)
            if other == name or is_looked_up or not is_plain(column):
                one_hot = tf.equal(code[:, None], np.arange(count, dtype="float32"))
                is_free = is_open | (code >= count)
                limits.allowed[other] = tf.where(is_free[:, None], wanted.levels, one_hot)
            if is_plain(column):
                free = between(wanted.low, wanted.high)
                if as_trained:
                    free = free.meet(between(*column.levels.ends))
                cells = tf.gather_nd(self.cells[other], rows)
                limits.bounds[other] = free.where(is_open, Interval(cells, cells))
        for rule in rules:
            rule.narrow(limits)
        return limits

    def limits(self, name: Any, rows: tf.Tensor) -> tuple[tf.Tensor | None, Interval | None]:
        """The levels or classes that a cell may take, and a number's bounds.

        They keep to what training showed, so that a total stays in its range, unless that leaves
        nothing.
        """
        column = self.columns[name]
        named = _named(column)
        if name not in self.wanted and not self.nearby(name):
            return None if named.all() else tf.constant(named[None]), None
        required = self.narrowed(name, rows, as_trained=False)
        if not is_plain(column):
            return required.allowed[name] & named, None
        tight = self.narrowed(name, rows, as_trained=True).bounds[name].meet(required.bounds[name])
        required.bounds[name] = tight.where(tight.low <= tight.high, required.bounds[name])
        return required.levels(name), required.bounds[name]


def _named(column: Column) -> np.ndarray:
    """Which classes have a value to write. Only among texts does "other" have one."""
    count = class_count(column)
    return np.arange(count) < (len(column.labels) if isinstance(column, Category) else count)
