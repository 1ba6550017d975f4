"""How well each objective's latents tell the factors of drawn shapes. See docs/factors.md."""

import argparse

import numpy as np
import pandas as pd
from sklearn.decomposition import PCA

import kvae
from kvae.objectives import ELBO, TotalCorrelation

SIDE, LATENTS, COUNT = 32, 10, 10_000
OBJECTIVES = {
    "elbo": "elbo",
    "beta=4": ELBO(beta=4),
    "tc": "tc",
    "tc=6": TotalCorrelation(6),
    "mmd": "mmd",
}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--shapes", choices=["ellipses", "squares"], default="ellipses")
parser.add_argument("--methods", nargs="+", default=["PCA", *OBJECTIVES])
parser.add_argument("--epochs", type=int, default=30)
parser.add_argument("--seeds", type=int, default=3)
args = parser.parse_args()

factors = np.random.default_rng(0).uniform([8, 8, 3, 3], [24, 24, 8, 8], (COUNT, 4))
row, column, height, width = factors.T[..., None, None]
down, across = np.mgrid[:SIDE, :SIDE]
if args.shapes == "ellipses":
    x = (np.hypot((down - row) / height, (across - column) / width) < 1).astype("float32")
else:
    x = (np.maximum(abs(down - row), abs(across - column)) < 0.8 * height).astype("float32")
    factors = factors[:, :3]


class Components:
    def encode(self, x: np.ndarray) -> np.ndarray:
        return PCA(LATENTS, random_state=0).fit_transform(x.reshape(len(x), -1))


def measure(name: str, seed: int) -> dict[str, float]:
    if name == "PCA":
        return kvae.evaluation.disentanglement(Components(), x, factors)._asdict()
    model = kvae.VAE(LATENTS, likelihood="bernoulli", objective=OBJECTIVES[name], seed=seed)
    elbo = model.fit(x, epochs=args.epochs, verbose=0).history["elbo"][-1]
    return kvae.evaluation.disentanglement(model, x, factors)._asdict() | {"elbo": elbo}


for name in args.methods:
    runs = pd.DataFrame(measure(name, seed) for seed in range(args.seeds))
    print(name, runs.mean().round(3).to_dict(), "MIGs", runs.mig.round(2).tolist(), flush=True)
