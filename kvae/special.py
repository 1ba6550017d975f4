"""Special functions in forms that XLA vectorises on a CPU, which it does not do for `log1p`."""

from collections.abc import Callable

import tensorflow as tf


@tf.custom_gradient
def softplus(x: tf.Tensor) -> tuple[tf.Tensor, Callable[[tf.Tensor], tf.Tensor]]:
    """log(1 + exp(x)) to within 2e-7. It rounds to zero below -17, so a scale needs a floor.

    The gradient is given by hand. That is one pass in place of five, and it is right at zero,
    where differentiating relu and abs would lose the slope of 1/2.
    """
    value = tf.nn.relu(x) + tf.math.log(1 + tf.exp(-tf.abs(x)))
    return value, lambda upstream: upstream * tf.sigmoid(x)
