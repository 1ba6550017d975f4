"""Rules are found where they hold, and nowhere else; stated ones are parsed and checked."""

import numpy as np
import pandas as pd
import pytest

from kvae.columns import Schema
from kvae.tables.rules import search
from tests.tables.helpers import BOOKING_RULES, BOOKINGS


def rules_of(table, given=(), skip=()):
    schema = Schema.infer(table, {})
    for text in given:
        search.check(text, table, schema)
    rules = search.settle(table, np.arange(len(table)), schema, given, skip)
    return [rule.text for rule in rules if rule.text]


def test_every_rule_of_the_bookings_is_found():
    assert set(rules_of(BOOKINGS)) == BOOKING_RULES


def test_a_few_dirty_rows_do_not_hide_a_rule():
    dirty = BOOKINGS.copy()
    dirty.loc[::170, "total"] += 50
    dirty.loc[3::170, "country"] = "AA"
    dirty.loc[5::400, "departure"] = "2022-01-01"
    assert set(rules_of(dirty)) == BOOKING_RULES


def test_found_rules_can_be_stated_again():
    assert rules_of(BOOKINGS, sorted(BOOKING_RULES)) == sorted(BOOKING_RULES)


def test_rounded_products_differences_and_odd_names():
    random = np.random.default_rng(0)
    price, cost = random.uniform(5, 90, (2, 400)).round(2)
    table = pd.DataFrame({"unit price": price, "cost": cost, "count": random.integers(1, 9, 400)})
    table = table.assign(tax=(0.19 * price).round(2), margin=(price - cost).round(2))
    found = rules_of(table.assign(amount=(cost * table["count"]).round(2)))
    assert {"tax == 0.19 * `unit price`", "amount == cost * count"} <= set(found)
    assert sum("margin" in rule and "==" in rule for rule in found) == 1


@pytest.mark.parametrize("rows", [12, 30, 100, 1000])
def test_no_rule_is_invented(rows):
    random = np.random.default_rng(rows)
    numbers = {f"x{i}": random.normal(i % 3, 1, rows).round(i % 3) for i in range(9)}
    labels = {f"c{i}": random.choice(list("abcdef")[: 2 + i], rows) for i in range(5)}
    table = pd.DataFrame(numbers | labels)
    assert rules_of(table.mask(random.random(table.shape) < 0.05)) == []
    assert rules_of(pd.concat([table[:12]] * 20)) == []


def test_a_rule_can_be_switched_off():
    assert set(rules_of(BOOKINGS, skip=["total==net+extras"])) == BOOKING_RULES - {
        "total == net + extras"
    }
    assert rules_of(BOOKINGS, ["rate > 0"], True) == ["rate > 0"]
    with pytest.raises(ValueError, match="no rule 'rate>net' to skip"):
        rules_of(BOOKINGS, skip=["rate > net"])


def test_a_contradicted_rule_shows_its_rows():
    dirty = BOOKINGS.copy()
    dirty.loc[[7, 99], "total"] = 1.25
    with pytest.raises(ValueError, match=r"(?s)2 of the table's rows.*\n7 .*1\.25.*\n99 "):
        rules_of(dirty, ["total == net + extras"], True)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("rate.__class__ > 0", "not valid"),
        ("print(rate) > 0", "only columns, numbers"),
        ("rate > 9 ** 9 ** 9", "only columns, numbers"),
        ("rate + net", "must compare"),
        ("cost > 0", "no modelled column 'cost'"),
        ("city > 0", "neither dates nor numbers"),
        ("1 < 2", "names no column"),
        ("rate > " + "(" * 300 + "1" + ")" * 300, "longer than"),
        ("city explains the gaps in rate", "no gaps"),
    ],
)
def test_a_rule_is_parsed_and_never_run(text, cause):
    with pytest.raises(ValueError, match=cause):
        rules_of(BOOKINGS[:50], [text], True)
