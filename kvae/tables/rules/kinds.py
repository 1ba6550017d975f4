"""The kinds of rule. Each finds the rows that break it, and narrows what open cells can be."""

import dataclasses
from collections.abc import Iterable, Mapping
from typing import Any, ClassVar, Self, TypeAlias, TypeGuard

import numpy as np
import tensorflow as tf

from kvae.columns import Category, Column, Number
from kvae.tables.levels import NAN, level_of
from kvae.tables.rules import expressions
from kvae.tables.rules.expressions import BIG, Interval, Tree, between

Cells: TypeAlias = Mapping[Any, np.ndarray]  # by column, as `Schema.cells` gives them
Columns: TypeAlias = Mapping[Any, Column]

DAY = 86_400.0  # in a rule, times count in days
MARGIN = 0.5  # of its width: how far outside its category's range a number breaks the rule
LISTS = "low", "high", "margins"
SUBJECTS = ("subjects",)  # the key under which the search keeps each row's subject among its cells


def is_plain(column: Column) -> TypeGuard[Number]:
    """Whether the column's cells are its numbers, and not codes."""
    return isinstance(column, Number) and not column.exact


def unit(column: Column) -> float:
    return DAY if isinstance(column, Number) and column.is_time else 1.0


def last_digit(column: Column) -> float:
    """What the column's last decimal is worth, or zero if it is not rounded."""
    decimals = column.levels.decimals if isinstance(column, Number) else None
    return 0.0 if decimals is None else 10.0**-decimals


@dataclasses.dataclass
class Limits:
    """What the cells of some rows can still be. A known cell's interval is a point.

    Attributes:
        bounds: For numbers.
        allowed: For categories, and numbers that fix other columns: [B, classes or levels].
        codes: The known cells' classes or levels, and NaN for the open ones.
        as_trained: Whether these keep to what training showed, and not only to what is required.
    """

    columns: Columns
    bounds: dict[Any, Interval]
    allowed: dict[Any, tf.Tensor]
    codes: Mapping[Any, tf.Tensor]
    as_trained: bool

    def narrow(self, name: Any, to: Interval) -> None:
        now = self.bounds[name]
        column = self.columns[name]
        new = now.meet(to)
        digit = last_digit(column)
        if digit:  # onto the grid or, between two of its points, the nearer
            levels = column.levels  # type: ignore[attr-defined]
            step = digit * (levels.step if self.as_trained else 1)
            origin = levels.ends[0]
            low, high = ((end - origin) / step for end in new)
            first = tf.math.ceil(low - 1e-3)
            last = tf.floor(high + 1e-3)
            nearest = tf.round(low)
            point = (high - low < 1e-3) & (high - low > -1e-3)
            ends = (tf.where(point, nearest, end) * step + origin for end in (first, last))
            new = Interval(*ends)
        self.bounds[name] = now.where(now.low == now.high, new)

    def known(self, name: Any) -> tf.Tensor:
        """The cells that can be one value alone, and NaN for the others."""
        if name not in self.bounds:
            return tf.cast(self.codes[name], tf.float64)
        low, high = self.bounds[name]
        return tf.where(low == high, low, NAN)

    def levels(self, name: Any) -> tf.Tensor:
        """`allowed`, without the levels that lie outside a number's bounds."""
        column = self.columns[name]
        if not is_plain(column):
            return self.allowed[name]
        first, last = (level_of(column.levels, end)[:, None] for end in self.bounds[name])
        every = tf.range(class_count(column))
        return self.allowed[name] & (every >= first) & (every <= last)


