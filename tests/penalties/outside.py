"""Penalties as a user writes them."""

import keras
import tensorflow as tf

import kvae


@keras.saving.register_keras_serializable("tests")
class Head(kvae.penalties.Penalty):
    """The cross-entropy of a linear classifier on z."""

    def __init__(self, classes, weight=1.0, **kwargs):
        super().__init__(**kwargs)
        self.weight = weight
        self.dense = keras.layers.Dense(classes, kernel_initializer=keras.initializers.HeNormal(0))

    def call(self, step):
        labels = tf.cast(step.y, tf.int32)
        return self.weight * tf.nn.sparse_softmax_cross_entropy_with_logits(
            labels, self.dense(step.z)
        )


@keras.saving.register_keras_serializable("tests")
class Anchor(kvae.penalties.Penalty):
    """The squared distance of the code from a learned point."""

    def build(self, shapes):
        self.point = self.add_weight(shapes.z[1:], "ones", name="point")

    def call(self, step):
        return tf.reduce_sum(tf.square(step.q.mean() - self.point), 1)


@keras.saving.register_keras_serializable("tests")
class SquaredError(kvae.penalties.Penalty):
    def call(self, step):
        errors = tf.square(step.x - step.mean)
        return tf.reduce_sum(errors, range(1, errors.shape.rank))


class Spy(kvae.penalties.Penalty):
    """Keeps the last step of an eager model."""

    def call(self, step, training=False):
        Spy.step = step
        Spy.training = training
        return tf.zeros_like(step.z[:, 0])
