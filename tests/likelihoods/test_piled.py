"""The Gaussian on data that piles up on one value, as the black of an image does."""

from unittest import mock

import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import kvae
from kvae.likelihoods import Columns, Gaussian
from tests.helpers import ROOT, small_vae

DIGITS = np.load(ROOT / "examples/data/mnist.npz")["x_train"][:3000]


def mixed(rows=200):
    """Columns that are smooth, piled at their least, at their most, at both, and in between."""
    z = np.random.default_rng(0).normal(size=(5, rows))
    columns = 1000 * z[0], z[1].clip(0), z[2].clip(None, 0), z[3] > 0, z[4] * (abs(z[4]) > 1)
    return np.column_stack(columns).astype("float32")


def reach(model):
    """The least and the greatest mean of each feature, far out in the latent space."""
    means = model.decode(1000 * np.random.default_rng(0).normal(size=(200, model.latent_dim)))
    return means.min(0), means.max(0)


def gradients(model, x, training):
    """The heads, and the gradient that each gets from the log-likelihood."""
    batch = model.encoder.batch(x)
    heads = model.decoder.params(np.random.default_rng(0).normal(size=(3, len(x), 2)))
    with tf.GradientTape() as tape, mock.patch.object(type(model.decoder), "params") as params:
        tape.watch(heads)
        params.return_value = heads
        value = model.decoder.log_likelihood(batch, None, None, training)
    return value, heads, tape.gradient(value, heads)


@pytest.mark.parametrize("sign", [1, -1])
def test_the_means_of_pixels_stay_in_their_range(sign):
    model = small_vae(eager=True)
    model.adapt(sign * DIGITS.astype("float32"))
    for found, end in zip(reach(model), sorted([0, sign * 255]), strict=True):
        assert np.median(found) == end
        assert np.mean(found == end) > 0.99


def test_other_features_are_bounded_only_at_an_end_with_a_pile():
    model = small_vae(eager=True)
    model.adapt(mixed())
    low, high = reach(model)
    assert_array_equal(low == 0, [False, True, False, True, False])
    assert_array_equal(high <= 1, [False, False, True, True, False])


@pytest.mark.parametrize("train", ["fit", "train_on_batch"])
def test_later_data_moves_the_bounds(train):
    model = small_vae(eager=True)
    model.fit(DIGITS[:200] // 2, verbose=0)
    x = np.concatenate([DIGITS[:200] // 2, DIGITS[:1], np.full((1, 28, 28), -999)])
    getattr(model, train)(x, sample_weight=np.arange(202) < 201)
    assert np.median(reach(model), (1, 2)).tolist() == [0, 255]


def test_the_density_is_that_of_the_decoders_distribution_and_training_logs_it():
    model, x = small_vae(eager=True), mixed()
    model.adapt(x)
    value, heads, _ = gradients(model, x, training=False)
    p = model.likelihood.distribution(heads)
    assert_allclose(value, stats.norm(p.mean(), p.stddev()).logpdf(x).sum(-1), rtol=1e-4)
    assert_array_equal(gradients(model, x, training=True)[0], value)
    logs = model.fit(x, verbose=0).history
    assert_allclose(logs["loss"], np.negative(logs["elbo"]), rtol=1e-6)


@pytest.mark.parametrize(("features", "inflation"), [(4, 1), (640, np.log(10))])
@pytest.mark.parametrize("in_columns", [False, True])
def test_piled_means_learn_under_one_scale(features, inflation, in_columns):
    random = np.random.default_rng(0)
    x = np.column_stack([random.normal(size=(99, 2)), random.random((99, features + 1)) < 0.5])
    x[:50, -1] = np.nan
    part = Gaussian()
    model = small_vae(likelihood=Columns([(part, features + 3)]) if in_columns else part)
    model.adapt(x)
    _, heads, found = gradients(model, x[:7], training=True)
    exact = gradients(model, x[:7], training=False)[2]
    loc, scale = heads
    p, unit = part.features({"loc": heads[loc], "scale": heads[scale]}), part.unit.numpy()
    variance = (p.variance() / unit**2).numpy()[..., 2:-1]
    shared = inflation * variance.mean(-1, keepdims=True)
    error = ((x[:7] - p.mean()) / unit)[..., 2:-1]
    assert_allclose(found[loc][..., 2:-1], error / shared, rtol=1e-3, atol=1e-4)
    assert_allclose(found[scale][..., 2:-1], exact[scale][..., 2:-1] * variance / shared, rtol=1e-3)
    for head in heads:  # the smooth features' is the ELBO's own, and the missing one has none
        assert_array_equal(
            found[head].numpy()[..., [0, 1, -1]], exact[head].numpy()[..., [0, 1, -1]]
        )


def test_a_floor_by_hand_gives_the_textbook_gaussian():
    model, x = small_vae(likelihood=Gaussian(min_scale=0.1)), mixed()
    model.adapt(x)
    assert (reach(model)[0] < -1).all()
    found, exact = (gradients(model, x, training)[2] for training in (True, False))
    assert_array_equal(found["loc"], exact["loc"])


def test_one_fit_learns_the_means_and_the_scales_of_digits():
    x = DIGITS / 255
    model = kvae.VAE(16, seed=0)
    model.fit(x[:2500], epochs=4, verbose=0)
    p = model.decoder(model.encode(x[2500:]))
    error = x[2500:].reshape(500, -1) - p.mean().numpy()
    assert np.square(error).mean() < 0.4 * x.var(0).mean()
    assert np.median(p.stddev()) < 0.03  # the background, which is most of an image, is clean
    assert 0.55 < np.mean(abs(error) < p.stddev(), where=p.mean().numpy() > 0.2) < 0.8
