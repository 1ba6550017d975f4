"""Rules from their text."""

import re
from typing import Any

from kvae.base.text import composed
from kvae.columns import Number
from kvae.tables.rules import expressions, lookups
from kvae.tables.rules.expressions import Tree
from kvae.tables.rules.kinds import Cells, Columns, Comparison, Rule, is_plain

_LOOKUP = re.compile(rf"(`[^`]*`|\S+) +({'|'.join(lookups.WORDS.values())}) +(`[^`]*`|\S+)")
FORMS = "'total == net + tax', 'end > start', 'city fixes country' or 'city confines latitude'"


def read(text: str, cells: Cells, columns: Columns) -> list[Rule]:
    """What `text` states. A rule by category takes its values from `cells`."""
    if not isinstance(text, str):
        raise TypeError(f"A rule is text, such as {FORMS}. Received: {text!r}")
    try:
        match = _LOOKUP.fullmatch(text.strip())
        if match:
            return [_lookup(match[1], match[2], match[3], cells, columns)]
        return list(comparisons(text, columns))
    except ValueError as error:
        problem = f"The rule {text!r:.200} is not valid: {error}."
        raise ValueError(f"{problem} Rules look like {FORMS}.") from None


def comparisons(text: str, columns: Columns) -> list[Comparison]:
    def number(word: str) -> Any:
        name = _name(word, columns)
        if not is_plain(columns[name]):
            raise ValueError(f"{word!r} holds neither dates nor numbers that a float can hold")
        return name

    def with_spans(tree: Tree) -> Tree:
        if isinstance(tree, float) or tree[0] == "column":
            return tree
        span = ("span", *expressions.columns_in(tree))
        if tree == ("-", ("column", span[1 % len(span)]), ("column", span[-1])) and span in columns:
            return "column", span
        return tree[0], with_spans(tree[1]), with_spans(tree[2])

    parsed = expressions.parse(text, number)
    rules = [Comparison(text.strip(), with_spans(a), op, with_spans(b)) for a, op, b in parsed]
    if not all(rule.names for rule in rules):
        raise ValueError("it names no column")
    return rules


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
