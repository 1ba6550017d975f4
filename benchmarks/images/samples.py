"""How good drawn digits are. See docs/samples.md."""

import argparse
import time
from pathlib import Path
from unittest import mock

import numpy as np
from judging import DRAWS, digit_shares, digits, flat, kid, without_a_network
from sklearn.metrics import pairwise_distances_argmin_min

import kvae
from kvae.base.summary import Summary
from kvae.core import tones
from kvae.likelihoods import Gaussian, gaussian

ABLATIONS = {
    "no bounds on the means": mock.patch.object(Summary, "limits", np.full((2, 1), np.inf)),
    "no shared scale": mock.patch.object(Gaussian, "for_training", lambda _, own, mask: own),
    "no inflation": mock.patch.object(gaussian, "FEW_FEATURES", 1e9),
    "a floor of 0.3": mock.patch.object(gaussian, "PILED_FLOOR", 0.3),
    "no limit on the tone curve's slope": mock.patch.object(tones, "MAX_SLOPE", 1e9),
}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("models", type=Path, nargs="*", help="judge these .keras files, and fit none")
parser.add_argument("--ablate", action="store_true", help="change one default at a time")
parser.add_argument("--seed", type=int, default=0)
args = parser.parse_args()
x = digits("train")[0][:10_000]
x_test = digits("test")[0]


def show(name: str, images: np.ndarray) -> None:
    shares = digit_shares(images)
    rarest = np.bincount(shares.argmax(1), minlength=10).min() / len(images)
    to_seen = pairwise_distances_argmin_min(flat(images), flat(x))[1]
    to_unseen = pairwise_distances_argmin_min(flat(images), flat(x_test))[1]
    print(
        f"{name}: KID {kid(x_test, images):.1f}, legible {np.mean(shares.max(1) > 0.9):.1%}, "
        f"rarest digit {rarest:.1%}, nearer to a training image {np.mean(to_seen < to_unseen):.1%}",
        flush=True,
    )


def fitted() -> kvae.VAE:
    model = kvae.VAE(seed=args.seed)
    start = time.perf_counter()
    model.fit(x, epochs=10, verbose=0)
    trained = time.perf_counter()
    model.sample(1)
    print(f"fit {trained - start:.1f} s, first sample {time.perf_counter() - trained:.1f} s")
    return model


if args.models:
    for path in args.models:
        model = kvae.load(path)
        white = 255 if model.likelihood.reports_bits else 1
        show(path.stem, model.sample(DRAWS, 0) / white)
elif args.ablate:
    for name, change in ABLATIONS.items():
        with change:
            model = fitted()
            show(name, model.sample(DRAWS, 0))
            show(f"{name}, means under N(0, I)", model.sample_mean(DRAWS, 0, exact=True))
else:
    show("real training digits", x[:DRAWS])
    for name, drawn in without_a_network(x, 32).items():
        show(name, drawn)
    model = fitted()
    show("sample", model.sample(DRAWS, 0))
    show("sample_mean", model.sample_mean(DRAWS, 0))
    show("sample_mean, exact", model.sample_mean(DRAWS, 0, exact=True))
    show("sample, exact", model.sample(DRAWS, 0, exact=True))
