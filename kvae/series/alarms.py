"""From rows over a threshold to events."""

import numpy as np

from kvae.series.clock import TICKS
from kvae.series.scoring import MEMORY


def events(ticks: np.ndarray, scores: np.ndarray, threshold: float) -> np.ndarray:
    """[events, 3]: the first, last and highest row of each. A short lull does not end one."""
    over = np.flatnonzero(scores > threshold)
    runs = np.split(over, np.flatnonzero(np.diff(ticks[over]) > MEMORY * TICKS) + 1)
    rows = [(run[0], run[-1], run[scores[run].argmax()]) for run in runs if len(run)]
    return np.array(rows, int).reshape(-1, 3)


def leading_to(ticks: np.ndarray, rows: np.ndarray, steps: int) -> np.ndarray:
    """Which rows lie in the `steps` up to any of `rows`."""
    following = np.append(rows, len(ticks))[np.searchsorted(rows, np.arange(len(ticks)))]
    return np.append(ticks, np.iinfo("int64").max)[following] - ticks <= steps * TICKS
