"""Counts whose row sums are given."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import kvae
from kvae.likelihoods import Columns, NegativeBinomial
from tests.helpers import small_vae

RANDOM = np.random.default_rng(0)
X = RANDOM.poisson(RANDOM.uniform(5, 50, (200, 1)) * [1, 2, 0.1, 3, 0.5]).astype("float32")
BATCH = np.arange(200) % 2


@pytest.fixture(scope="module")
def model():
    model = small_vae(likelihood=NegativeBinomial(size_factor=True), condition="label")
    model.fit(X, BATCH, verbose=0)
    model.likelihood.log_shape.assign([1.0, 2, 3, 4, 5])
    return model


@pytest.mark.parametrize("seen", [slice(None), slice(1, 4)])
def test_the_likelihood_is_scipys_at_the_shares_times_the_sum(model, seen):
    x, z = np.full((7, 5), np.nan, "float32"), RANDOM.normal(size=(7, 2)).astype("float32")
    x[:, seen] = X[:7, seen]
    sums = model.likelihood.sums.numpy()
    shares = model.decode(z, condition=1)[:, seen] / sums.mean()
    share = shares.sum(1, keepdims=True)
    counts = (1 - share) * sums.mean() ** 2 / (sums.var() + sums.mean())
    mean = shares * (X[:7, seen].sum(1, keepdims=True) + counts) / (share + counts / sums.mean())
    r = model.decoder(z, np.ones(7, "int32")).distribution.total_count.numpy()[seen]
    expected = stats.nbinom.logpmf(X[:7, seen], r, r / (r + mean)).sum(1)
    joint = model._inference.infer(model.encoder.batch(x, np.ones(7, "int32")))
    assert_allclose(joint.log_likelihood(z[None])[0], expected, rtol=1e-5)


def test_the_encoder_sees_no_depth(model):
    x = np.where(RANDOM.random(X.shape) < 0.2, np.nan, X)
    assert_allclose(model.encode(7 * x, condition=0), model.encode(x, condition=0), atol=1e-5)


def test_decode_has_the_mean_depth_and_reconstruct_each_rows_own(model):
    decoded = model.decode(model.encode(X, condition=BATCH), condition=0)
    assert_allclose(decoded.sum(1), X.sum(1).mean(), rtol=0.01)
    assert_allclose(model.reconstruct(X, condition=BATCH).sum(1), X.sum(1), rtol=1e-5)


def test_samples_have_the_training_rows_depths(model):
    depths = model.sample(2000, 0, condition=0).sum(1)
    assert stats.ks_2samp(depths, X.sum(1)).statistic < 0.12


@pytest.mark.parametrize("draws", [None, 300])
def test_a_gap_is_filled_at_its_rows_depth(model, draws):
    x = np.array([[10, np.nan, 1, 30, 5], [1000, np.nan, 100, 3000, 500]])
    filled = model.impute(x, 50, num_draws=draws, condition=0)[..., 1].reshape(-1, 2).mean(0)
    assert_allclose(filled, [20, 2000], rtol=0.2)


def test_a_row_that_shows_next_to_nothing_is_filled_at_a_usual_depth(model):
    x = np.where(np.arange(5) == 2, [[0], [1]], np.nan)
    sums = model.impute(x, 50, condition=0).sum(1)
    assert X.sum(1).min() < sums[0] < sums[1] < X.sum(1).max()


def test_the_score_is_pearsons_and_does_not_grow_with_depth(model):
    mean, r = model.reconstruct(X, condition=0), np.exp(15 * np.tanh(np.arange(1, 6) / 15))
    squares = (X - mean) ** 2 / (mean + mean**2 / r)
    assert_allclose(model.explain(X, condition=0), squares, rtol=1e-3, atol=1e-4)
    assert_allclose(model.anomaly_score(X, condition=0), squares.mean(1), rtol=1e-3)
    assert np.corrcoef(squares.mean(1), X.sum(1))[0, 1] < 0.1


def test_empty_and_blank_rows_do_no_harm():
    x = np.vstack([X, np.zeros(5), np.full(5, np.nan)])
    model = small_vae(likelihood=NegativeBinomial(size_factor=True))
    model.fit(x, verbose=0)
    assert_allclose(model.log_prob(x[-2:], 2000), 0, atol=0.3)
    assert np.isfinite(model.impute(x[-2:], 10)).all()


def test_among_columns_the_sum_is_that_of_its_own_features():
    x = np.column_stack([X, 1000 + RANDOM.normal(size=200)])
    model = small_vae(
        eager=True, likelihood=Columns([(NegativeBinomial(True), 5), ("gaussian", 1)])
    )
    model.fit(x, batch_size=200, verbose=0)
    assert_allclose(model.reconstruct(x)[:, :5].sum(1), X.sum(1), rtol=1e-5)


def test_factors_of_ones_own_are_refused():
    with pytest.raises(TypeError, match="each row's sum"):
        kvae.likelihoods.NegativeBinomial(size_factor=X.sum(1))
