"""`sample_quality` against closed forms."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import linalg

from kvae.evaluation import quality, sample_quality
from tests.helpers import ROOT

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(300, 2, 3))


@pytest.mark.parametrize("size", [1, 5])
def test_the_distance_is_the_formulas(size):
    first = RANDOM.normal(size=(200, size)) @ RANDOM.normal(size=(size, size))
    second = RANDOM.normal(size=(150, size)) @ RANDOM.normal(size=(size, size)) + 1
    a, b = (np.atleast_2d(np.cov(x.T)) for x in (first, second))
    exact = np.square(first.mean(0) - second.mean(0)).sum() + np.trace(
        a + b - 2 * linalg.sqrtm(a @ b)
    )
    assert_allclose(sample_quality(first, second).frechet, exact, rtol=1e-8)


@pytest.mark.parametrize("shape", [(300, 4), (6, 50)])  # the second's covariance is singular
def test_a_shift_and_a_stretch_cost_their_squares(shape):
    x = RANDOM.normal(size=shape)
    x -= x.mean(0)
    exact = 0.25 * shape[1] + (3 - 1) ** 2 * x.var(0, ddof=1).sum()
    assert_allclose(sample_quality(x + 1e6, 3 * x + 0.5 + 1e6).frechet, exact, rtol=1e-6)


def test_the_same_rows_are_perfect_and_far_ones_worthless():
    assert_allclose(sample_quality(X, X[::-1]), (0, 1, 1), atol=1e-9)
    assert sample_quality(X, X + 100)[1:] == (0, 0)


def test_precision_counts_junk_and_recall_counts_what_is_left_out():
    two_kinds = np.concatenate([X, X[:100] + 100])
    assert sample_quality(two_kinds, X)[1:] == (1, 0.75)
    assert sample_quality(X, two_kinds)[1:] == (0.75, 1)


def test_near_means_within_the_third_neighbour():
    real = np.arange(5.0)[:, None]  # the ends reach 3, so together they cover -3 to 7
    assert sample_quality(real, [[-3.1], [-2.9], [2.5], [6.9], [7.1]]).precision == 0.6


def test_features_decide_what_is_compared():
    other = X.copy()
    other[:, 1] += 100
    assert_allclose(sample_quality(X, other, lambda x: x[:, 0]), (0, 1, 1), atol=1e-9)
    pixels = RANDOM.integers(256, size=(2, 50, 3)).astype("uint8")
    assert sample_quality(*pixels) == sample_quality(*pixels.astype("float64"))


def test_tables_must_have_their_columns_in_one_order():
    table = pd.DataFrame(X[:, 0], columns=list("abc"))
    assert sample_quality(table, table).precision == 1
    with pytest.raises(ValueError, match="same columns"):
        sample_quality(table, table[list("cba")])


@pytest.mark.parametrize(
    ("drawn", "features", "cause"),
    [
        (X[:3], None, "at least 4 rows"),
        (X[:, 0], None, "one shape"),
        (X * np.nan, None, "finite"),
        (X, np.mean, "one row for each"),
    ],
)
def test_bad_input_is_named(drawn, features, cause):
    with pytest.raises(ValueError, match=cause):
        sample_quality(X, drawn, features)


def test_the_kernel_distance_is_the_formulas():
    first, second = RANDOM.normal(size=(600, 4)), RANDOM.normal(1, size=(7, 4))

    def kernel(a, b):
        return (a @ b.T / 4 + 1) ** 3

    among = [kernel(x, x)[~np.eye(len(x), dtype=bool)].mean() for x in (first, second)]
    assert_allclose(
        quality.kernel_distance(first, second), sum(among) - 2 * kernel(first, second).mean()
    )


@pytest.mark.slow
def test_dinov2_sees_speckle_on_any_usual_scale():
    digits = np.load(ROOT / "examples/data/mnist.npz")["x_test"][:24]
    speckled = (digits[12:] + RANDOM.normal(0, 40, (12, 28, 28))).clip(0, 255).round()
    found = sample_quality(digits[:12], speckled, "dinov2")
    assert found.kid > 50 > 10 > abs(sample_quality(digits[:12], digits[12:], "dinov2").kid)
    assert_allclose(sample_quality(digits[:12] / 255, speckled / 255, "dinov2"), found, 1e-4)


def test_dinov2_takes_pictures_alone():
    with pytest.raises(ValueError, match="takes pictures"):
        sample_quality(X[:, 0], X[:, 0], "dinov2")
    with pytest.raises(ValueError, match="'dinov2' or a function"):
        sample_quality(X, X, "inception")
