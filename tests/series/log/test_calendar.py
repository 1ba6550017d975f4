"""Times, cycles and futures go by the log's own calendar."""

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose

from kvae.series import SeriesModel
from kvae.series.forecasts import forecasting
from kvae.series.log.layout import Layout
from tests.series.helpers import fitted, noise


def every(freq, start="2019-01-01", tz="Europe/Paris", periods=100):
    return pd.date_range(start, periods=periods, freq=freq, tz=tz)


def on_the(day):
    months = pd.period_range("2016-11", periods=100, freq="M")
    return months.start_time + pd.to_timedelta(np.minimum(day, months.days_in_month) - 1, "D")


HOURS, DAYS = every("h", "2024-03-04", periods=700), every("D", periods=300)
CALENDARS = {
    **{
        freq: every(freq)
        for freq in [
            "MS",
            "ME",
            "QS-MAR",
            "YS",
            "BME",
            "BMS",
            "SMS",
            "SME",
            "WOM-2TUE",
            "D",
            "B",
            "W",
            "28D",
            "30D",
            "15min",
            "250ms",
        ]
    },
    "10 Hz": every("100ms", "2024-05-01 09:00:00.3"),
    "the 28th": on_the(28),
    "the 30th": on_the(30),
    "Monday, Wednesday and Friday": DAYS[DAYS.day_of_week.isin([0, 2, 4])],
    "opening hours": HOURS[(HOURS.day_of_week < 6) & HOURS.hour.isin([9, 10, 11, 14, 15, 16])],
    "every six hours by the clock": HOURS[HOURS.hour % 6 == 0][12:],
    "at 8, 13 and 18": HOURS[HOURS.hour.isin([8, 13, 18])],
    "nights, as the clocks go forward": HOURS[HOURS.hour < 6][:175],
    "both two o'clocks": every("h", "2023-10-25 10:00"),
}


@pytest.mark.parametrize("name", CALENDARS)
def test_futures_and_samples_land_on_the_logs_own_times(name):
    times = CALENDARS[name]
    table = pd.DataFrame(noise(len(times)), times)[:-20]
    layout = Layout.from_json(Layout.from_table(table, None, None, {}).to_json())
    log, future = forecasting.with_future(layout, layout.read(table), 20)
    assert layout.clock.labels(log.instants[future[:, 0]]).tolist() == times[-20:].tolist()
    drawn = forecasting.first_rows(layout, len(times))[0]
    assert layout.clock.labels(drawn.instants).tolist() == times.tolist()


def test_a_late_last_row_does_not_move_the_opening_hours():
    times = CALENDARS["opening hours"]
    table = pd.DataFrame(noise(61), times[:60].insert(60, times[59] + pd.Timedelta("20min")))
    layout = Layout.from_table(table, None, None, {})
    log, future = forecasting.with_future(layout, layout.read(table), 5)
    assert layout.clock.labels(log.instants[future[:, 0]]).tolist() == times[60:65].tolist()


@pytest.mark.parametrize("hours", [range(24), range(9, 17)])
def test_machines_that_report_at_different_minutes_keep_their_own(hours):
    times = HOURS[HOURS.hour.isin(hours)]
    both = times[:-9].append(times[:-9] + pd.Timedelta("20min"))
    table = pd.DataFrame(noise(len(both)), both).assign(pump=both.minute.astype(str))
    layout = Layout.from_table(table, None, "pump", {})
    log, future = forecasting.with_future(layout, layout.read(table), 9)
    late = layout.clock.labels(log.instants[future[:, 1]])
    assert late.tolist() == (times[-9:] + pd.Timedelta("20min")).tolist()


def test_one_outage_closes_no_hour():
    times = HOURS[:300].delete(range(140, 150))
    layout = Layout.from_table(pd.DataFrame(noise(len(times)), times), None, None, {})
    assert layout.clock.hours is None


def test_rows_that_are_missing_by_chance_close_no_hour():
    times = HOURS[np.random.default_rng(0).random(700) < 0.6]
    layout = Layout.from_table(pd.DataFrame(noise(len(times)), times), None, None, {})
    assert layout.clock.hours is None


