"""Adam's update as TensorFlow's one fused operation.

Keras spells it out in some twenty operations for each weight. Tracing those is a third of the wait
for a first step, and without XLA running them is much of each later one.
"""

import keras
import tensorflow as tf

from kvae.base import private

_SCALARS = "beta1_power", "beta2_power", "lr", "beta1", "beta2", "epsilon"


def fuse(optimizer: keras.Optimizer) -> None:
    """Changes how a plain Keras Adam computes its update. Its state and its files stay the same."""
    adam = getattr(optimizer, "inner_optimizer", optimizer)

    def update_all(gradients: list[tf.Tensor], weights: list[tf.Variable], rate: tf.Tensor) -> None:
        time = tf.cast(adam.iterations + 1, tf.float32)
        betas = [tf.cast(beta, tf.float32) for beta in (adam.beta_1, adam.beta_2)]
        # The first weight's gradient is the last to be ready. Unless the updates wait for it, XLA
        # copies each weight that the backward pass has still to read.
        last = tf.cast(tf.reshape(gradients[0], [-1])[0], tf.float32)
        rate = tf.cast(rate, tf.float32) + 0 * last
        scalars = [*(beta**time for beta in betas), rate, *betas, adam.epsilon]
        for gradient, weight in zip(gradients, weights, strict=True):
            weight = weight.value if isinstance(weight, keras.Variable) else weight
            update(weight, private.moments(adam, weight), gradient, scalars)

    if type(adam) is keras.optimizers.Adam and not (adam.amsgrad or tf.distribute.has_strategy()):
        private.replace_update(adam, update_all)


def update(weight: tf.Variable, moments: list, gradient: tf.Tensor, scalars: list) -> None:
    named = {name: tf.cast(x, weight.dtype) for name, x in zip(_SCALARS, scalars, strict=True)}
    m, v = (moment.value.handle for moment in moments)
    gradient = tf.cast(tf.convert_to_tensor(gradient), weight.dtype)
    tf.raw_ops.ResourceApplyAdam(var=weight.handle, m=m, v=v, grad=gradient, **named)
