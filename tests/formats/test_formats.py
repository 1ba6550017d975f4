"""What users saved with any release opens and gives the same results."""

import json
import shutil
import zipfile

import keras
import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose

import kvae
from kvae.export import keras_file
from kvae.photos import PhotoModel
from kvae.series import SeriesModel
from kvae.tables import TableModel, storage
from kvae.training import checkpoints
from tests.formats import ladder, logs, own, people, piled, scorers, uses
from tests.helpers import COMBINATIONS, ROOT
from tests.penalties.outside import Anchor, Head

VERSIONS = sorted((ROOT / "tests/formats").glob("v*"))
MODELS = sorted((ROOT / "tests/formats").rglob("*.keras"))
MODELS = [path for path in MODELS if path.parent.name != "shapes"]  # test_shapes.py opens those
LOADERS = {"gaussian.keras": kvae.load, "table.kvae": TableModel.load}
each_version = pytest.mark.parametrize("folder", VERSIONS, ids=lambda folder: folder.name)


def assert_matches(found, expected):
    for name, value in found.items():
        wanted = expected[name]
        if name == "weights":  # without the open bounds of a Gaussian, which came with format 3
            value, wanted = (w[abs(w) < np.finfo("float32").max] for w in (value, wanted))
        if name == "optimiser":  # without the start of a ladder's average, which also did
            value, wanted = (np.trim_zeros(w, "b") for w in (value, wanted))
        assert_allclose(value, wanted, rtol=1e-4, atol=1e-4, err_msg=name)


def test_every_version_and_every_part_has_a_file():
    newest = max(m.FORMAT_VERSION for m in (keras_file, storage, checkpoints))
    assert {folder.name for folder in VERSIONS} == {f"v{n + 1}" for n in range(newest)}
    assert {path.stem for path in MODELS} >= {*COMBINATIONS, *kvae.conditions.NAMED}


