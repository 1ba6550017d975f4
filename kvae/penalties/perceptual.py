"""The perceptual penalty: how different a reconstruction looks to a pretrained network."""

import math
from typing import Any

import tensorflow as tf

from kvae.base import places
from kvae.base.arguments import real_number
from kvae.base.parts import register
from kvae.base.shapes import kind_of
from kvae.penalties.base import Penalty, Step
from kvae.pretrained import resnet

NATS_A_VALUE = 0.75  # docs/drawing.md has the ablation
MIN_CONTRAST = 0.1  # of the data's spread. What is fainter than that is not made louder.
CLOSE = 0.02  # a distance below which there is little left to gain


@register
class Perceptual(Penalty):
    """The distance between features of ResNet-18, after Zhang et al. (2018).

    A Gaussian that learns its scale costs half the log of the squared error for each value. This
    costs the log of the distance for each value, so the two keep their balance on any data.

    The network is downloaded once, when a step first needs it. No saved model holds it.

    Args:
        weight: Multiplies the penalty.
    """

    has_weights = False

    def __init__(self, weight: float = 1.0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.weight = real_number("weight", weight, zero=True)

    def build(self, shapes: Any) -> None:
        shape = shapes.x[1:]
        is_picture = len(shape) == 3 or (len(shape) == 2 and kind_of(shape) == "image")
        if not is_picture or shape[2:] not in ((), (1,), (3,)):
            raise ValueError(
                "The perceptual penalty takes pictures of shape (H, W), or (H, W, C) with 1 or 3 "
                f"channels. Received: examples of shape {shape}"
            )

    def call(self, step: Step) -> tf.Tensor:
        real = _with_channels(step.x)
        drawn = _with_channels(step.mean)
        # The real picture sets the contrast of both, so that a hazy one counts as much as any.
        brightness = tf.reduce_mean(real, [1, 2], keepdims=True)
        variance = tf.reduce_mean(tf.square(real - brightness), [1, 2, 3], keepdims=True)
        contrast = tf.sqrt(variance + tf.square(MIN_CONTRAST * step.spread))
        seen = [_features((pictures - brightness) / contrast) for pictures in (real, drawn)]
        distance = sum(map(_distance, *seen))
        num_values = tf.cast(math.prod(places.sides(real)[1:]), tf.float32)
        return self.weight * NATS_A_VALUE * num_values * tf.math.log1p(distance / CLOSE)

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"weight": self.weight}


def _with_channels(pictures: tf.Tensor) -> tf.Tensor:
    return pictures if pictures.shape.rank == 4 else pictures[..., None]


def _features(pictures: tf.Tensor) -> list[tf.Tensor]:
    """Each layer's, of unit length at each place."""
    in_colour = tf.cast(pictures, tf.float32) + tf.zeros(3)
    return [tf.math.l2_normalize(layer, -1, 1e-6) for layer in resnet.pretrained()(in_colour)]


def _distance(first: tf.Tensor, second: tf.Tensor) -> tf.Tensor:
    return tf.reduce_mean(tf.reduce_sum(tf.math.squared_difference(first, second), -1), [1, 2])
