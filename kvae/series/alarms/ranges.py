"""Readings far outside all of training, which stay strange however slowly they got there."""

from typing import NamedTuple, Self

import numpy as np
import pandas as pd
import tensorflow as tf

from kvae.base.limits import MIN_SUBJECTS
from kvae.series.alarms.detector import HALF_TRUST
from kvae.series.log.scaling import fill_gaps

MARGIN = 0.2  # of a range's width


class Ranges(NamedTuple):
    """Each is [2, columns], for the lower side and the upper, in standard units.

    Attributes:
        ends: Of the training readings, without the most extreme few.
        margins: The distance beyond an end that is far.
    """

    ends: np.ndarray
    margins: np.ndarray

    @classmethod
    def fit(cls, readings: np.ndarray, drifting: np.ndarray) -> Self:
        """A margin is wider in a short log, which shows little of a range, and ahead of a trend."""
        frame = pd.DataFrame(readings)
        ends = np.column_stack(list(map(_ends, readings.T, drifting)))
        widths = np.clip(np.nan_to_num(ends[1] - ends[0]), 1, None)
        widths *= max(HALF_TRUST / 2 / len(frame), 1)
        with np.errstate(invalid="ignore"):
            trends = frame.corrwith(frame.index.to_series()).fillna(0).to_numpy()
        explained = np.clip([-trends, trends], 0, 1) ** 2
        return cls(ends, MARGIN * widths / np.maximum(1 - explained, 1 / len(frame)))

    @classmethod
    def unbounded(cls, columns: int) -> Self:
        return cls(np.outer([-np.inf, np.inf], np.ones(columns)), np.ones((2, columns)))

    def remoteness(self, readings: tf.Tensor) -> tf.Tensor:
        """For `readings` [rows, columns]: 0 in range, rising to 1 far outside."""
        (low, high), (below, above) = self
        outside = fill_gaps(tf.maximum((low - readings) / below, (readings - high) / above))
        return tf.clip_by_value(outside, 0, 1) ** 2


def _ends(readings: np.ndarray, is_drifting: bool) -> np.ndarray:
    """A drifting number takes many rows for one plunge, which must not pass for its range."""
    readings = np.sort(readings[~np.isnan(readings)])
    if len(readings) < 2 * MIN_SUBJECTS:
        return np.array([-np.inf, np.inf])
    rank = max(MIN_SUBJECTS, is_drifting * len(readings) // 200)
    return readings[[rank - 1, -rank]]
