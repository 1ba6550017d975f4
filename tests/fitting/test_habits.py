"""What people do with any Keras model either works on a VAE or is refused."""

import keras
import keras_tuner
import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose
from scipy import stats

import kvae
from tests.helpers import LinearGaussian, assert_same_weights, small_vae
from tests.penalties.outside import Spy

RANDOM = np.random.default_rng(0)
CLEAN = (RANDOM.normal(size=(600, 2)) @ RANDOM.normal(size=(2, 12))).astype("float32")
NOISY = CLEAN + RANDOM.normal(size=CLEAN.shape).astype("float32")


@pytest.mark.parametrize("name", ["compute_loss", "call", "make_train_function"])
def test_an_override_that_would_never_run_is_refused(name):
    subclass = type("Mine", (kvae.VAE,), {name: lambda self, *args, **kwargs: 0.0})
    with pytest.raises(NotImplementedError, match=f"Mine overrides `{name}`"):
        subclass(2).fit(CLEAN, verbose=0)


def test_an_override_of_compute_metrics_is_called():
    class Mine(kvae.VAE):
        def compute_metrics(self, x, y, y_pred, sample_weight=None):
            logs = super().compute_metrics(x, y, y_pred, sample_weight)
            return logs | {"worst": tf.reduce_max(tf.abs(y - y_pred))}

    model = Mine(2, seed=0)
    model.adapt(CLEAN[:8])
    worst = model.evaluate(CLEAN[:8], verbose=0, return_dict=True)["worst"]
    assert_allclose(worst, np.abs(CLEAN[:8] - model.reconstruct(CLEAN[:8])).max(), rtol=1e-5)


def test_a_denoiser_encodes_x_and_scores_y():
    linear = LinearGaussian(objective=kvae.objectives.ELBO(20_000))
    clean = linear.x + 0.5
    at_mean = stats.norm(linear.q_mean @ linear.w + linear.b, linear.noise).logpdf(clean).sum(-1)
    spread = 0.5 * (linear.q_scale**2 @ linear.w**2 / linear.noise**2).sum()
    logs = linear.model.evaluate(linear.x, clean, verbose=0, return_dict=True)
    assert_allclose(logs["kl"], linear.kl().mean(), rtol=1e-4)
    assert_allclose(logs["reconstruction"], at_mean.mean() - spread, atol=0.05)


def test_fit_on_noisy_and_clean_learns_the_clean_data():
    shifted = NOISY + 1  # which a model of the noisy data would give back
    model = kvae.VAE(4, seed=0)
    model.compile(metrics=["mse"])
    model.fit(shifted[:500], CLEAN[:500], epochs=15, verbose=0)
    error = np.square(model.reconstruct(shifted[500:]) - CLEAN[500:]).mean()
    logs = model.evaluate(shifted[500:], CLEAN[500:], verbose=0, return_dict=True)
    assert error < 0.3
    assert_allclose(logs["mse"], error, rtol=1e-4)
    assert abs(model.sample(2000, seed=0).mean()) < 0.15


def test_pairs_train_alike_in_any_container():
    def train(*data, **options):
        model = small_vae(eager=True)
        model.fit(*data, shuffle=False, verbose=0, **options)
        return model

    noisy = NOISY[:32]
    clean = CLEAN[:32]
    names = list("abcdefghijkl")
    frames = pd.DataFrame(noisy, columns=names), pd.DataFrame(clean, columns=names)[names[::-1]]
    expected = train(noisy, clean, batch_size=16)
    assert_same_weights(expected, train(*frames, batch_size=16))
    dataset = tf.data.Dataset.from_tensor_slices((noisy, clean)).batch(16)
    assert_same_weights(expected, train(dataset), 1e-5)


def test_the_clean_version_may_be_flattened():
    noisy = NOISY[:32].reshape(32, 4, 3)
    shaped = small_vae(eager=True)
    shaped.fit(noisy, CLEAN[:32].reshape(32, 4, 3), verbose=0)
    flattened = small_vae(eager=True)
    flattened.fit(noisy, CLEAN[:32], verbose=0)
    assert_same_weights(shaped, flattened)


def test_x_as_its_own_target_changes_nothing():
    alone = small_vae(eager=True)
    alone.fit(CLEAN[:32], verbose=0)
    paired = small_vae(eager=True)
    paired.fit(CLEAN[:32], CLEAN[:32], verbose=0)
    assert_same_weights(alone, paired)


def test_labels_beside_x_change_nothing():
    alone = small_vae(eager=True)
    alone.fit(CLEAN[:32], verbose=0)
    labelled = small_vae(eager=True)
    labelled.fit(CLEAN[:32], np.arange(32) % 3, verbose=0)
    assert_same_weights(alone, labelled)


def test_one_hot_labels_of_the_shape_of_x_are_refused():
    with pytest.raises(ValueError, match="looks like one-hot labels"):
        small_vae(eager=True).fit(CLEAN, np.eye(12)[np.arange(600) % 12], verbose=0)


def test_pictures_of_another_size_are_refused_unless_a_penalty_may_read_them():
    small = RANDOM.random((8, 16, 16))
    large = RANDOM.random((8, 32, 32))
    with pytest.raises(ValueError, match=r"\(16, 16\) in x, and \(32, 32\) in y"):
        small_vae(eager=True).fit(small, large, verbose=0)
    small_vae(eager=True, penalties=[Spy()]).fit(small, large, verbose=0)
    assert Spy.step.y.shape == (8, 32, 32)


@pytest.mark.parametrize(
    "objective", ["val_loss", keras_tuner.Objective("val_elbo", "max")], ids=["loss", "elbo"]
)
def test_keras_tuner_finds_the_better_model_and_gives_it_back(objective, tmp_path):
    def build(choices):
        return small_vae(optimizer=keras.optimizers.Adam(choices.Choice("rate", [1e-6, 0.03])))

    tuner = keras_tuner.GridSearch(build, objective, directory=tmp_path)
    tuner.search(CLEAN[:500], epochs=2, validation_data=CLEAN[500:], verbose=0)
    assert tuner.get_best_hyperparameters()[0]["rate"] == 0.03
    best = tuner.get_best_models()[0]
    score = abs(tuner.oracle.get_best_trials()[0].score)
    assert_allclose(-best.elbo(CLEAN[500:], 64).mean(), score, rtol=0.05)
