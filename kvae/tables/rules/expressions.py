"""Arithmetic on columns, as trees that are parsed from text and never run as Python.

Everything is worked out on intervals. An interval of one point is a known value, so one piece of
code checks a rule, solves it for a cell, and bounds a cell while others are still open.
"""

import ast
import itertools
import keyword
import math
import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, TypeAlias

import tensorflow as tf

BIG = 1e150  # stands for no bound. Unlike infinity, it can be multiplied by zero.
LONGEST = 500  # characters
MAX_CLAUSES = 32

# A number, ("column", name), ("label", value), or an operator with its two operands.
Tree: TypeAlias = Any
Clause: TypeAlias = list[tuple[Tree, str, Tree]]  # comparisons, of which one at least must hold
_OPERATORS = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/"}
_COMPARISONS = {
    ast.Eq: "==",
    ast.NotEq: "!=",
    ast.Lt: "<",
    ast.LtE: "<=",
    ast.Gt: ">",
    ast.GtE: ">=",
}


class Interval(NamedTuple):
    """Bounds in float64, for each row."""

    low: tf.Tensor
    high: tf.Tensor

    def meet(self, other: "Interval") -> "Interval":
        return Interval(tf.maximum(self.low, other.low), tf.minimum(self.high, other.high))

    def where(self, condition: tf.Tensor, other: "Interval") -> "Interval":
        return Interval(*(tf.where(condition, a, b) for a, b in zip(self, other, strict=True)))


def between(low: object, high: object) -> Interval:
    return Interval(tf.constant(low, tf.float64), tf.constant(high, tf.float64))


def combine(operator: str, a: Interval, b: Interval) -> Interval:
    if operator == "+":
        return Interval(a.low + b.low, a.high + b.high)
    if operator == "-":
        return Interval(a.low - b.high, a.high - b.low)
    corners = tf.stack([x * y if operator == "*" else x / y for x in a for y in b])
    ends = tf.reduce_min(corners, 0), tf.reduce_max(corners, 0)
    hull = Interval(*(tf.clip_by_value(end, -BIG, BIG) for end in ends))
    return hull if operator == "*" else hull.where((b.low > 0) | (b.high < 0), between(-BIG, BIG))


def evaluate(tree: Tree, column: Callable[[Any], Interval]) -> Interval:
    if isinstance(tree, float):
        return between(tree, tree)
    if tree[0] == "column":
        return column(tree[1])
    return combine(tree[0], evaluate(tree[1], column), evaluate(tree[2], column))


def solve(
    tree: Tree, result: Interval, column: Callable[[Any], Interval]
) -> Iterator[tuple[Any, Interval]]:
    """Where each column in `tree` must lie for the whole to lie in `result`."""
    if isinstance(tree, float):
        return
    if tree[0] == "column":
        yield tree[1], result
        return
    operator, left, right = tree
    a = evaluate(left, column)
    b = evaluate(right, column)
    inverse = {"+": "-", "-": "+", "*": "/", "/": "*"}[operator]
    yield from solve(left, combine(inverse, result, b), column)
    other = combine(inverse, result, a) if operator in "+*" else combine(operator, a, result)
    yield from solve(right, other, column)


def columns_in(tree: Tree) -> list[Any]:
    if isinstance(tree, float):
        return []
    return [tree[1]] if tree[0] == "column" else columns_in(tree[1]) + columns_in(tree[2])


def quoted(name: Any) -> str:
    """A column's name as a rule writes it. That of a span between two columns is a tuple."""
    if isinstance(name, tuple):
        return f"({quoted(name[1])} - {quoted(name[2])})"
    plain = isinstance(name, str) and name.isidentifier() and not keyword.iskeyword(name)
    return name if plain else f"`{name}`"


def parse(text: str, resolve: Callable[[str], Any]) -> list[Clause]:
    """The clauses in `text`, which must all hold. `0 < a <= b` has two.

    Args:
        resolve: Looks a name up.
    """
    if len(text) > LONGEST:
        raise ValueError(f"it is longer than {LONGEST} characters")
    words: dict[str, str] = {}

    def set_aside(match: re.Match[str]) -> str:
        if match[0] in ("and", "or", "True", "False"):
            return match[0]
        key = f"_{len(words)}"
        words[key] = match[0]
        return f" {key} "

    def tree(node: ast.expr) -> Tree:
        match node:
            case ast.Name(key) if words[key][0] in "'\"":
                return "label", words[key][1:-1]
            case ast.Name(key):
                return "column", resolve(words[key].strip("`"))
            case ast.Constant(bool() as flag):
                return "label", flag
            case ast.Constant(int() | float() as number) if abs(number) < BIG:
                return float(number)
            case ast.UnaryOp(ast.USub(), operand):
                return "-", 0.0, tree(operand)
            case ast.BinOp(left, operator, right) if type(operator) in _OPERATORS:
                return _OPERATORS[type(operator)], tree(left), tree(right)
        raise ValueError("it may hold only columns, numbers, brackets and + - * /")

    def clauses(node: ast.expr) -> list[Clause]:
        match node:
            case ast.BoolOp(ast.And(), parts):
                return [clause for part in parts for clause in clauses(part)]
            case ast.BoolOp(ast.Or(), parts):
                return _any_of([clauses(part) for part in parts])
            case ast.Compare(first, ops, others) if all(type(op) in _COMPARISONS for op in ops):
                sides = [tree(side) for side in (first, *others)]
                return [
                    [(sides[i], _COMPARISONS[type(o)], sides[i + 1])] for i, o in enumerate(ops)
                ]
        raise ValueError("it must compare with one of == != < <= > >=")

    # Names and labels are set aside, so that one may be a keyword and Python does not normalise it.
    code = re.sub(r"""`[^`]*`|'[^']*'|"[^"]*"|(?<![\w.])[^\W\d]\w*""", set_aside, text)
    try:
        node = ast.parse(re.sub(r"(?<![=<>!])=(?!=)", "==", code).strip(), mode="eval").body
    except (SyntaxError, RecursionError, MemoryError):
        raise ValueError("it cannot be parsed. Put `backticks` around an odd name") from None
    return clauses(node)


def _any_of(parts: list[list[Clause]]) -> list[Clause]:
    """`(a and b) or c` is `(a or c) and (b or c)`."""
    if math.prod(map(len, parts)) > MAX_CLAUSES:
        raise ValueError("it has too many `and`s within an `or`. State it as several rules")
    return [list(itertools.chain(*chosen)) for chosen in itertools.product(*parts)]
