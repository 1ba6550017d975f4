"""The defaults take data as it comes."""

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp
from numpy.testing import assert_allclose
from scipy import stats

import kvae
from kvae.base.summary import Summary
from tests.helpers import assert_same_weights, small_vae


def summary_of(*batches):
    summary = Summary(batches[0].shape[1:])
    for x in batches:
        summary.add(x)
    return summary.finish()


@pytest.mark.parametrize(("offset", "scale"), [(-500, 1e3), (1e9, 1e-2), (0, 1e-20), (0, 1e30)])
def test_offset_and_scale_change_only_the_units(offset, scale):
    x = np.random.default_rng(0).normal(size=(64, 5))
    plain, moved = small_vae(eager=True), small_vae(eager=True)
    plain.fit(x, verbose=0)
    moved.fit(offset + scale * x, verbose=0)
    assert_allclose(moved.elbo(offset + scale * x) + 5 * np.log(scale), plain.elbo(x), atol=2e-3)
    assert_allclose((moved.sample(9, 0) - offset) / scale, plain.sample(9, 0), atol=1e-3)


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int64", "float16", ">f4"])
def test_any_numeric_dtype(dtype):
    x = np.random.default_rng(0).integers(2, size=(40, 2, 3, 2))
    first, second = small_vae(eager=True), small_vae(eager=True)
    first.fit(x.astype(dtype), verbose=0)
    second.fit(x.astype("float32"), verbose=0)
    assert_allclose(first.elbo(x.astype(dtype)), second.elbo(x), rtol=1e-6)


@given(
    hnp.arrays(
        "float64",
        hnp.array_shapes(min_dims=2, max_dims=3),
        elements=st.floats(-1e12, 1e12, width=64).map(lambda v: round(v, 9)),
    )
)
def test_any_data_standardises_to_modest_numbers(x):
    summary = summary_of(x)
    assert (summary.unit > 0).all()
    assert np.abs((x.reshape(len(x), -1) - summary.mean) / summary.unit).max() <= 200


def test_the_summary_does_not_depend_on_batching():
    x = np.random.default_rng(0).normal(size=(50_000, 3))
    whole, parts = summary_of(x), summary_of(*np.split(x, 50))
    assert len(parts.sample) == 10_000
    assert_allclose(parts.sample, whole.sample)
    assert_allclose(parts.high, x.max(0))


def test_a_floor_by_hand_is_in_the_units_of_the_data(data):
    model = small_vae(likelihood=kvae.likelihoods.Gaussian(min_scale=7.0))
    model.adapt(data)
    model.decoder.heads[1].bias.assign(np.full(12, -50.0))
    assert_allclose(model.decoder(np.zeros((1, 2))).stddev(), 7.0, rtol=1e-5)


def test_the_defaults_come_near_the_truth_on_smooth_data_with_a_constant():
    random = np.random.default_rng(0)
    w = random.normal(size=(2, 8))
    x = random.normal(size=(5000, 2)) @ w + 0.05 * random.normal(size=(5000, 8))
    truth = stats.multivariate_normal(cov=w.T @ w + 0.05**2 * np.eye(8)).logpdf(x[4000:]).mean()
    x = np.column_stack([x, np.full(5000, 7.0)])
    model = kvae.VAE(2, seed=0)
    model.fit(x[:4000], epochs=20, verbose=0)
    constant = model.decoder(model.encode(x[4000:]))
    assert_allclose(constant.mean()[:, -1], 7.0, atol=0.3)
    own = stats.norm(constant.mean()[:, -1], constant.stddev()[:, -1]).logpdf(7.0).mean()
    assert truth - 1.5 < model.log_prob(x[4000:], 100).mean() - own < truth + 0.2


@pytest.mark.parametrize(
    ("shape", "convolves"),
    [
        ((16, 20, 3), True),
        ((60, 70), True),
        ((28, 28, 1), False),
        ((8, 8, 3), False),
        ((99,), False),
    ],
)
def test_the_default_bodies_follow_the_data(shape, convolves, tmp_path):
    x = np.random.default_rng(0).random((4, *shape), "float32")
    model = kvae.VAE.from_config(kvae.VAE(seed=0).get_config())
    model.adapt(x)
    named = "conv" if convolves else "mlp"
    chosen = kvae.VAE(seed=0, encoder_body=named, decoder_body=named)
    chosen.adapt(x)
    assert_same_weights(model, chosen)
    model.save_weights(tmp_path / "m.weights.h5")
    chosen.load_weights(tmp_path / "m.weights.h5")


def test_the_channels_of_photographs_each_have_one_mean_and_unit():
    x = np.random.default_rng(0).random((50, 16, 16, 3), "float32") * [1, 2, 4]
    model = kvae.VAE()
    model.adapt(x)
    for found, expected in (model.likelihood.location, np.mean), (model.likelihood.unit, np.std):
        by_pixel = np.broadcast_to(expected(x, (0, 1, 2)), x.shape[1:])
        assert_allclose(found, by_pixel.ravel(), rtol=0.02)


def test_the_means_of_a_batch_of_photographs_learn_as_if_they_shared_one_scale():
    random = np.random.default_rng(0)
    x = random.random((5, 16, 16, 3), "float32")
    model = kvae.VAE()
    model.adapt(x)
    likelihood = model.likelihood
    params = {
        name: tf.Variable(random.normal(0, 0.5, (5, 768)), dtype="float32")
        for name in likelihood.heads()
    }
    with tf.GradientTape() as tape:
        features = likelihood.features(likelihood.for_training(params, None))
        log_prob = tf.reduce_sum(features.log_prob(x.reshape(5, -1)))
    error = (x.reshape(5, -1) - features.mean()) / likelihood.unit
    variance = np.square(features.stddev() / likelihood.unit).mean() * np.log(768 / 64)
    assert_allclose(tape.gradient(log_prob, params["loc"]), error / variance, rtol=1e-3, atol=1e-5)


def test_default_bodies_give_way_to_the_dense_ones_of_a_checkpoint(tmp_path):
    x = np.random.default_rng(0).random((4, 16, 16, 3), "float32")
    dense, default = kvae.VAE(seed=0, encoder_body="mlp", decoder_body="mlp"), kvae.VAE(seed=0)
    for model in dense, default:
        model.compile(run_eagerly=True)
        model.fit(x, verbose=0, checkpoint=tmp_path)
    assert_same_weights(dense, default)
