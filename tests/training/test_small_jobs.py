"""A job too small to repay XLA runs without it, and gets the same noise."""

import keras
import numpy as np
import pytest
from numpy.testing import assert_allclose

import kvae
from kvae.base import xla
from tests.helpers import assert_same_weights, small_vae

X = np.random.default_rng(0).normal(size=(12, 5)).astype("float32")


@pytest.fixture
def compiled(monkeypatch):
    """The computations that were given to XLA."""
    made, fallback = [], xla.Fallback
    monkeypatch.setattr(xla, "Fallback", lambda *args: made.append(1) or fallback(*args))
    return made


def test_both_paths_draw_the_same_noise(compiled, monkeypatch):
    def run():
        model = small_vae(decoder_body=kvae.networks.MLP(8, 1, dropout=0.3))
        model.fit(X, batch_size=4, verbose=0)
        return model, model.log_prob(X, 50)

    plain, plain_scores = run()
    assert not compiled
    monkeypatch.setattr("kvae.base.xla.MIN_STEPS", 0)
    monkeypatch.setattr("kvae.evaluation.evaluator.SMALL_JOB", 0)
    fast, fast_scores = run()
    assert len(compiled) == 2
    assert_same_weights(plain, fast, 1e-5)
    assert_allclose(plain_scores, fast_scores, rtol=1e-5)


def test_a_run_changes_path_at_the_same_step_however_it_is_split(compiled, monkeypatch):
    monkeypatch.setattr("kvae.base.xla.MIN_STEPS", 7)
    whole, parts = small_vae(), small_vae()
    whole.fit(X, batch_size=4, epochs=4, verbose=0)
    for epochs in (1, 3):
        parts.fit(X, batch_size=4, epochs=epochs, verbose=0)
    assert len(compiled) == 2
    assert_same_weights(whole, parts)


def test_a_small_job_with_keras_dropout_is_not_compiled(compiled):
    small_vae(decoder_body=keras.layers.Dropout(0.5)).fit(X, batch_size=4, verbose=0)
    assert not compiled


def test_a_short_last_batch_takes_no_compilation_of_its_own(monkeypatch):
    sizes, run = [], xla.Fallback.__call__

    def spy(self, data, steps):
        sizes.append(data.shape[1])
        return run(self, data, steps)

    monkeypatch.setattr(xla.Fallback, "__call__", spy)
    monkeypatch.setattr("kvae.base.xla.MIN_STEPS", 2)
    model = small_vae()
    model.fit(X, batch_size=5, verbose=0)
    assert sizes == [5]
    assert int(model.optimizer.iterations) == 3
