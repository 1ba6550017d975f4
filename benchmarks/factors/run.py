"""How well each objective's latents tell the factors of drawn shapes. See docs/parts.md."""

import argparse

import numpy as np
import pandas as pd
from sklearn.decomposition import PCA, FastICA

import kvae
from kvae.objectives import ELBO

SIDE, LATENTS, COUNT = 32, 10, 10_000
OBJECTIVES = {"elbo": "elbo", "beta=4": ELBO(beta=4), "tc": "tc", "mmd": "mmd"}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--likelihood", default="bernoulli")
parser.add_argument("--epochs", type=int, default=30)
parser.add_argument("--seeds", type=int, default=3)
args = parser.parse_args()

factors = np.random.default_rng(0).uniform([8, 8, 3, 3], [24, 24, 8, 8], (COUNT, 4))
row, column, height, width = factors.T[..., None, None]
down, across = np.mgrid[:SIDE, :SIDE]
x = (np.hypot((down - row) / height, (across - column) / width) < 1).astype("float32")


class Linear:
    def __init__(self, kind: type, seed: int) -> None:
        self.fitted = kind(LATENTS, random_state=seed).fit(x.reshape(COUNT, -1))

    def encode(self, x: np.ndarray) -> np.ndarray:
        return self.fitted.transform(x.reshape(len(x), -1))


def measure(name: str, seed: int) -> dict[str, float]:
    if name not in OBJECTIVES:
        linear = Linear({"PCA": PCA, "ICA": FastICA}[name], seed)
        return kvae.evaluation.disentanglement(linear, x, factors)._asdict()
    model = kvae.VAE(LATENTS, likelihood=args.likelihood, objective=OBJECTIVES[name], seed=seed)
    elbo = model.fit(x, epochs=args.epochs, verbose=0).history["elbo"][-1]
    return kvae.evaluation.disentanglement(model, x, factors)._asdict() | {"elbo": elbo}


for name in "PCA", "ICA", *OBJECTIVES:
    runs = pd.DataFrame(measure(name, seed) for seed in range(args.seeds))
    print(name, runs.mean().round(3).to_dict(), "MIGs", runs.mig.round(2).tolist(), flush=True)
