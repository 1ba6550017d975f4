"""From rows over a threshold to events."""

import numpy as np

from kvae.series.log.clock import TICKS

LULL = 12  # the most steps between two rows of one event


def find_events(ticks: np.ndarray, scores: np.ndarray, threshold: float) -> np.ndarray:
    """[events, 3]: the first, last and highest row of each. A short lull does not end one."""
    over = np.flatnonzero(scores > threshold)
    follows_lull = np.diff(ticks[over]) > LULL * TICKS
    runs = np.split(over, np.flatnonzero(follows_lull) + 1)
    rows = [(run[0], run[-1], run[scores[run].argmax()]) for run in runs if len(run)]
    return np.array(rows, int).reshape(-1, 3)
