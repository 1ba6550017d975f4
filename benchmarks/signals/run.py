"""Faults in padded signals: "conv" beside a dense network and PCA. See docs/signals.md."""

import argparse

import numpy as np
import tensorflow as tf
from drawn import heartbeats, signals, spectra, vibrations
from sklearn.decomposition import PCA
from sklearn.metrics import roc_auc_score

import kvae
from kvae.scores.maps import smoothed_in_time
from kvae.scores.misfit import Misfit, mean_of_highest
from kvae.scores.surprisal import Surprisal

TRAINING, NORMAL, FAULTY, EPOCHS = 2000, 600, 300, 30

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--seed", type=int, default=0)
args = parser.parse_args()


def pca_errors(x: np.ndarray, x_test: np.ndarray, components: int) -> np.ndarray:
    """Squared errors, with the padding filled again and again by the fit itself."""

    def completed(rows: np.ndarray, rounds: int, learn: bool) -> np.ndarray:
        rows = rows.reshape(len(rows), -1)
        guess = np.nanmean(x, 0).ravel()
        for _ in range(rounds):
            filled = np.where(np.isnan(rows), guess, rows)
            guess = pca.inverse_transform((pca.fit_transform if learn else pca.transform)(filled))
        return (guess - rows) ** 2

    pca = PCA(components, random_state=args.seed)
    completed(x, 10, learn=True)
    return completed(x_test, 30, learn=False)


def measure(x: np.ndarray, x_test: np.ndarray) -> dict[str, np.ndarray]:
    conv = kvae.VAE(encoder_body="conv", decoder_body="conv", seed=args.seed)
    dense = kvae.VAE(seed=args.seed)
    for model in conv, dense:
        model.fit(x, epochs=EPOCHS, verbose=0)
    scored = dense._inference, tf.constant(x_test), None
    found = {
        "conv": conv.anomaly_score(x_test),
        "dense": Surprisal().anomaly_score(*scored).numpy(),
        "dense, with conv's score": Misfit().anomaly_score(*scored).numpy(),
    }
    mask = ~np.isnan(x_test.reshape(len(x_test), -1))
    for components in 16, 32:
        errors = pca_errors(x, x_test, components)
        smooth = smoothed_in_time(tf.constant(errors, tf.float32), mask, x.shape[1])
        found[f"PCA of {components}"] = np.nanmean(errors, 1)
        found[f"PCA of {components}, with conv's score"] = mean_of_highest(smooth, mask).numpy()
    return found


for kind in heartbeats, spectra, vibrations:
    x = signals(kind, TRAINING, 3 * args.seed)
    normal = signals(kind, NORMAL, 3 * args.seed + 1)
    x_test = np.concatenate([normal, signals(kind, FAULTY, 3 * args.seed + 2, faulty=True)])
    lengths = np.isfinite(normal).reshape(NORMAL, -1).sum(1)
    for name, score in measure(x, x_test).items():
        auroc = roc_auc_score(np.arange(len(score)) >= NORMAL, score)
        correlation = np.corrcoef(score[:NORMAL], lengths)[0, 1]
        print(f"{kind.__name__:11}{name:30}AUROC {auroc:.3f}, with length {correlation:+.2f}")
