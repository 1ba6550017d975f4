"""A score from outside the package is the model's own, in its file and its export too."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose

import kvae
from tests.helpers import small_vae

X = np.random.default_rng(0).normal(size=(40, 5)).astype("float32")


@keras.saving.register_keras_serializable("tests")
class Error(kvae.scores.Score):
    def __init__(self, power):
        self.power = power

    def explain(self, model, x, y):
        return tf.abs(x - model.reconstruct(x, y)) ** self.power

    def anomaly_score(self, model, x, y):
        return tf.reduce_sum(self.explain(model, x, y), 1)


@pytest.fixture(scope="module")
def model():
    model = small_vae(score=Error(3))
    model.fit(X, verbose=0)
    return model


def test_it_scores_and_explains_everywhere(model, tmp_path):
    expected = np.abs(X - model.reconstruct(X)) ** 3
    model.save(tmp_path / "m.keras")
    loaded = kvae.load(tmp_path / "m.keras")
    loaded.export(tmp_path / "served")
    for each in model, loaded, tf.saved_model.load(str(tmp_path / "served")):
        assert_allclose(each.anomaly_score(X), expected.sum(1), rtol=1e-4)
    assert_allclose(loaded.explain(X), expected, rtol=1e-3, atol=1e-6)


def test_an_overload_still_gets_a_huge_finite_score(model):
    x = X[:1].copy()
    x[0, 0] = np.inf
    assert 1e6 < model.anomaly_score(x)[0] < np.inf


def test_the_threshold_is_the_conformal_rank(model):
    scores = np.sort(model.anomaly_score(X[:39]))
    assert model.threshold(0.1, X[:39]) == scores[35]  # the 36th, since 0.9 (39 + 1) = 36


def test_a_score_without_a_map_says_so():
    class Norm(kvae.scores.Score):
        def anomaly_score(self, model, x, y):
            return tf.norm(model.encode(x, y), axis=1)

    model = small_vae(score=Norm())
    model.adapt(X)
    assert_allclose(model.anomaly_score(X), np.linalg.norm(model.encode(X), axis=1), rtol=1e-5)
    with pytest.raises(NotImplementedError, match="Norm does not define `explain`"):
        model.explain(X)
