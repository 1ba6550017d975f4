"""`PhotoModel`'s defaults, beside the nearest patch and one Gaussian on the same features.

Each file is a .npz with `x_train` (good ones), `x_test`, `y_test` (1 is faulty) and any `masks`.
"""

import argparse
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.covariance import LedoitWolf
from sklearn.metrics import roc_auc_score
from sklearn.random_projection import GaussianRandomProjection
from tqdm import tqdm

from kvae.photos import PhotoModel, patches
from kvae.photos.features import Extractor, each
from kvae.photos.model import SIZE
from kvae.pretrained import dinov2

BANK, FAULTY_SHARE = 4000, 0.05

Distance = Callable[[np.ndarray], np.ndarray]  # from features [P, C] to how strange each is


def timed(function: Callable[[], Any]) -> tuple[Any, float]:
    start = time.perf_counter()
    return function(), time.perf_counter() - start


def nearest_patch(features: np.ndarray) -> Distance:
    """As PatchCore (Roth et al. 2022): each patch in the bank is the furthest from those before."""
    small = GaussianRandomProjection(128, random_state=0).fit_transform(features)
    lengths, gaps, chosen = (small**2).sum(1), np.inf, [0]
    while len(chosen) < BANK:
        gaps = np.minimum(gaps, lengths + lengths[chosen[-1]] - 2 * (small @ small[chosen[-1]]))
        chosen.append(gaps.argmax())
    bank = features[chosen]
    squares = (bank**2).sum(1)
    return lambda x: (squares - 2 * x @ bank.T).min(1) + (x**2).sum(1)


def one_gaussian(features: np.ndarray) -> Distance:
    return LedoitWolf().fit(features).mahalanobis


def aurocs(scores: Iterable[float], maps: Iterable[Any], data: dict[str, Any]) -> dict[str, float]:
    """The settings were chosen on every second test photograph, from the first."""
    y, scores = data["y_test"], np.array(list(scores))
    found = {
        "image AUROC": roc_auc_score(y, scores),
        "other half": roc_auc_score(y[1::2], scores[1::2]),
    }
    if "masks" in data:
        found["pixel AUROC"] = roc_auc_score(data["masks"].ravel() > 0, np.ravel(list(maps)))
    return found


def with_faults_in_training(data: dict[str, Any], scores: np.ndarray, seed: int) -> float:
    """The change in the AUROC of the other test photographs, when some faulty ones are learned."""
    random, x = np.random.default_rng(seed), data["x_train"].copy()
    count = round(FAULTY_SHARE * len(x))
    moved = random.choice(np.flatnonzero(data["y_test"]), count, replace=False)
    x[random.choice(len(x), count, replace=False)] = data["x_test"][moved]
    rest, y, clean = (np.delete(a, moved, 0) for a in (data["x_test"], data["y_test"], scores))
    dirty = PhotoModel(seed).fit(x, verbose=False).anomaly_score(rest, verbose=False)
    return roc_auc_score(y, dirty) - roc_auc_score(y, clean)


def measure(data: dict[str, Any], seed: int, faults: bool) -> dict[str, dict[str, float]]:
    x, x_test, y = data["x_train"], data["x_test"], data["y_test"]
    grid, silent = Extractor(dinov2.pretrained(), SIZE).traced(), tqdm(disable=True)
    grid(x[0])
    train, train_time = timed(lambda: list(each(grid, x, range(len(x)), silent)))
    test, test_time = timed(lambda: list(each(grid, x_test, range(len(x_test)), silent)))

    model, fit_time = timed(lambda: PhotoModel(seed).fit(x, verbose=False))
    findings, score_time = timed(lambda: list(model.findings(x_test, verbose=False)))
    scores = np.array([finding.anomaly_score for finding in findings])
    alarms = scores > model.threshold(0.05)
    rows = {
        "PhotoModel": {
            **aurocs(scores, (finding.map for finding in findings), data),
            "false alarms": alarms[y == 0].mean(),
            "faults found": alarms[y == 1].mean(),
            "features, s a photo": train_time / len(x),
            "fit / features": fit_time / train_time,
            "score / features": score_time / test_time,
        }
    }
    if faults:
        rows["PhotoModel"]["with 5% faulty"] = with_faults_in_training(data, scores, seed)
    patches_alone = model._state.scorer._replace(layout=None).traced()
    costs = list(map(patches_alone, x_test, test))
    maps = (patches.heat(cost, x_test.shape[1:3]) for cost in costs)
    rows["without the layout"] = aurocs(map(patches.score, costs), maps, data)
    random = np.random.default_rng(seed)
    samples = [patches.Sample.draw(grid, len(train), random) for grid in train]
    features = patches.Sample.join(samples).features
    for baseline in nearest_patch, one_gaussian:
        distance = baseline(features)
        costs = [distance(np.reshape(g, (-1, g.shape[2]))).reshape(g.shape[:2]) for g in test]
        costs = np.array(costs, "float32")
        maps = (patches.heat(cost, x_test.shape[1:3]) for cost in costs)
        rows[baseline.__name__] = aurocs(map(patches.score, costs), maps, data)
    return rows


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("files", nargs="+", type=Path)
parser.add_argument("--seed", type=int, default=0)
parser.add_argument("--faults", action="store_true", help="also train with some faulty ones")
args = parser.parse_args()
for path in args.files:
    table = pd.DataFrame(measure(dict(np.load(path)), args.seed, args.faults))
    print(f"{path.stem}\n{table.round(3).to_string(na_rep='')}\n", flush=True)
