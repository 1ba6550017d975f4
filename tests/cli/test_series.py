"""The commands on a log of sensors."""

import numpy as np
import pandas as pd
import pytest

from kvae.cli import run
from tests.formats import patients
from tests.series.helpers import noise, plant


def test_each_command(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    log = plant(500).round({"leader": 3, "follower": 3, "walk": 3})
    log["time"] = log.time.dt.tz_localize(None).dt.strftime("%d.%m.%Y %H:%M")
    log[:400].to_csv("train.csv", sep=";", index=False)
    log.loc[450:460, "follower"] += 20
    log.loc[420, "leader"] = np.nan
    log.to_csv("new.csv", sep=";", index=False)

    def result(line):
        assert run([*line.split(), "-o", "out.csv"]) == 0
        return pd.read_csv("out.csv", sep=";" if line.startswith(("score", "impute")) else ",")

    assert run(["fit", "train.csv", "--time", "time", "--max-steps", "100", "-o", "m.kvae"]) == 0
    assert "daily" in capsys.readouterr().out
    scored = result("score m.kvae new.csv --false-alarm-rate 0.01 --explain")
    assert scored.time.tolist() == log.time.tolist()
    assert scored.loc[450, ["is_anomaly", "strangest_column"]].tolist() == [True, "follower"]
    worst = result("alarms m.kvae new.csv --false-alarm-rate 0.001").nlargest(1, "score")
    assert worst[["start", "column"]].to_numpy().tolist() == [["2024-03-19 18:00:00", "follower"]]
    log[445:].to_csv("hour.csv", sep=";", index=False)
    log[:445].to_csv("before.csv", sep=";", index=False)
    piece = result("score m.kvae hour.csv --history before.csv")
    assert piece.anomaly_score.tolist() == pytest.approx(scored.anomaly_score[445:].tolist())
    events = result("alarms m.kvae hour.csv --history before.csv --false-alarm-rate 0.001")
    assert events.score.max() == pytest.approx(worst.score.item())
    assert run(["alarms", "m.kvae", "hour.csv", "--history", "before.csv", "-o", "before.csv"]) == 1
    figures = result("backtest m.kvae new.csv --steps 6 --origins 2")
    assert figures.column.tolist() == ["leader", "follower", "walk", "flow rate"]
    assert "seasonal_naive" in capsys.readouterr().out
    assert result("impute m.kvae new.csv").leader.notna().all()
    assert list(result("forecast m.kvae new.csv --steps 3"))[:2] == ["time", "leader_q0.05"]
    assert len(result("forecast m.kvae new.csv --steps 3 --draws --num-draws 2")) == 6
    assert list(result("sample m.kvae -n 5")) == list(log)
    assert run(["encode", "m.kvae", "new.csv", "-o", "out.csv"]) == 1
    assert run(["export", "m.kvae", "m.tflite", "--format", "litert"]) == 2


@pytest.mark.parametrize("options", ["", "--date-format %Y%m%d --type day=date"])
def test_digits_as_the_time_are_dates(options, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    days = pd.date_range("2024-01-01", "2024-03-30")
    log = pd.DataFrame({"day": days.strftime("%Y%m%d"), "sold": np.arange(len(days)) ** 2 % 17})
    log.to_csv("log.csv", index=False)
    assert run(f"fit log.csv --time day --max-steps 1 -o m.kvae {options}".split()) == 0
    assert run(["forecast", "m.kvae", "log.csv", "--steps", "2", "-o", "next.csv"]) == 0
    assert pd.read_csv("next.csv").day.tolist() == ["2024-03-31", "2024-04-01"]


def test_groups_are_made_up_and_overloads_are_marked(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model = str(patients.PATH)
    assert run(["sample", model, "-n", "9", "--seed", "0", "-o", "made.csv"]) == 0
    assert set(pd.read_csv("made.csv").patient) == {"synthetic 1", "synthetic 2"}
    assert run(["sample", model, "-n", "9", "--group", "Bob", "-o", "bob.csv"]) == 0
    assert set(pd.read_csv("bob.csv").height) == {188}
    log = patients.LOG.copy()
    rows = [0, 41, 80, 121, 150]
    log.loc[rows, "weight"] = 1e20, 9.9e37, 1e300, np.inf, -np.inf
    log.to_csv("log.csv", index=False)
    options = ["--false-alarm-rate", "0.001", "--explain", "-o", "scored.csv"]
    assert run(["score", model, "log.csv", *options]) == 0
    scored = pd.read_csv("scored.csv")
    assert np.flatnonzero(scored.is_anomaly).tolist() == rows
    assert set(scored.strangest_column[rows]) == {"weight"}


def test_offsets_that_change_in_autumn_raise_no_alarms(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    at = pd.date_range("2023-09-10", "2023-11-19 23:00", freq="h", tz="Europe/Berlin")
    load = 20 + 30 * ((at.hour >= 8) & (at.hour < 18)) + noise(len(at))[:, 0]
    log = pd.DataFrame({"at": at, "kw": load.round(2)})
    log[at < "2023-10-20"].to_csv("train.csv", index=False)
    log.assign(kw=log.kw.mask(log.index == 1500)).to_csv("all.csv", index=False)
    assert run(["fit", "train.csv", "--time", "at", "-o", "m.kvae"]) == 0
    assert run(["score", "m.kvae", "all.csv", "--false-alarm-rate", "0.01", "-o", "s.csv"]) == 0
    assert pd.read_csv("s.csv").is_anomaly[at >= "2023-10-29"].mean() < 0.04
    assert run(["impute", "m.kvae", "all.csv", "-o", "filled.csv"]) == 0
    filled = pd.read_csv("filled.csv")
    assert filled["at"].tolist() == at.astype(str).tolist()
    assert filled.kw[1500] == pytest.approx(log.kw[1500], abs=4)
