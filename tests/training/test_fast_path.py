"""Blocks of steps under XLA give what single eager steps give, and compile seldom."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import kvae
from kvae.base import xla
from kvae.data.rows import Rows
from kvae.evaluation import chunks, importance
from kvae.training import blocks
from tests.helpers import assert_same_weights, small_vae

X = np.random.default_rng(0).normal(size=(45, 5)).astype("float32")
SLICES = tf.data.Dataset.from_tensor_slices


@pytest.fixture(autouse=True)
def compiled_however_small(monkeypatch):
    monkeypatch.setattr("kvae.base.xla.MIN_STEPS", 0)


def busy_vae(**options):
    """BatchNormalization, dropout and a learning-rate schedule."""
    keras.utils.set_random_seed(0)
    layers = [keras.layers.Dense(6, use_bias=False), keras.layers.BatchNormalization()]
    model = small_vae(encoder_body=keras.Sequential([*layers, keras.layers.Dropout(0.3)]))
    model.compile(
        keras.optimizers.Adam(keras.optimizers.schedules.CosineDecay(0.02, 30)), **options
    )
    return model


TUPLES = SLICES((X, np.arange(45), np.linspace(0, 2, 45))).batch(4)  # the last batch is ragged
FITS = {
    "tuples of unknown length": {"x": TUPLES.filter(lambda *_: True)},
    "step counts that blocks do not divide": {
        "x": SLICES(X).repeat().batch(4),
        "steps_per_epoch": 7,
        "validation_data": SLICES(X).repeat().batch(4),
        "validation_steps": 8,
    },
}


@pytest.mark.parametrize("case", FITS)
def test_blocks_equal_single_steps(case):
    fused, single = (busy_vae(steps_per_execution=n, jit_compile=True) for n in (5, 1))
    logs = [model.fit(**FITS[case], epochs=2, verbose=0).history for model in (fused, single)]
    assert int(fused.optimizer.iterations) == 2 * FITS[case].get("steps_per_epoch", 12)
    assert_same_weights(fused, single, 1e-6)
    for name, values in logs[0].items():
        assert_allclose(values, logs[1][name], rtol=1e-5)


def test_the_default_equals_eager_steps():
    fused, eager = small_vae(), small_vae(eager=True)
    for model in (fused, eager):
        model.fit(TUPLES, epochs=2, verbose=0)
    assert_same_weights(fused, eager, 1e-5)


def test_validation_stops_at_its_step_count(fitted, data):
    cut = fitted.evaluate(data, batch_size=5, steps=3, verbose=0)
    assert_allclose(cut, fitted.evaluate(data[:15], batch_size=5, verbose=0), rtol=1e-6)


def test_an_overridden_step_is_the_one_that_runs():
    class Idle(kvae.VAE):
        def train_step(self, data):
            self.optimizer.iterations.assign_add(1)
            return {**self.test_step(data), "rows": tf.shape(data)[0]}

    model = Idle(2, encoder_body=keras.layers.Identity(), decoder_body=keras.layers.Identity())
    model.adapt(X)
    before = model.encode(X)
    assert model.fit(X, batch_size=9, verbose=0).history["rows"] == [9]
    assert int(model.optimizer.iterations) == 5
    assert_allclose(model.encode(X), before)


def test_a_users_batch_callback_hears_of_every_batch():
    heard = []
    callback = keras.callbacks.LambdaCallback(on_train_batch_end=lambda i, logs: heard.append(i))
    small_vae(eager=True).fit(X, batch_size=9, callbacks=[callback], verbose=0)
    assert heard == [0, 1, 2, 3, 4]


@given(st.lists(st.integers(1, 3), min_size=1, max_size=30), st.integers(1, 6))
def test_blocks_hold_every_batch_in_order(sizes, most):
    batches = [Rows(np.full((size, 2), index)) for index, size in enumerate(sizes)]
    stacked = list(blocks.stack(batches, most))
    assert max(block.steps for block in stacked) <= most
    again = [block.rows.x[i].numpy().tolist() for block in stacked for i in range(block.steps)]
    assert again == [rows.x.tolist() for rows in batches]


@pytest.mark.parametrize("megabytes", [3, 20])
def test_a_block_of_large_batches_is_bounded(megabytes):
    batch = Rows(np.zeros((megabytes, 2**20), "uint8"))
    block = next(blocks.stack([batch] * 64, 64))
    assert block.rows.x.numpy().nbytes <= max(blocks.BLOCK_BYTES, batch.x.nbytes)


def test_twenty_row_counts_compile_once(data, monkeypatch):
    shapes, estimate = [], importance.Sampler.estimates

    def spy(sampler):
        shapes.append(sampler.batch.x.shape)
        return estimate(sampler)

    monkeypatch.setattr(importance.Sampler, "estimates", spy)
    monkeypatch.setattr("kvae.base.graphs.EAGER_CALLS", 0)
    model = small_vae()
    model.adapt(data)
    assert [len(model.log_prob(data[:n])) for n in range(1, 21)] == list(range(1, 21))
    assert shapes == [(8, 12)]  # one trace, whose static shape XLA compiles once


def test_long_scoring_shows_progress(fitted, data, monkeypatch, capsys):
    monkeypatch.setattr(chunks, "PROGRESS_AFTER", 3600)
    fitted.log_prob(data)
    monkeypatch.setattr(chunks, "PROGRESS_AFTER", 0)
    fitted.log_prob(data, verbose=False)
    assert "70/70" not in capsys.readouterr().err
    fitted.log_prob(data)
    assert "70/70" in capsys.readouterr().err


@pytest.mark.parametrize("shape", [(5, 7), (28, 28), (37, 70, 3)])
def test_convolutional_bodies_fit_any_image(shape):
    x = np.random.default_rng(0).random((3, *shape))
    bodies = {
        "encoder_body": kvae.networks.ConvEncoder(4, width=8),
        "decoder_body": kvae.networks.ConvDecoder(4, width=8),
    }
    model = small_vae(eager=True, **bodies)
    model.fit(x, verbose=0)
    assert model.sample(2).shape == (2, *shape)
    assert model.decoder.heads[0].kernel.shape[0] <= 6  # shared between positions


def test_convolutions_stay_out_of_xla_on_a_cpu(fitted):
    def trace(layer):
        return tf.function(layer, autograph=False).get_concrete_function(tf.zeros((1, 4, 3)))

    assert xla.pays_off(trace(fitted.encoder.body))
    on_gpu = bool(tf.config.list_physical_devices("GPU"))
    assert xla.pays_off(trace(keras.layers.Conv1D(2, 3))) == on_gpu


def test_only_large_batches_of_counts_stay_out_of_xla_on_a_cpu():
    trace = tf.function(tf.math.lgamma).get_concrete_function(tf.ones(3))
    assert xla.pays_off(trace, 64 * 1000)
    assert xla.pays_off(trace, 128 * 2000) == bool(tf.config.list_physical_devices("GPU"))
