"""Tokens, against sums over all of them."""

import itertools

import keras
import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special

import kvae
from kvae.base.codebook import Codebook
from kvae.latents import Tokens
from tests.export.test_portable import assert_agrees, litert

RANDOM = np.random.default_rng(0)
Y = np.arange(300) % 2
X = RANDOM.normal(size=(300, 1, 1)) * np.linspace(-1, 1, 7) + 2 * Y[:, None, None]
X = (X + RANDOM.normal(0, 0.3, (300, 8, 7))).astype("float32")
EVERY = np.array(list(itertools.product(range(6), repeat=4))).reshape(-1, 2, 2)


@pytest.fixture(scope="module")
def model():
    """It has 2 x 2 tokens of 6 kinds."""
    model = kvae.VAE(latents=Tokens((3, 2)), condition="label", seed=0)
    model.fit(X, Y, epochs=5, verbose=0)
    model.fit_prior(X, Y, verbose=False)
    return model


def log_prior(model, y):
    z = model.encoder.codebook.latents(EVERY)
    return model.prior_distribution(condition=y).log_prob(z).numpy()


@pytest.mark.parametrize("levels", [(2,), (5, 4), (8, 3, 6)])
def test_each_token_is_reached_and_stands_for_one_point(levels):
    codebook = Codebook(levels, (3,))
    z = codebook.quantised(tf.constant(RANDOM.normal(size=(4000, 3 * len(levels))), tf.float32))
    tokens = codebook.tokens(z)
    assert_array_equal(np.unique(tokens), range(np.prod(levels)))
    assert_allclose(codebook.latents(tokens), z, atol=1e-6)


@pytest.mark.parametrize("y", [None, 0, 1])
def test_the_prior_sums_to_one(model, y):
    assert_allclose(special.logsumexp(log_prior(model, y)), 0, atol=1e-5)


def test_draws_follow_the_prior(model):
    drawn = model.encoder.codebook.tokens(model.prior_distribution(condition=1).sample(20_000, 0))
    shares = np.bincount(np.ravel_multi_index(drawn.numpy().T, [6] * 4), minlength=6**4) / 20_000
    assert_allclose(shares, np.exp(log_prior(model, 1)), atol=0.012)
    assert_allclose([model.sample(200, 0, condition=y).mean() for y in (0, 1)], [0, 2], atol=0.2)


def test_litert_draws_from_the_fitted_prior(model, tmp_path):
    model.export(tmp_path / "m.tflite", format="litert")
    noise, y = RANDOM.random((500, 2 * 8 + 2 * 56 + 1), "float32"), np.ones(500, "int32")
    run = litert(tmp_path / "m.tflite")
    assert_allclose(run("sample", noise=noise, condition=y).mean(), 2, atol=0.2)
    assert_agrees(run, model, X[:5], condition=Y[:5])


def test_the_elbo_is_one_term_of_the_exact_evidence(model):
    x, z = X[1:15:2], model.encoder.codebook.latents(EVERY)
    given_z = model.decoder(z, np.ones(len(z), "int32")).log_prob(x.reshape(7, 1, -1)).numpy()
    joint = given_z + log_prior(model, 1)
    own = np.ravel_multi_index(model.tokenize(x, condition=1).reshape(7, 4).T, [6] * 4)
    elbo = model.elbo(x, condition=1)
    assert_allclose(elbo, joint[range(7), own], rtol=1e-4)
    assert (elbo <= special.logsumexp(joint, 1) + 1e-3).all()
    assert_allclose(model.log_prob(x, 5, condition=1), elbo, rtol=1e-4)
    assert_allclose(model.anomaly_score(x, condition=1), -elbo, rtol=1e-4)
    logs = model.evaluate(x, Y[1:15:2], verbose=0, return_dict=True)
    assert_allclose(logs["elbo"], elbo.mean(), rtol=1e-4)
    assert_allclose(model.diagnose(x, 5, condition=1).rate, logs["kl"], rtol=1e-3)


