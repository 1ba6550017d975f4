"""EM finds a known mixture, and no more components than there are."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

from kvae.base import mixtures
from kvae.base.mixtures import MAX_MIXED_AXES, Gaussians, fit_mixture


def log_density(gaussians, points):
    each = [
        w + stats.multivariate_normal(m, c).logpdf(points)
        for w, m, c in zip(*gaussians, strict=True)
    ]
    return special.logsumexp(each, 0)


def fit(points, weights=None):
    weights = np.ones(len(points)) if weights is None else weights
    held = np.arange(len(points)) % 5 == 0
    return fit_mixture(points, weights, held, np.random.default_rng(0))[:2]


@pytest.mark.parametrize("size", [1, 3, MAX_MIXED_AXES + 2])
def test_a_known_mixture_is_found(size):
    random = np.random.default_rng(0)
    means = np.zeros((4, size))
    means[:, :3] = np.array([[-3, 0, 0], [-1, 2, 0], [1, 0, 2], [3, -2, 0]])[:, :size]
    roots = 0.25 * np.eye(size) + 0.1 * random.normal(size=(size, size)) / size**0.5
    truth = Gaussians(np.log([0.1, 0.2, 0.3, 0.4]), means, np.tile(roots @ roots.T, (4, 1, 1)))
    which = random.choice(4, 30_000, p=np.exp(truth.log_weights))
    train, test = np.split(means[which] + random.normal(size=(30_000, size)) @ roots.T, [20_000])
    found, held = fit(train)
    assert len(found.means) >= 4
    room = 0.02 + 0.01 * size
    assert_allclose(log_density(found, test).mean(), log_density(truth, test).mean(), atol=room)
    assert_allclose(held.mean(), log_density(truth, train[::5]).mean(), atol=room)


def test_one_gaussian_stays_one_and_weights_count():
    points = np.random.default_rng(0).normal(size=(4000, 3))
    assert len(fit(points)[0].means) == 1
    tilted, _ = fit(points, np.exp(0.5 * points[:, 0] - 0.125))  # which moves the mean by 0.5
    assert_allclose(np.exp(tilted.log_weights) @ tilted.means, [0.5, 0, 0], atol=0.06)


def test_points_that_repeat_or_lie_on_a_line_give_a_proper_density():
    points = np.repeat(np.linspace(-1, 1, 5)[:, None] * [1.0, 2.0, 0.0], 200, 0)
    found, held = fit(points)
    assert np.isfinite(held).all()
    assert (np.linalg.eigvalsh(found.covariances) > 0).all()


def test_gaps_get_their_conditional_moments():
    covariance = np.array([[2.0, 1.0], [1.0, 3.0]])
    filled, spread = mixtures.complete(np.array([[4.0, np.nan], [1.0, 5.0]]), covariance)
    np.testing.assert_allclose(filled, [[4, 2], [1, 5]])
    np.testing.assert_allclose(spread, [[0, 0], [0, (3 - 1 / 2) / 2]], atol=1e-12)


def test_known_points_name_the_components_and_the_rest_follow():
    random, y = np.random.default_rng(0), np.arange(600) % 2
    points = random.normal(size=(600, 3)) + 6 * y[:, None]
    guess = np.where(np.arange(600) < 100, y, random.integers(2, size=600))
    shares = mixtures.class_mixture(points, np.eye(2, dtype="float32")[guess], np.arange(600) < 100)
    np.testing.assert_array_equal(shares.argmax(1), y)
