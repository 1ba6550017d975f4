"""Alarms on real servers, beside simple baselines and beside kvae without its network.

Each `.npz` file has `train`, `test` and `label`. Those of SMD (Su et al. 2019) are named
`machine-*` and have a row a minute. Those of ASD (Li et al. 2021) have one every five minutes.
Both are published at https://github.com/zhhlee/InterFusion.
"""

import argparse
import time
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import tensorflow as tf
from sklearn.metrics import average_precision_score, roc_auc_score
from sklearn.neighbors import NearestNeighbors

from kvae.series import SeriesModel
from kvae.series.alarms import detector
from kvae.series.forecasts.innovations import DEGREES_OF_FREEDOM
from kvae.series.log.seasonal import SeasonalProfile


def fixed_t(self: detector.Detector, profile: SeasonalProfile, *rows: tf.Tensor) -> tf.Tensor:
    """In place of the VAE, one Student's t for each number's distance from its usual level."""
    x = detector._examples(profile, self.screen, *rows).x
    costs = (DEGREES_OF_FREEDOM + 1) / 2 * tf.math.log1p(x**2 / DEGREES_OF_FREEDOM)
    return tf.cast(costs, tf.float64)


def nothing(self: detector.Detector, profile: SeasonalProfile, *rows: tf.Tensor) -> tf.Tensor:
    return 0 * fixed_t(self, profile, *rows)


def neighbours(train: np.ndarray, test: np.ndarray) -> np.ndarray:
    """The distance to the fifth nearest training row, in asinh of z-scores, smoothed."""
    centre, unit = train.mean(0), train.std(0) + 1e-3
    search = NearestNeighbors(n_neighbors=5).fit(np.arcsinh((train - centre) / unit))
    distances = search.kneighbors(np.arcsinh((test - centre) / unit))[0][:, -1]
    return pd.Series(distances).ewm(alpha=0.3).mean().to_numpy()


def quality(label: np.ndarray, scores: np.ndarray, threshold: float = np.nan) -> dict[str, float]:
    found = {"AUROC": roc_auc_score(label, scores), "AP": average_precision_score(label, scores)}
    if np.isnan(threshold):
        return found
    alarms = np.asarray(scores > threshold)
    return found | {"normal rows": alarms[~label].mean(), "faulty rows": alarms[label].mean()}


def measure(path: Path, stamps: bool, ablate: bool) -> dict[str, dict[str, float]]:
    server = np.load(path)
    log, cut = pd.DataFrame(np.vstack([server["train"], server["test"]])), len(server["train"])
    if stamps:
        step = "min" if path.name.startswith("machine") else "5min"
        log.index = pd.date_range("2021-01-04", periods=len(log), freq=step)
    train, test, label = log[:cut], log[cut:], server["label"] > 0

    def run() -> tuple[SeriesModel, dict[str, float]]:
        start = time.perf_counter()
        model = SeriesModel(seed=0).fit(train, verbose=False)
        scores = model.anomaly_score(test, history=train)
        seconds = time.perf_counter() - start
        return model, quality(label, scores, model.threshold()) | {"seconds": seconds}

    model, own = run()
    monitor, times = model.monitor(train), [time.perf_counter()]
    for row in range(300):
        monitor.score(test[row : row + 1])
        times.append(time.perf_counter())
    rows = {"kvae": own | {"ms a row": 1000 * np.median(np.diff(times))}}
    if ablate:
        for name, costs in {"a fixed t for the VAE": fixed_t, "no VAE": nothing}.items():
            with mock.patch.object(detector.Detector, "costs", costs):
                rows[name] = run()[1]
        rows["5th neighbour"] = quality(label, neighbours(train.to_numpy(), test.to_numpy()))
    return rows


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", type=Path, nargs="+")
    parser.add_argument("--row-order", action="store_true", help="give the rows no times")
    parser.add_argument("--alone", action="store_true", help="leave out the baselines")
    args = parser.parse_args()
    paths = sorted((p for each in args.folders for p in each.glob("*.npz")), key=lambda p: p.name)
    found = {p.stem: pd.DataFrame(measure(p, not args.row_order, not args.alone)).T for p in paths}
    table = pd.concat(found, names=["server", "method"])
    print(table.round(3).to_string())
    # The defaults were chosen on every second server, from the first.
    for name, some in {"All": paths, "Chosen on": paths[::2], "The others": paths[1::2]}.items():
        methods = table.loc[[path.stem for path in some]].groupby("method", sort=False)
        summary = methods.median().assign(AUROC=methods.AUROC.mean(), AP=methods.AP.mean())
        summary["fewest faulty"] = methods["faulty rows"].min()
        print(
            f"\n{name}: means of AUROC and AP, medians of the rest\n{summary.round(3).to_string()}"
        )
