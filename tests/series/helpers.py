import numpy as np
import pandas as pd
from scipy import signal

from kvae.series import SeriesModel


def plant(rows=3000, seed=0):
    """Hourly, through a change of the clocks. `follower` trails `leader`, and `walk` drifts."""
    random = np.random.default_rng(seed)
    time = pd.date_range("2024-03-01", periods=rows, freq="h", tz="Europe/Paris")
    swing = signal.lfilter([1], [1, -0.8], random.normal(size=rows))
    valve = np.where(np.cumsum(random.random(rows) < 0.05) % 2, "open", "shut")
    columns = {
        "time": time,
        "leader": swing + 5 * np.sin(2 * np.pi * time.hour / 24),
        "follower": 2 * np.roll(swing, 1) + 0.3 * random.normal(size=rows),
        "walk": np.cumsum(random.normal(size=rows)),
        "valve": valve,
        "flow rate": (10 * (valve == "open") + random.normal(size=rows)).round(2),
    }
    return pd.DataFrame(columns)


def fitted(log, time=None, **options):
    return SeriesModel(seed=0).fit(log, time, verbose=False, **options)


def noise(rows, columns=1, memory=0.0, seed=0):
    """Gaussian, with that autocorrelation."""
    shocks = np.random.default_rng(seed).normal(size=(rows, columns))
    return signal.lfilter([1], [1, -memory], shocks, axis=0)
