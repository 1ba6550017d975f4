"""Adam's update as TensorFlow's one fused operation.

Keras spells it out in some twenty operations for each weight. Tracing those is a third of the wait
for a first step, and without XLA running them is much of each later one.
"""

import functools

import keras
import tensorflow as tf

from kvae.base import private


def fuse(optimizer: keras.Optimizer) -> None:
    """Changes how a plain Keras Adam computes its update. Its state and its files stay the same."""
    adam = getattr(optimizer, "inner_optimizer", optimizer)
    if type(adam) is keras.optimizers.Adam and not adam.amsgrad:
        adam.update_step = functools.partial(_update_step, adam)


def _update_step(
    adam: keras.Optimizer, gradient: tf.Tensor, weight: tf.Variable, rate: tf.Tensor
) -> None:
    time, betas = tf.cast(adam.iterations + 1, weight.dtype), (adam.beta_1, adam.beta_2)
    powers = [beta**time for beta in betas]
    update(weight, private.moments(adam, weight), gradient, *powers, rate, *betas, adam.epsilon)


def update(
    weight: tf.Variable, moments: list[keras.Variable], gradient: tf.Tensor, *scalars: tf.Tensor
) -> None:
    """`scalars` are the powers of the two betas, the learning rate, the betas, and epsilon."""
    names = "beta1_power", "beta2_power", "lr", "beta1", "beta2", "epsilon"
    named = {name: tf.cast(x, weight.dtype) for name, x in zip(names, scalars, strict=True)}
    m, v = (moment.value.handle for moment in moments)
    gradient = tf.cast(tf.convert_to_tensor(gradient), weight.dtype)
    tf.raw_ops.ResourceApplyAdam(var=weight.handle, m=m, v=v, grad=gradient, **named)
