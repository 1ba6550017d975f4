"""Tables that are easy to get wrong: zones, periods, awkward names, and what a file remembers."""

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose

from kvae.tables import TableModel
from kvae.tables.split import Declared, Split
from tests.tables.helpers import orders

RANDOM = np.random.default_rng(0)
START = pd.Timestamp("2024-01-01", tz="UTC") + pd.to_timedelta(
    RANDOM.integers(5e5, size=300), "min"
)
END = (START + pd.to_timedelta(RANDOM.integers(1, 60, 300), "min")).tz_convert("America/New_York")
TABLE = pd.DataFrame(
    {
        "start": START,
        "end": END,
        "day": pd.period_range("2024-01-01", periods=30, freq="D").repeat(10),
        "Age": RANDOM.integers(20, 30, 300),
        "age": RANDOM.integers(60, 70, 300),
        "self": RANDOM.integers(3, size=300),
    }
)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("faults") / "model.kvae"
    TableModel(0, {"self": "category"}).fit(TABLE, max_steps=1, verbose=False).save(path)
    return TableModel.load(path)


def test_rules_compare_instants_across_zones(model):
    assert "end > start" in model.rules
    rows = model.sample(200, seed=0)
    assert rows.dtypes.equals(TABLE.dtypes)
    assert (rows.end - rows.start).between(pd.Timedelta("1min"), pd.Timedelta("1h")).all()
    stated = Split.from_table(TABLE, None, Declared({}, ["end > start"], True), 0)
    assert [rule.text for rule in stated.rules] == ["end > start"]


def test_periods_come_back_as_periods(model):
    assert model.sample(50, seed=0).day.isin(TABLE.day).all()


def test_any_names_are_exported_and_each_time_is_on_its_own_clock(model, tmp_path):
    model.export(tmp_path / "export")
    exported = tf.saved_model.load(str(tmp_path / "export"))
    served, rows = exported.sample(20, 1), model.sample(20, seed=1)
    for name in ("Age", "age", "self"):
        assert served[name].numpy().tolist() == rows[name].tolist()
    assert (pd.to_datetime(served["end"].numpy(), unit="s") == rows.end.dt.tz_localize(None)).all()
    columns = {name: tf.cast(x, tf.float64) for name, x in served.items()}
    found = exported.anomaly_score(columns)["anomaly_score"]
    assert_allclose(found, model.anomaly_score(rows), rtol=1e-4, atol=1e-4)


def test_a_loaded_model_remembers_its_types(model, tmp_path):
    model.save(tmp_path / "model.kvae")
    again = TableModel.load(tmp_path / "model.kvae").fit(TABLE, max_steps=1, verbose=False)
    assert again.types["self"] == "category"


def test_a_rule_that_no_draw_can_keep_does_not_stop_saving(tmp_path):
    m, n = np.transpose([(m, n) for m in range(2, 22) for n in range(1, m)])
    table = pd.DataFrame({"x": m**2 - n**2, "y": 2 * m * n, "r": m**2 + n**2})
    model = TableModel(0, rules=["x*x + y*y == r*r"], skip_rules=True)
    model.fit(table, max_steps=1, verbose=False).save(tmp_path / "triples.kvae")
    assert TableModel.load(tmp_path / "triples.kvae").rules == model.rules


def test_no_more_steps_are_taken_than_were_allowed():
    model = TableModel(0).fit(TABLE[["age", "Age"]], max_steps=101, verbose=False)
    assert model.vae.history.epoch == [0, 1]
    assert model.vae._engine.steps_taken == 100


def test_an_overload_raises_an_alarm_in_python_and_in_the_export(tmp_path):
    low = RANDOM.normal(50, 9, 300).round(1)
    high = (low + RANDOM.uniform(0.1, 2, 300)).round(1)
    table = pd.DataFrame(
        {"low": low, "high": high, "serial": 2**60 + RANDOM.permutation(999)[:300]}
    )
    table["sum"] = table.low + table.high
    model = TableModel(0).fit(table, max_steps=1, verbose=False)
    model.export(tmp_path / "export")
    exported = tf.saved_model.load(str(tmp_path / "export"))
    readings = [9.9e37, 1e300, np.inf, -np.inf]
    for names in (["low"], ["serial"], ["low", "high"]):
        rows = table[:4].assign(**dict.fromkeys(names, readings))
        served = exported.anomaly_score({n: x.to_numpy("float64") for n, x in rows.items()})
        for scores in (model.anomaly_score(rows), served["anomaly_score"].numpy()):
            assert np.isfinite(scores).all()
            assert (scores > model.threshold()).all()
        assert model.explain(rows).idxmax(axis=1).isin(names).all()


def test_a_product_of_exact_terms_is_kept_to_the_cent():
    model = TableModel(0).fit(orders(), max_steps=1, verbose=False)
    assert not [rule for rule in model.rules if rule.startswith("amount fixes")]
    for given in (None, {"amount": (100, 200)}):
        rows = model.sample(500, given, seed=0)
        assert_allclose(rows.amount, rows.price * rows.quantity, rtol=0, atol=0.005)


def test_a_term_that_was_rounded_keeps_its_room():
    quantity = RANDOM.integers(2, 12, 300)
    amount = RANDOM.uniform(10, 99, 300).round(2)
    table = pd.DataFrame({"price": (amount / quantity).round(2), "n": quantity, "amount": amount})
    split = Split.from_table(table, None, Declared({}, ["amount == price * n"], True), 0)
    assert not np.any(split.rules[0].broken(split.schema.cells(table), split.schema.by_name))
