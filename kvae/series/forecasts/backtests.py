"""Judging forecasts from rolling origins, beside seasonal-naive."""

import numpy as np
import pandas as pd

from kvae.series.log.clock import TICKS
from kvae.series.log.layout import Log


def known_rows(log: Log, steps: int, origins: int) -> list[np.ndarray]:
    """For each origin from the first, [N]: whether a row lies before it.

    They are `steps` apart, or closer if they would take more than the last third of the log.
    """
    ends = pd.Series(log.ticks).groupby(log.streams).transform("max").to_numpy()
    ages = np.rint((ends - log.ticks) / TICKS)
    room = int(ages.max(initial=0) + 1) // 3 - steps
    if room < 0:
        raise ValueError(
            f"A backtest of {steps} steps takes a log of {3 * steps} steps, and this one has "
            f"{ages.max(initial=-1) + 1:.0f}. Ask for fewer steps."
        )
    offsets = np.unique(np.linspace(0, min(room, steps * (origins - 1)), origins).round())
    return [ages >= steps + offset for offset in offsets[::-1]]


def errors(
    log: Log, is_known: np.ndarray, bands: np.ndarray, season: int, is_total: np.ndarray
) -> np.ndarray:
    """[rows, numbers, 3]: the median's error, seasonal-naive's, and whether the band holds.

    Args:
        bands: [machines with known rows, steps, numbers, 3], the quantiles from that origin.
    """
    readings = log.cells[:, : len(is_total)]
    known = log.take(is_known)
    last_seen = pd.DataFrame(readings[is_known]).groupby(known.streams).ffill().to_numpy()
    rows = np.flatnonzero(~is_known & np.isin(log.streams, known.streams))
    machines = np.searchsorted(known.streams[known.ends], log.streams[rows])
    origins = known.ticks[known.ends][machines]
    ahead = np.rint((log.ticks[rows] - origins) / TICKS).astype(int)

    def reading_at(ticks: np.ndarray) -> np.ndarray:
        places = np.searchsorted(known.ticks, ticks + TICKS // 2) - 1
        is_own = (places >= 0) & (known.streams[places] == log.streams[rows])
        return np.where(is_own[:, None], last_seen[places], np.nan)

    cycles = -(-ahead // season)
    naive = reading_at(log.ticks[rows] - cycles * season * TICKS)
    rises = reading_at(origins) - reading_at(origins - season * TICKS)
    naive = np.where(is_total, naive + cycles[:, None] * rises, naive)
    low, middle, high = np.moveaxis(bands[machines, ahead.clip(1, bands.shape[1]) - 1], -1, 0)
    truth = readings[rows]
    found = np.stack(
        [abs(middle - truth), abs(naive - truth), (low <= truth) & (truth <= high)], -1
    )
    found[np.isnan(naive - truth)] = np.nan
    return found[(ahead >= 1) & (ahead <= bands.shape[1])]


def report(found: np.ndarray, names: list[object]) -> pd.DataFrame:
    """The means of all origins' `errors`, with a row for each number."""
    means = np.ma.masked_invalid(found).mean(0).filled(np.nan)
    frame = pd.DataFrame(means, pd.Index(names, name="column"), ["kvae", "seasonal_naive", "cover"])
    frame.insert(2, "ratio", frame.kvae / frame.seasonal_naive)
    return frame
