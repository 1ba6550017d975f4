"""Rules from their text."""

import re
from typing import Any

from kvae.base.text import composed
from kvae.columns import Category, Column, Number
from kvae.tables.rules import expressions, lookups
from kvae.tables.rules.expressions import Tree
from kvae.tables.rules.kinds import (
    Cells,
    Columns,
    Comparison,
    Either,
    HasLabel,
    Option,
    Rule,
    is_plain,
)

_LOOKUP = re.compile(rf"(`[^`]*`|\S+) +({'|'.join(lookups.WORDS.values())}) +(`[^`]*`|\S+)")
FORMS = "'total == net + tax', 'end > start', 'city fixes country' or 'age > 4 or parents > 0'"


def read(text: str, cells: Cells, columns: Columns) -> list[Rule]:
    """What `text` states. A rule by category takes its values from `cells`."""
    if not isinstance(text, str):
        raise TypeError(f"A rule is text, such as {FORMS}. Received: {text!r}")
    try:
        match = _LOOKUP.fullmatch(text.strip())
        if match:
            return [_lookup(match[1], match[2], match[3], cells, columns)]
        return list(clauses(text, columns))
    except ValueError as error:
        problem = f"The rule {text!r:.200} is not valid: {error}."
        raise ValueError(f"{problem} Rules look like {FORMS}.") from None


def clauses(text: str, columns: Columns) -> list[Comparison | Either]:
    """A rule for each clause of `text`."""
    rules: list[Comparison | Either] = []
    for clause in expressions.parse(text, lambda word: _name(word, columns)):
        options = [option for each in clause for option in _options(text.strip(), *each, columns)]
        first, *others = options
        is_plain_rule = isinstance(first, Comparison) and not others
        rules.append(first if is_plain_rule else Either(text.strip(), options))  # type: ignore[arg-type]
    return rules


def _options(text: str, left: Tree, operator: str, right: Tree, columns: Columns) -> list[Option]:
    """The ways in which one comparison can hold."""
    for column, value in (left, right), (right, left):
        is_column = isinstance(column, tuple) and column[0] == "column"
        if is_column and isinstance(columns[column[1]], Category):
            return [_has_label(columns[column[1]], operator, value)]
    left, right = (_arithmetic(side, columns) for side in (left, right))
    if not expressions.columns_in(("-", left, right)):
        raise ValueError("it names no column")
    operators = ["<", ">"] if operator == "!=" else [operator]
    return [Comparison(text, left, each, right) for each in operators]


def _has_label(column: Column, operator: str, value: Tree) -> HasLabel:
    is_label = isinstance(value, tuple) and value[0] == "label"
    if operator not in ("==", "!=") or not (is_label or isinstance(value, float)):
        raise ValueError(
            f"{column.name!r} holds neither dates nor numbers. Compare it with a label in quotes, "
            "by == or !="
        )
    label = value[1] if is_label else value
    typed = column.given(label)
    if typed is None:
        raise ValueError(f"{column.name!r} has no label {label!r}. It has: {column.describe()}")
    return HasLabel(column.name, int(column.cells(typed)[0]), operator == "==")


def _arithmetic(tree: Tree, columns: Columns) -> Tree:
    """`tree` with a span for each difference that has one. It must hold numbers alone."""
    if isinstance(tree, float):
        return tree
    if tree[0] == "label":
        raise ValueError(f"it may hold {tree[1]!r} only as a label of a category")
    if tree[0] == "column":
        if not is_plain(columns[tree[1]]):
            raise ValueError(f"{tree[1]!r} holds neither dates nor numbers that a float can hold")
        return tree
    operator, left, right = tree[0], _arithmetic(tree[1], columns), _arithmetic(tree[2], columns)
    span = ("span", *expressions.columns_in(tree))
    if tree == ("-", ("column", span[1 % len(span)]), ("column", span[-1])) and span in columns:
        return "column", span
    return operator, left, right


def _lookup(source: str, verb: str, target: str, cells: Cells, columns: Columns) -> Rule:
    kind = {word: kind for kind, word in lookups.WORDS.items()}[verb]
    first, last = (_name(word.strip("`"), columns) for word in (source, target))
    if not lookups.is_discrete(columns[first]):
        raise ValueError(f"{first!r} has too many values to look up. Give it the type 'category'")
    if kind == "gaps" and (last := ("gap", last)) not in columns:
        raise ValueError(f"{last[1]!r} has no gaps")
    is_category = not isinstance(columns[last], Number)
    if first == last or not (is_plain(columns[last]) or (is_category and kind != "range")):
        raise ValueError(f"{last!r} cannot be its target")
    return lookups.learn(kind, first, last, cells, columns, stated=True)


def _name(word: str, columns: Columns) -> Any:
    known = {composed(str(name)): name for name in columns if not isinstance(name, tuple)}
    if composed(word) not in known:
        raise ValueError(f"there is no modelled column {word!r}")
    return known[composed(word)]
