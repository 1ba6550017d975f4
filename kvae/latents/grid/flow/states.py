"""Codes as a flow sees them.

A hazy picture has faint codes, which noise hides at nearly every time of the flow. So a state has
the *pattern* of its code at one strength, and that code's *contrast* as one more channel.
"""

import keras
import numpy as np
import tensorflow as tf

PLACES = (1, 2)  # the axes of a batch of grids
FAINTEST = 0.01  # the least contrast, of the spread of all codes


class States(keras.Layer):
    """Maps codes [B, h, w, C] to states [B, h, w, C + 1], of about unit variance, and back."""

    def __init__(self, channels: int) -> None:
        super().__init__(dtype="float32")
        self.centre = self._statistic("centre", channels)
        # One for all channels, so that those which the encoder leaves unused stay quiet.
        self.unit = self._statistic("unit")
        self.level_mean = self._statistic("level_mean")  # a level is the log of a contrast
        self.level_unit = self._statistic("level_unit")
        self.level_range = self._statistic("level_range", 2)
        self.built = True

    def _statistic(self, name: str, *shape: int) -> keras.Variable:
        return self.add_weight(shape, "ones", trainable=False, name=name)

    def adapt(self, codes: np.ndarray) -> None:
        self.centre.assign(codes.mean((0, *PLACES), dtype="float64"))
        self.unit.assign(np.std(codes - self.centre.numpy()) or 1.0)
        _, _, contrast = _split((codes - self.centre.value) / self.unit)
        levels = np.log(contrast)
        self.level_mean.assign(levels.mean())
        self.level_unit.assign(levels.std() + FAINTEST)
        self.level_range.assign([levels.min(), levels.max()])

    def of(self, codes: tf.Tensor) -> tf.Tensor:
        mean, pattern, contrast = _split((codes - self.centre.value) / self.unit)
        level = (tf.math.log(contrast) - self.level_mean) / self.level_unit
        return tf.concat([mean + pattern, level + tf.zeros_like(pattern[..., :1])], -1)

    def codes(self, states: tf.Tensor) -> tf.Tensor:
        """A pattern that has come out too strong or too weak is put right."""
        mean, pattern, _ = _split(states[..., :-1])
        level = tf.reduce_mean(states[..., -1:], PLACES, keepdims=True)
        level = level * self.level_unit + self.level_mean
        contrast = tf.exp(tf.clip_by_value(level, *tf.unstack(self.level_range)))
        return (mean + pattern * contrast) * self.unit + self.centre


def _split(grids: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    """Each grid's mean [B, 1, 1, C], its pattern about that, and its contrast [B, 1, 1, 1]."""
    mean = tf.reduce_mean(grids, PLACES, keepdims=True)
    variance = tf.reduce_mean(tf.square(grids - mean), [*PLACES, 3], keepdims=True)
    contrast = tf.maximum(tf.sqrt(variance), FAINTEST)
    return mean, (grids - mean) / contrast, contrast
