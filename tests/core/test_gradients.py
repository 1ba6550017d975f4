"""`encode`, `decode` and `reconstruct` of tensors have the exact Jacobian of a linear model."""

import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose

from tests.helpers import LinearGaussian, small_vae

WRAPPERS = {"eager": lambda function: function, "tf.function": tf.function}


@pytest.fixture(scope="module")
def linear():
    return LinearGaussian()


def jacobian(function, inputs):
    with tf.GradientTape() as tape:
        tape.watch(inputs)
        outputs = function(inputs)
    return tape.batch_jacobian(outputs, inputs)


@pytest.mark.parametrize("wrap", WRAPPERS.values(), ids=WRAPPERS)
@pytest.mark.parametrize("make", [tf.constant, tf.Variable])
def test_jacobians(linear, wrap, make):
    to_codes = 0.9 * linear.gain
    cases = {
        "encode": (linear.x, to_codes),
        "decode": (linear.q_mean.astype("float32"), linear.w),
        "reconstruct": (linear.x, to_codes @ linear.w),
    }
    for name, (inputs, matrix) in cases.items():
        found = jacobian(wrap(getattr(linear.model, name)), make(inputs))
        assert_allclose(found, np.broadcast_to(matrix.T, found.shape), atol=1e-5)


def test_arrays_give_arrays_and_tensors_give_the_same_as_tensors(fitted, data):
    for method in fitted.encode, fitted.reconstruct:
        array = method(data)
        tensor = method(tf.constant(data))
        assert isinstance(array, np.ndarray)
        assert isinstance(tensor, tf.Tensor)
        assert_allclose(tensor, array, rtol=1e-5, atol=1e-6)


def test_the_weights_get_a_gradient_too(linear):
    z = tf.constant(linear.q_mean, tf.float32)
    with tf.GradientTape() as tape:
        total = tf.reduce_sum(linear.model.decode(z))
    gradient = tape.gradient(total, linear.model.decoder.heads[0].kernel)
    assert_allclose(gradient, np.tile(linear.q_mean.sum(0)[:, None], 5), rtol=1e-5)


def test_a_gap_gets_no_gradient_and_spoils_no_other(linear):
    x = linear.x.copy()
    x[:, 2] = np.nan
    found = jacobian(linear.model.encode, tf.constant(x))
    assert_allclose(found[0], 0.9 * linear.gain.T * [1, 1, 0, 1, 1], atol=1e-5)


@pytest.mark.parametrize("wrap", WRAPPERS.values(), ids=WRAPPERS)
def test_a_condition_of_numbers_has_its_gradient(data, wrap):
    y = np.random.default_rng(0).normal(size=(70, 2)).astype("float32")
    model = small_vae(eager=True, condition="vector")
    model.fit(data, y, verbose=0)
    z = tf.zeros((3, 2))
    found = jacobian(wrap(lambda y: model.decode(z, condition=y)[:, 0]), tf.constant(y[:3]))
    step = np.float32([0.05, 0])
    above = model.decode(z.numpy(), condition=y[:3] + step)[:, 0]
    below = model.decode(z.numpy(), condition=y[:3] - step)[:, 0]
    assert np.abs(found).max() > 0.01
    assert_allclose(found[..., 0], (above - below) / 0.1, atol=0.005)


def test_a_tensor_is_checked_as_an_array_is(fitted):
    with pytest.raises(ValueError, match=r"\(4, 3\)"):
        fitted.encode(tf.zeros((2, 5)))
