"""Embeddings of single cells, beside PCA and scvi-tools. See docs/counts.md.

The `.npz` file has `counts` [cells, genes], and each cell's `batch` and its `cell_line` or
`cell_type`. The figures are from the lung cancer lines of Tian et al. (2019), which are published
at https://github.com/LuyiTian/sc_mixology.
"""

import argparse
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import keras
import numpy as np
import pandas as pd
from keras.layers import Dense, Identity
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA
from sklearn.linear_model import Ridge
from sklearn.metrics import adjusted_rand_score
from sklearn.model_selection import KFold, cross_val_score
from sklearn.neighbors import KNeighborsClassifier, NearestNeighbors

import kvae
from kvae.likelihoods import NegativeBinomial

HERE = Path(__file__).parent
LATENTS, EPOCHS, LATE_EPOCHS = 10, 60, 20

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("file", type=Path, help="such as examples/data/blood_cells.npz")
parser.add_argument("--seeds", type=int, default=3)
parser.add_argument("--peers", type=Path, help="a Python that has scvi-tools")
parser.add_argument("--late", action="store_true", help="in place of all that, add each batch late")
args = parser.parse_args()
cells = np.load(args.file)
counts = cells["counts"]
batch = np.unique(cells["batch"], return_inverse=True)[1]
kind = cells["cell_line" if "cell_line" in cells else "cell_type"]

Embedding = tuple[np.ndarray, float]  # with the seconds that it took


def within_batch(values: np.ndarray) -> np.ndarray:
    return values - pd.DataFrame(values).groupby(batch).transform("mean").to_numpy()


def judged(z: np.ndarray, seconds: float) -> dict[str, float]:
    folds = KFold(5, shuffle=True, random_state=0)
    clusters = KMeans(len(set(kind)), n_init=10, random_state=0).fit_predict(z)
    depth = within_batch(np.log(counts.sum(1, keepdims=True)))[:, 0]
    neighbours = NearestNeighbors(n_neighbors=30).fit(z).kneighbors(return_distance=False)
    return {
        "accuracy": cross_val_score(KNeighborsClassifier(15), z, kind, cv=folds).mean(),
        "ARI": adjusted_rand_score(kind, clusters),
        "depth": cross_val_score(Ridge(), z, depth, cv=folds).mean(),
        "same batch": (batch[neighbours] == batch[:, None]).mean(),
        "seconds": seconds,
    }


def pca(seed: int, centred: bool = False) -> Embedding:
    start, sums = time.perf_counter(), counts.sum(1, keepdims=True)
    logs = np.log1p(counts / sums * np.median(sums))
    z = PCA(LATENTS, random_state=seed).fit_transform(within_batch(logs) if centred else logs)
    return z, time.perf_counter() - start


def vae(seed: int, size_factor: bool = True, **bodies: keras.Layer | str) -> Embedding:
    start, likelihood = time.perf_counter(), NegativeBinomial(size_factor)
    model = kvae.VAE(LATENTS, likelihood=likelihood, condition="label", seed=seed, **bodies)
    model.fit(counts, batch, epochs=EPOCHS, verbose=0)
    return model.encode(counts, condition=batch), time.perf_counter() - start


def typed(z: np.ndarray, is_new: np.ndarray) -> float:
    """The share of the new cells whose type their nearest old ones give."""
    return KNeighborsClassifier(15).fit(z[~is_new], kind[~is_new]).score(z[is_new], kind[is_new])


def late_batch(number: int) -> dict[str, float]:
    """One batch comes after training, and gets a short fit by itself."""
    is_new, names = batch == number, batch.astype(str)
    model = kvae.VAE(LATENTS, likelihood=NegativeBinomial(True), condition="label", seed=0)
    model.fit(counts[~is_new], names[~is_new], epochs=EPOCHS, verbose=0)
    borrowed = np.where(is_new, names[~is_new][0], names)
    found = {"under an old batch's name": typed(model.encode(counts, condition=borrowed), is_new)}
    model.fit(counts[is_new], names[is_new], epochs=LATE_EPOCHS, verbose=0)
    return found | {"after a short fit": typed(model.encode(counts, condition=names), is_new)}


def scvi(seed: int) -> Embedding:
    with tempfile.TemporaryDirectory() as folder:
        command = [args.peers.absolute(), HERE.absolute() / "with_scvi.py", args.file.absolute()]
        subprocess.run([*command, str(seed)], cwd=folder, check=True, capture_output=True)
        with np.load(Path(folder, "found.npz")) as found:
            return found["z"], float(found["seconds"])


methods: dict[str, Callable[[int], Embedding]] = {
    "kvae": vae,
    "kvae without the products": lambda seed: vae(seed, decoder_body=Dense(160, "relu")),
    'kvae with "mlp" bodies': lambda seed: vae(seed, encoder_body="mlp", decoder_body="mlp"),
    "kvae with linear bodies": lambda s: vae(s, encoder_body=Identity(), decoder_body=Identity()),
    "kvae without the size factor": lambda seed: vae(seed, size_factor=False),
    "normalise, log, PCA": pca,
    "the same, batch means removed": lambda seed: pca(seed, centred=True),
    **({"scvi-tools": scvi} if args.peers else {}),
}
if args.late:
    table = pd.DataFrame(map(late_batch, range(batch.max() + 1)))
    for name, (z, _) in {"seen from the start": vae(0), "PCA": pca(0, centred=True)}.items():
        table[name] = [typed(z, batch == number) for number in table.index]
    print(pd.concat([table, table.mean().to_frame("mean").T]).round(3).to_string())
    methods = {}
for name, method in methods.items():
    means = pd.DataFrame(judged(*method(seed)) for seed in range(args.seeds)).mean()
    print(
        f"{name:30}", *(f"{key} {value:.3f}" for key, value in means.items()), sep="  ", flush=True
    )
