"""A small job waits for no trace, and its answer does not change when it gets one."""

import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose, assert_array_equal

import kvae
from kvae.base import devices, graphs, noise
from kvae.evaluation.evaluator import evaluator_of
from tests.helpers import photographs, small_vae


def test_a_small_job_is_traced_once_it_is_repeated(monkeypatch):
    monkeypatch.setattr(graphs, "EAGER_SECONDS", np.inf)
    eager = []
    double = graphs.Compiled(lambda x: eager.append(tf.executing_eagerly()) or 2 * x, False)
    for rows in range(graphs.EAGER_CALLS + 3):
        assert_array_equal(double.small_job(np.ones(rows)), [2] * rows)
    assert eager == [True] * graphs.EAGER_CALLS + [False]


@pytest.mark.parametrize(
    "parts",
    [{}, {"likelihood": "student_t", "encoder_body": "mlp", "decoder_body": "mlp"}],
    ids=["convolutions", "a sampler of TFP's"],
)
def test_later_calls_give_the_bits_of_the_first(parts, monkeypatch):
    x = photographs(5)
    model = kvae.VAE(3, seed=0, **{"encoder_body": "conv", "decoder_body": "conv"} | parts)
    model.adapt(x)

    def answers():
        drawn = model.sample(3, 0, exact=True)
        return drawn, model.reconstruct(x), model.anomaly_score(x), model.elbo(x)

    first = answers()
    monkeypatch.setattr(graphs, "EAGER_CALLS", 0)
    np.testing.assert_equal(answers(), first)


def chunk_sizes(model, x, y):
    return tf.fill(tf.shape(x)[:1], tf.shape(x)[0])


def test_a_few_rows_are_padded_to_a_power_of_two_alone(fitted, data):
    run = evaluator_of(fitted)
    assert run.over_rows(chunk_sizes, run.adapter.source(data[:5])).tolist() == [8] * 5


def test_a_gpu_gets_larger_chunks_and_the_same_draws(data, monkeypatch):
    model = small_vae()
    model.adapt(data)
    x = np.resize(data, (5000, 4, 3))

    def use():
        run = evaluator_of(model)
        sizes = run.over_rows(chunk_sizes, run.adapter.source(x))
        return sizes[0], model.sample(3000, 0), model.anomaly_score(x[:600])

    monkeypatch.setattr(devices, "has_gpu", lambda: False)
    size, drawn, scores = use()
    monkeypatch.setattr(devices, "has_gpu", lambda: True)
    found = use()
    assert found[0] == devices.GPU_FACTOR * size
    assert_array_equal(found[1], drawn)
    assert_allclose(found[2], scores, rtol=1e-5)


def test_the_noise_is_tensorflows_own():
    seed = tf.constant([5, -7])
    expected = tf.random.stateless_uniform([2, 3], seed, None, None, tf.int32, alg="philox")
    compiled = tf.function(lambda seed: noise.bits([2, 3], seed), jit_compile=True)
    assert_array_equal(noise.bits([2, 3], seed), expected)
    assert_array_equal(compiled(seed), expected)
    assert_array_equal(noise.fold(seed, 3), tf.random.fold_in(seed, 3, alg="philox"))