@pytest.mark.parametrize("path", MODELS, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_a_keras_file(path):
    expected = np.load(path.with_suffix(".npz"))
    assert_matches(uses.of_model(keras.saving.load_model(path), expected), expected)


@pytest.mark.parametrize("folder", VERSIONS[1:], ids=lambda folder: folder.name)
def test_a_model_that_infers_its_labels(folder):
    model, expected = kvae.load(folder / "few_labels.keras"), np.load(folder / "few_labels.npz")
    assert model.condition.classes.tolist() == ["a", "b"]
    assert_matches({"probabilities": model.predict_proba(expected["x"])}, expected)


@pytest.mark.parametrize("folder", VERSIONS[:3], ids=lambda folder: folder.name)
def test_a_file_without_a_footprint_draws_z_as_it_did(folder):
    drawn = kvae.load(folder / "gaussian.keras").sample_mean(4, 1)
    assert_matches({"sample_mean": drawn}, np.load(folder / "gaussian.npz"))


@pytest.mark.parametrize("folder", VERSIONS[3:], ids=lambda folder: folder.name)
def test_a_file_with_a_footprint(folder):
    drawn = kvae.load(folder / "footprint.keras").sample(4, 1)
    assert_matches({"sample": drawn}, np.load(folder / "footprint.npz"))


@pytest.mark.parametrize("folder", VERSIONS[3:], ids=lambda folder: folder.name)
def test_a_file_with_penalties(folder):
    penalties = kvae.load(folder / "penalties.keras").penalties
    assert [type(penalty) for penalty in penalties] == [Head, Anchor]
    weights = np.concatenate([np.ravel(w) for each in penalties for w in each.weights])
    assert_matches({"penalties": weights}, np.load(folder / "penalties.npz"))


@each_version
def test_a_saved_model(folder):
    expected, exported = np.load(folder / "saved_model.npz"), str(folder / "saved_model")
    assert_matches(uses.of_export(tf.saved_model.load(exported), expected["x"]), expected)


@each_version
def test_a_checkpoint(folder, tmp_path):
    copy = shutil.copytree(folder / "checkpoints", tmp_path / "checkpoints")
    assert_matches(uses.train(copy, 3), np.load(folder / "checkpoints.npz"))
    kept = "epoch-00000002.npz"  # which a run from scratch would have written again
    assert (copy / kept).stat().st_mtime == (folder / "checkpoints" / kept).stat().st_mtime


@each_version
@pytest.mark.parametrize("name", own.RUNS)
def test_a_checkpoint_with_a_learned_prior_and_parts_of_ones_own(folder, name, tmp_path):
    copy = shutil.copytree(folder / "own" / name, tmp_path / name)
    model = own.train(name, copy, 4, stop_after=0)  # a run from scratch would be interrupted
    assert_matches(own.of_run(model), np.load(folder / f"own/{name}.npz"))


@each_version
@pytest.mark.parametrize("name", own.RUNS)
def test_a_file_of_weights(folder, name):
    model, expected = own.make(name), np.load(folder / f"own/{name}.npz")
    model.adapt(own.X, own.Y)
    model.optimizer.build(model.trainable_weights)
    model.load_weights(folder / f"own/{name}.weights.h5")
    assert_matches(uses.of_model(model, expected), expected)


def test_a_model_of_piled_data_from_before_the_bounds_gets_none(tmp_path):
    expected = np.load(piled.FOLDER / "piled.npz")
    copy = shutil.copytree(piled.FOLDER / "checkpoints", tmp_path / "copy")
    assert_matches(uses.of_model(piled.train(copy), expected), expected)
    assert len(piled.train(copy, 3).history.epoch) == 3
    model = piled.train(None, 1)
    model.load_weights(piled.FOLDER / "piled.weights.h5")
    assert_matches(uses.of_model(model, expected), expected)


def test_a_ladder_goes_on_from_a_checkpoint_of_format_2(tmp_path):
    copy = shutil.copytree(ladder.FOLDER, tmp_path / "copy")
    expected = np.load(ladder.FOLDER.with_suffix(".npy"))
    assert_allclose(ladder.weights_after(copy, 3), expected, atol=1e-4)
    kept = "epoch-00000002.npz"
    assert (copy / kept).stat().st_mtime == (ladder.FOLDER / kept).stat().st_mtime


@pytest.fixture(scope="module")
def new_table_model():
    return own.fit_table(None)


@pytest.mark.parametrize("folder", VERSIONS[:3], ids=lambda folder: folder.name)
def test_an_older_releases_table_fit_starts_anew(folder, new_table_model, tmp_path):
    copy = shutil.copytree(folder / "table_checkpoints", tmp_path / "copy")
    with pytest.warns(UserWarning, match="older release's unfinished fit.*starts anew"):
        model = own.fit_table(copy)
    assert model.summary().equals(new_table_model.summary())
    assert_allclose(model.encode(uses.TABLE), new_table_model.encode(uses.TABLE), atol=1e-4)


@pytest.mark.parametrize("folder", VERSIONS[3:], ids=lambda folder: folder.name)
def test_a_table_fit_goes_on_from_its_checkpoint(folder, tmp_path):
    copy = shutil.copytree(folder / "table_checkpoints", tmp_path / "copy")
    model = own.fit_table(copy)
    expected = json.loads((folder / "table.json").read_text())["embedding"]
    assert_allclose(model.encode(uses.TABLE[:4]).to_numpy().ravel(), expected, atol=0.01)
    kept = "epoch-00000001.npz"  # which a run from scratch would have written again
    assert (copy / kept).stat().st_mtime == (folder / "table_checkpoints" / kept).stat().st_mtime


def test_a_table_fit_leaves_an_older_vaes_checkpoints_alone(tmp_path):
    copy = shutil.copytree(VERSIONS[2] / "checkpoints", tmp_path / "copy")
    with pytest.raises(ValueError, match="other data"):
        own.fit_table(copy)
    assert len(list(copy.iterdir())) == 2


def test_a_table_model_of_format_3_keeps_its_subject_when_saved_again(tmp_path):
    TableModel.load(people.FOLDER / "visits.kvae").save(tmp_path / "again.kvae")
    model = TableModel.load(tmp_path / "again.kvae")
    found = people.results(model)
    for name, expected in json.loads((people.FOLDER / "visits.json").read_text()).items():
        assert found[name] == pytest.approx(expected, abs=1e-3), name
    assert model.summary()["values"]["(subject)"] == "email"


@pytest.mark.parametrize("name", scorers.KINDS)
def test_a_table_model_of_format_2_keeps_its_score_when_saved_again(name, tmp_path):
    TableModel.load(scorers.FOLDER / f"{name}.kvae").save(tmp_path / "again.kvae")
    found = scorers.results(TableModel.load(tmp_path / "again.kvae"))
    assert_allclose(found, np.load(scorers.FOLDER / f"{name}.npy"), rtol=1e-4, atol=1e-3)


@each_version
def test_a_table_model(folder):
    found = uses.of_table(TableModel.load(folder / "table.kvae"))
    for name, expected in json.loads((folder / "table.json").read_text()).items():
        assert found[name] == pytest.approx(expected, abs=1e-3), name


@pytest.mark.parametrize("folder", VERSIONS[1:], ids=lambda folder: folder.name)
def test_a_series_model_and_a_ladders_score(folder):
    model, expected = SeriesModel.load(folder / "series.kvae"), np.load(folder / "series.npz")
    assert_matches(uses.of_series(model), expected)
    model, expected = kvae.load(folder / "ladder.keras"), np.load(folder / "ladder.npz")
    assert_allclose(model.anomaly_score(expected["x"]), expected["anomaly_score"], rtol=0.01)


@pytest.mark.parametrize("folder", VERSIONS[2:], ids=lambda folder: folder.name)
def test_a_photo_model(folder):
    model, expected = PhotoModel.load(folder / "photos.kvae"), np.load(folder / "photos.npz")
    assert_matches(uses.of_photos(model, expected["x"]), expected)


@pytest.mark.parametrize("name", logs.LOGS)
def test_a_series_model_of_format_1_gives_what_it_gave_when_saved_again(name, tmp_path):
    SeriesModel.load(logs.FOLDER / f"{name}.kvae").save(tmp_path / "again.kvae")
    found = logs.results(SeriesModel.load(tmp_path / "again.kvae"), logs.LOGS[name][0])
    assert_matches(found, np.load(logs.FOLDER / f"{name}.npz"))


@pytest.mark.parametrize("name", LOADERS)
@pytest.mark.parametrize("share", [0, 0.5, 0.999])
def test_a_cut_off_file_is_named(name, share, tmp_path):
    whole = (VERSIONS[0] / name).read_bytes()
    (tmp_path / name).write_bytes(whole[: int(share * len(whole))])
    with pytest.raises(ValueError, match=f"{name}.*cut off"):
        LOADERS[name](tmp_path / name)


@pytest.mark.parametrize(
    ("name", "load"), [*LOADERS.items(), ("gaussian.keras", keras.saving.load_model)]
)
def test_a_newer_file_asks_for_an_upgrade(name, load, tmp_path):
    with zipfile.ZipFile(VERSIONS[0] / name) as old, zipfile.ZipFile(tmp_path / name, "w") as new:
        for entry in old.namelist():
            content = old.read(entry)
            if entry.endswith(".json"):
                content = content.replace(b'"format_version": 1', b'"format_version": 99')
            new.writestr(entry, content)
    with pytest.raises(ValueError, match=r"format 99.*Upgrade kvae"):
        load(tmp_path / name)
