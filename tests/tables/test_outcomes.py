"""Rare outcomes survive, impossible rows do not, and the report says how sure it is."""

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from sklearn.metrics import roc_auc_score

from kvae.columns.levels import Levels
from kvae.columns.sharing import shared_levels
from kvae.tables import TableModel, levels
from kvae.tables.evaluation import margins, quality


def fitted(table, max_steps=None, **options):
    return TableModel(0, **options).fit(table, subject=False, max_steps=max_steps, verbose=False)


def payments(count=15_000):
    random = np.random.default_rng(0)
    fraud = random.permutation(count) < 30
    columns = {
        "amount": (random.normal(50, 10, count) + 200 * fraud).round(2),
        "hour": np.where(fraud, random.integers(0, 4, count), random.integers(8, 20, count)),
        "channel": random.choice(["card", "cash", "web"], count),
        "fraud": fraud.astype(int),
    }
    return pd.DataFrame(columns)


def passengers(count=900):
    random = np.random.default_rng(0)
    is_small = random.random(count) < 0.06
    age = np.where(is_small, random.integers(1, 5, count), random.integers(5, 70, count))
    parents = random.choice(3, count, p=[0.8, 0.12, 0.08])
    sex = random.choice(["f", "m"], count)
    columns = {
        "age": age,
        "parents": np.where(is_small, random.integers(1, 3, count), parents),
        "sex": sex,
        "expecting": (sex == "f") & (age > 17) & (age < 45) & (random.random(count) < 0.3),
        "deck": random.choice([-9, -8, 8, 9], count) + random.normal(0, 0.3, count).round(1),
    }
    return pd.DataFrame(columns)


@pytest.fixture(scope="module")
def bank():
    return fitted(payments(), skip_rules=True)


def test_the_network_itself_draws_frauds_that_look_like_frauds(bank):
    frauds = bank.sample(1000, {"fraud": 1}, seed=0)
    assert ((frauds.amount > 150) & (frauds.hour < 5)).mean() > 0.85
    assert bank.sample(50_000, seed=0).fraud.mean() == pytest.approx(0.002, abs=0.0007)


def test_a_column_of_zeros_and_ones_has_probabilities_a_rate_and_a_classifier(bank):
    table = payments().sort_values("fraud")[-31:-29]
    shares = bank.predict_proba(table, "fraud")
    assert list(shares) == [0, 1]
    assert shares[1].tolist() == pytest.approx([0, 1], abs=0.3)
    report = bank.evaluate()
    (rate,) = report.rare_outcomes
    assert (report.target, rate.column, rate.value) == ("fraud", "fraud", 1)
    assert rate.real == pytest.approx(0.002, abs=0.0003)
    assert abs(rate.synthetic - rate.real) < rate.margin < 0.002
    assert report["trained_on_synthetic"] > 0.95
    assert "fraud = 1: 0." in str(report)


def test_a_small_child_is_never_drawn_alone():
    model = fitted(passengers(), 30)
    assert "age >= 5 or parents != 0" in model.rules
    rows = model.sample(5000, seed=0)
    assert rows.parents[rows.age < 5].min() == 1


RULES = [
    "age >= 5 or parents > 0",
    "expecting == False or (sex == 'f' and 17 < age < 45)",
    "deck < -5 or deck > 5",
]


@pytest.fixture(scope="module")
def ship(tmp_path_factory):
    path = tmp_path_factory.mktemp("ship") / "ship.kvae"
    fitted(passengers(), 30, rules=RULES, skip_rules=True).save(path)
    return TableModel.load(path)


def keeps_the_rules(rows):
    return all(rows.eval(rule).all() for rule in RULES)


