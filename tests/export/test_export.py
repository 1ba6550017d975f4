"""The SavedModel."""

import json
import shutil

import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose

from tests.helpers import ROOT, run_python

ALONE = """
import json, sys
sys.modules.update(kvae=None, tensorflow_probability=None)
import tensorflow as tf
tf.random.set_seed(0)
tf.config.experimental.enable_op_determinism()
first = tf.saved_model.load(sys.argv[1]).sample(16)
loaded = tf.saved_model.load(sys.argv[1])
draws = [first, loaded.sample(16), loaded.sample(16), loaded.sample(16, seed=3)]
print(json.dumps([x.numpy().tolist() for x in draws]))
"""


@pytest.fixture(scope="module")
def folder(fitted, tmp_path_factory):
    folder = tmp_path_factory.mktemp("export")
    fitted.export(folder)
    return folder


@pytest.fixture(scope="module")
def loaded(folder):
    return tf.saved_model.load(str(folder))


def test_it_samples_with_tensorflow_alone(fitted, folder):
    one, two = (np.array(json.loads(run_python("-c", ALONE, folder))) for _ in range(2))
    assert one.shape == (4, 16, 4, 3)
    assert len(np.unique([*one[:3], *two[:3]], axis=0)) == 6
    assert_allclose([one[3], two[3]], [fitted.sample(16, seed=3)] * 2, rtol=1e-6)


def test_each_function_agrees_with_the_model(fitted, loaded, data):
    z = fitted.encode(data)
    assert_allclose(loaded.encode(data), z, atol=1e-5)
    assert_allclose(loaded.decode(z), fitted.decode(z), rtol=1e-6)
    assert_allclose(loaded.sample_mean(2500, 1), fitted.sample_mean(2500, 1), rtol=1e-6)
    assert_allclose(loaded.log_prob(data), fitted.log_prob(data), rtol=1e-5)
    assert_allclose(loaded.log_prob(data, 131, 4), fitted.log_prob(data, 131, 4), rtol=1e-5)
    assert loaded.sample(0).shape == (0, 4, 3)


def test_signatures_have_named_inputs_and_outputs(loaded, data):
    layout = {
        name: (sorted(signature.structured_input_signature[1]), *signature.structured_outputs)
        for name, signature in loaded.signatures.items()
    }
    assert layout == {
        "serving_default": (["n"], "x"),
        "sample": (["n"], "x"),
        "sample_seeded": (["n", "seed"], "x"),
        "sample_tempered": (["n", "seed", "temperature"], "x"),
        "sample_mean_tempered": (["n", "seed", "temperature"], "x"),
        "sample_mean": (["n"], "x"),
        "sample_mean_seeded": (["n", "seed"], "x"),
        "sample_exact": (["n", "seed"], "x"),
        "sample_mean_exact": (["n", "seed"], "x"),
        "encode": (["x"], "z"),
        "decode": (["z"], "x"),
        "anomaly_score": (["x"], "anomaly_score"),
        "log_prob": (["x"], "log_prob"),
        "log_prob_seeded": (["num_samples", "seed", "x"], "log_prob"),
    }
    served = loaded.signatures["sample_seeded"](n=tf.constant(3), seed=tf.constant(8))["x"]
    assert_allclose(served, loaded.sample(3, 8))


def test_it_refuses_bad_input(loaded, data):
    with pytest.raises(tf.errors.InvalidArgumentError, match="`n` must be from 0"):
        loaded.sample(-1)
    with pytest.raises(tf.errors.InvalidArgumentError, match="`x` must"):
        loaded.encode(data * np.inf)


def test_a_failed_export_leaves_the_earlier_one(fitted, folder, tmp_path, monkeypatch):
    def fail(root, path, signatures):
        shutil.copytree(folder / "variables", path)
        raise OSError("No space left on device")

    target = shutil.copytree(folder, tmp_path / "model")
    monkeypatch.setattr(tf.saved_model, "save", fail)
    with pytest.raises(OSError, match="No space"):
        fitted.export(target)
    assert tf.saved_model.load(str(target)).sample(2).shape == (2, 4, 3)
    assert list(tmp_path.iterdir()) == [target]


@pytest.mark.parametrize("beside_a_model", [False, True])
def test_other_files_are_never_replaced(fitted, folder, tmp_path, beside_a_model):
    if beside_a_model:
        shutil.copytree(folder, tmp_path, dirs_exist_ok=True)
    (tmp_path / "notes.txt").write_text("mine")
    for target in (tmp_path, tmp_path / "notes.txt"):
        with pytest.raises(FileExistsError, match="other than a SavedModel"):
            fitted.export(target)
    assert (tmp_path / "notes.txt").read_text() == "mine"


def test_the_pretrained_model_is_small_and_draws_strokes():
    folder = ROOT / "saved_models" / "mnist_pretrained"
    assert sum(path.stat().st_size for path in folder.rglob("*") if path.is_file()) < 6e6
    digits = tf.saved_model.load(str(folder)).sample(200, seed=0).numpy()
    assert digits.shape == (200, 28, 28)
    assert 0 <= digits.min() < digits.max() <= 1
    assert (digits > 0.8).mean() > 0.04  # grey blobs have next to no such pixels
