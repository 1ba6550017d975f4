"""The estimators keep scikit-learn's contract."""

import collections

import joblib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

from kvae.sklearn import Embedder, Imputer, OutlierDetector
from kvae.tables import TableModel
from kvae.tables.network import training
from tests.helpers import ROOT

PENGUINS = pd.read_csv(ROOT / "examples/data/penguins.csv")


@pytest.fixture(scope="module")
def trained():
    return {}


@pytest.fixture
def shared_networks(trained, monkeypatch):
    """The checks give each estimator the same tables, so the first trains the networks for all.

    A check that fits twice still gets two networks that were trained apart.
    """
    make_vae, train, times = training.make_vae, training.train, collections.Counter()

    def make_once(schema, rules, x, run):
        job = repr(schema.to_json()), repr(rules), x.tobytes(), run.seed, run.most_steps
        times[job] += 1
        if (job, times[job]) not in trained:
            trained[job, times[job]] = make_vae(schema, rules, x, run)
        return trained[job, times[job]]

    monkeypatch.setattr(training, "make_vae", make_once)
    monkeypatch.setattr(training, "train", lambda vae, *rest: vae.compiled or train(vae, *rest))


@pytest.mark.slow
@pytest.mark.parametrize("kind", [Embedder, Imputer, OutlierDetector])
def test_scikit_learns_own_checks(kind, shared_networks):
    results = check_estimator(kind(max_steps=1, random_state=0), on_fail=None, on_skip=None)
    assert len(results) > 30
    assert {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"} == {}


def test_a_searched_pipeline_takes_a_table_as_it_is_and_survives_joblib(tmp_path):
    table, species = PENGUINS.drop(columns="species"), PENGUINS.species
    steps = Imputer(max_steps=1, random_state=0), Embedder(random_state=0), KNeighborsClassifier()
    pipeline = make_pipeline(*steps).set_output(transform="pandas")
    search = GridSearchCV(pipeline, {"embedder__max_steps": [100]}, cv=2).fit(table, species)
    assert search.best_score_ > 0.8
    joblib.dump(search.best_estimator_[:2], tmp_path / "pipeline")
    z = joblib.load(tmp_path / "pipeline").transform(table)
    assert list(z)[:2] == ["embedder0", "embedder1"]
    assert_allclose(z, search.best_estimator_[:2].transform(table))
    assert np.isfinite(z).all(axis=None)


def test_the_contamination_reaches_the_model(monkeypatch):
    fit, given = TableModel.fit, {}
    monkeypatch.setattr(TableModel, "fit", lambda *a, **k: given.update(k) or fit(*a, **k))
    OutlierDetector(contamination=0.2, max_steps=1).fit(PENGUINS)
    assert given["contamination"] == 0.2


@pytest.mark.parametrize("kind", [Embedder, Imputer])
def test_results_can_be_written_to(kind):
    x = PENGUINS.select_dtypes("number").to_numpy()
    assert kind(max_steps=1, random_state=0).fit_transform(x).flags.writeable
