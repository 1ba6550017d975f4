"""The total correlation, the MMD, and the measures of disentanglement, against known answers."""

from types import SimpleNamespace

import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose
from scipy import integrate, stats
from tensorflow_probability import distributions as tfd

from kvae.base import noise
from kvae.evaluation import disentanglement
from kvae.objectives import ELBO, MMD, TotalCorrelation
from tests.helpers import LinearGaussian

RANDOM = np.random.default_rng(0)
FACTORS = RANDOM.integers(4, size=(4000, 3))
AS_THEY_ARE = SimpleNamespace(encode=np.asarray)


def terms(objective, loc, scale, seed=0):
    q = tfd.MultivariateNormalDiag(loc.astype("float32"), np.full(loc.shape, scale, "float32"))
    prior = tfd.MultivariateNormalDiag(tf.zeros(loc.shape[1]))
    return objective(q, prior, lambda z: 0 * z[..., 0], noise.make_seed(seed))


@pytest.mark.parametrize(
    ("objective", "term", "weight"), [(TotalCorrelation(6), "tc", 5), (MMD(30), "mmd", 30)]
)
def test_the_true_elbo_is_logged_and_the_loss_has_one_more_term(objective, term, weight):
    exact = LinearGaussian()
    found = exact.terms(objective)
    assert_allclose(found["elbo"], exact.terms(ELBO())["elbo"], rtol=1e-5)
    assert_allclose(found["kl"], exact.kl(), rtol=1e-4)
    assert_allclose(found["loss"], weight * found[term] - found["elbo"], rtol=1e-5)


@pytest.mark.parametrize("covariance", [0, 0.4, 0.63])
def test_the_total_correlation_of_a_gaussian(covariance):
    """q(z) has variances of 0.64 + 0.6^2 = 1, so `covariance` is its correlation."""
    locs = RANDOM.multivariate_normal([0, 0], [[0.64, covariance], [covariance, 0.64]], (30, 400))
    found = [terms(TotalCorrelation(), loc, 0.6, seed)["tc"] for seed, loc in enumerate(locs)]
    assert_allclose(np.mean(found), -0.5 * np.log(1 - covariance**2), atol=0.02)


@pytest.mark.parametrize("shift", [0, 1.5])
def test_the_mmd_of_a_shifted_gaussian(shift):
    def mean_kernel(offset):
        return integrate.quad(
            lambda d: stats.norm.pdf(d, offset, 2**0.5) * 2 / (2 + d * d), -20, 20
        )

    found = [terms(MMD(), np.full((300, 1), shift), 1, seed)["mmd"] for seed in range(30)]
    assert_allclose(np.mean(found), 2 * (mean_kernel(0)[0] - mean_kernel(shift)[0]), atol=0.015)


@pytest.mark.parametrize(("objective", "term"), [(TotalCorrelation(), "tc"), (MMD(), "mmd")])
def test_one_row_alone_costs_nothing(objective, term):
    assert_allclose(terms(objective, np.ones((1, 3)), 0.5)[term], 0, atol=1e-6)


@pytest.mark.parametrize(
    ("codes", "expected"),
    [
        (
            np.column_stack([-3 * FACTORS[:, ::-1], RANDOM.random(4000), np.zeros(4000)]),
            [1, 1, 1, 1],
        ),
        (np.tile(FACTORS, 2), [0, 1, 1 - np.log(2) / np.log(6), 1]),
        (np.hstack([FACTORS // 2, FACTORS % 2]), [0, 1, 1 - stats.entropy([4, 1], base=6), 1]),
        (np.column_stack([4 * FACTORS[:, 0] + FACTORS[:, 1], FACTORS[:, 2]]), [1, 0.58, 1, 1]),
        (np.zeros((4000, 2)), [0, 0, 0, 0]),
    ],
    ids=["one each", "each twice", "two bits each", "two in one", "constant"],
)
def test_the_measures_on_codes_with_known_answers(codes, expected):
    assert_allclose(disentanglement(AS_THEY_ARE, codes, FACTORS), expected, atol=0.04)


@pytest.mark.parametrize(
    ("factors", "message"),
    [
        (FACTORS[:99], "same rows"),
        (FACTORS[:, 0], r"shape \(rows, factors\)"),
        (FACTORS * [1, 0, 1], "Column 1"),
        (FACTORS.astype(str), "Number any classes"),
    ],
)
def test_wrong_factors_are_named(factors, message):
    with pytest.raises(ValueError, match=message):
        disentanglement(AS_THEY_ARE, FACTORS, factors)
