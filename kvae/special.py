"""Special functions in forms that XLA vectorises on a CPU, which it does not do for `log1p`."""

import tensorflow as tf


def softplus(x: tf.Tensor) -> tf.Tensor:
    """log(1 + exp(x)) to within 2e-7, with the exact gradient.

    It rounds to zero below -17, so a scale made with it needs a floor.
    """
    # Differentiating |x| would lose the slope of 1/2 at zero. `where` commits to one side.
    positive = x > 0
    return tf.where(positive, x, 0.0) + tf.math.log(1 + tf.exp(tf.where(positive, -x, x)))
