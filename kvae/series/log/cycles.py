"""Finding what repeats in a log."""

import numpy as np
import tensorflow as tf
from scipy import ndimage, signal

from kvae.series.log import calendar
from kvae.series.log.calendar import DAY, MONTH, WEEK, YEAR

CALENDAR = {"daily": DAY, "weekly": WEEK, "monthly": MONTH, "yearly": YEAR}
MIN_CYCLES = 3
MAX_BINS = 672
MIN_SHARE = 0.05  # of a channel's variance within a cycle, that its profile must explain
MIN_PEAK = 0.2  # in autocorrelation, above the dip before it


def bin_count(period: float, step: float) -> int:
    """How many bins the profile of a cycle has. Both arguments are in seconds."""
    if period == MONTH:
        return 31 * (step <= DAY)
    return min(round(period / step), MAX_BINS)


def elapsed(wall: tf.Tensor, period: float, step: float) -> tf.Tensor:
    """The cycles since 1970. A month goes by its days, of which the last counts as the 31st."""
    if period not in (MONTH, YEAR):
        return wall / period
    months, seconds, length = calendar.months(wall)
    if period == MONTH:
        day = tf.where(seconds >= length - DAY, np.float64(30), seconds // DAY)
        return months + day / 31
    if calendar.whole_months(step):
        return months / 12
    return (months + seconds / length) / 12


def grid_offset(turns: np.ndarray, bins: int) -> float:
    """How far into its bin a row lies, in cycles: as when a daily log is taken at noon."""
    mean = np.exp(2j * np.pi * (turns * bins % 1)).mean()
    return float(np.angle(mean) / (2 * np.pi * bins)) if abs(mean) > 0.5 else 0.0


def profile(
    values: np.ndarray, turns: np.ndarray, streams: np.ndarray, bins: int
) -> np.ndarray | None:
    """The seasonal profile of each channel, as [bins, C], if any has one.

    Each harmonic is kept as far as it stands out from how much it varies between cycles.
    """
    places = np.rint(turns * bins).astype("int64")
    first = places.min()
    cycle, place = np.divmod(places - first, bins)
    cycles, row = np.unique(streams * (cycle.max() + 1) + cycle, return_inverse=True)
    if cycle.max() + 1 < MIN_CYCLES or len(cycles) * bins > 50 * len(values):
        return None
    profiles = np.zeros((bins, values.shape[1]))
    cell = row * bins + place
    size = len(cycles) * bins
    for channel, own in enumerate(values.T):
        counts = np.bincount(cell, ~np.isnan(own), size)
        grid = np.bincount(cell, np.nan_to_num(own), size) / np.where(counts, counts, np.nan)
        seen = (counts > 0).reshape(-1, bins).sum(1)
        grid = grid.reshape(-1, bins)[seen > 0.6 * np.quantile(seen, 0.9)]
        if len(grid) < MIN_CYCLES:
            continue
        grid = _filled(_detrended(grid))
        if len(grid) > 9:
            low, high = np.quantile(grid, [0.1, 0.9], 0)
            grid = np.clip(grid, low, high)
        waves = np.fft.rfft(grid)
        noise = waves.var(0, ddof=1) / len(grid) + 1e-12
        noise = np.maximum(noise, ndimage.median_filter(noise, 9, mode="mirror"))
        power = abs(waves.mean(0)) ** 2 + 1e-12
        kept = np.clip(1 - 3 * noise / power, 0, 1) ** 0.5
        shape = np.fft.irfft(waves.mean(0) * kept, bins)
        if shape.var() > (MIN_SHARE + 0.5 / len(grid)) * grid.var() > 0:
            profiles[:, channel] = np.roll(shape, first % bins)
    return profiles if profiles.any() else None


def _detrended(grid: np.ndarray) -> np.ndarray:
    """`grid` [cycles, bins] without its trend, which would look like one ramp in every cycle."""
    means = np.nanmean(grid, 1)
    bins = grid.shape[1]
    slopes = np.gradient(means)[:, None]
    return grid - means[:, None] - slopes * (np.arange(bins) / bins - 0.5)


def _filled(grid: np.ndarray) -> np.ndarray:
    """A gap takes its bin's mean, and a bin that is always empty lies between its neighbours."""
    seen = ~np.isnan(grid)
    bins = np.arange(grid.shape[1])
    used = seen.any(0)
    means = np.interp(bins, bins[used], np.nanmean(grid[:, used], 0), period=len(bins))
    return np.where(seen, grid, means)


def always_zero(amounts: np.ndarray, turns: np.ndarray, bins: int) -> np.ndarray:
    """[bins, numbers]: where a number was zero every time, and too often for chance."""
    place = np.rint(turns * bins).astype("int64") % bins

    def count_by_bin(flags: np.ndarray) -> np.ndarray:
        counts = [np.bincount(place, column, bins) for column in flags.T]
        return np.array(counts).reshape(-1, bins).T

    zeros = count_by_bin(amounts == 0)
    seen = count_by_bin(~np.isnan(amounts))
    share = zeros.sum(0) / np.maximum(seen.sum(0), 1)
    return (zeros == seen) & (bins * share**seen < 0.01)


def periods(values: np.ndarray, steps: np.ndarray) -> list[int]:
    """The steps after which the channels repeat best, for cycles that are not the calendar's."""
    steps = steps - steps[0]
    size = int(min(steps[-1] + 1, 3 * len(steps), 100_000))
    best = MIN_PEAK
    lags = []
    for channel in values.T:
        seen = ~np.isnan(channel) & (steps < size)
        if seen.sum() < 8 * MIN_CYCLES or not np.ptp(channel[seen]):
            continue
        even = np.interp(np.arange(size), steps[seen], channel[seen])
        even = signal.detrend(even)
        lag_count = size // (MIN_CYCLES + 1)
        alike = signal.correlate(even, even)[size - 1 :][:lag_count]
        alike /= alike[0] + 1e-12
        peaks, _ = signal.find_peaks(alike)
        above_dip = alike - np.minimum.accumulate(alike)
        heights = np.minimum(alike[peaks], above_dip[peaks])
        # Chance alone gives peaks of about this height.
        early = alike[: peaks.min(initial=size) // 4]
        heights -= 3 * np.sqrt((1 + 2 * np.sum(early**2)) / size)
        if len(peaks) and heights.max() > best:
            best = heights.max()
            lag = int(peaks[np.argmax(heights > 0.9 * heights.max())])
            lags = _with_multiple(even, lag, lag_count)
    return lags


def _with_multiple(x: np.ndarray, lag: int, limit: int) -> list[int]:
    """`lag`, and the first multiple after which `x` repeats twice as well, as a week does a day."""
    multiples = range(lag, limit, lag)[:31]
    errors = [np.mean((x[each:] - x[:-each]) ** 2) for each in multiples]
    better = [each for each, error in zip(multiples, errors, strict=True) if error < errors[0] / 2]
    return [lag, *better[:1]]
