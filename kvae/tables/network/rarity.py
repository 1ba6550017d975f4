"""Rare classes, which the network would pass over if their rows counted as others do."""

import dataclasses
from collections.abc import Sequence
from typing import Self

import numpy as np
import tensorflow as tf

from kvae.columns import Category, Column, Gap, Number

RARE = 0.1  # of an even share of the rows
MAX_WEIGHT = 20


@dataclasses.dataclass(frozen=True)
class Emphasis:
    """Weighs up the rows that show a rare class.

    The weight depends on the shown cells alone, so it biases no distribution of the hidden ones.

    Attributes:
        features: Those that have a rare class.
        weights: [features, classes].
    """

    features: np.ndarray
    weights: np.ndarray

    @classmethod
    def for_columns(cls, columns: Sequence[Column]) -> Self | None:
        found = {place: _weights(column) for place, column in enumerate(columns)}
        found = {place: weights for place, weights in found.items() if (weights > 1).any()}
        if not found:
            return None
        size = max(map(len, found.values()))
        padded = [np.pad(each, (0, size - len(each)), "edge") for each in found.values()]
        return cls(np.array([*found]), np.array(padded, "float32"))

    def of_rows(self, x: tf.Tensor, shown: tf.Tensor) -> tf.Tensor:
        """[B, 1], for codes `x` [B, D] without gaps."""
        count, size = self.weights.shape
        codes = tf.clip_by_value(
            tf.cast(tf.gather(x, self.features, axis=1), tf.int32), 0, size - 1
        )
        weights = tf.gather(self.weights.ravel(), codes + size * tf.range(count))
        weights = tf.where(tf.gather(shown, self.features, axis=1), weights, 1.0)
        return tf.reduce_max(weights, 1, keepdims=True)


def is_rare_flag(column: Column) -> bool:
    weights = _weights(column)
    return len(weights) == 2 and weights.max() > 1


def _weights(column: Column) -> np.ndarray:
    """Each class's. That of a few rows stays low, or they would be learned by heart."""
    counts = np.ones(1)
    if isinstance(column, Number) and column.levels.is_set:
        counts = np.array(column.levels.counts)
    elif isinstance(column, Category) and not isinstance(column, Gap):
        counts = np.array(column.counts)
    return np.clip(np.minimum(RARE * counts.mean() / counts, counts / 2), 1, MAX_WEIGHT)