def test_in_training_each_token_costs_the_log_of_their_number(model):
    assert_allclose(model.history.history["kl"], 4 * np.log(6), rtol=1e-5)


def test_tokens_there_and_back_in_python_a_file_and_the_saved_model(model, tmp_path):
    tokens, x, y = model.tokenize(X[:5], condition=Y[:5]), X[:5], Y[:5].astype("int32")
    assert (tokens.shape, tokens.dtype) == ((5, 2, 2), "int32")
    model.save(tmp_path / "m.keras")
    loaded = kvae.load(tmp_path / "m.keras")
    assert_array_equal(loaded.sample(5, 0, condition=0), model.sample(5, 0, condition=0))
    loaded.export(tmp_path / "m")
    exported, expected = tf.saved_model.load(str(tmp_path / "m")), model.reconstruct(x, condition=y)
    assert_array_equal(exported.tokenize(x, y), tokens)
    assert_allclose(exported.detokenize(tokens, y), expected, atol=1e-5)
    assert_allclose(model.detokenize(tokens.reshape(5, 4), condition=y), expected, atol=1e-5)
    with pytest.raises(tf.errors.InvalidArgumentError, match="Tokens run from 0 to 5"):
        exported.detokenize(tokens + 6, y)


@pytest.mark.parametrize(
    ("tokens", "error", "message"),
    [
        ([[0, 1, 2, 6]], ValueError, "from 0 to 5. Received: 6"),
        ([[0, 1, 2, -1]], ValueError, "from 0 to 5. Received: -1"),
        ([[0, 1, 2, 2**32]], ValueError, "from 0 to 5"),
        ([[0, 1, 2, 0.5]], TypeError, "integers"),
        ([0, 1, 2, 3], ValueError, r"shape \(2, 2\)"),
    ],
)
def test_wrong_tokens_are_named(model, tokens, error, message):
    with pytest.raises(error, match=message):
        model.detokenize(tokens, condition=0)


def test_too_many_tokens_are_refused():
    with pytest.raises(ValueError, match="4,096 tokens"):
        kvae.VAE(5000, latents="tokens").adapt(X[:, 0])


def test_a_diagnosis_asks_for_the_prior_until_there_is_one(model):
    fresh = kvae.VAE(3, latents="tokens", seed=0)
    fresh.adapt(X[:, 0])
    assert "fit_prior" in str(fresh.diagnose(X[:9, 0], 2))
    assert "fit_prior" not in str(model.diagnose(X[:9], 2, condition=Y[:9]))


def test_what_needs_the_other_kind_of_latents_says_so(model, fitted, data):
    with pytest.raises(ValueError, match="latents='tokens'"):
        fitted.tokenize(data)
    with pytest.raises(ValueError, match="continuous latents"):
        kvae.evaluation.annealed_log_prob(model, X[:2], condition=0)


@pytest.mark.parametrize(
    ("parts", "x", "grid"),
    [
        ({}, X[:, 0], (3,)),
        ({}, X.reshape(-1, 28, 2), (3,)),
        ({"likelihood": "categorical"}, (X > 1).astype("uint8"), (2, 2)),
        ({"likelihood": "pixels"}, np.stack([X > 1] * 3, -1).astype("uint8"), (2, 2)),
        ({"encoder_body": "conv", "decoder_body": "conv"}, X, (3,)),
        ({"encoder_body": keras.layers.Conv1D(4, 2, 2)}, X, (4,)),
    ],
)
def test_other_data_and_bodies(parts, x, grid):
    model = kvae.VAE(3, latents="tokens", seed=0, **parts)
    model.compile(run_eagerly=True)
    model.train_on_batch(x[:9])
    tokens = model.tokenize(x[:9])
    assert tokens.shape == (9, *grid)
    assert_allclose(model.detokenize(tokens), model.reconstruct(x[:9]), atol=1e-5)
