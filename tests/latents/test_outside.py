"""A kind of latents from outside the package trains, scores, saves and exports."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose, assert_array_equal
from tensorflow_probability import distributions as tfd

import kvae
from tests.helpers import small_vae

X = np.random.default_rng(0).normal(size=(20, 5)).astype("float32")


class SphereEncoder(kvae.networks.Encoder):
    radius = 1.0

    def gaussian(self, inputs, training=False):
        free = super().gaussian(inputs, training)
        mean = self.radius * tf.math.l2_normalize(free.mean(), -1)
        return tfd.MultivariateNormalDiag(mean, free.stddev())


@keras.saving.register_keras_serializable("tests")
class Sphere(kvae.latents.Latents):
    """The means of q(z|x) lie on a sphere, and the score is the reconstruction's error."""

    def __init__(self, radius):
        self.radius = radius

    def networks(self, parts):
        shared = parts.likelihood, parts.condition
        encoder = SphereEncoder(parts.encoder_body, *shared, parts.posterior, parts.latent_dim)
        encoder.radius = self.radius
        return encoder, kvae.networks.Decoder(parts.decoder_body, *shared)

    def optimizer(self):
        return keras.optimizers.SGD(0.01)

    def batch_size(self, shape):
        return 5

    def anomaly_score(self, model, x, y):
        return tf.reduce_sum(tf.square(x - model.reconstruct(x, y)), -1)


@pytest.fixture(scope="module")
def model():
    model = small_vae(3, latents=Sphere(2.0))
    model.fit(X, verbose=0)
    return model


def test_it_brings_its_networks_and_its_way_of_training(model):
    assert_allclose(np.linalg.norm(model.encode(X), axis=1), 2, rtol=1e-5)
    assert type(model.optimizer) is keras.optimizers.SGD
    assert int(model.optimizer.iterations) == 4


def test_its_score_is_the_models_in_a_file_and_an_export(model, tmp_path):
    expected = np.square(X - model.reconstruct(X)).sum(1)
    model.save(tmp_path / "m.keras")
    loaded = kvae.load(tmp_path / "m.keras")
    assert_array_equal(loaded.encode(X), model.encode(X))
    loaded.export(tmp_path / "export", format="tf_saved_model")
    for each in model, loaded, tf.saved_model.load(str(tmp_path / "export")):
        assert_allclose(each.anomaly_score(X), expected, rtol=1e-4)
