"""The tone curve, against curves that are known."""

import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose, assert_array_equal
from scipy.ndimage import gaussian_filter

from kvae.core.tones import MAX_SLOPE, ToneCurve
from tests.helpers import ROOT

DIGITS = np.load(ROOT / "examples/data/mnist.npz")["x_test"][:200]
PICTURES = np.random.default_rng(0).uniform(0, 1, (200, 9, 8, 3))


def toned(means, pictures, curve=None):
    curve = curve or ToneCurve.fit(means, pictures)
    return curve.apply(tf.constant(means.reshape(len(means), -1))).numpy().reshape(means.shape)


@pytest.mark.parametrize(("black", "white"), [(0, 1), (0, 255), (-1, 1)])
def test_it_undoes_a_loss_of_contrast(black, white):
    faded = 0.25 + 0.6 * PICTURES
    found = toned(black + (white - black) * faded, black + (white - black) * PICTURES)
    assert_allclose((found - black) / (white - black), PICTURES, atol=0.01)


def test_grey_stays_grey():
    curve = ToneCurve.fit(PICTURES * [0.6, 0.8, 1], PICTURES)
    found = toned(np.full((1, 9, 8, 3), 0.4), None, curve)
    assert found.min() == found.max() > 0.45


def test_each_channel_keeps_to_its_own_range():
    pictures = PICTURES * [1, 255, 10] + [0, 0, -5]
    found = toned(pictures * 2, pictures)
    assert_allclose(found, (pictures * 2).clip(pictures.min((0, 1, 2)), pictures.max((0, 1, 2))))


def test_it_clears_the_haze_from_a_black_background():
    pictures = (PICTURES[..., 0] - 0.7).clip(0) / 0.3
    hazy = pictures + np.random.default_rng(1).uniform(0, 0.05, pictures.shape) * (pictures == 0)
    assert toned(hazy, pictures)[pictures == 0].mean() < hazy[pictures == 0].mean() / 10


@pytest.mark.parametrize("levels", [2, 4])
@pytest.mark.parametrize("is_inverted", [False, True])
def test_pictures_with_few_levels_keep_their_whole_range(levels, is_inverted):
    strokes = np.round(DIGITS / 255 * (levels - 1)) / (levels - 1)
    pictures = 1 - strokes if is_inverted else strokes
    blurred = gaussian_filter(pictures, (0, 0.8, 0.8))
    found = toned(blurred, pictures)
    assert_allclose([found.min(), found.max()], [0, 1], atol=0.01)
    assert abs(found - pictures).mean() < abs(blurred - pictures).mean() * 0.7


def test_faint_marks_stay_faint():
    faint = np.random.default_rng(1).normal(0.5, 0.02, (200, 9, 8))
    assert toned(faint, PICTURES[..., 0]).std() == pytest.approx(0.02 * MAX_SLOPE, rel=0.1)


def test_features_on_scales_of_their_own_are_only_clipped():
    values = PICTURES[..., 0] * np.logspace(-3, 3, 8)
    assert_allclose(toned(values * 1.5, values), (values * 1.5).clip(values.min(), values.max()))


def test_gaps_and_constant_channels_are_no_trouble():
    pictures = PICTURES.copy()
    pictures[:50, 0] = np.nan
    pictures[..., 1] = 1
    means = np.where([False, True, False], 1, PICTURES)
    found = toned(PICTURES, None, ToneCurve.fit(means, pictures))
    assert_array_equal(found[..., 1], 1)
    assert_allclose(found[..., 0], PICTURES[..., 0], atol=1e-3)
