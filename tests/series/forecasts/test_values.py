"""Zeros stay zeros, counts stay counts, a total never falls, and a season grows with its level."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from tests.series.helpers import fitted, noise

DAYS = pd.date_range("2020-01-01", periods=1400)


def test_a_part_that_seldom_sells_keeps_its_zeros_mean_and_tail():
    random = np.random.default_rng(0)
    log = pd.DataFrame(
        {"units": (random.random(1400) < 0.15) * (1 + random.poisson(6, 1400))}, DAYS
    )
    model, units = fitted(log[:700]), log.units[:700]
    draws = model.forecast(log[:700], 60, 300).draws.units
    assert draws.dtype == "int64"
    assert (draws == 0).mean() == pytest.approx((units == 0).mean(), abs=0.03)
    assert draws.mean() == pytest.approx(units.mean(), rel=0.15)
    assert draws.quantile(0.95) == pytest.approx(units.quantile(0.95), abs=1)
    assert model.expected(log)["units", "mean"].mean() == pytest.approx(units.mean(), rel=0.2)
    assert (model.anomaly_score(log[700:], log[:700]) > model.threshold()).mean() < 0.04


def test_rain_keeps_its_dry_spells_and_its_downpours():
    is_wet = noise(8000, 1, 0.85)[:, 0] > 2.4
    amounts = np.random.default_rng(1).lognormal(0, 1.2, 8000).round(1)
    rain = pd.Series(is_wet * amounts, pd.date_range("2023", periods=8000, freq="h"), name="mm")
    drawn = fitted(rain.to_frame()).forecast(rain.to_frame(), 400, 100).draws.mm
    assert (drawn == 0).mean() == pytest.approx((rain == 0).mean(), abs=0.03)
    assert drawn.mean() == pytest.approx(rain.mean(), rel=0.3)
    assert drawn.quantile(0.999) == pytest.approx(rain.quantile(0.999), rel=0.4)
    assert (drawn > 0).astype(int).autocorr() > 0.35


def test_a_shop_sells_nothing_on_the_day_that_it_is_shut():
    sales = (200 + 30 * noise(400)[:, 0]) * (DAYS.day_of_week != 6)[:400]
    log = pd.DataFrame({"sales": sales}, DAYS[:400])
    model = fitted(log)
    draws = model.forecast(log, 28).draws.sales.droplevel("draw")
    is_sunday = draws.index.day_of_week == 6
    assert (draws[is_sunday] == 0).all()
    assert (draws[~is_sunday] == 0).mean() < 0.002
    assert draws[~is_sunday].mean() == pytest.approx(200, rel=0.05)
    assert model.impute(log.mask((np.arange(400) == 102)[:, None])).sales.iloc[102] == 0


def test_a_meter_never_falls():
    rises = np.random.default_rng(0).gamma(2, 3, 1400)
    log = pd.DataFrame({"kwh": 5000 + rises.cumsum()}, DAYS)
    model = fitted(log[:1000])
    draws = model.forecast(log, 50).draws.kwh.to_numpy().reshape(100, 50)
    steps = np.diff(draws, prepend=log.kwh.iloc[-1])
    assert (steps.min() >= 0, steps.mean()) == (True, pytest.approx(6, rel=0.1))
    assert model.sample(100, seed=0).kwh.is_monotonic_increasing
    filled = model.impute(log.mask(np.isin(np.arange(1400) // 20, [0, 30, 69])[:, None]))
    assert filled.kwh.is_monotonic_increasing
    assert_allclose(filled, log, atol=50)
    exact = stats.gamma(2, scale=3).logpdf(rises[1000:]).mean()
    assert model.log_prob(log[1000:], log[:1000]).mean() == pytest.approx(exact, abs=0.08)
    expected = model.expected(log)["kwh"][1:]
    assert (log.kwh[1:] - expected["mean"]).mean() == pytest.approx(0, abs=0.5)
    stale = log.mask((np.arange(1400) >= 1000)[:, None])
    assert model.forecast(stale, 1).draws.kwh.mean() == pytest.approx(log.kwh.iloc[-1], abs=250)
    log.iloc[1200:] -= 100
    assert model.anomaly_score(log).idxmax() == DAYS[1200]


def test_a_counter_that_was_once_reset_is_still_a_total():
    counts = np.random.default_rng(0).poisson(5, (2, 700)).cumsum(1).ravel()
    log = pd.DataFrame({"requests": counts}, DAYS)
    steps = np.diff(fitted(log).forecast(log, 50).draws.requests.to_numpy().reshape(100, 50))
    assert (steps.min() >= 0, steps.mean()) == (True, pytest.approx(5, rel=0.1))


def test_a_season_grows_with_its_level():
    months = pd.date_range("2000-01", periods=144, freq="MS")
    usual = 100 * 1.012 ** np.arange(144) * (1 + 0.3 * np.sin(np.pi * months.month.to_numpy() / 6))
    log = pd.DataFrame({"sold": usual * (1 + 0.01 * noise(144)[:, 0])}, months)[:120]
    assert_allclose(fitted(log).forecast(log, 24).quantiles()["sold", 0.5], usual[120:], rtol=0.06)


def test_a_season_that_changes_is_followed():
    quarters = pd.date_range("1960", periods=200, freq="QS")
    usual = 400 + np.linspace(80, 20, 200) * np.resize([0, -1, -0.3, 1.3], 200)
    log = pd.DataFrame({"beer": usual + 4 * noise(200)[:, 0]}, quarters)
    middle = fitted(log[:160]).forecast(log[:192], 8).quantiles()["beer", 0.5]
    assert abs(middle - usual[192:]).mean() < 6
