"""No single pixel decides an image's score, unless it is far out of range."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.metrics import roc_auc_score

import kvae
from kvae.scores.specks import without_speck
from tests.helpers import ROOT, photographs, small_ladder, small_vae

DIGITS = np.load(ROOT / "examples/data/mnist.npz")["x_test"][:200] / np.float32(255)


@pytest.fixture(scope="module")
def model():
    return kvae.load(ROOT / "saved_models/mnist_pretrained.keras")


@pytest.fixture(scope="module")
def usual(model):
    return model.anomaly_score(DIGITS)


def marked(x, rows, columns, value):
    x = x.copy()
    x[:, rows, columns] = value
    return x


@pytest.mark.parametrize("pixel", [(0, 13, 0.15), (27, 2, 1.0), (5, 9, 1.0), (14, 14, 0.0)])
def test_one_pixel_barely_moves_a_digits_rank(model, usual, pixel):
    scores = model.anomaly_score(marked(DIGITS, *pixel))
    moved = stats.percentileofscore(usual, scores) - stats.percentileofscore(usual, usual)
    assert np.mean(moved) < 4
    assert np.quantile(moved, 0.95) < 10


def test_a_pixel_out_of_range_still_does(model, usual):
    for value in 20, -20, 255:
        assert model.anomaly_score(marked(DIGITS[:20], 0, 13, value)).min() > usual.max()


def test_a_blot_and_a_flip_are_found_as_well_as_by_the_likelihood(model, usual):
    labels = np.arange(300) >= 200
    by_likelihood = -model.log_prob(DIGITS, 8)
    for odd in marked(DIGITS[:100], slice(20, 23), slice(5, 8), 1), DIGITS[:100, ::-1]:
        ours = roc_auc_score(labels, [*usual, *model.anomaly_score(odd)])
        assert ours > roc_auc_score(labels, [*by_likelihood, *-model.log_prob(odd, 8)])


@pytest.mark.parametrize("likelihood", ["gaussian", "logistic", "pixels"])
@pytest.mark.parametrize("make", [small_vae, small_ladder])
def test_a_hot_pixel_is_taken_out_and_nothing_else(make, likelihood):
    x = (photographs(16) // 32).astype("float32")
    x[:4, :, :4] = 255  # so that a hot pixel is in range
    model = make(eager=True, likelihood=likelihood)
    model.adapt(x)
    hot = marked(x[4:], 6, 7, 255)
    hot[0, 2, 2, 0] = np.nan
    if likelihood == "pixels":  # whose scales would start as wide as the white parts make them
        model.likelihood.unit.assign(np.full(model.likelihood.size, 4))
        model.likelihood.location.assign(np.full(model.likelihood.size, 4))
    mended = without_speck(model._inference, hot, None).numpy()
    assert mended[:, 6, 7].max() < 8
    assert_array_equal(marked(mended, 6, 7, 255), hot)


def test_an_image_without_a_speck_or_a_pile_keeps_its_likelihood_as_its_score():
    x = np.random.default_rng(0).random((200, 9, 8), "float32")
    model = small_vae(latents=kvae.latents.Tokens((3, 2)))  # whose ELBO takes no draws
    model.adapt(x)
    assert_allclose(model.anomaly_score(x[:5]), -model.elbo(x[:5]), rtol=1e-4)