@dataclasses.dataclass
class Comparison:
    """`left` is equal to `right` up to rounding, or lies on one side of it.

    Attributes:
        rounds_terms: Whether the terms of a formula were rounded after it was worked out, as a
            price for one piece is that follows from a total. Otherwise only its result was.
    """

    text: str
    left: Tree
    operator: str
    right: Tree
    rounds_terms: bool = True

    @property
    def names(self) -> list[Any]:
        return list(dict.fromkeys(expressions.columns_in(("-", self.left, self.right))))

    @property
    def kind(self) -> str:
        return "formula" if self.operator == "==" else "order"

    @property
    def target(self) -> Any:
        """The column that it decides."""
        return self.names[0]

    def broken(self, cells: Cells, columns: Columns) -> tf.Tensor:
        def column(name: Any) -> Interval:
            x = tf.convert_to_tensor(cells[name], tf.float64)
            digit = last_digit(columns[name])
            slack = 0.0
            if self.operator == "==":  # a whole number is taken as a count, unless it is the result
                rounded = (digit < 1 and self.rounds_terms) or self.left == ("column", name)
                slack = 0.5001 * digit * rounded + abs(x) * (1e-15 if digit else 1e-6)
            return Interval((x - slack) / unit(columns[name]), (x + slack) / unit(columns[name]))

        left, right = (expressions.evaluate(side, column) for side in (self.left, self.right))
        low, high = expressions.combine("-", left, right)
        error = 1e-13 * tf.minimum(abs(left.low), np.float64(BIG**0.5))
        holds = {
            "==": (low <= error) & (high >= -error),
            "<": low < -error,
            "<=": low <= error,
            ">": high > error,
            ">=": high >= -error,
        }
        has_gap = tf.reduce_any([tf.math.is_nan(cells[name]) for name in self.names], 0)
        return ~holds[self.operator] & ~has_gap

    def tightened(self, cells: Cells, columns: Columns) -> Self:
        """With no more room for rounding than these rows need."""
        if self.kind != "formula" or self.left != ("column", self.target):
            return self
        tight = dataclasses.replace(self, rounds_terms=False)
        needs_room = tight.broken(cells, columns) & ~self.broken(cells, columns)
        return self if np.any(needs_room) else tight

    def narrow(self, limits: Limits) -> None:
        def column(name: Any) -> Interval:
            return Interval(*(end / unit(limits.columns[name]) for end in limits.bounds[name]))

        columns = [limits.columns[name] for name in self.names]
        gap = min(last_digit(c) / unit(c) / 100 or 1e-9 for c in columns)
        ends = {"==": (0, 0), "<": (-BIG, -gap), "<=": (-BIG, 0), ">": (gap, BIG), ">=": (0, BIG)}
        whole = ("-", self.left, self.right)
        wanted = between(*ends[self.operator])
        for name, interval in list(expressions.solve(whole, wanted, column)):
            limits.narrow(name, Interval(*(end * unit(limits.columns[name]) for end in interval)))


@dataclasses.dataclass
class Lookup:
    """Each class or level of `source` confines `target`, to one value or to a range.

    Attributes:
        kind: "value", "range", or "gaps" if the target says whether a cell is empty.
        low, high: The target's bounds for each class or level of `source`. A category's bounds are
            its code, and `BIG` stands for none.
        margins: How far outside its range a number breaks the rule, in widths of that range.
    """

    text: str
    kind: str
    source: Any
    target: Any
    low: list[float]
    high: list[float]
    margins: list[float] | None = None

    @property
    def names(self) -> list[Any]:
        return [self.source, self.target]

    def _ends(self, wide: bool) -> np.ndarray:
        """[2, classes + 1], with a last class that is free, for an open or an unseen cell."""
        low = np.array([*self.low, -BIG])
        high = np.array([*self.high, BIG])
        margins = np.append(self.margins, MARGIN) if self.margins else MARGIN
        slack = wide * margins * (high - low + 1e-7 * abs(high))
        return np.array([low - slack, high + slack])

    def broken(self, cells: Cells, columns: Columns) -> tf.Tensor:
        index = classes(cells[self.source], columns[self.source])
        low, high = (tf.gather(ends, index) for ends in self._ends(wide=True))
        return (low > cells[self.target]) | (high < cells[self.target])

    def narrow(self, limits: Limits) -> None:
        count = len(self.low)
        code = limits.codes[self.source]
        known = (code >= 0) & (code < count)
        index = tf.cast(tf.where(known, tf.round(code), float(count)), tf.int32)
        wide = not limits.as_trained and self.low != self.high
        bounds = Interval(*tf.unstack(tf.gather(self._ends(wide), index, axis=1)))
        if isinstance(limits.columns[self.target], Category):
            allowed = limits.allowed[self.target]
            codes = np.arange(allowed.shape[1], dtype="float64")
            inside = (bounds.low[:, None] < codes + 0.5) & (bounds.high[:, None] > codes - 0.5)
            limits.allowed[self.target] &= inside
            fixed = np.equal(self.low, self.high)
            possible = tf.gather(allowed, np.where(fixed, self.low, 0).astype(int), axis=1) | ~fixed
        else:
            low, high = self._ends(wide=True)[:, :-1]
            now = limits.bounds[self.target]
            possible = (now.low[:, None] <= high) & (now.high[:, None] >= low)
            limits.narrow(self.target, bounds)
        limits.allowed[self.source] &= possible


