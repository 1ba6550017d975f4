"""The table model's distributions, against exact answers."""

import itertools

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import roc_auc_score

from kvae.tables import TableModel
from kvae.tables.completion.mixture import TiedMixture
from kvae.tables.network.costs import Costs
from tests.tables.helpers import CASES


@pytest.fixture(scope="module")
def model():
    random = np.random.default_rng(0)
    count = random.integers(4, size=600)
    flag = random.random(600) < (1 + count) / 6
    kind = np.array(list("abc"))[(flag + random.binomial(1, 0.3, 600)) % 3]
    table = pd.DataFrame({"count": count, "flag": flag, "kind": kind})
    return TableModel(0, skip_rules=True).fit(table, max_steps=300, verbose=False)


def test_all_rows_sum_to_one_and_are_drawn_at_their_probabilities(model):
    every = pd.DataFrame(
        itertools.product(range(4), [False, True], "abc"), columns=list(model.types)
    )
    shares = np.exp(-Costs.in_order(model.vae)(model.schema.encode(every)).sum(1))
    assert_allclose(shares.sum(), 1, atol=1e-4)
    drawn = model.sample(40_000, seed=0).value_counts(normalize=True)
    assert_allclose(
        drawn.reindex(pd.MultiIndex.from_frame(every), fill_value=0), shares, atol=0.006
    )


def test_a_cells_cost_is_minus_the_log_of_its_prediction(model):
    rows = model.sample(9, seed=0).assign(kind="b")
    costs = Costs.given_the_rest(model.vae, [])(model.schema.encode(rows))
    place = list(model.schema.by_name).index("kind")
    assert_allclose(np.exp(-costs[:, place]), model.predict_proba(rows, "kind")["b"], rtol=1e-4)


def test_the_mixture_gives_a_gaussians_conditional_mean():
    covariance = np.array([[1, 0.8, -0.3], [0.8, 1, 0], [-0.3, 0, 1]])
    random = np.random.default_rng(0)
    x = random.multivariate_normal(np.zeros(3), covariance, 4000)
    mixture = TiedMixture.fit(np.where(random.random(x.shape) < 0.3, np.nan, x), np.arange(4000))
    results = mixture.filled(np.array([[np.nan, 1, -1], [1, np.nan, np.nan], [np.nan] * 3]))
    assert_allclose(results, [[1.1, 1, -1], [1, 0.8, -0.3], [0, 0, 0]], atol=0.1)


def test_a_clump_among_the_training_rows_is_strange():
    table = pd.read_csv(CASES / "clump.csv")
    labels = table.pop("is_anomaly")
    scores = TableModel(0).fit(table, max_steps=400, verbose=False).anomaly_score(table)
    assert roc_auc_score(labels, scores) > 0.95


def test_a_stated_contamination_decides_whether_a_clump_is_normal(tmp_path):
    table = pd.read_csv(CASES / "clump.csv")
    labels, results = table.pop("is_anomaly"), []
    for share in (0, 0.05):
        TableModel(0).fit(table, max_steps=100, verbose=False, contamination=share).save(
            tmp_path / "m"
        )
        results.append(roc_auc_score(labels, TableModel.load(tmp_path / "m").anomaly_score(table)))
    assert results[0] < 0.8 < 0.99 < results[1]


def test_a_numbers_shares_are_its_masses(model):
    row, outputs = model.vae.row, np.random.default_rng(0).normal(size=(5, 12)).astype("float32")
    masses = [
        row.log_mass(row.group_of(0), outputs[:, None], np.full((5, 1), i, "float32"))
        for i in range(4)
    ]
    assert_allclose(row.log_shares(0, outputs), np.hstack(masses), atol=1e-4)


def test_the_score_is_the_documented_formula():
    random = np.random.default_rng(0)
    table = pd.DataFrame({"a": random.integers(9, size=300), "b": random.integers(9, size=300)})
    table["kind"] = np.where(table.a + random.normal(size=300) > 4, "x", "y")
    model = TableModel(0, skip_rules=True).fit(table, max_steps=1, verbose=False)
    scorer, x = model._state.scorer, model.schema.encode(table[:20])
    costs = Costs.given_the_rest(model.vae, [])(x)
    for place, column in enumerate(model.schema.numbers):
        costs[:, place] += np.log(np.diff(column.levels.even_edges()))[x[:, place].astype(int)]
    counts = np.array(model.schema.categories[0].counts)
    costs[:, 2] += np.log(counts / counts.sum())[x[:, 2].astype(int)] / 2
    surprise = np.maximum(costs - scorer.scaler.costs, 0).sum(1)
    squares = np.square(model.schema.standardised(x)[:, None] - scorer.centres.centres).sum(-1)
    measures = np.column_stack([surprise, np.log(squares.min(1) + scorer.centres.floor)])
    u, d = ((measures - scorer.scaler.medians) / scorer.scaler.spreads).T
    expected = np.arcsinh(u / 2) + (2 / 3) ** 2 * d
    assert_allclose(model.anomaly_score(table[:20]), expected, atol=1e-4)


def test_a_gap_is_filled_beyond_the_stored_range_where_its_row_lies_there():
    size = np.random.default_rng(0).lognormal(size=300)
    table = pd.DataFrame({"size": size, "twice": 2 * size + np.sin(np.arange(300)) ** 2 / 10})
    model = TableModel(0, skip_rules=True).fit(table, max_steps=100, verbose=False)
    rows = pd.DataFrame({"size": [size.max(), 1e9, -1e9], "twice": np.nan})
    largest, far, below = model.impute(rows).twice
    assert model.schema.by_name["twice"].levels.ends[1] < largest <= far < 4 * size.max()
    assert below >= 0


@pytest.mark.parametrize("dtype", ["int8", "Int8", "int8[pyarrow]"])
def test_a_filled_number_fits_its_dtype(dtype):
    random = np.random.default_rng(0)
    a = np.append(random.integers(10, 100, 136), random.integers(112, 128, 14))
    table = pd.DataFrame({"a": pd.array(a, dtype), "b": 2 * a + random.normal(size=150)})
    column = TableModel(0).fit(table, max_steps=1, verbose=False).schema.by_name["a"]
    assert column.values(np.array(column.widened_levels().ends)).tolist()[1] == 127
