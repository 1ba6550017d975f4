"""NaN means missing: against the exact marginal and conditional of a linear-Gaussian model."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import kvae
from kvae.tables.format1.fitted import leave_one_out
from tests.helpers import LinearGaussian, small_vae

SEEN = np.array(
    [
        list(map(int, row))
        for row in ["11111", "10111", "01010", "00001", "11000", "00000", "01101"]
    ],
    bool,
)


@pytest.fixture(scope="module")
def exact():
    """Its encoder knows nothing of gaps, and its posteriors are narrow."""
    return LinearGaussian(noise=0.2)


def conditional(exact, row):
    """The mean and covariance of a row's gaps given the rest."""
    seen, c = SEEN[row], exact.covariance
    gain = c[~seen][:, seen] @ np.linalg.inv(c[seen][:, seen])
    mean = exact.b[~seen] + gain @ (exact.x[row] - exact.b)[seen]
    return mean, c[~seen][:, ~seen] - gain @ c[seen][:, ~seen]


def marginal(exact, seen):
    """The log-density of what is seen in each row."""

    def of(x, s):
        return stats.multivariate_normal(exact.b[s], exact.covariance[s][:, s]).logpdf(x[s])

    return np.array([of(x, s) if s.any() else 0 for x, s in zip(exact.x, seen, strict=True)])


def test_log_prob_is_the_marginal_of_what_is_seen(exact):
    expected = marginal(exact, SEEN)
    x = np.where(SEEN, exact.x, np.nan)
    assert_allclose(exact.model.log_prob(x, 20_000), expected, atol=0.04)
    assert exact.model.log_prob(x)[0] == pytest.approx(exact.model.log_prob(exact.x)[0], abs=1e-4)
    assert (exact.model.elbo(x, 1000) < expected).all()


def test_impute_gives_the_conditional_mean_and_draws(exact):
    x = np.where(SEEN, exact.x, np.nan)
    filled, draws = exact.model.impute(x, 50_000), exact.model.impute(x, 50_000, num_draws=10_000)
    assert_array_equal(filled[SEEN], exact.x[SEEN])
    assert (draws[:, SEEN] == exact.x[SEEN]).all()
    for row in range(1, 7):
        mean, covariance = conditional(exact, row)
        gaps = draws[:, row, ~SEEN[row]]
        assert_allclose(filled[row, ~SEEN[row]], mean, atol=0.03)
        assert_allclose(gaps.mean(0), mean, atol=0.06)
        assert_allclose(np.cov(gaps.T), covariance.squeeze(), atol=0.08 * covariance.max())


def test_one_set_of_draws_gives_each_feature_given_the_rest():
    exact = LinearGaussian(noise=0.7)
    x = np.where(SEEN, exact.x, np.nan)
    found = exact.model._evaluator.importance(
        leave_one_out, exact.model._adapter.source(x), 100_000, 0, None
    )
    without = [marginal(exact, SEEN & (np.arange(5) != feature)) for feature in range(5)]
    assert_allclose(found, (marginal(exact, SEEN) - without).T, atol=0.1)


def test_a_feature_that_is_always_missing_gets_no_gradient(data):
    x = data.copy()
    x[:, 0, 0] = x[::3, 1] = np.nan
    model, start = small_vae(eager=True), small_vae()
    start.adapt(x)
    model.fit(x, verbose=0)
    moved = model.decoder.heads[0].kernel.numpy() != start.decoder.heads[0].kernel.numpy()
    assert_array_equal(moved.any(0), np.arange(12) > 0)
    assert_allclose(
        model.likelihood.location[1:], np.nanmean(x.reshape(70, 12)[:, 1:], 0), rtol=1e-6
    )


def test_classes_are_filled_with_classes_and_greys_are_kept():
    x = np.array([[0, 1, 0.25], [2, np.nan, 0.5], [np.nan, 2, np.nan]] * 3, "float32")
    slices = [("categorical", 2), (kvae.likelihoods.Bernoulli(binarize=True), 1)]
    model = small_vae(likelihood=kvae.likelihoods.Columns(slices))
    model.adapt(x)
    filled = model.impute(x, 10)
    assert set(filled[:, :2].flat) <= {0, 1, 2}
    assert_array_equal(filled[~np.isnan(x)], x[~np.isnan(x)])
