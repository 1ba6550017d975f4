"""The level of a log that has left the model's, so that fills and forecasts can start from it."""

import numpy as np
import pandas as pd

from kvae.series.forecasts.autoregression import Autoregression
from kvae.series.log.breaks import SIGNIFICANCE
from kvae.series.log.calendar import DAY
from kvae.series.log.layout import Log
from kvae.series.log.seasonal import MIDDLE_LAGS, SeasonalProfile


def offsets(profile: SeasonalProfile, regression: Autoregression, log: Log) -> np.ndarray:
    """[N, C]: how far each number's level lies from the model's, in standard units.

    It is zero where the `regression` could have led there by chance, as it could for a number that
    drifts, or one that follows a category. A gap has the offset of the reading before it.
    """
    values = profile.deviations(log).values.numpy()
    reach = MIDDLE_LAGS[-1] // 2
    if len(profile.turns) and profile.step < DAY:  # or one odd day would pass for a new level
        reach = max(reach, 2 * int(profile.turns[0]))
    is_free = (profile.scaling.labels < 0) & ~regression.takes_own_row
    found = np.full(values.shape, np.nan)
    for rows in np.split(np.arange(len(values)), log.ends[:-1] + 1):
        for channel in np.flatnonzero(is_free):
            seen = rows[~np.isnan(values[rows, channel])]
            # A channel's first input is its own last value.
            variance, covariance = regression.covariances[channel, 0, :2]
            if len(seen):
                x = values[seen, channel]
                found[seen, channel] = _levels(x, reach, variance, covariance / variance)
    by_stream = pd.DataFrame(found).groupby(log.streams)
    return by_stream.ffill().fillna(by_stream.bfill()).fillna(0).to_numpy()


def _levels(x: np.ndarray, reach: int, variance: float, memory: float) -> np.ndarray:
    """The level of `x` within `reach` of each row, shrunk to zero as far as it could be chance.

    Args:
        variance, memory: Those of `x` in training. `memory` is its autocorrelation.
    """
    reach = min(reach, len(x) - 1)
    mirrored = pd.Series(np.pad(x, reach, "reflect"))
    window = {"window": 2 * reach + 1, "min_periods": 1, "center": True}
    # The median keeps a step sharp, and the mean of what is left allows for skew.
    medians = mirrored.rolling(**window).median()
    rest = mirrored - medians
    levels = medians + rest.where(rest**2 < SIGNIFICANCE**2 * variance).rolling(**window).mean()
    memory = np.clip(memory, 0, 1)
    by_chance = SIGNIFICANCE**2 * variance / max(reach * (1 - memory) / (1 + memory), 1)
    shrunk = levels * (1 - by_chance / levels**2).clip(lower=0)
    return shrunk.to_numpy()[reach:][: len(x)]
