"""Finite scalar quantisation (Mentzer et al. 2023): from latents to tokens, and back."""

import dataclasses
import math

import numpy as np
import tensorflow as tf


@dataclasses.dataclass(frozen=True)
class Codebook:
    """A token is L latents, of which the lth takes `levels[l]` even steps from -1 to 1.

    Its number has those steps as digits, with the first the most significant.
    """

    levels: tuple[int, ...]
    grid: tuple[int, ...]  # of an example's tokens

    @property
    def size(self) -> int:
        return math.prod(self.levels)

    @property
    def count(self) -> int:
        """T, the tokens of one example."""
        return math.prod(self.grid)

    @property
    def digits(self) -> np.ndarray:
        """[size, L]: of each token."""
        return np.stack(np.unravel_index(np.arange(self.size), self.levels), 1)

    @property
    def _steps(self) -> np.ndarray:
        """[T L]: half of each latent's number of steps."""
        return np.tile(np.array(self.levels, "float32") - 1, self.count) / 2

    def quantised(self, free: tf.Tensor) -> tf.Tensor:
        """Any numbers [..., T L] as latents. The gradient passes straight through the rounding."""
        bounded = tf.tanh(free)
        rounded = tf.round((bounded + 1) * self._steps) / self._steps - 1
        return tf.stop_gradient(rounded) + (bounded - tf.stop_gradient(bounded))

    def tokens(self, z: tf.Tensor) -> tf.Tensor:
        """[N, T]: the tokens that are nearest to z [N, T L]."""
        digits = tf.round((tf.clip_by_value(z, -1, 1) + 1) * self._steps)
        digits = tf.reshape(digits, [-1, self.count, len(self.levels)])
        values = (self.size // np.cumprod(self.levels)).astype("float32")
        return tf.cast(tf.reduce_sum(digits * values, -1), tf.int32)

    def latents(self, tokens: tf.Tensor) -> tf.Tensor:
        """[N, T L], for tokens [N, T] or [N, *grid]."""
        digits = tf.gather(self.digits.astype("float32"), tokens)
        return tf.reshape(digits, [-1, len(self._steps)]) / self._steps - 1