def test_rules_with_or_and_and_hold_in_samples_fills_and_exports(ship, tmp_path):
    assert ship.rules == RULES
    assert keeps_the_rules(ship.sample(3000, seed=0))
    assert set(ship.sample(99, {"expecting": True}, seed=0).sex) == {"f"}
    table = passengers()
    holes = table.mask(np.random.default_rng(1).random(table.shape) < 0.3)
    for draw in False, True:
        assert keeps_the_rules(ship.impute(holes, draw=draw))
    ship.export(tmp_path / "ship")
    served = tf.saved_model.load(str(tmp_path / "ship")).sample(500, 0)
    rows = pd.DataFrame({name: cells.numpy() for name, cells in served.items()})
    assert keeps_the_rules(rows.assign(sex=rows.sex.str.decode("utf-8")))


def test_a_row_or_a_condition_that_breaks_one_is_told(ship):
    row = passengers().query("age < 5")[:1]
    assert ship.anomaly_score(row.assign(parents=0)).item() > ship.anomaly_score(row).item() + 15
    with pytest.raises(ValueError, match="they break the rule 'age >= 5 or"):
        ship.sample(1, {"age": 2, "parents": 0})


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ("age > 9 or parents > 0", "of the table's rows break the rule"),
        ("sex == 'x' or age > 0", "no label 'x'. It has: f, m"),
        ("sex > 'f' or age > 0", "by == or !="),
        ("age == 'old' or age > 0", "only as a label"),
        ("age or parents", "it must compare"),
        (" or ".join(["0 < age < 99"] * 6), "too many `and`s"),
    ],
)
def test_a_bad_rule_is_named(rule, message):
    with pytest.raises(ValueError, match=message):
        fitted(passengers(), rules=[rule])


def test_a_common_fraction_keeps_its_share_among_many_other_values():
    random = np.random.default_rng(0)
    x = np.where(random.random(5000) < 0.2, 1 / random.integers(2, 60, 5000), random.random(5000))
    shared = shared_levels(Levels, x, np.arange(5000))
    drawn = levels.draw(shared, levels.level_of(shared, x), random.random(5000), None)
    fractions = 1 / np.arange(2, 60)
    assert np.isin(drawn, fractions).mean() == pytest.approx(np.isin(x, fractions).mean(), abs=0.02)


def test_the_noise_of_a_few_rows_is_not_reported_as_a_fault(tmp_path):
    random = np.random.default_rng(0)
    table = pd.DataFrame({name: random.choice(list("wxyz"), 600) for name in "abcd"})
    model = fitted(table.assign(e=random.normal(size=600), f=lambda t: 3 * t.e + 1), 100)
    report = model.evaluate(target="f")
    assert report.margins.keys() == report.keys()
    assert all(f"{report[name]:.3f} ± " in str(report) for name in report)
    assert "No column differs by more than it could by chance" in str(report)
    assert (report.leaks, report["trained_on_real"] > 0.9) == ([], True)
    model.save(tmp_path / "m.kvae")
    assert str(TableModel.load(tmp_path / "m.kvae").evaluate()) == str(model.evaluate())


def test_rows_that_are_learned_by_heart_show_who_was_in_training():
    random = np.random.default_rng(0)
    train, unseen, fresh = random.normal(size=(3, 300, 6))
    numbers = np.zeros(6, bool)
    copies = train + random.normal(0, 0.1, train.shape)
    assert quality.membership(copies, train, unseen, numbers).value > 0.99
    value, margin = quality.membership(fresh, train, unseen, numbers)
    assert abs(value - 0.5) < margin < 0.06


@pytest.mark.parametrize("figure", [quality.membership, quality.nearest_is_training])
def test_a_margin_holds_nineteen_times_in_twenty(figure):
    tables = np.random.default_rng(0).normal(size=(200, 500, 3))
    found = np.array([figure(*np.split(rows, [300, 440]), np.zeros(3, bool)) for rows in tables])
    assert 0.9 < np.mean(abs(found[:, 0] - 0.5) < found[:, 1]) < 0.99


def test_the_auroc_is_scikit_learns():
    scores = np.random.default_rng(0).integers(9, size=100)
    expected = roc_auc_score(np.arange(100) < 30, scores)
    assert margins.auroc(scores[:30], scores[30:]).value == pytest.approx(expected)
