"""`SeriesModel` on a made-up plant."""

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose

import kvae
from kvae.series import SeriesModel
from kvae.tables import TableModel
from tests.series.helpers import plant
from tests.tables.helpers import stored

LOG = plant()
TRAIN, TEST = LOG[:2000], LOG[2000:]


@pytest.fixture(scope="module")
def model():
    return SeriesModel(seed=0).fit(TRAIN, time="time", verbose=False)


@pytest.fixture(scope="module")
def faulty():
    log = TEST.copy()
    log.loc[2200:2230, "leader"] += 6
    log.loc[2500:2560, "flow rate"] = log["flow rate"][2500]
    log.loc[2800, "follower"] += 4
    return log


def test_it_finds_the_step_and_the_cycle(model):
    found = model.summary()["values"]
    assert (found["(step)"], found["(cycles)"]) == ("0 days 01:00:00", "daily")


def test_a_score_comes_from_earlier_rows_alone_in_any_pieces_and_order(model, faulty):
    whole = model.anomaly_score(faulty)
    assert_allclose(model.anomaly_score(faulty[:205]), whole[:205], rtol=1e-5)
    piece = model.anomaly_score(faulty[540:], history=faulty[540 - model.context : 540])
    assert_allclose(piece, whole[540:], rtol=1e-5)
    shuffled = faulty.sample(frac=1, random_state=0)
    shuffled["time"] = shuffled.time.dt.tz_convert("UTC")
    pd.testing.assert_series_equal(model.anomaly_score(shuffled).sort_index(), whole, rtol=1e-5)


def test_alarms_name_the_sensor_at_fault(model, faulty):
    events = model.alarms(faulty, history=TRAIN)
    events = events.nlargest(3, "score").sort_index()
    assert events.column.tolist() == ["leader", "flow rate", "follower"]
    late = (events.start.array - LOG.time[[2200, 2500, 2800]].array) / pd.Timedelta("1h")
    assert ((late >= 0) & (late <= [1, 15, 0])).all()
    assert (model.explain(faulty).loc[2202:2230].idxmax(axis=1) == "leader").all()


def test_a_drift_an_outage_and_gaps_raise_few_alarms(model):
    log = TEST.drop(range(2300, 2400)).assign(
        walk=lambda t: t.walk - t.walk.mean() + TRAIN.walk.mean()
    )
    log["leader"] = log.leader.mask(np.arange(len(log)) % 7 == 0)
    repeated = pd.concat([log, log[::50]])
    assert (model.anomaly_score(repeated) > model.threshold(0.01)).mean() < 0.02


def test_gaps_are_filled_from_both_sides_and_from_other_sensors(model):
    holes = TEST.copy()
    holes.loc[2100:2130, "leader"] = np.nan
    holes.loc[2300:2340, "valve"] = None
    filled = model.impute(holes)
    assert abs(filled.leader - TEST.leader).max() < 0.8
    pd.testing.assert_frame_equal(filled.drop(columns="leader"), TEST.drop(columns="leader"))


def test_a_forecast_and_a_sample_keep_the_cycle_and_the_valve(model):
    future = model.forecast(TRAIN, 48)
    assert future.draws.shape == (4800, 5)
    middle = future.quantiles()["leader", 0.5]
    assert middle.index.tolist() == TEST.time[:48].tolist()
    assert_allclose(middle[24:], 5 * np.sin(2 * np.pi * middle.index[24:].hour / 24), atol=1.3)
    made = model.sample(600, seed=0)
    assert list(made) == list(LOG)
    assert (made.valve != made.valve.shift()).mean() == pytest.approx(0.05, abs=0.025)
    assert_allclose(made.groupby("valve")["flow rate"].mean(), [10, 0], atol=0.5)


