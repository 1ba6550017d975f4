"""Any Keras layer can be a body, and either network can be a layer of another model."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose

from tests.helpers import assert_same_weights, small_vae

X = np.random.default_rng(0).normal(size=(12, 4, 3)).astype("float32")
BODIES = {
    "lstm": lambda: keras.layers.LSTM(4),
    "gru": lambda: keras.layers.GRU(4),
    "bicubic": lambda: keras.layers.Lambda(
        lambda x: tf.image.resize(x[..., None], (3, 3), "bicubic")
    ),
}


@pytest.mark.parametrize("name", BODIES)
def test_a_body_that_xla_cannot_compile_trains_and_imputes(name, monkeypatch):
    monkeypatch.setattr("kvae.base.xla.MIN_STEPS", 0)

    def make(**options):
        keras.utils.set_random_seed(0)
        decoder = keras.Sequential([keras.layers.RepeatVector(4), BODIES[name]()])
        model = small_vae(encoder_body=keras.Sequential([BODIES[name]()]), decoder_body=decoder)
        model.compile(**options)
        model.fit(X, batch_size=6, verbose=0)
        return model

    model = make()
    assert_same_weights(model, make(run_eagerly=True), 1e-5)
    assert np.isfinite(model.impute(np.where(X[:2] > 1, np.nan, X[:2]), 4)).all()


@pytest.mark.parametrize("style", ["functional", "sequential"])
def test_the_encoder_feeds_a_classifier_that_trains_and_saves(style, tmp_path):
    model, head = small_vae(), keras.layers.Dense(1, "sigmoid")
    model.adapt(X)
    model.encoder.trainable = False
    inputs, z = keras.Input((4, 3)), model.encode(X)
    if style == "functional":
        classifier = keras.Model(inputs, head(model.encoder(inputs)))
    else:
        classifier = keras.Sequential([inputs, model.encoder, head])
    classifier.compile("adam", "binary_crossentropy")
    classifier.fit(X, X[:, 0, 0] > 0, verbose=0)
    assert_allclose(classifier(X), head(z), atol=1e-6)
    classifier.save(tmp_path / "c.keras")
    loaded = keras.saving.load_model(tmp_path / "c.keras")
    assert_allclose(loaded(X), head(z), atol=1e-6)
    assert len(loaded.trainable_weights) == 2


def test_each_network_saves_on_its_own(tmp_path):
    model, y = small_vae(condition="label", posterior="flow"), np.arange(12) % 3
    model.adapt(X, y)
    z = model.encode(X, condition=y)
    for network, inputs, expected in [
        (model.encoder, X, z),
        (model.decoder, z, model.decode(z, condition=y).reshape(12, -1)),
    ]:
        network.save(tmp_path / "n.keras")
        loaded = keras.saving.load_model(tmp_path / "n.keras")
        symbols = keras.Input(inputs.shape[1:]), keras.Input((), dtype="int32")
        joined = keras.Model(symbols, loaded(symbols[0], condition=symbols[1]))
        assert_allclose(joined((inputs, y)), expected, atol=1e-5)
