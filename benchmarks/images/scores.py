"""What each part of an image's anomaly score buys, on digits."""

import contextlib
import math
import os
from pathlib import Path
from unittest import mock

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")

import numpy as np
from scipy import stats
from sklearn.metrics import roc_auc_score

import kvae

ROOT = Path(__file__).parents[2]
HELD_OUT = (2, 4, 7)
SPECKS = {"kvae.scores.specks.MIN_COST": math.inf}
LIMIT = {"kvae.likelihoods.gaussian.MAX_DEVIATIONS": math.inf}
SCALES = {"kvae.likelihoods.gaussian.SCALE_WEIGHT": 1.0}
VARIANTS = {
    "anomaly_score": {},
    "the costliest pixel stays": SPECKS,
    "no limit on the deviations": LIMIT,
    "the scales count in full": SCALES,
    "all three: minus log p(x)": SPECKS | LIMIT | SCALES,
}


def marked(x: np.ndarray, rows: object, columns: object, value: float) -> np.ndarray:
    x = x.copy()
    x[:, rows, columns] = value
    return x


def figures(model: kvae.VAE, normal: np.ndarray, new_class: np.ndarray) -> list[float]:
    """How many percentiles stray pixels add, and then the AUROC of three kinds of anomaly."""
    usual = model.anomaly_score(normal, verbose=False)

    def rise(x: np.ndarray) -> float:
        return stats.percentileofscore(usual, model.anomaly_score(x, verbose=False)).mean() - 50

    def auroc(x: np.ndarray) -> float:
        scores = np.concatenate([usual, model.anomaly_score(x, verbose=False)])
        return roc_auc_score(np.arange(len(scores)) >= len(usual), scores)

    return [
        rise(marked(normal, 0, 13, 1)),
        rise(marked(normal, [0, 9, 27], [13, 0, 20], 0.12)),
        auroc(new_class),
        auroc(marked(normal, slice(20, 23), slice(5, 8), 1)),
        auroc(normal[:, ::-1]),
    ]


mnist = np.load(ROOT / "examples/data/mnist.npz")
x_train = mnist["x_train"][:14_000] / np.float32(255)
x_test = mnist["x_test"] / np.float32(255)
results = {name: [] for name in VARIANTS}
for digit in HELD_OUT:
    bodies = {name: kvae.networks.MLP(128, 2) for name in ("encoder_body", "decoder_body")}
    model = kvae.VAE(16, seed=0, **bodies)
    model.fit(x_train[mnist["y_train"][:14_000] != digit], batch_size=100, epochs=8, verbose=0)
    model.run_eagerly = True  # a graph would keep the constants that it was traced with
    is_new = mnist["y_test"] == digit
    for name, constants in VARIANTS.items():
        with contextlib.ExitStack() as patches:
            for target, value in constants.items():
                patches.enter_context(mock.patch(target, value))
            results[name].append(figures(model, x_test[~is_new][-300:], x_test[is_new][-300:]))

print(f"{'':28}one pixel, three faint ones, a new class, a blot, upside down")
for name, rows in results.items():
    print(f"{name:28}", *(f"{figure:.3f}" for figure in np.mean(rows, 0)))
