"""`kvae.load` opens every kind of model, and says what is wrong with anything else."""

import shutil
import zipfile

import keras
import pytest

import kvae
from kvae.photos import PhotoModel
from kvae.series import SeriesModel
from kvae.tables import TableModel
from tests.helpers import ROOT

FORMATS = ROOT / "tests/formats"
KINDS = {
    "gaussian.keras": kvae.VAE,
    "table.kvae": TableModel,
    "series.kvae": SeriesModel,
    "photos.kvae": PhotoModel,
}
RELEASED = [path for name in KINDS for path in sorted(FORMATS.glob(f"v*/{name}"))]


@pytest.mark.parametrize("path", RELEASED, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_a_released_file_opens_as_its_own_kind(path):
    assert type(kvae.load(path)) is KINDS[path.name]


def test_the_contents_decide_and_not_the_name(tmp_path):
    shutil.copy(FORMATS / "v4/series.kvae", tmp_path / "m.keras")
    assert type(kvae.load(str(tmp_path / "m.keras"))) is SeriesModel


def test_a_vae_opens_from_a_folder(tmp_path):
    with zipfile.ZipFile(FORMATS / "v4/gaussian.keras") as archive:
        archive.extractall(tmp_path)
    assert type(kvae.load(tmp_path)) is kvae.VAE


@pytest.mark.parametrize("name", KINDS)
def test_a_damaged_file_is_named(name, tmp_path):
    whole = (FORMATS / "v4" / name).read_bytes()
    middle = len(whole) // 2
    flipped = whole[:middle] + bytes([whole[middle] ^ 255]) + whole[middle + 1 :]
    for damaged in (b"", whole[:middle], flipped):
        (tmp_path / name).write_bytes(damaged)
        with pytest.raises(ValueError, match=f"{name} is not a kvae .*cut off or damaged"):
            kvae.load(tmp_path / name)


@pytest.mark.parametrize(
    ("path", "error", "message"),
    [
        (FORMATS / "v4/saved_model", ValueError, "Open it with tf.saved_model.load"),
        (FORMATS / "v1/checkpoints/epoch-00000001.npz", ValueError, "It is a checkpoint"),
        (FORMATS / "v4/series.npz", ValueError, "is not a kvae model"),
        (FORMATS / "missing.kvae", FileNotFoundError, "missing.kvae"),
    ],
)
def test_what_is_no_model_is_named(path, error, message):
    with pytest.raises(error, match=message):
        kvae.load(path)


def test_a_plain_keras_model_is_named(tmp_path):
    keras.Sequential([keras.Input((1,)), keras.layers.Dense(1)]).save(tmp_path / "plain.keras")
    with pytest.raises(ValueError, match="is a Keras model, but not a kvae model"):
        kvae.load(tmp_path / "plain.keras")
