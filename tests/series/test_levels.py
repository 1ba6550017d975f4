"""A level may change for good, before a fit or after it."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import signal

from kvae.series import SeriesModel
from kvae.series.log import breaks
from kvae.series.log.layout import Layout
from kvae.series.log.seasonal import SeasonalProfile
from tests.series.helpers import fitted, noise

ROW = np.arange(3800)
TIMES = pd.date_range("2014-02-14 14:30", periods=3800, freq="5min")
SHAPE = 1 + 0.04 * np.sin(2 * np.pi * ROW / 288) + 0.04 * noise(3800)[:, 0]
LOG = pd.DataFrame({"cpu": (np.where(ROW < 3080, 6, 14.6) * SHAPE).round(3)}, TIMES)


@pytest.fixture(scope="module")
def refitted():
    return fitted(LOG[:3474])


@pytest.fixture(scope="module")
def stale():
    return fitted(LOG[:2400])


def test_the_summary_tells_of_the_step_also_in_a_file(refitted, tmp_path):
    refitted.save(tmp_path / "cpu.kvae")
    said = SeriesModel.load(tmp_path / "cpu.kvae").summary()["values"]["(level step 1)"]
    before, after = LOG.cpu[:3080].mean(), LOG.cpu[3080:3474].mean()
    assert said == f"'cpu' stepped from {before:.4g} to {after:.4g} at {TIMES[3080]}"


def test_a_fit_on_the_whole_log_hears_a_lasting_fault(refitted):
    new = LOG[3500:].copy()
    new.iloc[100:] += 3
    over = refitted.anomaly_score(new, LOG[:3500]) > refitted.threshold()
    assert over[100:].mean() > 0.97
    assert over[:100].mean() < 0.05


def test_files_without_history_raise_no_more_alarms(refitted):
    starts = range(3500, 3788, 12)
    assert sum(len(refitted.alarms(LOG[start : start + 12])) for start in starts) <= 1


@pytest.mark.parametrize("name", ["refitted", "stale"])
def test_a_forecast_starts_from_the_level_of_its_history(name, request):
    model = request.getfixturevalue(name)
    for end, level in (3500, 14.6), (2500, 6):
        low, middle, high = model.forecast(LOG[:end], 288).quantiles().to_numpy().T
        assert_allclose(middle, level, atol=1.5)
        assert LOG.cpu[end : end + 288].between(low, high).mean() > 0.75


@pytest.mark.parametrize("name", ["refitted", "stale"])
def test_gaps_are_filled_at_the_level_around_them(name, request):
    filled = request.getfixturevalue(name).impute(LOG.mask((ROW % 900 > 860)[:, None]))
    assert_allclose(filled.cpu, LOG.cpu, rtol=0.2)


def test_noise_without_a_cycle_is_forecast_from_its_new_level():
    log = pd.DataFrame({"cpu": np.where(ROW < 2500, 6, 14.6) + 0.3 * noise(3800)[:, 0]}, TIMES)
    model = fitted(log[:2400], max_steps=30)
    for end in 2540, 3400:
        assert_allclose(model.forecast(log[:end], 100).quantiles()["cpu", 0.5], 14.6, atol=0.4)


def levelled(x, **columns):
    table = pd.DataFrame({"x": x, **columns})
    layout = Layout.from_table(table, None, None, {})
    log = layout.read(table)
    log, found = breaks.at_present_level(SeasonalProfile.fit(layout, log), log)
    return log.cells[:, 0], [step.instant for step in found]


WHITE, SLOW = noise(3000)[:, 0], noise(3000, 1, 0.8, seed=1)[:, 0]


@pytest.mark.parametrize(
    ("levels", "places"),
    [([9, 0, 0], [1000]), ([0, 20, 9], [1000, 2000]), ([0, 9, 0], [1000, 2000])],
)
@pytest.mark.parametrize("scatter", [WHITE, SLOW], ids=["white", "slow"])
def test_each_stretch_is_brought_to_the_last_level(levels, places, scatter):
    x, found = levelled(np.repeat(levels, 1000) + scatter)
    assert found == places
    assert_allclose(x, levels[-1] + scatter, atol=0.6)


def test_earlier_rows_get_the_present_noise_and_keep_their_gaps():
    before = np.where(np.arange(2000) % 50, WHITE[:2000], np.nan)
    x, _ = levelled(np.append(before, 3 * WHITE[2000:] - 30))
    assert np.nanstd(x[:2000]) == pytest.approx(3, rel=0.1)
    assert (np.isnan(x[:2000]) == np.isnan(before)).all()


def test_a_meter_is_brought_to_its_present_rate():
    x, found = levelled(np.cumsum(np.repeat([10, 30], 1500) + WHITE))
    assert found == [1500]
    assert_allclose(np.diff(x), 30, atol=5)


@pytest.mark.parametrize(
    "x",
    [
        WHITE,
        np.cumsum(WHITE),
        np.arange(3000) / 50 + WHITE,
        np.arange(3000) % 1700 / 50 + WHITE,
        np.repeat([0, 9, 0, 9], [700, 500, 1100, 700]) + WHITE,
        np.repeat([0, 9], [2950, 50]) + WHITE,
        np.append(9 + WHITE[:2500], np.zeros(500)),
        np.round(np.repeat([76.4, 76.6], 1500) + WHITE / 5),
    ],
    ids=["noise", "walk", "trend", "leak", "regimes", "a last fault", "a dead sensor", "coarse"],
)
def test_these_have_no_step(x):
    assert levelled(x)[1] == []


def test_a_step_that_a_category_explains_is_left_to_it():
    is_open = np.arange(3000) > 1800
    assert levelled(9 * is_open + WHITE, valve=np.where(is_open, "open", "shut"))[1] == []


def test_a_slow_slide_far_below_all_of_training_stays_an_alarm():
    random = np.random.default_rng(0)
    speeds = signal.lfilter([0.05], [1, -0.9], np.append(0, random.standard_t(3, 8999)))
    x = 90 + signal.lfilter([0.75], [1, -0.999], speeds)
    for start in range(400, 8000, 1500):  # short dips, which are normal for this machine
        x[start : start + 80] -= 30 * np.hanning(80)
    x[8200:] = x[8200] + (30 - x[8200]) * np.minimum(np.arange(800) / 450, 1)
    x += 0.8 * random.normal(size=9000)
    log = pd.DataFrame({"celsius": x}, pd.date_range("2024", periods=9000, freq="5min"))
    model = fitted(log[:8000])
    over = model.anomaly_score(log[8000:], log[:8000]) > model.threshold()
    assert over[x[8000:] < x[:8000].min() - 10].mean() > 0.8
    assert over[:200].mean() < 0.1


def test_a_trend_that_goes_on_is_no_alarm():
    log = pd.DataFrame({"users": np.arange(3000) / 10 + WHITE})
    model = fitted(log[:1500], max_steps=30)
    assert (model.anomaly_score(log[1500:], log[:1500]) > model.threshold()).mean() < 0.05
