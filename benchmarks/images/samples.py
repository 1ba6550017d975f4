"""How good drawn digits are, in the eyes of a small classifier. See docs/samples.md."""

import argparse
import contextlib
import time
import warnings
from pathlib import Path
from unittest import mock

import numpy as np
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA
from sklearn.metrics import pairwise_distances_argmin_min
from sklearn.mixture import GaussianMixture
from sklearn.neural_network import MLPClassifier

import kvae
from kvae.base.mixtures import fit_mixture
from kvae.base.summary import Summary
from kvae.likelihoods import Gaussian, gaussian

ROOT = Path(__file__).parents[2]
DRAWS = 5000
ABLATIONS = {
    "no bounds on the means": mock.patch.object(Summary, "limits", np.full((2, 1), np.inf)),
    "no shared scale": mock.patch.object(Gaussian, "for_training", lambda _, own, mask: own),
    "no inflation": mock.patch.object(gaussian, "FEW_FEATURES", 1e9),
    "a floor of 0.3": mock.patch.object(gaussian, "PILED_FLOOR", 0.3),
}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("models", type=Path, nargs="*", help="judge these .keras files, and fit none")
parser.add_argument("--ablate", action="store_true", help="also change one default at a time")
parser.add_argument("--small", action="store_true", help="use scikit-learn's 8 x 8 digits")
parser.add_argument("--labels", action="store_true", help="judge a conditional model instead")
args = parser.parse_args()
random = np.random.default_rng(0)
if args.small:
    digits, order = load_digits(), random.permutation(1797)
    x, x_test = np.split(digits.images[order].astype("float32") / 16, [1300])
    y, epochs, passes = digits.target[order[:1300]], 30, 200
else:
    mnist = np.load(ROOT / "examples/data/mnist.npz")
    x, x_test = (mnist[name].astype("float32") / 255 for name in ("x_train", "x_test"))
    y, epochs, passes = mnist["y_train"], 10, 8


def flat(images: np.ndarray) -> np.ndarray:
    return images.reshape(len(images), -1)


def hidden(images: np.ndarray) -> np.ndarray:
    return np.maximum(flat(images) @ judge.coefs_[0] + judge.intercepts_[0], 0)


def show(name: str, images: np.ndarray) -> None:
    images = images.clip(0, 1).reshape(-1, *x.shape[1:]).astype("float32")
    shares = judge.predict_proba(flat(images))
    quality = kvae.evaluation.sample_quality(x_test, images, hidden)
    seen, unseen = (
        pairwise_distances_argmin_min(flat(images), flat(real))[1]
        for real in (x[: len(x_test)], x_test)
    )
    print(
        f"{name}: legible {np.mean(shares.max(1) > 0.9):.1%}, distance {quality.frechet:.2f}, "
        f"roughness {np.abs(np.diff(images, 2)).mean():.3f}, "
        f"rarest digit {np.bincount(shares.argmax(1), minlength=10).min() / len(images):.1%}, "
        f"nearer to a training image {np.mean(seen < unseen):.1%}",
        flush=True,
    )


def without_a_network(train: np.ndarray) -> None:
    pca = PCA(32, random_state=0).fit(flat(train))
    codes = pca.transform(flat(train)).astype("float64")
    theirs = GaussianMixture(30, random_state=0).fit(codes)
    show("PCA and scikit-learn's mixture", pca.inverse_transform(theirs.sample(DRAWS)[0]))
    ours, *_ = fit_mixture(codes, np.ones(len(codes)), np.arange(len(codes)) % 5 == 0, random)
    counts = np.bincount(random.choice(len(ours.means), DRAWS, p=np.exp(ours.log_weights)))
    parts = zip(ours.means, ours.covariances, counts, strict=False)
    drawn = np.concatenate([random.multivariate_normal(*part) for part in parts])
    show("PCA and kvae's mixture", pca.inverse_transform(drawn))


def with_a_network(name: str, train: np.ndarray) -> None:
    model = kvae.VAE(latent_dim=16, seed=0)
    for prior, fit in {
        "N(0, I)": lambda: model.fit(train, epochs=epochs, verbose=0),
        "fitted prior": lambda: model.fit_prior(train),
    }.items():
        start = time.perf_counter()
        fit()
        seconds = time.perf_counter() - start
        log_prob = model.log_prob(x_test[:1000], 100, verbose=False).mean()
        show(f"{name}, {prior} ({seconds:.1f} s, log p(x) {log_prob:.1f})", model.sample(DRAWS, 0))
    print(f"{name}: reconstruction MSE {np.square(model.reconstruct(x_test) - x_test).mean():.4f}")


def with_labels(train: np.ndarray, labels: np.ndarray) -> None:
    model, asked = kvae.VAE(latent_dim=16, condition="label", seed=0), np.arange(DRAWS) % 10
    model.fit(train, labels, epochs=epochs, verbose=0)
    before = model.sample(DRAWS, 0, condition=asked)
    model.fit_prior(train, labels)
    after = model.sample(DRAWS, 0, condition=asked)
    for prior, drawn in {"N(0, I)": before, "fitted prior": after}.items():
        show(f"{prior} ({judge.score(flat(drawn.clip(0, 1)), asked):.1%} as asked)", drawn)


with warnings.catch_warnings(action="ignore"):
    judge = MLPClassifier((256,), max_iter=passes, random_state=0).fit(flat(x), y)
show("real training digits", x[:DRAWS])
for path in args.models:
    loaded = kvae.load(path)
    show(path.stem, loaded.sample(DRAWS, 0) / (255 if loaded.likelihood.reports_bits else 1))
if args.labels:
    with_labels(x[:10_000], y[:10_000])
elif not args.models:
    without_a_network(x[:10_000])
    changes = {"defaults": contextlib.nullcontext(), **(ABLATIONS if args.ablate else {})}
    for name, change in changes.items():
        with change:
            with_a_network(name, x[:10_000])
