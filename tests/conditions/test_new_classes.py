"""A trained model takes on a class that comes later, and keeps what it knew."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose

import kvae
from kvae.conditions import Label
from kvae.likelihoods import NegativeBinomial
from tests.helpers import photographs, small_ladder, small_vae

pytestmark = pytest.mark.filterwarnings("ignore:The model takes on")
RANDOM = np.random.default_rng(0)
CODES = np.arange(300) % 3
NAMES = np.array(["run_b", "run_c", "run_a"])[CODES]
X = (RANDOM.normal(size=(300, 5)) + 3 * np.eye(5)[CODES]).astype("float32")
OLD = CODES < 2


def knowledge(model, x, y, one):
    draws = model.sample(4, seed=0, condition=one)
    return model.reconstruct(x, condition=y), model.elbo(x, condition=y), draws


def test_a_new_batch_is_learned_and_the_old_ones_stay_as_they_were(tmp_path):
    optimizer = keras.optimizers.AdamW(0.03, weight_decay=0.01, use_ema=True, ema_momentum=0.8)
    model = small_vae(1, optimizer=optimizer, condition="label")
    model.fit(X[OLD], NAMES[OLD], epochs=30, verbose=0)
    before = knowledge(model, X[OLD], NAMES[OLD], "run_c")
    with pytest.warns(UserWarning, match=r"new classes \['run_a'\]\. .* only the new ones learn"):
        model.fit(X[~OLD], NAMES[~OLD], epochs=60, verbose=0)
    assert model.condition.classes.tolist() == ["run_b", "run_c", "run_a"]
    assert model.sample(500, 0, condition="run_a").mean(0).argmax() == 2
    model.save(tmp_path / "m.keras")
    for each in model, kvae.load(tmp_path / "m.keras"):
        for now, then in zip(knowledge(each, X[OLD], NAMES[OLD], "run_c"), before, strict=True):
            assert_allclose(now, then, rtol=1e-4, atol=1e-4)
    model.fit(X, NAMES, verbose=0)  # in which all weights learn again
    assert abs(model.reconstruct(X[OLD], condition=NAMES[OLD]) - before[0]).max() > 1e-3


def own_decoder():
    layers = keras.Input((4,)), keras.layers.Dense(6), keras.layers.BatchNormalization()
    return keras.Sequential(layers)


KINDS = {
    "cells": lambda: kvae.VAE(2, likelihood=NegativeBinomial(True), condition="label", seed=0),
    "convolutions": lambda: kvae.VAE(2, condition="label", seed=0),
    "ladder": lambda: small_ladder(condition="label"),
    "tokens": lambda: kvae.VAE(2, latents=kvae.latents.Tokens((3, 2)), condition="label", seed=0),
    "vamp": lambda: small_vae(prior="vamp", condition="label"),
    "own decoder": lambda: small_vae(condition="label", decoder_body=own_decoder()),
}


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_model_keeps_what_it_knew(kind):
    model, x, y = KINDS[kind](), photographs(12), np.arange(12) % 2
    model.compile(run_eagerly=True)
    model.fit(x, y, verbose=0)
    before = model.reconstruct(x, condition=y)
    model.fit(x, np.full(12, 2), verbose=0)
    assert_allclose(model.reconstruct(x, condition=y), before, rtol=1e-4, atol=1e-3)
    assert np.isfinite(model.elbo(x, condition=2)).all()


def test_an_attribute_gains_a_class():
    model = small_vae(eager=True, condition="attributes")
    y = {"batch": NAMES, "depth": X[:, 4], "site": CODES * 0 + np.arange(300) % 2}
    old = {name: values[OLD] for name, values in y.items()}
    model.fit(X[OLD], old, batch_size=100, verbose=0)
    before = model.reconstruct(X[OLD], condition=old)
    model.fit(X[~OLD], {name: values[~OLD] for name, values in y.items()}, verbose=0)
    assert model.condition.fields["batch"] == ["run_b", "run_c", "run_a"]
    assert_allclose(model.reconstruct(X[OLD], condition=old), before, atol=1e-4)


def test_a_class_may_come_late_in_a_dataset_of_one_hot_labels_or_of_numbers():
    for labels in np.eye(3), np.arange(3):
        model = small_vae(eager=True, condition="label")
        model.fit(X[OLD], labels[..., :2][CODES[OLD]], batch_size=100, verbose=0)
        order = np.argsort(CODES)
        data = tf.data.Dataset.from_tensor_slices((X[order], labels[CODES[order]])).batch(100)
        with pytest.warns(UserWarning, match=r"new classes \[2\]\.$"):
            model.fit(data, verbose=0)
        assert model.condition.counts.tolist() == [100, 100, 100]


def test_a_model_that_infers_labels_needs_its_old_classes_too():
    model = small_vae(eager=True, condition=Label(infer=True))
    model.fit(X[OLD], NAMES[OLD], batch_size=100, verbose=0)
    with pytest.raises(ValueError, match="some rows of each old class too"):
        model.fit(X[~OLD], NAMES[~OLD], verbose=0)
    assert model.predict_proba(X).shape == (300, 2)
    model.fit(X, NAMES, batch_size=50, verbose=0)
    assert (model.predict_proba(X).argmax(1) == CODES).mean() > 0.8


def test_only_training_rows_bring_a_class_and_a_rigid_body_is_refused():
    layers = keras.Input((4,)), keras.layers.Reshape((2, 2)), keras.layers.Flatten()
    model = small_vae(eager=True, condition="label", decoder_body=keras.Sequential(layers))
    model.fit(X[OLD], NAMES[OLD], batch_size=100, verbose=0)
    with pytest.raises(ValueError, match="no class 'run_a'"):
        model.fit(X[OLD], NAMES[OLD], validation_data=(X, NAMES), verbose=0)
    with pytest.raises(ValueError, match="cannot be widened"):
        model.fit(X, NAMES, verbose=0)
    assert model.encode(X[:2], condition="run_b").shape == (2, 2)
