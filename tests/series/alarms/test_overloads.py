"""An overload has a huge score wherever it falls, and the rows after it take it as a gap."""

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose

import kvae
from tests.series.helpers import fitted, noise, plant

# `walk` drifts, `hours` is a total, `size` has a logarithm and `idle` is constant.
LOG = plant(700).drop(columns=["time", "follower", "flow rate"])
LOG = LOG.assign(hours=(LOG.valve == "open").cumsum() + 0.5, size=np.exp(noise(700)), idle=0.0)
NUMBERS = LOG.columns.drop("valve")
OVERLOADS = [1e20, 9.9e37, -9.9e37, 1e300, 1.7e308, np.inf, -np.inf]


@pytest.fixture(scope="module")
def model():
    return fitted(LOG[:400], max_steps=10)


@pytest.fixture(scope="module")
def spoiled():
    """Each overload in each number, one in the first row, and one that lasts."""
    cells = pd.DataFrame(np.nan, LOG.index, NUMBERS)
    for place, name in enumerate(NUMBERS):
        cells.loc[400 + 3 * place + 20 * np.arange(len(OVERLOADS)), name] = OVERLOADS
    cells.loc[0, "walk"] = 1e20
    cells.loc[560:640, ["walk", "hours"]] = 9.9e37
    is_overload = cells.notna().reindex(columns=LOG.columns, fill_value=False)
    log = LOG.copy()
    log.update(cells)
    return log, is_overload


def test_its_row_alone_scores_huge_and_its_column_is_blamed(model, spoiled):
    log, is_overload = spoiled
    rows = is_overload.any(axis=1)
    scores = model.anomaly_score(log)
    assert np.isfinite(scores).all()
    assert scores[rows].min() > 1000 * model.threshold(1e-9)
    assert_allclose(scores[~rows], model.anomaly_score(log.mask(is_overload))[~rows])
    assert (model.explain(log) > 1e5).equals(is_overload)
    assert model.alarms(log[:402]).nlargest(2, "score").column.isin(["walk", "leader"]).all()
    assert (model.log_prob(log, num_samples=2) < -1e5).equals(rows)


def test_a_monitor_and_an_export_agree(model, spoiled, tmp_path):
    log = spoiled[0]
    scores = model.anomaly_score(log)
    monitor = model.monitor(log[:400])
    found = [monitor.score(log[start : start + 10]) for start in range(400, 700, 10)]
    assert_allclose(pd.concat(found), scores[400:], rtol=1e-5)
    model.export(tmp_path / "export")
    columns = {name: log[name].to_numpy() for name in log}
    exported = tf.saved_model.load(str(tmp_path / "export")).anomaly_score(columns)
    assert_allclose(exported["anomaly_score"], scores, rtol=1e-5)


def test_the_other_jobs_take_it_as_a_gap(model, spoiled, tmp_path):
    log, is_overload = (frame[:600].copy() for frame in spoiled)
    log.loc[401, "leader"] = np.nan
    gapped = log.mask(is_overload)
    assert model.expected(log).equals(model.expected(gapped))
    assert model.forecast(log, 2, 2).draws.equals(model.forecast(gapped, 2, 2).draws)
    assert model.impute(log).equals(model.impute(gapped).mask(is_overload, log))
    kvae.plots.timeline(model, log, columns=["walk"]).savefig(tmp_path / "timeline.png")
