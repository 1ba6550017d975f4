"""Alarms keep their rate, come from the VAE, and end with their fault."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import average_precision_score

from tests.helpers import ROOT
from tests.series.helpers import fitted, noise

HOURS = pd.date_range("2023-03-01", periods=24 * 90, freq="h")
ROOM = pd.DataFrame(
    {
        "celsius": (22 + 3 * np.sin(np.pi * HOURS.hour / 12) + 0.2 * noise(len(HOURS))[:, 0]).round(
            2
        )
    },
    HOURS,
)


@pytest.fixture(scope="module")
def room():
    return fitted(ROOM[:1000])


@pytest.mark.parametrize(("hours", "degrees"), [(1, 2), (6, 2), (6, 80), (400, 80)])
def test_an_alarm_lasts_as_long_as_its_fault(room, hours, degrees):
    log = ROOM.copy()
    log.iloc[1200 : 1200 + hours] += degrees
    over = room.anomaly_score(log).to_numpy() > room.threshold(0.001)
    assert over[1200 : 1200 + hours].all()
    assert not over[1204 + hours : 1300 + hours].any()


def test_a_small_shift_is_found_once_it_lasts(room):
    log = ROOM[:1300].copy()
    log.iloc[1200:] += 0.3
    assert (room.anomaly_score(log)[1240:] > room.threshold()).mean() > 0.8


@pytest.mark.parametrize(("rows", "seeds"), [(300, 6), (2000, 2)])
def test_the_threshold_keeps_its_rate_on_noise_with_memory(rows, seeds):
    rates = []
    for seed in range(seeds):
        log = pd.DataFrame(noise(rows + 5000, 3, 0.8, seed))
        model = fitted(log[:rows])
        rates.append((model.anomaly_score(log[rows:], log[:rows]) > model.threshold(0.05)).mean())
    assert 0.025 < np.mean(rates) < 0.075


def test_no_single_cell_moves_the_threshold():
    log = pd.DataFrame(noise(600, 2, 0.5)).assign(idle=0.0)
    spoiled = log.copy()
    spoiled.loc[300, "idle"], spoiled.loc[100, 0] = 1e-3, 1e9
    with pytest.warns(UserWarning, match="Modelled as constant"):
        threshold = fitted(spoiled).threshold()
    assert threshold == pytest.approx(fitted(log).threshold(), rel=0.05)


def test_a_sensor_that_parts_from_its_twin_is_found():
    shared = noise(3000, 1, 0.9)
    log = pd.DataFrame(shared + 0.2 * noise(3000, 3, seed=1), columns=[*"abc"])
    model = fitted(log[:2500])
    log.loc[2700:2720, "b"] -= 2  # less than it varies by itself
    worst = model.alarms(log[2500:], history=log[:2500]).nlargest(1, "score").iloc[0]
    assert (worst.start, worst.column) in [(2700, "b"), (2701, "b")]


def test_faults_drawn_into_a_real_log_are_found_and_its_vae_helps():
    log = pd.read_csv(ROOT / "examples/data/departures.csv", index_col="time", parse_dates=True)
    log = log["2013-03":"2013-11"].copy()
    cut = len(log[:"2013-08"])
    random = np.random.default_rng(0)
    is_halved = np.zeros(len(log), bool)
    for morning in range(cut + 14, len(log), 5 * 48):  # every fifth day, for 1 to 12 hours
        is_halved[morning : morning + random.integers(2, 25)] = True
    log[is_halved] //= 2
    faulty = is_halved[cut:]
    model = fitted(log[:cut])
    scores = model.anomaly_score(log[cut:], log[:cut]).to_numpy()
    over = scores > model.threshold()
    assert over[faulty].mean() > 10 * over[~faulty].mean()
    assert over[~faulty].mean() < 0.03
    model.vae.set_weights([np.nan * weight for weight in model.vae.get_weights()])
    without = model.anomaly_score(log[cut:], log[:cut]).to_numpy()
    assert average_precision_score(faulty, scores) > 0.03 + average_precision_score(faulty, without)


def test_each_shop_is_modelled_on_its_own_scale():
    days = pd.date_range("2022-01-03", periods=420)
    week = np.array([1, 1, 1, 1, 1.2, 1.4, 0.7])[days.day_of_week]
    sizes = {"depot": 20_000, "kiosk": 2, "store": 200}
    sales = week[:, None] * (1 + 0.05 * noise(420, 3)) * [*sizes.values()]
    log = (
        pd.DataFrame(sales, days.rename("day"), pd.Index(sizes, name="shop")).stack().to_frame("y")
    )
    train, test = log[: 3 * 364], log[3 * 364 :].copy()
    model = fitted(train)  # whose index has the day and the shop
    middle = model.forecast(train, 14).quantiles()["y", 0.5].swaplevel()
    assert (abs(middle / test.y[:42] - 1).groupby("shop").mean() < 0.07).all()
    test.iloc[90:93] *= 10
    assert (model.anomaly_score(test, train)[90:93] > model.threshold()).all()


def test_a_stuck_sensor_is_an_event_of_its_own_during_anothers():
    log = pd.DataFrame(noise(2000, 3, 0.5), columns=[*"abc"])
    model = fitted(log[:1000])
    log.loc[1200:1700, "a"] += 30
    log.loc[1400:1900, "b"] = log.b[1400]
    events = model.alarms(log[1000:], 0.001, log[:1000])
    a, b = events[events.end - events.start > 50].itertuples()
    assert (a.column, a.start, b.column, b.end) == ("a", 1200, "b", 1900)
    assert (a.end, b.start) == (pytest.approx(1700, abs=4), pytest.approx(1405, abs=5))
    over = model.anomaly_score(log[1000:], log[:1000]) > model.threshold(0.001)
    assert all(((events.start <= row) & (row <= events.end)).any() for row in over.index[over])
