"""Codes as a flow sees them."""

import keras
import numpy as np
import tensorflow as tf

PLACES = (1, 2)  # the axes of a batch of grids


class States(keras.Layer):
    """Maps codes [B, h, w, C] to states of that shape, with a mean square of one, and back.

    The encoder's noise tells how much a channel matters. In units of that, the channels that
    matter most are the loudest, so the flow settles them first. One that is unused is silent.
    """

    def __init__(self, channels: int) -> None:
        super().__init__(dtype="float32")
        self.centre = self.add_weight((channels,), "zeros", trainable=False, name="centre")
        self.unit = self.add_weight((channels,), "ones", trainable=False, name="unit")
        self.built = True

    def adapt(self, codes: np.ndarray, noise: np.ndarray) -> None:
        """`noise` [C] is the usual standard deviation of q(z|x)."""
        axes = 0, *PLACES
        variances = codes.var(axes, dtype="float64") / noise**2
        self.centre.assign(codes.mean(axes, dtype="float64"))
        self.unit.assign(noise * (np.sqrt(variances.mean()) or 1.0))

    def of(self, codes: tf.Tensor) -> tf.Tensor:
        return (codes - self.centre.value) / self.unit

    def codes(self, states: tf.Tensor) -> tf.Tensor:
        return states * self.unit + self.centre
