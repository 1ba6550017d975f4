"""No value, however large, makes a score look normal."""

import numpy as np
import pytest
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter
from numpy.testing import assert_allclose, assert_array_equal

from tests.helpers import COMBINATIONS, LinearGaussian, photographs, small_ladder, small_vae

READINGS = [1e20, 9.9e37, 1e300, np.inf, -np.inf]
COUNT = len(READINGS)
HUGE = 1e10

# Most rows here are overloaded, which also looks like a change of units.
pytestmark = pytest.mark.filterwarnings("ignore:This data runs from")


def overloaded(x):
    """`x` with one of the readings in each of its first rows."""
    x = x.astype("float64")
    x.reshape(len(x), -1)[:COUNT, 3] = READINGS
    return x


def fitted_model(name):
    if name == "ladder":
        model = small_ladder(eager=True)
        x = photographs(8)
    elif name == "float64":
        model = small_vae(eager=True)
        x = 1e9 + np.random.default_rng(0).normal(size=(8, 5))
    elif name == "few labels":
        model = small_vae(eager=True, condition="label")
        x = np.random.default_rng(0).normal(size=(9, 5))
        model.fit(x, np.resize(["a", None, "b"], 9), verbose=0)
        return model, x
    else:
        parts, x = COMBINATIONS[name]()
        model = small_vae(3, eager=True, **parts)
    model.adapt(x)
    return model, x[:8]


@pytest.mark.parametrize("name", [*COMBINATIONS, "ladder", "float64", "few labels"])
def test_an_overload_scores_huge_and_leaves_other_rows_alone(name):
    model, x = fitted_model(name)
    scores = model.anomaly_score(overloaded(x))
    assert np.isfinite(scores).all()
    assert scores[:COUNT].min() > HUGE
    assert_array_equal(scores[COUNT:], model.anomaly_score(x)[COUNT:])

    maps = model.explain(overloaded(x)).reshape(len(x), -1)
    assert np.isfinite(maps).all()
    assert_array_equal(np.argwhere(maps > HUGE), [[row, 3] for row in range(COUNT)])

    elbo = model.elbo(overloaded(x))
    assert_array_equal(elbo, [*[-np.inf] * COUNT, *model.elbo(x)[COUNT:]])


def test_the_likelihood_stays_exact_until_it_underflows():
    exact = LinearGaussian()
    found = exact.model.log_prob(overloaded(exact.x))
    assert_array_equal(found[:COUNT], -np.inf)
    assert_allclose(found[COUNT:], exact.log_prob()[COUNT:], atol=0.1)
    far = exact.x + np.float32(1e5)
    assert (exact.model.log_prob(far) > -np.inf).all()


@pytest.mark.parametrize("likelihood", ["gaussian", "student_t"])
def test_a_spike_of_any_height_scores_above_every_sound_signal(likelihood):
    random = np.random.default_rng(0)
    x = np.sin(np.arange(32) / 4 + random.uniform(0, 6, (64, 1)))[..., None]
    model = small_vae(3, likelihood=likelihood)
    model.fit(x, epochs=3, verbose=0)
    heights = np.outer([1, -1], 10 ** np.arange(1.5, 12, 0.5)).ravel()
    spiked = x[: len(heights)].copy()
    spiked[:, 20, 0] = heights
    assert model.anomaly_score(spiked).min() > model.anomaly_score(x).max()


def test_a_saved_model_scores_overloads_as_python_does(tmp_path):
    model, x = fitted_model("categorical")
    model.export(tmp_path)
    exported = tf.saved_model.load(str(tmp_path))
    readings = tf.cast(overloaded(x), tf.float32)
    assert_allclose(exported.anomaly_score(readings), model.anomaly_score(readings), rtol=1e-4)
    assert_allclose(exported.log_prob(readings, 4), model.log_prob(readings, 4), rtol=1e-4)
    with pytest.raises(tf.errors.InvalidArgumentError, match="whole numbers from 0 to 3"):
        exported.anomaly_score(x + 0.5)


def test_litert_cannot_refuse_an_unknown_class_so_it_scores_it_huge(tmp_path):
    model, x = fitted_model("categorical")
    x[0, 0, 0] = 7
    with pytest.raises(ValueError, match="whole numbers from 0 to 3"):
        model.anomaly_score(x)
    model.export(tmp_path / "m.tflite", format="litert")
    score = Interpreter(str(tmp_path / "m.tflite")).get_signature_runner("anomaly_score")
    assert_array_equal(score(x=x)["anomaly_score"] > HUGE, np.arange(len(x)) == 0)
