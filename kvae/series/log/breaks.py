"""Levels that stepped for good: finding them, and bringing the rows before to the present level.

A step is abrupt, which tells it from a drift, and its level is new and lasts, which tells it from a
machine that switches between regimes.
"""

import math
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import signal, stats

from kvae.series.log import scaling
from kvae.series.log.layout import Log
from kvae.series.log.seasonal import SeasonalProfile

SIGNIFICANCE = 5.0  # in standard errors, from which two levels differ


class Break(NamedTuple):
    """A lasting step in one number of one machine.

    Attributes:
        instant: That of the first row at the new level.
        before, after: The mean readings, or for a total the mean rises, to four digits.
    """

    column: int
    machine: int
    instant: float
    before: float
    after: float


class _Jump(NamedTuple):
    """The median of the rows just before a `place`, and of those from it on."""

    place: int
    before: float
    after: float
    error: float  # the deviation of that difference elsewhere

    @property
    def size(self) -> float:
        return self.after - self.before

    @property
    def reach(self) -> float:
        """The distance within which a level counts as the same as one of its two."""
        return abs(self.size) / 3


def at_present_level(profile: SeasonalProfile, log: Log) -> tuple[Log, list[Break]]:
    """`log` as it would be if each number had always had its last level, and its steps."""
    units = profile.scaling
    count = units.number_count
    deviations = profile.deviations(log)
    values = deviations.values.numpy()
    amounts = deviations.cells.numpy()[:, :count]
    levelled = values[:, :count].copy()
    breaks = []
    for rows in np.split(np.arange(len(values)), log.ends[:-1] + 1):
        # A number that steps when a category does is explained by that.
        switches = [rows[jump.place] for own in values[rows, count:].T for jump in _jumps(own)]
        for column in range(count):
            seen = rows[~np.isnan(values[rows, column])]
            jumps = _lasting_jumps(values[seen, column])
            is_near = np.abs(np.subtract.outer(seen[[jump.place for jump in jumps]], switches))
            if jumps and not (is_near < _window(len(rows))).any():
                levelled[seen, column] = _levelled(values[seen, column], jumps)
                breaks += _described(log.take(seen), column, amounts[seen, column], jumps)
    if not breaks:
        return log, breaks
    moved = units.to_amounts(levelled + deviations.seasonal.numpy()[:, :count], log.machines)
    is_kept = (levelled == values[:, :count]) | ((amounts == 0) & (units.least > 0))
    is_kept &= ~np.isnan(levelled)
    return _with_amounts(log, units.is_total, amounts, np.where(is_kept, amounts, moved)), breaks


