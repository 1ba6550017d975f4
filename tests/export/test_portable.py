"""Exports that run without TensorFlow."""

import sys

import keras
import numpy as np
import pytest
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter
from numpy.testing import assert_allclose
from scipy import stats

from kvae.export import portable
from tests.helpers import COMBINATIONS, photographs, run_python, small_ladder, small_vae

CONVERTIBLE = [name for name in COMBINATIONS if name not in ("counts", "size_factor", "columns")]


def shaken(model, *data):
    model.compile(run_eagerly=True)
    model.fit(*data, batch_size=len(data[0]), verbose=0)
    random = np.random.default_rng(0)
    for weight in model.trainable_weights:
        weight.assign_add(0.1 * random.normal(size=weight.shape))
    return model


def assert_agrees(run, model, x, **y):
    x, given = x.astype("float32"), {name: np.asarray(own, "int32") for name, own in y.items()}
    z = model.encode(x, **y)
    assert_allclose(run("encode", x=x, **given), z, atol=1e-3)
    assert_allclose(run("decode", z=z, **given), model.decode(z, **y), atol=1e-3, rtol=1e-4)
    assert_allclose(run("anomaly_score", x=x, **given), model.anomaly_score(x, **y), rtol=1e-3)


def assert_finds_overloads(run, x, **y):
    x = x.astype("float32")
    sound = run("anomaly_score", x=x, **y)
    x.reshape(len(x), -1)[:5, 3] = 1e6, 1e20, 9.9e37, np.inf, -np.inf
    found = run("anomaly_score", x=x, **y)
    assert np.isfinite(found).all()
    assert found[:5].min() > 1e10
    assert_allclose(found[5:], sound[5:], rtol=1e-5)


def litert(path):
    interpreter = Interpreter(str(path))
    return lambda name, **inputs: next(
        iter(interpreter.get_signature_runner(name)(**inputs).values())
    )


@pytest.mark.parametrize("name", CONVERTIBLE)
def test_each_part_converts_and_draws_as_the_model_does(name, tmp_path):
    parts, x = COMBINATIONS[name]()
    model = shaken(small_vae(3, **parts), x)
    if name == "tokens":
        model.fit_prior(x, verbose=False)
    model.export(tmp_path / "m.tflite", format="litert")
    run = litert(tmp_path / "m.tflite")
    assert_agrees(run, model, x)
    assert_finds_overloads(run, x)
    noise = np.random.default_rng(0).random((4000, 2 * model.latent_dim + 2 * 20 + 1), "float32")
    found, expected = (
        own.reshape(4000, -1) for own in (run("sample", noise=noise), model.sample(4000, 0))
    )
    assert stats.ks_2samp(found, expected).statistic.max() < 0.05


def test_a_conditional_ladder_converts(tmp_path):
    x, y = photographs(6), np.arange(6) % 3
    model = shaken(small_ladder(likelihood="pixels", condition="label"), x, y)
    model.export(tmp_path / "m.tflite", format="litert")
    assert_agrees(litert(tmp_path / "m.tflite"), model, x, condition=y)
    assert_finds_overloads(litert(tmp_path / "m.tflite"), x, condition=y.astype("int32"))


def test_the_file_runs_where_tensorflow_cannot_be_imported(fitted, data, tmp_path):
    fitted.export(tmp_path / "m.tflite", format="litert")
    np.save(tmp_path / "x.npy", data)
    code = """
import sys
sys.modules["tensorflow"] = sys.modules["keras"] = None
import numpy as np
from ai_edge_litert.interpreter import Interpreter
score = Interpreter("m.tflite").get_signature_runner("anomaly_score")
np.save("scores.npy", score(x=np.load("x.npy"))["anomaly_score"])
"""
    run_python("-c", code, cwd=tmp_path)
    assert_allclose(np.load(tmp_path / "scores.npy"), fitted.anomaly_score(data), rtol=1e-3)


class Bessel(keras.Layer):
    def call(self, x):
        return tf.math.bessel_i0e(x)


def test_what_cannot_be_converted_is_refused_by_name_and_nothing_is_written(data, tmp_path):
    (tmp_path / "m.tflite").write_text("earlier")
    parts, counts = COMBINATIONS["counts"]()
    cases = {"NegativeBinomial": (parts, counts), "BesselI0e": ({"encoder_body": Bessel()}, data)}
    cases["mixed_bfloat16"] = {"decoder_body": "mlp", "dtype": "mixed_bfloat16"}, data
    for name, (parts, x) in cases.items():
        model = small_vae(**parts)
        model.adapt(x)
        with pytest.raises(ValueError, match=f"LiteRT cannot run this model.*{name}"):
            model.export(tmp_path / "m.tflite", format="litert")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]


def test_a_wrong_conversion_is_caught(fitted):
    own = portable.functions(fitted._supervised, fitted.latents)

    def run(name, inputs):
        return own[name].run(*inputs.values()).numpy() * (1.01 if name == "decode" else 1)

    with pytest.raises(ValueError, match="converted `decode` differs"):
        portable.check(fitted._inference, own, run)


def test_a_missing_extra_and_an_unknown_format_are_named(fitted, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "ai_edge_litert.interpreter", None)
    with pytest.raises(ImportError, match=r"\.\[litert\]"):
        fitted.export(tmp_path / "m.tflite", format="litert")
    with pytest.raises(ValueError, match="must be 'saved_model', 'litert' or 'diffusers'"):
        fitted.export(tmp_path / "m", format="onnx")