def test_weekdays_are_forecast_saved_and_exported(tmp_path):
    days = pd.bdate_range("2022-01-03", periods=510)
    usual = np.array([160, 120, 100, 100, 60])[days.day_of_week]
    log = pd.DataFrame({"day": days, "calls": (usual + 5 * noise(510)[:, 0]).round().astype(int)})
    fitted(log[:500], "day").save(tmp_path / "m.kvae")
    model = SeriesModel.load(tmp_path / "m.kvae")
    middle = model.forecast(log[:500], 10).quantiles()["calls", 0.5]
    assert middle.index.tolist() == days[500:].tolist()
    assert_allclose(middle, usual[500:], atol=6)
    model.export(tmp_path / "export")
    columns = {"day": np.array([day.timestamp() for day in days]), "calls": log.calls * 1.0}
    served = tf.saved_model.load(str(tmp_path / "export")).anomaly_score(columns)
    assert_allclose(served["anomaly_score"], model.anomaly_score(log), rtol=1e-5)


def test_a_spike_on_each_first_is_normal():
    days = pd.date_range("2020-01-01", "2023-12-31")
    rows = np.random.default_rng(0).poisson(np.where(days.day == 1, 3000, 1000))
    train, test = (piece for _, piece in pd.DataFrame({"rows": rows}, days).groupby(days >= "2023"))
    model = fitted(train)
    middle = model.forecast(train, 92).quantiles()["rows", 0.5]
    assert_allclose(middle, np.where(middle.index.day == 1, 3000, 1000), rtol=0.05)
    test.loc["2023-06-01"], test.loc["2023-09-14"] = 1000, 2000
    over = model.anomaly_score(test, train) > model.threshold(0.001)
    assert over[["2023-06-01", "2023-09-14"]].all()
    assert over[test.index.day == 1].sum() == 1


def test_a_year_is_found_and_forecast():
    days = pd.date_range("1981-01-01", "1987-12-31")
    usual = 11 + 4 * np.cos(2 * np.pi * days.day_of_year.to_numpy() / 365.25)
    log = pd.DataFrame({"celsius": usual + 2 * noise(len(days), 1, 0.5)[:, 0]}, days)[:-365]
    model = fitted(log)
    assert model.summary()["values"]["(cycles)"] == "yearly"
    assert abs(model.forecast(log, 365).quantiles()["celsius", 0.5] - usual[-365:]).mean() < 0.6


def test_offsets_that_change_in_autumn_follow_the_local_clock():
    at = pd.date_range("2023-09-10", "2023-11-19 23:00", freq="h", tz="Europe/Berlin")
    load = 20 + 30 * ((at.hour >= 8) & (at.hour < 18)) + noise(len(at))[:, 0]
    log = pd.DataFrame({"at": at.astype(str), "kw": load.round(2)})
    model = fitted(log[at < "2023-10-20"], "at")
    scores = model.anomaly_score(log)
    assert (scores[at >= "2023-10-29"] > model.threshold()).mean() < 0.04
    assert_allclose(model.anomaly_score(log.assign(at=at)), scores)
    assert_allclose(model.anomaly_score(log.assign(at=at.tz_convert("UTC")))[:900], scores[:900])


def test_uneven_unix_times_are_times():
    seconds = 1_650_000_000 + np.random.default_rng(0).integers(300, 900, 3000).cumsum()
    value = 22 + 3 * np.sin(2 * np.pi * seconds / 86400) + 0.2 * noise(3000)[:, 0]
    log = pd.DataFrame({"timestamp": seconds, "value": value + 80 * (np.arange(3000) >= 2600)})
    model = fitted(log[:2000], "timestamp")
    over = model.anomaly_score(log) > model.threshold()
    assert (over[2000:2600].mean() < 0.03, over[2600:].mean() > 0.9) == (True, True)


INDEXES = {
    "pyarrow": DAYS.tz_localize(None).astype("timestamp[us][pyarrow]"),
    "dates": pd.Index(DAYS.date),
    "text": DAYS.strftime("%Y-%m-%d"),
    "durations": pd.to_timedelta(np.arange(300), "D"),
    "machine and time": pd.MultiIndex.from_product([["a", "b"], DAYS.tz_localize(None)[:150]]),
}


@pytest.mark.parametrize("name", INDEXES)
def test_an_index_of_times_gives_the_times(name):
    table = pd.DataFrame(noise(300), INDEXES[name])
    layout = Layout.from_table(table[::-1], None, None, {})
    assert (layout.clock.step, layout.machine_count) == (86_400, table.index.nlevels)
    assert not len(layout.read(table[:0]).rows)
    assert_allclose(np.sort(layout.read(table[::-1]).cells[:150, 0]), np.sort(table[0][:150]))


def test_several_rows_for_each_day_need_their_group():
    log = pd.DataFrame({"day": DAYS.repeat(3), "count": np.arange(900) % 7, "kind": [*"abc"] * 300})
    with pytest.raises(ValueError, match=r"once for each 'kind'\. Pass group='kind', or --group"):
        fitted(log, "day")
