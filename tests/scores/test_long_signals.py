"""Values where training had none are scored, or refused."""

import numpy as np
import pytest
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter
from numpy.testing import assert_allclose

from tests.helpers import small_vae

STEPS = np.arange(44)[:, None]
PHASES = np.random.default_rng(0).uniform(0, 2 * np.pi, (256, 1, 1))
WAVES = np.sin(STEPS / 2 + PHASES + [0, 1]).astype("float32") + np.float32([0, 5000])
KNOWN = 16


def cut_to(length, x):
    return np.where(length > STEPS, x, np.nan)


def stuck_at(step, x):
    x = x.copy()
    x[:, step, 0] = 3
    return x


@pytest.fixture(scope="module")
def model():
    model = small_vae(3, condition="label")
    with pytest.warns(UserWarning, match="NaN in every row"):
        model.fit(cut_to(KNOWN, WAVES), np.arange(256) % 2, epochs=40, verbose=0)
    return model


@pytest.mark.parametrize(("length", "step"), [(44, 20), (44, 43), (18, 17), (44, 3)])
def test_a_fault_is_found_and_placed_wherever_it_lies(model, length, step):
    sound = cut_to(length, WAVES[:20])
    faulty = stuck_at(step, sound)
    usual = model.anomaly_score(cut_to(KNOWN, WAVES), condition=0)
    assert np.median(model.anomaly_score(sound, condition=0)) < usual.max()
    assert model.anomaly_score(faulty, condition=0).min() > usual.max()
    where = model.explain(faulty, condition=0)
    assert abs(where[..., 0].argmax(1) - step).max() <= 2
    assert not where[:, length:].any()


def test_the_exports_score_the_tail_too(model, tmp_path):
    x = np.concatenate([stuck_at(40, WAVES[:2]), cut_to(20, WAVES[:2]), cut_to(9, WAVES[:1])])
    x[0, 42, 1] = np.inf
    y = np.int32([0, 1, 1, 0, 1])
    expected = model.anomaly_score(x, condition=y)
    assert expected[0] > 1e10
    model.export(tmp_path / "saved")
    saved = tf.saved_model.load(str(tmp_path / "saved"))
    assert_allclose(saved.anomaly_score(x, y), expected, rtol=1e-3)
    model.export(tmp_path / "m.tflite", format="litert")
    score = Interpreter(str(tmp_path / "m.tflite")).get_signature_runner("anomaly_score")
    assert_allclose(score(x=x, condition=y)["anomaly_score"], expected, rtol=1e-3)


@pytest.mark.parametrize("x", [WAVES[..., 0], WAVES], ids=["vectors", "signals"])
def test_any_other_value_that_training_never_had_is_refused(x):
    known = x.copy()
    known[:, 5] = np.nan
    model = small_vae(eager=True)
    with pytest.warns(UserWarning, match="NaN in every row"):
        model.adapt(known)
    assert model.anomaly_score(known[:3]).max() < 1e10
    for method in model.anomaly_score, model.explain:
        with pytest.raises(ValueError, match=r"had none in training.*position \(5,"):
            method(x[:3])