@dataclasses.dataclass
class HasLabel:
    """A category is, or is not, of the class with that `code`."""

    name: Any
    code: int
    is_equal: bool

    @property
    def names(self) -> list[Any]:
        return [self.name]

    def broken(self, cells: Cells, columns: Columns) -> tf.Tensor:
        codes = tf.convert_to_tensor(cells[self.name], tf.float64)
        return ~tf.math.is_nan(codes) & (tf.equal(codes, self.code) != self.is_equal)

    def narrow(self, limits: Limits) -> None:
        codes = np.arange(class_count(limits.columns[self.name]))
        limits.allowed[self.name] &= (codes == self.code) == self.is_equal


Option: TypeAlias = Comparison | HasLabel


@dataclasses.dataclass
class Either:
    """One of the `options` holds, at least."""

    kind: ClassVar[str] = "either"
    text: str
    options: list[Option]

    @property
    def names(self) -> list[Any]:
        return list(dict.fromkeys(name for option in self.options for name in option.names))

    @property
    def target(self) -> Any:
        return self.names[0]

    def broken(self, cells: Cells, columns: Columns) -> tf.Tensor:
        return tf.reduce_all([option.broken(cells, columns) for option in self.options], 0)

    def narrow(self, limits: Limits) -> None:
        """To all that the options leave open which can still hold. If none can, nothing changes."""
        cells = {name: limits.known(name) for name in self.names}
        outcomes = []
        can_hold = []
        for option in self.options:
            own = dataclasses.replace(limits, bounds={**limits.bounds}, allowed={**limits.allowed})
            option.narrow(own)
            bounds = [own.bounds[name] for name in option.names if name in own.bounds]
            has_room = [each.low <= each.high for each in bounds]
            can_hold.append(tf.reduce_all([~option.broken(cells, limits.columns), *has_room], 0))
            outcomes.append(own)
        is_open = tf.stack(can_hold)
        is_hopeless = ~tf.reduce_any(is_open, 0)
        for name in self.names:
            if name in limits.allowed:
                levels = tf.stack([own.levels(name) for own in outcomes]) & is_open[..., None]
                limits.allowed[name] &= tf.reduce_any(levels, 0) | is_hopeless[:, None]
            if name in limits.bounds:
                lows, highs = map(
                    tf.stack, zip(*(own.bounds[name] for own in outcomes), strict=True)
                )
                low = tf.reduce_min(tf.where(is_open, lows, np.float64(BIG)), 0)
                high = tf.reduce_max(tf.where(is_open, highs, np.float64(-BIG)), 0)
                limits.bounds[name] = limits.bounds[name].where(is_hopeless, Interval(low, high))


Rule: TypeAlias = Comparison | Lookup | Either


def gap_rules(rules: Iterable[Rule]) -> list[Lookup]:
    """Those by which one column explains the gaps in another."""
    return [rule for rule in rules if isinstance(rule, Lookup) and rule.kind == "gaps"]


def class_count(column: Column) -> int:
    return len(column.counts if isinstance(column, Category) else column.levels.values)  # type: ignore[attr-defined]


def classes(cells: np.ndarray, column: Column) -> tf.Tensor:
    """Each cell's class or level, and one past the last for a gap, an unseen value or "other"."""
    count = class_count(column)
    known = np.array(column.levels.values if is_plain(column) else range(count), "float64")
    index = tf.minimum(tf.searchsorted(known, cells), count - 1)
    is_named = tf.equal(tf.gather(known, index), cells)
    if isinstance(column, Category):
        is_named &= index != column.unknown
    return tf.where(is_named, index, count)


def from_json(saved: dict[str, Any]) -> Rule:
    def tuples(value: Any) -> Any:
        return tuple(map(tuples, value)) if isinstance(value, list) else value

    fields = saved | {key: tuples(saved[key]) for key in saved if key not in LISTS}
    if "options" in fields:
        options = (
            HasLabel(**each) if "code" in each else from_json(each) for each in saved["options"]
        )
        return Either(saved["text"], list(options))  # type: ignore[arg-type]
    return Lookup(**fields) if "source" in fields else Comparison(**fields)
