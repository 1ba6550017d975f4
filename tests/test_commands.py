"""Each command, on a table and on an array."""

import contextlib
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf

from kvae import cli
from tests.helpers import ROOT

PENGUINS = pd.read_csv(ROOT / "examples/data/penguins.csv")


def run(line):
    assert cli.run(line.split()) == 0


@pytest.fixture(scope="module", autouse=True)
def folder(tmp_path_factory):
    with contextlib.chdir(tmp_path_factory.mktemp("commands")):
        PENGUINS.to_csv("birds.csv", index=False)
        PENGUINS.to_parquet("birds.parquet")
        PENGUINS.drop(columns="island").to_csv("lacking.csv", index=False)
        Path("word.csv").write_text(Path("birds.csv").read_text().replace("39.5", "long", 1))
        np.save("x.npy", np.random.default_rng(0).random((40, 4, 4), "float32"))
        run("fit birds.csv -o birds.kvae --max-steps 100 --type year=category")
        run("fit x.npy -o x.keras --epochs 1 --latent-dim 2")
        Path("cut.kvae").write_bytes(Path("birds.kvae").read_bytes()[:-99])
        yield


def test_fit_leaves_no_checkpoints():
    assert not list(Path().glob("*checkpoints"))


def test_sample_a_table():
    run("sample birds.kvae -n 40 -o new.tsv --given species=Gentoo --given year=2008")
    rows = pd.read_csv("new.tsv", sep="\t")
    assert (len(rows), list(rows)) == (40, list(PENGUINS))
    assert (set(rows.species), set(rows.year)) == ({"Gentoo"}, {2008})


def test_score_gives_the_same_for_csv_and_parquet():
    run("score birds.kvae birds.csv -o a.csv --false-alarm-rate 0.1 --explain")
    run("score birds.kvae birds.parquet -o b.parquet")
    scored = pd.read_csv("a.csv")
    pd.testing.assert_frame_equal(scored[list(PENGUINS)], PENGUINS)
    np.testing.assert_allclose(scored.anomaly_score, pd.read_parquet("b.parquet").anomaly_score)
    assert 0 < scored.is_anomaly.mean() < 0.3
    assert scored.strangest_column.isin(PENGUINS.columns).all()


def test_impute_encode_evaluate_and_export_a_table(capsys):
    run("impute birds.kvae birds.csv -o filled.csv")
    filled = pd.read_csv("filled.csv")
    assert filled.notna().all(axis=None)
    pd.testing.assert_frame_equal(filled.mask(PENGUINS.isna()), PENGUINS)
    run("encode birds.kvae birds.csv -o z.csv")
    assert len(pd.read_csv("z.csv").z0) == len(PENGUINS)
    run("evaluate birds.kvae birds.csv")
    assert 0.5 < json.loads(capsys.readouterr().out)["detector_auroc"] <= 1
    run("export birds.kvae exported")
    assert set(tf.saved_model.load("exported").sample(2)) == set(PENGUINS)


def test_the_commands_on_an_array(capsys):
    run("sample x.keras -n 5 -o new.npy")
    assert np.load("new.npy").shape == (5, 4, 4)
    run("sample x.keras -n 4 -o new.png")
    assert Path("new.png").read_bytes().startswith(b"\x89PNG")
    run("score x.keras x.npy -o scores.csv")
    assert list(pd.read_csv("scores.csv")) == ["row", "anomaly_score"]
    run("encode x.keras x.npy -o z.csv")
    assert pd.read_csv("z.csv").shape == (40, 3)
    run("impute x.keras x.npy -o same.npy")
    np.testing.assert_array_equal(np.load("same.npy"), np.load("x.npy"))
    run("evaluate x.keras x.npy")
    assert "active units" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("fit birds.csv --type beak=number", "no column 'beak'"),
        ("fit birds.csv --epochs 3", "only for arrays"),
        ("fit nowhere.csv", "nowhere.csv"),
        ("score birds.kvae lacking.csv", "island"),
        ("score birds.kvae word.csv", "Line 3, column 'bill_length_mm': 'long'"),
        ("score birds.csv birds.csv", "birds.csv is not a kvae model"),
        ("score cut.kvae birds.csv", "cut off"),
        ("score birds.kvae x.npy", "table model"),
        ("sample birds.kvae -n 3 --given beak=3", "'beak'"),
        ("sample birds.kvae -n 3 --given species=Emperor", "'Emperor'"),
        ("sample birds.kvae -n 10000000000", "not in the range"),
    ],
)
def test_a_mistake_gives_one_line_and_leaves_the_output_alone(line, cause, capsys):
    Path("out.csv").write_text("earlier")
    assert cli.run([*line.split(), "-o", "out.csv"]) != 0
    (message,) = capsys.readouterr().err.splitlines()
    assert cause in message
    assert Path("out.csv").read_text() == "earlier"


def test_the_installed_command_makes_no_noise():
    command = [Path(sys.executable).with_name("kvae"), "sample", "birds.kvae", "-n2", "-o", "2.csv"]
    no_bar = {"TQDM_DISABLE": "1"}  # a slow machine would show one
    done = subprocess.run(command, capture_output=True, text=True, env=no_bar)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")
    assert len(pd.read_csv("2.csv")) == 2