def test_it_is_saved_and_exported(model, faulty, tmp_path):
    log = faulty[150:260].sample(frac=1, random_state=0)
    log.iloc[:5, 1], log.iloc[5, 4], log.iloc[6, 4] = np.nan, "jammed", None
    model.save(tmp_path / "m.kvae")
    loaded = SeriesModel.load(tmp_path / "m.kvae")
    assert_allclose(loaded.anomaly_score(log), model.anomaly_score(log))
    with pytest.raises(ValueError, match=r"SeriesModel\.load"):
        TableModel.load(tmp_path / "m.kvae")
    loaded.export(tmp_path / "export")
    columns = {name: log[name].to_numpy() for name in LOG.columns[1:]}
    columns["valve"] = log.valve.fillna("").to_numpy(object)
    columns["time"] = np.array([time.timestamp() for time in log.time])
    columns["utc_offset"] = np.array([time.utcoffset().total_seconds() for time in log.time])
    exported = tf.saved_model.load(str(tmp_path / "export"))
    assert exported.context() == exported.signatures["context"]()["context"] == model.context
    assert exported.threshold() == exported.threshold(0.0105) == model.threshold(0.01)
    at_rate = exported.signatures["threshold_at_rate"]
    assert at_rate(false_alarm_rate=np.float64(3e-4))["threshold"] == model.threshold(3e-4)
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"must be from 1e-09 to 0\.49"):
        exported.threshold(0.5)
    with pytest.raises(ValueError, match="Only a `VAE` runs in LiteRT"):
        model.export(tmp_path / "m.tflite", format="litert")
    found = exported.anomaly_score(columns)
    assert_allclose(found["anomaly_score"], model.anomaly_score(log), rtol=1e-5)
    assert_allclose(found["blame"], model.explain(log), rtol=1e-4, atol=1e-4)


def test_the_timeline_has_a_panel_for_each_sensor_and_the_score(model, faulty, tmp_path):
    figure = kvae.plots.timeline(model, faulty)
    figure.savefig(tmp_path / "timeline.png")
    assert {axes.get_ylabel() for axes in figure.axes} == {*LOG.columns[1:], "score"}
    assert len(figure.axes[-1].patches) == len(model.alarms(faulty))


def test_no_rows_give_no_results(model):
    jobs = model.anomaly_score, model.explain, model.alarms, model.impute, model.expected
    assert [len(job(TEST[:0])) for job in jobs] == [0] * 5


def test_many_machines_share_one_model_in_row_order():
    own = [plant(300, seed)[["leader"]].assign(pump=name) for seed, name in enumerate("ab")]
    own[1]["leader"] += 100
    log = pd.concat(own).sort_index(kind="stable").reset_index(drop=True)
    model = SeriesModel(seed=0).fit(log, group="pump", max_steps=50, verbose=False)
    assert model.summary()["values"]["(cycles)"] == "24 steps"
    assert_allclose(model.anomaly_score(log)[1::2], model.anomaly_score(own[1]), rtol=1e-5)
    means = model.forecast(log, 24, 20).draws.groupby("pump").leader.mean()
    assert_allclose(means, [0, 100], atol=2)
    with pytest.warns(UserWarning, match="never showed 'pump' = 'c'"):
        model.anomaly_score(own[0].assign(pump="c"))


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (LOG[:20], {}, "at least 50 rows"),
        (LOG, {"time": "when"}, "no column 'when'"),
        (LOG, {"group": "site"}, "no column 'site'"),
        (LOG.assign(time=LOG.time.mask(LOG.index == 7)), {"time": "time"}, "missing in row 7"),
        (
            LOG.assign(time=LOG.time.astype(str).mask(LOG.index == 7, "noon")),
            {"time": "time"},
            "noon",
        ),
        (LOG.assign(time=LOG.time[0]), {"time": "time"}, "same time"),
        (LOG.assign(end=LOG.time), {}, "Choose one with `time`"),
    ],
)
def test_bad_input_is_named(table, options, message):
    with pytest.raises(ValueError, match=message):
        SeriesModel().fit(table, **options)


def test_the_file_holds_no_single_reading_nor_rare_label_and_remembers_its_types(tmp_path):
    random = np.random.default_rng(0)
    log = pd.DataFrame({"level": random.normal(70, 9, 200).round(4), "gear": np.arange(200) % 3})
    log["state"], log["unit"] = ["on", "off"] * 99 + ["sabotage", "on"], ["a"] * 198 + ["loner"] * 2
    with pytest.warns(UserWarning, match="never showed 'unit' = 'loner'"):
        model = SeriesModel(0, {"gear": "category"}).fit(log, group="unit", max_steps=51)
    assert model.vae._engine.steps_taken <= 51
    model.save(tmp_path / "log.kvae")
    text, numbers = stored(tmp_path / "log.kvae")
    assert ("sabotage" in text, "loner" in text, numbers & set(log.level)) == (False, False, set())
    again = SeriesModel.load(tmp_path / "log.kvae").fit(log[:198], max_steps=1, verbose=False)
    assert again.layout.schema.types["gear"] == "category"
