"""Scoring a signal that is longer than any in training, in windows of the longest known length."""

import dataclasses
import math

import numpy as np
import tensorflow as tf

from kvae.likelihoods import Likelihood


@dataclasses.dataclass(frozen=True)
class Windows:
    """`count` windows of `length` steps, which cover a signal of `steps`.

    They follow each other, but none runs past the signal's last value. So the last one overlaps
    the one before it, and all are the same for a signal that needs only one.
    """

    steps: int
    length: int

    @property
    def count(self) -> int:
        return math.ceil(self.steps / self.length)

    def cut(self, x: tf.Tensor) -> tf.Tensor:
        """[B * count, steps, ...]: each window at the start of a row of NaN."""
        offsets = np.arange(self.steps, dtype="int32")
        places = tf.minimum(self._starts(x)[..., None] + offsets, self.steps - 1)
        places = tf.reshape(places, [-1, self.count * self.steps])
        rows = tf.reshape(tf.gather(x, places, batch_dims=1), [-1, *x.shape[1:]])
        inside = (offsets < self.length).reshape(-1, *[1] * (len(x.shape) - 2))
        return tf.where(inside, rows, tf.constant(np.nan, x.dtype))

    def repeat(self, y: tf.Tensor | None) -> tf.Tensor | None:
        """The condition of each window."""
        return None if y is None else tf.repeat(y, self.count, 0)

    def join(self, maps: tf.Tensor, x: tf.Tensor) -> tf.Tensor:
        """One map shaped like `x`, from those of its windows."""
        step = np.arange(self.steps, dtype="int32")
        window = step // self.length
        places = window * self.steps + step - tf.gather(self._starts(x), window, axis=1)
        in_a_row = tf.reshape(maps, [-1, self.count * self.steps, *x.shape[2:]])
        return tf.gather(in_a_row, places, batch_dims=1)

    def _starts(self, x: tf.Tensor) -> tf.Tensor:
        """[B, count]: the first step of each window."""
        gaps = tf.reshape(tf.math.is_nan(x), [-1, self.steps, math.prod(x.shape[2:])])
        ends = tf.where(gaps, 0, np.arange(1, self.steps + 1, dtype="int32")[:, None])
        latest = tf.maximum(tf.reduce_max(ends, [1, 2]) - self.length, 0)
        return tf.minimum(latest[:, None], self.length * np.arange(self.count, dtype="int32"))


def windows_for(likelihood: Likelihood) -> Windows | None:
    """The windows of a model of signals, if it has seen everything but their last steps."""
    steps = likelihood.data_shape[0]
    known = likelihood.size - len(likelihood.unseen)
    length, spare = divmod(known, likelihood.size // steps)
    if not likelihood.unseen or min(likelihood.unseen) < known or spare:
        return None
    return Windows(steps, length)
