"""Bad input gets an error that names the cause, and nothing is lost."""

import keras
import numpy as np
import pytest
import tensorflow as tf

import kvae
from tests.helpers import assert_same_weights, small_vae

X = np.random.default_rng(0).normal(size=(40, 4, 3)).astype("float32")
SLICES = tf.data.Dataset.from_tensor_slices


def spoiled(value):
    x = X.copy()
    x[37, 2, 1] = value
    return x


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"x": X[:0]}, "empty"),
        ({"x": SLICES(X).batch(8).take(0)}, "empty"),
        ({"x": X[:, 0, 0]}, r"shape \(40,\)"),
        ({"x": SLICES(X).shuffle(9)}, "not batched"),
        ({"x": SLICES(X[:, 0])}, "not batched"),
        ({"x": SLICES(X).batch(8).repeat()}, "steps_per_epoch"),
        ({"x": spoiled(np.inf)}, r"inf at position \(2, 1\)"),
        ({"x": X * np.nan}, "every row is missing"),
        ({"x": SLICES(spoiled(-np.inf)).batch(8)}, "-inf"),
        ({"x": X.astype(str)}, "real numbers"),
        ({"x": (row for row in X)}, "from_generator"),
        ({"x": X, "y": np.arange(3)}, "same number of rows"),
        ({"x": X, "sample_weight": -np.ones(40)}, "zero or more"),
        ({"x": X, "sample_weight": np.zeros(40)}, "weight of zero"),
        ({"x": X, "validation_split": 1.0}, "one side empty"),
        ({"x": X, "batch_size": 0}, "batch_size"),
    ],
)
def test_bad_training_data_leaves_the_model_unbuilt(arguments, message):
    model = small_vae()
    with pytest.raises((ValueError, TypeError), match=message):
        model.fit(**arguments, verbose=0)
    assert not model.built


@pytest.mark.parametrize("method", ["fit", "evaluate", "predict", "encode", "elbo", "log_prob"])
def test_a_fitted_model_refuses_other_shapes_and_infinities(fitted, method):
    with pytest.raises(ValueError, match=r"shape \(4, 3\).*3, 4\)"):
        getattr(fitted, method)(X.reshape(40, 3, 4))
    with pytest.raises(ValueError, match=r"x\[None\]"):
        getattr(fitted, method)(X[0])
    if method in ("elbo", "log_prob"):
        assert getattr(fitted, method)(spoiled(np.inf)).min() == -np.inf
    else:
        with pytest.raises(ValueError, match="inf"):
            getattr(fitted, method)(spoiled(np.inf))


def test_values_outside_the_support():
    with pytest.raises(ValueError, match=r"only 0 and 1.*0\.5.*binarize=True"):
        small_vae(likelihood="bernoulli").fit(np.full((9, 3), 0.5))
    with pytest.raises(ValueError, match=r"from 0 to 1.*255"):
        small_vae(likelihood=kvae.likelihoods.Bernoulli(True)).fit(np.full((9, 3), 255))


@pytest.mark.parametrize("n", [-1, 2.5, 10**12])
def test_a_bad_number_of_samples(fitted, n):
    with pytest.raises((ValueError, TypeError), match=f"n={n}"):
        fitted.sample(n)


def test_use_before_fitting(tmp_path):
    model = kvae.VAE(2)
    calls = [lambda: model.sample(1), lambda: model.export(tmp_path), lambda: model.encoder(X)]
    for call in calls:
        with pytest.raises(RuntimeError, match="fit"):
            call()


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: kvae.VAE(0), "latent_dim=0"),
        (lambda: kvae.VAE(likelihood="gauss"), "'gaussian'.*'gauss'"),
        (lambda: kvae.VAE().compile(loss="mse"), "objective"),
        (lambda: kvae.VAE().compile(loss_weights=[2.0]), "Leave out `loss_weights`"),
        (lambda: kvae.VAE().train_on_batch([[1.0]], class_weight={0: 2}), "sample_weight"),
        (lambda: kvae.likelihoods.Gaussian(min_scale=0), "min_scale=0"),
        (lambda: kvae.objectives.ELBO(kl="sampled"), "monte_carlo"),
        (
            lambda: kvae.VAE(
                decoder_body=keras.Sequential([keras.Input((5,)), keras.layers.Dense(3)])
            ).fit(X),
            r"decoder's body must take .*\(None, 16\)",
        ),
    ],
)
def test_bad_arguments(build, message):
    with pytest.raises(ValueError, match=message):
        build()


def test_a_loss_that_stops_being_finite_is_an_error_and_is_undone():
    model, untouched = small_vae(optimizer=keras.optimizers.SGD(1e20)), small_vae()
    untouched.adapt(X)
    with pytest.raises(FloatingPointError, match="learning rate"):
        model.fit(X, batch_size=8, epochs=3, verbose=0)
    assert_same_weights(model, untouched)


def test_a_warning_points_at_the_users_line():
    channels_first = np.random.default_rng(0).random((4, 3, 16, 16))
    for method in "adapt", "fit":
        with pytest.warns(UserWarning, match="channels first") as caught:
            getattr(small_vae(eager=True), method)(channels_first)
        assert caught[0].filename == __file__
