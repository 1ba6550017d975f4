"""Convolutional bodies on signals, whose padding is missing values."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose, assert_array_equal

import kvae
from kvae.networks import ConvDecoder, ConvEncoder
from kvae.scores import maps, misfit
from tests.helpers import assert_same_weights, small_vae

RANDOM = np.random.default_rng(0)
WAVES = np.sin(np.arange(40)[:, None] / 3 + RANDOM.uniform(0, 7, (400, 1, 1)) + [0, 1])
WAVES = (WAVES + RANDOM.normal(0, 0.05, WAVES.shape)).astype("float32")
LENGTHS = RANDOM.integers(20, 41, 400)
PADDING = np.broadcast_to(np.arange(40)[:, None] >= LENGTHS[:, None, None], WAVES.shape)
X = np.where(PADDING, np.nan, WAVES)


def tiny(**options):
    bodies = ConvEncoder(2, width=4, **options), ConvDecoder(2, width=4, **options)
    return small_vae(3, eager=True, encoder_body=bodies[0], decoder_body=bodies[1])


@pytest.fixture(scope="module")
def model():
    model = kvae.VAE(4, encoder_body="conv", decoder_body="conv", seed=0)
    model.fit(X, epochs=15, verbose=0)
    return model


@pytest.mark.parametrize(
    ("shape", "given", "axes"),
    [
        *(((length,), None, 1) for length in (1, 5, 17, 301)),
        ((64, 1), None, 1),
        ((64, 16), None, 1),
        ((28, 28), None, 2),
        ((63, 16), None, 2),
        ((9, 20), 1, 1),
        ((64, 3), 2, 2),
    ],
)
def test_a_signal_of_any_shape_comes_back_in_that_shape(shape, given, axes):
    model, x = tiny(axes=given), RANDOM.normal(size=(3, *shape))
    model.adapt(x)
    assert model.encoder.body.axes == model.decoder.body.axes == axes
    assert model.reconstruct(x).shape == model.explain(x).shape == x.shape


@pytest.mark.parametrize(("shape", "channels"), [((32,), 6), ((32, 2), 12)])
def test_classes_are_channels_of_the_signal(shape, channels):
    model = kvae.VAE(2, likelihood="categorical", encoder_body="conv", decoder_body="conv")
    model.adapt(RANDOM.integers(0, 6, (16, *shape)))
    assert model.encoder.data_kind == "signal"
    assert model.encoder.body_shape == (32, channels)


def test_one_body_says_for_both_that_it_is_a_signal():
    model = kvae.VAE(2, encoder_body="conv", decoder_body=ConvDecoder(2, axes=1))
    model.adapt(RANDOM.normal(size=(4, 9, 20)))
    assert model.encoder.data_kind == "signal"


def test_what_lies_under_the_padding_changes_nothing():
    models = tiny(), tiny()
    for model, x in zip(models, (X, np.ma.array(WAVES + 1e6 * PADDING, mask=PADDING)), strict=True):
        model.fit(x[:30].astype("float32"), batch_size=15, verbose=0)
    assert_same_weights(*models, 1e-6)


def test_the_padding_costs_nothing(model):
    z, x = model.encode(X[:7]), np.nan_to_num(X[:7]).reshape(7, -1)
    p = model.decoder(z)
    each = -0.5 * ((x - p.mean()) / p.stddev()) ** 2 - np.log(np.sqrt(2 * np.pi) * p.stddev())
    joint = model._inference.infer(model.encoder.batch(X[:7], None))
    expected = np.sum(each, 1, where=~PADDING[:7].reshape(7, -1))
    assert_allclose(joint.log_likelihood(z[None])[0], expected, rtol=1e-4)


@pytest.mark.parametrize("sign", [1, -1])
def test_more_padding_changes_no_score_of_the_same_misfit(sign):
    values, scores = sign * RANDOM.random((1, 50), "float32"), []
    for length in 50, 51, 400:
        padded = tf.constant(np.pad(values, [(0, 0), (0, length - 50)], constant_values=np.nan))
        mask = tf.math.is_finite(padded)
        smooth = maps.smoothed_in_time(padded, mask, length)
        scores.append(misfit.mean_of_highest(smooth, mask)[0])
    top = np.sort(smooth[0, :50])[::-1]
    assert_allclose(scores, (top[0] + top[1] + top[2] / 2) / 2.5, rtol=1e-6)


def test_a_fault_is_found_in_its_channel_and_at_its_time(model):
    faulty = X[:50].copy()
    faulty[:, 10:13, 1] += 1
    normal, where = model.anomaly_score(X), model.explain(faulty)
    assert model.anomaly_score(faulty).min() > np.quantile(normal, 0.95)
    assert abs(np.corrcoef(normal, LENGTHS)[0, 1]) < 0.3
    assert np.unravel_index(where.mean(0).argmax(), (40, 2)) == (11, 1)
    assert_array_equal(where[PADDING[:50]], 0)


def test_the_saved_model_and_the_file_give_the_same_scores(model, tmp_path):
    model.save(tmp_path / "m.keras")
    kvae.load(tmp_path / "m.keras").export(tmp_path / "m")
    exported = tf.saved_model.load(str(tmp_path / "m"))
    assert_allclose(exported.anomaly_score(X[:9]), model.anomaly_score(X[:9]), rtol=1e-3)


def test_a_body_from_before_signals_reads_images():
    config = keras.saving.serialize_keras_object(ConvEncoder())
    del config["config"]["axes"]
    assert keras.saving.deserialize_keras_object(config).axes == 2


@pytest.mark.parametrize("x", [[np.zeros((30, 2)), np.zeros((40, 2))], X[:3, :30]])
def test_other_lengths_are_refused_with_the_remedy(model, x):
    with pytest.raises((TypeError, ValueError), match=r"(?i)pad them with NaN"):
        model.encode(x)
