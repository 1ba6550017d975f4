"""A linear-Gaussian series against the Kalman filter, and lags and cycles."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import linalg, signal, stats

from kvae.series import SeriesModel
from kvae.series.log.layout import Layout
from kvae.series.log.seasonal import SeasonalProfile

DECAY, NOISE = 0.9, 0.7


def test_the_likelihood_and_the_forecast_are_close_to_the_kalman_filters():
    random = np.random.default_rng(0)
    x = signal.lfilter([1], [1, -DECAY], random.normal(size=7000)) + NOISE * random.normal(
        size=7000
    )
    table = pd.DataFrame({"x": x})
    model = SeriesModel(seed=0).fit(table[:6000], verbose=False)
    unsure = linalg.solve_discrete_are([[DECAY]], [[1]], [[1]], [[NOISE**2]])[0, 0]
    gain = unsure / (unsure + NOISE**2)
    ahead = signal.lfilter([0, DECAY * gain], [1, -DECAY * (1 - gain)], np.append(x, 0))
    exact = stats.norm(ahead[6000:-1], np.sqrt(unsure + NOISE**2)).logpdf(x[6000:])
    assert model.log_prob(table[6000:], table[:6000]).mean() == pytest.approx(
        exact.mean(), abs=0.03
    )
    draws = model.forecast(table, 12, 4000).draws.x.to_numpy().reshape(-1, 12)
    fading = DECAY ** np.arange(12)
    variance = fading**2 * unsure + (1 - fading**2) / (1 - DECAY**2) + NOISE**2
    assert_allclose(draws.mean(0), ahead[-1] * fading, atol=0.3)
    assert_allclose(draws.std(0), np.sqrt(variance), rtol=0.1)


def layout_of(times):
    table = pd.DataFrame({"x": np.random.default_rng(0).normal(size=len(times))}, times)
    return Layout.from_table(table, None, None, {}), table


def test_a_day_ago_is_by_the_local_clock_and_an_outage_is_a_gap():
    times = pd.date_range("2024-03-20", "2024-04-05", freq="h", tz="Europe/Paris").delete(5)
    layout, table = layout_of(times)
    log = layout.read(table)
    profile = SeasonalProfile.fit(layout, log)._replace(lags=np.array([0, 1, 24]))
    rows = np.array([5, times.get_loc("2024-03-31 12:00")], "int32")
    places = profile.places(profile.deviations(log), rows).numpy()
    assert places[0].tolist() == [5, -1, -1]
    assert [str(times[place])[5:16] for place in places[1, 1:]] == ["03-31 11:00", "03-30 12:00"]


@pytest.mark.parametrize("seed", range(3))
def test_no_cycle_is_found_in_noise_a_trend_or_a_walk(seed):
    random = np.random.default_rng(seed)
    layout, table = layout_of(pd.date_range("2024-01-01", periods=1500, freq="h"))
    for x in (random.normal(size=1500), np.arange(1500) / 7, np.cumsum(random.normal(size=1500))):
        assert not len(SeasonalProfile.fit(layout, layout.read(table.assign(x=x))).turns)
