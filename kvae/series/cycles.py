"""Finding what repeats in a log."""

import numpy as np
import pandas as pd
from scipy import signal

from kvae.tables.rules.kinds import DAY

CALENDAR = {"daily": DAY, "weekly": 7 * DAY}
LEAST_CYCLES, MOST_BINS = 3, 672
LEAST_SHARE = 0.05  # of a channel's variance within a cycle, that its profile must explain
LEAST_PEAK = 0.2  # in autocorrelation, above the dip before it


def profile(
    values: np.ndarray, wall: np.ndarray, streams: np.ndarray, period: float, step: float
) -> np.ndarray | None:
    """The seasonal profile of each channel through a `period`, as [bins, C], if any has one.

    Each harmonic is kept as far as it stands out from how much it varies between cycles.
    """
    bins = min(round(period / step), MOST_BINS)
    if bins < 3:
        return None
    cycle, place = np.divmod(np.rint(wall / period * bins).astype("int64"), bins)
    cycles, row = np.unique(np.column_stack([streams, cycle]), axis=0, return_inverse=True)
    if len(np.unique(cycle)) < LEAST_CYCLES + 1 or len(cycles) * bins > 50 * len(values):
        return None
    profiles = np.zeros((bins, values.shape[1]))
    for channel, means in pd.DataFrame(values).groupby([row, place]).mean().items():
        grid = means.unstack().reindex(columns=range(bins)).to_numpy()
        seen = (~np.isnan(grid)).sum(1)
        grid = grid[seen > 0.6 * np.quantile(seen, 0.9)]
        if len(grid) < LEAST_CYCLES:
            continue
        grid = pd.DataFrame(_detrended(grid))
        grid = grid.clip(*(grid.quantile(q) for q in (0.1, 0.9)), axis=1) if len(grid) > 9 else grid
        grid = grid.fillna(grid.mean()).interpolate(axis=1, limit_direction="both").to_numpy()
        waves = np.fft.rfft(grid)
        noise = waves.var(0, ddof=1) / len(grid) + 1e-12
        noise = np.maximum(noise, pd.Series(noise).rolling(9, 1, center=True).median())
        kept = np.clip(1 - 3 * noise / (abs(waves.mean(0)) ** 2 + 1e-12), 0, 1) ** 0.5
        shape = np.fft.irfft(waves.mean(0) * kept, bins)
        if shape.var() > (LEAST_SHARE + 0.5 / len(grid)) * grid.var() > 0:
            profiles[:, channel] = shape
    return profiles if profiles.any() else None


def _detrended(grid: np.ndarray) -> np.ndarray:
    """A trend would look like the same ramp in every cycle."""
    means, bins = np.nanmean(grid, 1), grid.shape[1]
    slopes = np.gradient(means)[:, None]
    return grid - means[:, None] - slopes * (np.arange(bins) / bins - 0.5)


def period(values: np.ndarray, steps: np.ndarray) -> int | None:
    """The steps after which the channels repeat best, for a cycle that is not the calendar's."""
    steps = steps - steps[0]
    size = int(min(steps[-1] + 1, 3 * len(steps), 100_000))
    best, lag = LEAST_PEAK, None
    for channel in values.T:
        seen = ~np.isnan(channel) & (steps < size)
        if seen.sum() < 8 * LEAST_CYCLES or not np.ptp(channel[seen]):
            continue
        even = signal.detrend(np.interp(np.arange(size), steps[seen], channel[seen]))
        alike = signal.correlate(even, even)[size - 1 :][: size // (LEAST_CYCLES + 1)]
        alike /= alike[0] + 1e-12
        peaks, _ = signal.find_peaks(alike)
        heights = np.minimum(alike[peaks], (alike - np.minimum.accumulate(alike))[peaks])
        # Chance alone gives peaks of about this height.
        heights -= 3 * np.sqrt((1 + 2 * np.sum(alike[: peaks.min(initial=size) // 4] ** 2)) / size)
        if len(peaks) and heights.max() > best:
            best, lag = heights.max(), int(peaks[np.argmax(heights > 0.9 * heights.max())])
    return lag
