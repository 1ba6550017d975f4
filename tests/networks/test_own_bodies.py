"""Networks that were written for another VAE."""

import keras
import numpy as np
import pytest
from keras import layers
from numpy.testing import assert_allclose, assert_array_equal

import kvae
from tests.helpers import ROOT, small_vae

MNIST = np.load(ROOT / "examples/data/mnist.npz")
DIGITS = MNIST["x_train"][:4000, ::2, ::2] / np.float32(255)
X = np.random.default_rng(0).normal(size=(16, 6)).astype("float32")


def error_with(*last):
    keras.utils.set_random_seed(0)
    decoder = keras.Sequential([layers.Dense(128, "relu"), *last])
    model = kvae.VAE(8, encoder_body=kvae.networks.MLP(128, 1), decoder_body=decoder, seed=0)
    model.fit(DIGITS[:3500], epochs=3, verbose=0)
    return np.square(model.reconstruct(DIGITS[3500:]) - DIGITS[3500:]).mean()


@pytest.fixture(scope="module")
def error_of_features():
    return error_with()


@pytest.mark.parametrize("activation", ["sigmoid", None])
@pytest.mark.parametrize("shape", [(196,), (14, 14), (14, 14, 1)])
def test_a_decoder_that_ends_in_the_data_learns_as_well(shape, activation, error_of_features):
    error = error_with(layers.Dense(196, activation), layers.Reshape(shape))
    assert error < 1.1 * error_of_features


def test_any_ending_starts_at_the_mean_of_the_data():
    for activation in "sigmoid", "softmax", "softplus", "tanh":
        model = small_vae(decoder_body=keras.Sequential([layers.Dense(6, activation)]))
        model.adapt(X)
        assert_allclose(model.decode(np.zeros((1, 2)))[0], X.mean(0), atol=1e-5)


def moments(latents):
    inputs = keras.Input((6,))
    mean = layers.Dense(latents)(inputs)
    log_variance = layers.Dense(latents)(inputs)
    return keras.Model(inputs, [mean, log_variance, mean + log_variance])


def test_an_encoder_may_give_a_mean_a_log_variance_and_a_draw(tmp_path):
    body = moments(2)
    model = small_vae(eager=True, encoder_body=body)
    x = (X - X.mean(0)) / X.std(0)
    model.adapt(x)
    assert np.corrcoef(model.encode(x).ravel(), np.ravel(body(x)[0]))[0, 1] > 0.999
    assert np.median(model.encoder(x).stddev()) < 0.1
    model.fit(x, verbose=0)
    model.save(tmp_path / "m.keras")
    assert_array_equal(kvae.load(tmp_path / "m.keras").encode(x), model.encode(x))


def test_moments_of_another_size_are_refused():
    with pytest.raises(ValueError, match="Pass latent_dim=3"):
        small_vae(encoder_body=moments(3)).adapt(X)


@pytest.mark.parametrize("role", ["encoder", "decoder"])
def test_an_embedding_is_refused_every_time(role):
    body = keras.Sequential([layers.Embedding(4, 3), layers.Flatten()])
    model = small_vae(eager=True, likelihood="categorical", **{f"{role}_body": body})
    for _ in range(2):
        with pytest.raises(ValueError, match=f"{role}'s body takes whole numbers"):
            model.fit(np.arange(96).reshape(16, 6) % 4, verbose=0)


@pytest.mark.parametrize(
    "make",
    [lambda: layers.Rescaling(1 / 255), lambda: layers.Normalization(mean=120.0, variance=4e3)],
)
def test_a_scaling_for_raw_values_is_refused(make):
    body = keras.Sequential([make(), layers.Dense(4)])
    with pytest.raises(ValueError, match="expects raw values"):
        small_vae(encoder_body=body).adapt(X)


def test_the_remedy_for_a_pretrained_network_is_taken():
    inner = keras.Sequential([layers.Rescaling(1 / 255), layers.Dense(4)])
    body = keras.Sequential([layers.Rescaling(64, offset=128), inner])
    model = small_vae(encoder_body=body)
    model.adapt(X)
    assert model.encode(X).std(0).min() > 0
