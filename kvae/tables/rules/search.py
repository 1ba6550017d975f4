"""All the rules of a table: those that were stated, and those that its rows bear out."""

import functools
import itertools
from collections.abc import Callable, Iterable, Sequence
from typing import Any, cast

import numpy as np
import pandas as pd

from kvae.base.text import printable
from kvae.columns import Date, Gap, Schema, Span
from kvae.columns.levels import Levels
from kvae.columns.sharing import shared_levels
from kvae.tables.rules import arithmetic, corners, lookups, stated
from kvae.tables.rules.kinds import SUBJECTS, Cells, Comparison, Lookup, Rule, is_plain

SEARCHED_CELLS = 2**22
SEARCHED_ROWS = (2000, 20_000)
MAX_SEARCHED = 1000  # columns
MAX_FOUND = 200


def settle(
    table: pd.DataFrame,
    subjects: np.ndarray,
    schema: Schema,
    given: Sequence[str],
    skip: Sequence[str] | bool,
) -> list[Rule]:
    """Returns the rules, and adds to `schema` the gaps and spans that the model learns as well.

    Args:
        subjects: One for each row.
    """

    def cells_of(names: Iterable[Any]) -> Cells:
        return schema.cells(table, names) | {SUBJECTS: subjects}

    schema.derived += Gap.for_columns(table, schema.columns, schema.names_in(table))
    size = np.clip(SEARCHED_CELLS // len(schema.columns), *SEARCHED_ROWS)
    sample = np.random.default_rng(0).permutation(len(table))[:size]
    names = [column.name for column in schema.columns[:MAX_SEARCHED]]
    names += [gap.name for gap in schema.derived if gap.name[1] in names]
    # Copies of a row would pass for evidence.
    rows = pd.DataFrame(np.column_stack(list(schema.cells(table.iloc[sample], names).values())))
    rows = rows.drop_duplicates()
    cells = dict(zip(names, rows.to_numpy().T, strict=True))
    cells[SUBJECTS] = subjects[sample[rows.index]]
    discovered = [] if skip is True else _find(cells, schema, {_bare(text) for text in skip or ()})
    rules = [rule for text in given for rule in _stated(text, cells_of, schema)]
    texts = {_bare(rule.text) for rule in rules}
    for rule in (rule for rule in discovered if _bare(rule.text) not in texts):
        if isinstance(rule, Lookup) and len(rows) < len(table):  # the search may lack a class
            every = cells_of(rule.names)
            rule = lookups.learn(rule.kind, rule.source, rule.target, every, schema.by_name)
        rules.append(rule)
    for place, rule in enumerate(rules):
        if isinstance(rule, Comparison):
            rules[place] = rule.tightened(cells_of(rule.names), schema.by_name)
    for span in (column.name for column in schema.derived if isinstance(column, Span)):
        difference = "-", ("column", span[1]), ("column", span[2])
        rules.append(Comparison("", ("column", span), "==", difference))
    return rules


def _bare(text: str) -> str:
    return "".join(text.split()).replace("`", "")


def _find(cells: dict[Any, np.ndarray], schema: Schema, skip: set[str]) -> list[Rule]:
    columns = {name: column for name, column in schema.by_name.items() if name in cells}
    numbers = [name for name in cells if name in columns and is_plain(columns[name])]
    dates = [name for name in numbers if isinstance(columns[name], Date)]
    others = [name for name in numbers if name not in dates]
    rules: list[Rule] = []
    skipped: set[str] = set()

    def read(text: str) -> Comparison:
        return cast(Comparison, stated.clauses(text, columns)[0])

    def levels_of(x: np.ndarray) -> Levels | None:
        return shared_levels(Levels, x, cells[SUBJECTS])

    def keep(candidates: Iterable[Rule]) -> list[Rule]:
        candidates = list(itertools.islice(candidates, MAX_FOUND - len(rules)))
        skipped.update(_bare(rule.text) for rule in candidates)
        kept = [rule for rule in candidates if _bare(rule.text) not in skip]
        rules.extend(kept)
        return kept

    def add_spans(orders: list[Rule], only_narrow: bool) -> list[Any]:
        """A stay of three days is far easier to learn than two dates that are three days apart."""
        added: dict[Any, Span] = {}
        for later, earlier in (rule.names for rule in orders):
            difference = cells[later] - cells[earlier]
            low, high = np.nanquantile([difference, cells[later]], [0.1, 0.9], 1)
            span_width, column_width = high - low
            if later in added or (only_narrow and not span_width < column_width / 5):
                continue
            span = Span.between(columns[later], columns[earlier], difference, levels_of)
            if span:
                added[later] = span
                columns[span.name] = span
                cells[span.name] = span.rounded(difference)
                schema.derived.append(span)
        return [span.name for span in added.values()]

    keep(lookups.find(cells, columns))
    fixed = [set(r.names) for r in rules if isinstance(r, Lookup) and r.low == r.high]
    spans = add_spans(keep(arithmetic.orders(dates, cells, columns, read)), False)
    sums = keep(arithmetic.formulas(spans + others, cells, columns, read))
    related = fixed + [set(rule.names) for rule in sums]
    orders = arithmetic.orders(others, cells, columns, read)
    results = {rule.target for rule in sums}
    # That a total gives its terms away is luck, which other terms would not have.
    rules[:] = [r for r in rules if not (r.kind == "value" and r.names[0] in results)]
    free = (r for r in orders if results.isdisjoint(r.names))
    add_spans(keep(r for r in free if not any(set(r.names) <= group for group in related)), True)
    keep(corners.find(cells, {name: columns[name] for name in others}, columns, rules))
    unknown = skip - skipped
    if unknown:
        texts = [rule.text for rule in rules]
        raise ValueError(f"There is no rule {min(unknown)!r} to skip. Those found are: {texts}")
    return rules


def _stated(text: str, cells_of: Callable[[set[Any]], Cells], schema: Schema) -> list[Rule]:
    empty: Cells = {name: np.empty(0) for name in schema.by_name}
    names = {name for rule in stated.read(text, empty, schema.by_name) for name in rule.names}
    return stated.read(text, cells_of(names), schema.by_name)


def check(text: str, table: pd.DataFrame, schema: Schema) -> None:
    """A stated rule holds in every row."""
    schema = Schema(
        schema.columns, {}, [*Gap.for_columns(table, schema.columns, schema.names_in(table))]
    )
    rules = _stated(text, functools.partial(schema.cells, table), schema)
    names = {name for rule in rules for name in rule.names}
    cells = schema.cells(table, names)
    broken = np.any([rule.broken(cells, schema.by_name) for rule in rules], 0)
    if broken.any():
        involved = [c.name for c in schema.columns if c.name in schema.behind(names)]
        raise ValueError(
            f"{broken.sum():,} of the table's rows break the rule {text!r}. Correct or drop them, "
            "or leave the rule to be found, which allows for a few.\n"
            + printable(table.loc[broken, involved].head(5).to_string(), keep="\n")
        )
