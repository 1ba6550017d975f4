"""Forecasts of published series, beside seasonal-naive and beside kvae without its network.

Each series is fitted once, on the rows before the first origin. The files are those of Prophet's
and Darts' examples, with a column of dates and one of numbers.
"""

import argparse
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import numpy as np
import pandas as pd
import tensorflow as tf

from kvae.base import noise
from kvae.series import SeriesModel
from kvae.series.forecasts.innovations import Innovations


class Protocol(NamedTuple):
    season: int  # the rows that seasonal-naive repeats
    horizon: int
    origins: int
    spacing: int


PROTOCOLS = {
    "air_passengers": Protocol(12, 12, 12, 2),
    "ausbeer": Protocol(4, 8, 10, 4),
    "page_views": Protocol(7, 28, 10, 30),
    "retail_sales": Protocol(12, 12, 12, 4),
    "temps": Protocol(365, 30, 12, 30),
    "yosemite_temps": Protocol(288, 288, 12, 288),
    "wineind": Protocol(12, 12, 12, 4),
    "woolyrnq": Protocol(4, 8, 10, 4),
    "monthly-milk": Protocol(12, 12, 12, 4),
    "taylor": Protocol(336, 96, 10, 96),
}
DRAWS = 200


def gaussian(self: Innovations, condition: tf.Tensor, seed: tf.Tensor) -> tf.Tensor:
    """Normal errors with the mean and deviation of training, in place of the VAE's."""
    numbers = self.vae.likelihood.parts[0]
    x = numbers.location + numbers.unit * noise.normal([tf.shape(condition)[0], 1], seed)
    return tf.cast(x, tf.float64)


def errors(model: SeriesModel, series: pd.Series, ends: np.ndarray, horizon: int) -> list[float]:
    """The median's absolute error, and the share of readings in the 90% band."""
    found = []
    for end in ends:
        truth = series[end : end + horizon].dropna()
        # Some rows are missing, so the same number of rows may take more steps.
        future = model.forecast(series[:end].to_frame(), horizon + horizon // 4, DRAWS)
        low, middle, high = future.quantiles().reindex(truth.index).to_numpy().T
        found.append([np.nanmean(abs(middle - truth)), ((low <= truth) & (truth <= high)).mean()])
    return np.mean(found, 0).tolist()


def measure(series: pd.Series, protocol: Protocol) -> dict[str, float]:
    season, horizon, origins, spacing = protocol
    ends, y = len(series) - horizon - spacing * np.arange(origins), series.to_numpy()
    naive = [abs(np.resize(y[end - season : end], horizon) - y[end:][:horizon]) for end in ends]
    model = SeriesModel(seed=0).fit(series[: ends.min()].to_frame(), verbose=False)
    found = [np.nanmean(naive), *errors(model, series, ends, horizon)]
    model._steppers = None  # so that it is traced again
    with mock.patch.object(Innovations, "draw", gaussian):
        found += errors(model, series, ends, horizon)
    names = "seasonal-naive", "kvae", "cover", "no network", "its cover"
    return dict(zip(names, np.round(found, 3).tolist(), strict=True))


def read(path: Path) -> pd.Series:
    table = pd.read_csv(path)
    numbers = table.pop(table.select_dtypes("number").columns[0])
    if table.columns.empty:  # Taylor's has no times
        return numbers.set_axis(pd.date_range("2000-06-05", periods=len(numbers), freq="30min"))
    return numbers.set_axis(pd.to_datetime(table.iloc[:, 0])).sort_index()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", type=Path, nargs="+")
    for path in parser.parse_args().files:
        print(path.stem, measure(read(path), PROTOCOLS[path.stem]), flush=True)
