"""Readings far outside all of training, which stay strange however slowly they got there."""

from typing import NamedTuple, Self

import numpy as np
import pandas as pd
import tensorflow as tf

from kvae.base.limits import MIN_SUBJECTS
from kvae.series.log.scaling import fill_gaps

MARGIN = 0.25  # of a range's width


class Ranges(NamedTuple):
    """Each is [2, columns], for the lower side and the upper, in standard units.

    Attributes:
        ends: Of the training readings, without the four most extreme.
        margins: The distance beyond an end that is far.
    """

    ends: np.ndarray
    margins: np.ndarray

    @classmethod
    def fit(cls, readings: np.ndarray) -> Self:
        """A trend is expected to go on: the more of a number it explains, the wider that margin."""
        frame = pd.DataFrame(readings)
        ends = np.array([_ends(column.dropna().to_numpy()) for _, column in frame.items()]).T
        widths = np.clip(np.nan_to_num(ends[1] - ends[0]), 1, None)
        with np.errstate(invalid="ignore"):
            trends = frame.corrwith(frame.index.to_series()).fillna(0).to_numpy()
        explained = np.clip([-trends, trends], 0, 1) ** 2
        return cls(ends, MARGIN * widths / np.maximum(1 - explained, 1 / len(frame)))

    @classmethod
    def unbounded(cls, columns: int) -> Self:
        return cls(np.outer([-np.inf, np.inf], np.ones(columns)), np.ones((2, columns)))

    def remoteness(self, readings: tf.Tensor) -> tf.Tensor:
        """[rows]: 0 if all `readings` [rows, columns] are in range, and 1 if any is far outside."""
        (low, high), (below, above) = self
        outside = fill_gaps(tf.maximum((low - readings) / below, (readings - high) / above))
        return tf.clip_by_value(tf.reduce_max(outside, 1), 0, 1) ** 2


def _ends(readings: np.ndarray) -> np.ndarray:
    if len(readings) < 2 * MIN_SUBJECTS:
        return np.array([-np.inf, np.inf])
    return np.sort(readings)[[MIN_SUBJECTS - 1, -MIN_SUBJECTS]]
