"""What good photographs score when the VAE has not learned from them."""

import math
from collections.abc import Iterable
from typing import NamedTuple, Self

import numpy as np
import tensorflow as tf
from scipy import stats

from kvae.base.arguments import real_number
from kvae.photos import patches

LEAST_PHOTOS = 8
ENOUGH_HELD_OUT = 99  # for a false alarm rate of 0.01
STRETCHES = 4
CONFIDENCE = 0.9  # that a threshold keeps its rate


def held_out(count: int) -> np.ndarray:
    """Which of `count` photographs. They come in stretches, since neighbours may show one part."""
    if count < LEAST_PHOTOS:
        raise ValueError(f"A fit needs at least {LEAST_PHOTOS} photographs. Received: {count}")
    held = min(count // 2, max(ENOUGH_HELD_OUT, count // 5))
    sizes = [np.diff(np.arange(STRETCHES + 1) * n // STRETCHES) for n in (count - held, held)]
    return np.repeat([False, True] * STRETCHES, np.ravel(sizes, "F"))


class Calibration(NamedTuple):
    """Of each held-out photograph."""

    scores: np.ndarray
    means: np.ndarray  # of its map
    peaks: np.ndarray

    @classmethod
    def of(cls, costs: Iterable[tf.Tensor]) -> Self:
        rows = []
        for grid in costs:
            heat = patches.heat(grid, tf.shape(grid)).numpy()
            rows.append((float(patches.score(grid)), heat.mean(), heat.max()))
        return cls(*np.array(rows, "float32").T)

    def threshold(self, rate: float) -> float:
        """A tolerance limit (Wilks 1941), or else the highest score if that does on average."""
        if real_number("false_alarm_rate", rate) >= 0.5:
            raise ValueError(f"`false_alarm_rate` must be below 0.5. Received: {rate}")
        count = len(self.scores)
        if rate * (count + 1) + 1e-9 < 1:
            held = math.ceil(1 / rate - 1 - 1e-9)
            raise ValueError(
                f"Too few photographs for a false alarm rate of {rate}: it needs {held} held-out "
                f"ones, and this model has {count}. Fit on at least "
                f"{held * (2 if held <= ENOUGH_HELD_OUT else 5)}, or ask for a rate of "
                f"{math.ceil(1000 / (count + 1)) / 1000} or more."
            )
        rank = max(1, int(stats.binom.ppf(1 - CONFIDENCE, count, rate)))
        return float(np.sort(self.scores)[-rank])

    def map_range(self) -> tuple[float, float]:
        """From the peak that nine in ten maps stay under, to twice as far above their mean."""
        peak = float(np.quantile(self.peaks, 0.9))
        return peak, 2 * peak - float(np.median(self.means))
