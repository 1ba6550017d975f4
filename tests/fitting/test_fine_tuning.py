"""Going on from a trained model, with other data."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import kvae
from tests.helpers import ROOT, assert_same_weights, small_vae

MNIST = np.load(ROOT / "examples/data/mnist.npz")
TRAIN = MNIST["x_train"][:2000] / np.float32(255)
TEST = MNIST["x_test"][:1000] / np.float32(255)
CHANGES = {"inverted": lambda x: 1 - x, "rotated": lambda x: np.rot90(x, axes=(1, 2))}


def shipped():
    return kvae.load(ROOT / "saved_models/mnist_pretrained.keras")


@pytest.mark.slow
@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
def test_the_shipped_model_tunes_to_better_than_a_new_one(change):
    test = change(TEST)
    tuned = shipped()
    new = kvae.VAE(seed=0)
    for model in tuned, new:
        model.fit(change(TRAIN), epochs=2, verbose=0)
    errors = [np.square(model.reconstruct(test) - test).mean() for model in (tuned, new)]
    assert errors[0] < 0.7 * errors[1]
    assert tuned.elbo(test).mean() > new.elbo(test).mean()


@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
def test_adapt_keeps_what_a_trained_model_computes(change):
    model = shipped()
    before = model.reconstruct(TEST[:20]), model.elbo(TEST[:20]), model.sample(4, seed=0)
    model.adapt(change(TRAIN))
    after = model.reconstruct(TEST[:20]), model.elbo(TEST[:20]), model.sample(4, seed=0)
    for old, new in zip(before, after, strict=True):
        assert_array_equal(old, new)


def test_adapt_to_other_units_does_the_same_in_those_units(data):
    model = small_vae(eager=True)
    model.fit(data, verbose=0)
    codes = model.encode(data)
    means = model.reconstruct(data)
    model.adapt(1000 * data)
    assert_allclose(model.encode(1000 * data), codes, atol=1e-3)
    assert_allclose(model.reconstruct(1000 * data), 1000 * means, rtol=1e-5)


def test_more_of_the_same_data_moves_no_statistic():
    model = shipped()
    before = model.likelihood.get_weights()
    model.fit(TEST[:64], verbose=0)
    for old, new in zip(before, model.likelihood.get_weights(), strict=True):
        assert_array_equal(old, new)


def test_a_frozen_decoder_stays_as_it_is_on_any_data():
    model = shipped()
    model.decoder.trainable = False
    model.compile()
    model.fit(1 - TRAIN[:64], verbose=0)
    assert_same_weights(model.decoder, shipped().decoder)
