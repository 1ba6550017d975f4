"""What good photographs score when the VAE has not learned from them."""

import math
from typing import NamedTuple, Self

import numpy as np
import tensorflow as tf

from kvae.photos import patches
from kvae.photos.products import Scales
from kvae.photos.split import ENOUGH_HELD_OUT
from kvae.scores import thresholds

CONFIDENCE = 0.9  # that a threshold keeps its rate


class Calibration(NamedTuple):
    """Of each held-out photograph."""

    scores: np.ndarray
    means: np.ndarray  # of its map
    peaks: np.ndarray

    @staticmethod
    def statistics(costs: tf.Tensor) -> tuple[float, float, float]:
        """One photograph's row."""
        heat = patches.heat(costs, tf.shape(costs)).numpy()
        return float(patches.score(costs)), heat.mean(), heat.max()

    @classmethod
    def from_rows(cls, rows: list[tuple[float, float, float]]) -> Self:
        return cls(*np.array(rows, "float32").T)

    @classmethod
    def join(cls, parts: list[Self], scales: Scales) -> Self:
        """Those of several products, on one scale. Each field is linear in the costs."""
        lines = zip(parts, scales.slopes, scales.offsets, strict=True)
        return cls(*np.hstack([slope * np.array(part) + offset for part, slope, offset in lines]))

    def threshold(self, rate: float) -> float:
        """A tolerance limit (Wilks 1941), or else the highest score if that does on average."""
        try:
            return thresholds.tolerance_limit(self.scores, rate, CONFIDENCE)
        except thresholds.TooFewScoresError:
            count = len(self.scores)
            held = thresholds.scores_needed(rate)
            raise ValueError(
                f"Too few photographs for a false alarm rate of {rate}: it needs {held} held-out "
                f"ones, and this model has {count}. Fit on at least "
                f"{held * (2 if held <= ENOUGH_HELD_OUT else 5)}, or ask for a rate of "
                f"{math.ceil(1000 / (count + 1)) / 1000} or more."
            ) from None

    def map_range(self) -> tuple[float, float]:
        """From the peak that nine in ten maps stay under, to twice as far above their mean."""
        peak = float(np.quantile(self.peaks, 0.9))
        return peak, 2 * peak - float(np.median(self.means))