def _window(count: int) -> int:
    """The rows over which a level is measured, and so the fewest for which a new one must last."""
    return max(min(int(3 * math.sqrt(count)), count // 8), 1)


def _running_levels(x: np.ndarray) -> np.ndarray:
    """The median of the window that starts at each row."""
    window = _window(len(x))
    return pd.Series(x).rolling(window, min_periods=1).median().to_numpy()[window - 1 :]


def _jumps(x: np.ndarray) -> list[_Jump]:
    """Where the level changes far more between two windows than it does elsewhere."""
    window = _window(len(x))
    if window < SIGNIFICANCE:
        return []
    levels = _running_levels(x)
    changes = np.nan_to_num(levels[window:] - levels[:-window])
    trend = np.median(changes)
    error = max(stats.median_abs_deviation(changes, scale="normal"), _noise(x) / math.sqrt(window))
    # A step that is small beside the rows' own scatter is left to the autoregression.
    scatter = np.median(pd.Series(x).rolling(window, min_periods=1).std(ddof=0).fillna(0))
    heights = np.pad(abs(changes - trend), 1)
    peaks, _ = signal.find_peaks(heights, max(SIGNIFICANCE * error, 2 * scatter), distance=window)
    places = {_place(x[start:][: 2 * window], levels[start]) + start for start in peaks - 1}
    inside = [place for place in sorted(places) if window <= place <= len(x) - window]
    jumps = [_Jump(place, levels[place - window] + trend, levels[place], error) for place in inside]
    # The median of coarsely rounded readings may jump while their mean hardly moves.
    means = pd.Series(x).rolling(window, min_periods=1).mean().to_numpy()[window - 1 :]
    return [j for j in jumps if abs(means[j.place] - means[j.place - window]) > 2 * scatter]


def _place(x: np.ndarray, first_level: float) -> int:
    """The first row of the second level, among two windows' rows."""
    last_level = np.nanmedian(x[len(x) // 2 :])
    gains = np.nan_to_num(abs(x - first_level) - abs(x - last_level))
    return int(np.cumsum(np.append(0, gains)).argmin())


def _lasting_jumps(x: np.ndarray) -> list[_Jump]:
    """Those to a level that is new, with no return. And one detour, which has not recurred."""
    jumps = _jumps(x)
    if not jumps:
        return []
    window = _window(len(x))
    levels = _running_levels(x)

    def is_for_good(jump: _Jump) -> bool:
        was_there = abs(levels[: jump.place - window + 1] - jump.after) < jump.reach
        comes_back = abs(levels[jump.place :] - jump.before) < jump.reach
        return bool(was_there.sum() + comes_back.sum() < window / 2)

    others = [jump for jump in jumps if not is_for_good(jump)]
    is_detour = len(others) == 2 and abs(others[0].size + others[1].size) < others[0].reach
    lasting = [jump for jump in jumps if is_detour or jump not in others]
    is_stuck = bool(lasting) and not _noise(x[lasting[-1].place :]) and _noise(x[: jumps[0].place])
    return [] if is_stuck else lasting


def _noise(x: np.ndarray) -> float:
    return float(np.nan_to_num(abs(np.diff(x))).mean())


def _levelled(x: np.ndarray, jumps: list[_Jump]) -> np.ndarray:
    """`x` with each stretch at the level of the last, and as noisy. A flat one becomes a gap."""
    stretches = np.split(x, [jump.place for jump in jumps])
    medians = [np.median(stretch) for stretch in stretches]
    # Whole stretches tell a step more exactly, unless the level also drifts within them.
    sizes = [
        np.clip(whole, jump.size - 2 * jump.error, jump.size + 2 * jump.error)
        for whole, jump in zip(np.diff(medians), jumps, strict=True)
    ]
    present = stretches[-1]
    for number, stretch in enumerate(stretches[:-1]):
        noise = _noise(stretch)
        ratio = _noise(present) / noise if noise else np.nan if _noise(present) else 1.0
        if abs(ratio - 1) < 2 / math.sqrt(min(len(stretch), len(present))):
            ratio = 1.0
        level = medians[number] + sum(sizes[number:])
        stretches[number] = level + ratio * (stretch - medians[number])
    return np.concatenate(stretches)


def _described(log: Log, column: int, amounts: np.ndarray, jumps: list[_Jump]) -> list[Break]:
    places = [jump.place for jump in jumps]
    means = [float(f"{stretch.mean():.4g}") for stretch in np.split(amounts, places)]
    return [
        Break(column, int(log.machines[place]), float(log.instants[place]), before, after)
        for place, before, after in zip(places, means, means[1:], strict=False)
    ]


def _with_amounts(log: Log, is_total: np.ndarray, old: np.ndarray, new: np.ndarray) -> Log:
    """`log` with `new` amounts [N, numbers]. None falls below zero, and a repeat stays one."""
    new = np.where((new < 0) & (old >= 0) & (is_total | ~(old < 0).any(0)), np.nan, new)
    is_repeat = (np.diff(old, axis=0, prepend=np.nan) == 0) & ~np.isnan(new)
    is_repeat[log.ends[:-1] + 1] = False
    new = np.where(is_repeat, pd.DataFrame(new).mask(is_repeat).ffill(), new)
    cells = log.cells.copy()
    readings = cells[:, : len(is_total)]
    _, steps = scaling.previous(log.ticks, readings)
    added = np.nancumsum(np.where(old < 0, 0, (new - old) * steps.numpy()), 0)
    readings[:] = np.where(is_total, readings + added, new)
    return log._replace(cells=cells)
