"""A monitor gives what `anomaly_score` gives on the whole log."""

import itertools
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from tests.series.helpers import fitted, plant

# The clocks change in row 722, and `hours` is a total.
LOG = plant(1000).assign(hours=lambda log: (log.valve == "open").cumsum())


@pytest.fixture(scope="module")
def model():
    return fitted(LOG[:600], "time", max_steps=20)


def test_rows_one_by_one_or_in_batches_score_as_the_whole_log_does(model):
    log = LOG.drop(range(650, 660)).copy()
    log.loc[690:695, "leader"] += 50
    log.loc[700:760, "flow rate"] = 3.0
    log.loc[730:735, ["walk", "hours"]] = np.nan
    log = pd.concat([log, log.loc[[710]]]).sort_index(kind="stable")
    monitor, ends = model.monitor(log[:600]), [*range(600, 780), 800, 800, len(log)]
    scores = pd.concat(monitor.score(log[a:b]) for a, b in itertools.pairwise(ends))
    pd.testing.assert_series_equal(scores, model.anomaly_score(log)[600:], rtol=1e-5)


def test_a_late_row_is_refused_and_nothing_of_its_call_is_kept(model):
    monitor = model.monitor(LOG[:700])
    with pytest.raises(ValueError, match=r"2024-03-30 02:00:00\+01:00 is late"):
        monitor.score(LOG.loc[[700, 698]])
    scores = monitor.score(LOG.loc[[701, 700]])
    assert_allclose(scores, model.anomaly_score(LOG)[[701, 700]], rtol=1e-5)


def test_it_needs_no_history_and_keeps_no_more_than_its_context(model):
    monitor, log = model.monitor(), plant(4000).assign(hours=np.arange(4000))
    scores = [monitor.score(log[start : start + 50]) for start in range(0, 4000, 50)]
    assert_allclose(pd.concat(scores), model.anomaly_score(log), rtol=1e-5)
    assert len(monitor._machines[None]._store.rows) < 4 * model.context


def test_each_machine_has_its_own_past_in_row_order():
    own = [plant(300, seed)[["leader"]].assign(pump=name) for seed, name in enumerate("abc")]
    log = pd.concat(own).sort_index(kind="stable").reset_index(drop=True)
    model = fitted(log[log.pump != "c"], group="pump", max_steps=5)
    with pytest.warns(UserWarning, match="never showed 'pump' = 'c'"):
        monitor, whole = model.monitor(log[:700]), model.anomaly_score(log)
        scores = [monitor.score(log[start : start + 2]) for start in range(700, 760, 2)]
    assert_allclose(pd.concat(scores), whole[700:760], rtol=1e-5)


@pytest.mark.parametrize(
    ("ahead", "count"), [("3650D", 1), ("3650D", 30), ("1D", 1), ("6h", 2)], ids=str
)
def test_rows_from_a_clock_that_is_ahead_stop_no_later_row(model, ahead, count):
    log = LOG[:680].copy()
    log.loc[600 : 599 + count, "time"] += pd.Timedelta(ahead)
    monitor = model.monitor(log[:600])
    scores = pd.concat(monitor.score(log[row : row + 1]) for row in range(600, 680))
    assert_allclose(scores[count:], model.anomaly_score(log)[600 + count :], rtol=1e-5)


@pytest.mark.parametrize("first", [0, 600])
def test_a_wrong_year_may_come_first_or_in_the_history(model, first):
    log = LOG[: first + 10].copy()
    log.loc[first, "time"] += pd.Timedelta("3650D")
    scores = model.monitor(log[: first + 1]).score(log[first + 1 :])
    assert_allclose(scores, model.anomaly_score(log)[first + 1 :], rtol=1e-5)


def test_a_straggler_from_an_outage_loses_no_row(model):
    monitor = model.monitor(pd.concat([LOG[:300], LOG[600:630]]))
    monitor.score(LOG[300:301])
    with pytest.raises(ValueError, match="is late"):
        monitor.score(LOG[290:291])
    seen = pd.concat([LOG[:301], LOG[600:640]])
    assert_allclose(monitor.score(LOG[630:640]), model.anomaly_score(seen)[-10:], rtol=1e-5)


def test_threads_take_turns(model):
    monitor = model.monitor(LOG[:600])

    def is_scored(row):
        try:
            monitor.score(LOG[row : row + 1])
        except ValueError as error:
            if "is late" not in str(error):
                raise
            return False
        return True

    with ThreadPoolExecutor(4) as pool:
        scored = LOG[600:660][list(pool.map(is_scored, range(600, 660)))]
    expected = model.anomaly_score(LOG[660:670], pd.concat([LOG[:600], scored]))
    assert_allclose(monitor.score(LOG[660:670]), expected, rtol=1e-5)
