"""Two plainer forecasts, which overrule a number's own wherever both lie on one side of it.

One is the regression that scores a row, which trusts the seasonal profile. The other repeats the
last cycle. Each of the three is at times far off, and their median seldom is.
"""

from typing import NamedTuple, Self

import numpy as np
import tensorflow as tf

from kvae.series.forecasts.autoregression import UNKNOWN_SCALE, Autoregression
from kvae.series.log.scaling import fill_gaps
from kvae.series.log.seasonal import SeasonalProfile


class Rivals(NamedTuple):
    """Attributes:
    channels: [C], whether they have a say.
    trends: [2, C], the mean error of the forecast's regression, and of the score's.
    cycle: The place of the longest cycle among the lags.
    """

    channels: np.ndarray
    trends: np.ndarray
    cycle: np.ndarray

    @classmethod
    def fit(cls, profile: SeasonalProfile, channels: np.ndarray, trends: np.ndarray) -> Self | None:
        """`trends` are those of the numbers. There are no rivals without a cycle to repeat."""
        cycles = np.flatnonzero(np.isin(profile.lags, profile.turns))
        if not (len(cycles) and channels.any()):
            return None
        labels = len(channels) - trends.shape[1]
        return cls(channels, np.pad(trends, [(0, 0), (0, labels)]), cycles[-1])

    def advance(self, regressions: list[Autoregression], windows: tf.Tensor) -> tf.Tensor:
        """The next values [3, rows, C] of each path, from its own `windows`."""
        values = []
        for path, regression in enumerate(regressions):
            linear = regression(windows[path])
            scale = tf.where(linear.scale > UNKNOWN_SCALE, np.float64(1), linear.scale)
            values.append(linear.mean + self.trends[path] * scale)
        return tf.stack([*values, fill_gaps(windows[-1, :, int(self.cycle)], values[0])])

    def corrections(
        self, paths: np.ndarray, maturity: np.ndarray, doubts: np.ndarray
    ) -> np.ndarray:
        """[draws, rows, C]: from the first of the `paths` to their median, give or take.

        Where the three disagree, all may be wrong, so their distance widens the band.

        Args:
            maturity: [rows], the cycles ahead. The last cycle says little about the next step.
            doubts: [draws, C], from N(0, 1).
        """
        widths = np.ptp(paths, axis=0) * np.minimum(maturity, 1)[:, None]
        return (np.median(paths, 0) - paths[0] + doubts[:, None] * widths) * self.channels
