"""All the rules of a table: those that were stated, and those that its rows bear out."""

import itertools
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from kvae.base.text import printable
from kvae.columns import Date, Gap, Schema, Span
from kvae.tables.rules import arithmetic, lookups, stated
from kvae.tables.rules.kinds import Cells, Comparison, Lookup, Rule, is_plain

SEARCHED_CELLS, SEARCHED_ROWS = 2**22, (2000, 20_000)
MOST_SEARCHED = 1000  # columns
MOST_FOUND = 200


def settle(
    table: pd.DataFrame, schema: Schema, given: Sequence[str], skip: Sequence[str] | bool
) -> list[Rule]:
    """Returns the rules, and adds to `schema` the gaps and spans that the model learns as well."""
    schema.derived += Gap.of(table, schema.columns, schema.names_in(table))
    size = np.clip(SEARCHED_CELLS // len(schema.columns), *SEARCHED_ROWS)
    sample = table.iloc[np.random.default_rng(0).permutation(len(table))[:size]]
    names = [column.name for column in schema.columns[:MOST_SEARCHED]]
    names += [gap.name for gap in schema.derived if gap.name[1] in names]
    # Copies of a row would pass for evidence.
    rows = pd.DataFrame(np.column_stack(list(schema.cells(sample, names).values())))
    cells = dict(zip(names, rows.drop_duplicates().to_numpy().T, strict=True))
    discovered = [] if skip is True else _find(cells, schema, {_bare(text) for text in skip or ()})
    rules = [rule for text in given for rule in _checked(text, table, schema)]
    texts = {_bare(rule.text) for rule in rules}
    rules += [_from_all_rows(r, table, schema) for r in discovered if _bare(r.text) not in texts]
    for span in (column.name for column in schema.derived if isinstance(column, Span)):
        difference = "-", ("column", span[1]), ("column", span[2])
        rules.append(Comparison("", ("column", span), "==", difference))
    return rules


def _bare(text: str) -> str:
    return "".join(text.split()).replace("`", "")


def _find(cells: dict[Any, np.ndarray], schema: Schema, skip: set[str]) -> list[Rule]:
    columns = {name: column for name, column in schema.by_name.items() if name in cells}
    numbers = [name for name in cells if is_plain(columns[name])]
    dates = [name for name in numbers if isinstance(columns[name], Date)]
    others = [name for name in numbers if name not in dates]
    rules: list[Rule] = []
    skipped: set[str] = set()

    def read(text: str) -> Comparison:
        return stated.comparisons(text, columns)[0]

    def keep(candidates: Iterable[Rule]) -> list[Rule]:
        candidates = list(itertools.islice(candidates, MOST_FOUND - len(rules)))
        skipped.update(_bare(rule.text) for rule in candidates)
        rules.extend(kept := [rule for rule in candidates if _bare(rule.text) not in skip])
        return kept

    def add_spans(orders: list[Rule], only_narrow: bool) -> list[Any]:
        """A stay of three days is far easier to learn than two dates that are three days apart."""
        added: dict[Any, Span] = {}
        for later, earlier in (rule.names for rule in orders):
            difference = cells[later] - cells[earlier]
            low, high = np.nanquantile([difference, cells[later]], [0.1, 0.9], 1)
            span_width, column_width = high - low
            if later not in added and (span_width < column_width / 5 or not only_narrow):
                added[later] = span = Span.of(columns[later], columns[earlier], difference)
                columns[span.name], cells[span.name] = span, span.rounded(difference)
                schema.derived.append(span)
        return [span.name for span in added.values()]

    keep(lookups.find(cells, columns))
    fixed = [set(r.names) for r in rules if isinstance(r, Lookup) and r.low == r.high]
    spans = add_spans(keep(arithmetic.orders(dates, cells, columns, read)), False)
    sums = keep(arithmetic.formulas(spans + others, cells, columns, read))
    related = fixed + [set(rule.names) for rule in sums]
    orders = arithmetic.orders(others, cells, columns, read)
    results = {rule.target for rule in sums}
    free = (r for r in orders if results.isdisjoint(r.names))
    add_spans(keep(r for r in free if not any(set(r.names) <= group for group in related)), True)
    if unknown := skip - skipped:
        texts = [rule.text for rule in rules]
        raise ValueError(f"There is no rule {min(unknown)!r} to skip. Those found are: {texts}")
    return rules


def _from_all_rows(rule: Rule, table: pd.DataFrame, schema: Schema) -> Rule:
    """The search saw a sample, which may lack a class or the ends of its range."""
    if not isinstance(rule, Lookup) or len(table) <= SEARCHED_ROWS[0]:
        return rule
    cells = schema.cells(table, rule.names)
    return lookups.learn(rule.kind, rule.source, rule.target, cells, schema.by_name)


def _checked(text: str, table: pd.DataFrame, schema: Schema) -> list[Rule]:
    """A stated rule holds in every row."""
    empty: Cells = {name: np.empty(0) for name in schema.by_name}
    names = {name for rule in stated.read(text, empty, schema.by_name) for name in rule.names}
    cells = schema.cells(table, names)
    rules = stated.read(text, cells, schema.by_name)
    broken = np.any([rule.broken(cells, schema.by_name) for rule in rules], 0)
    if broken.any():
        involved = [c.name for c in schema.columns if c.name in schema.behind(names)]
        raise ValueError(
            f"{broken.sum():,} of the table's rows break the rule {text!r}. Correct or drop them, "
            "or leave the rule to be found, which allows for a few.\n"
            + printable(table.loc[broken, involved].head(5).to_string(), keep="\n")
        )
    return rules
