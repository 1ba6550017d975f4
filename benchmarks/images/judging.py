"""What the benchmarks of samples share: the judges of pictures, and a model without a network."""

import functools
import warnings
from pathlib import Path

import numpy as np
from sklearn.decomposition import PCA
from sklearn.mixture import GaussianMixture
from sklearn.neural_network import MLPClassifier

import kvae
from kvae.base.mixtures import fit_mixture

MNIST = np.load(Path(__file__).parents[2] / "examples/data/mnist.npz")
DRAWS = 5000
KID_DRAWS = 200
KID_REAL = 450


def digits(part: str) -> tuple[np.ndarray, np.ndarray]:
    """The images of "train" or "test", from 0 to 1, and their labels."""
    return MNIST[f"x_{part}"].astype("float32") / 255, MNIST[f"y_{part}"]


def flat(images: np.ndarray) -> np.ndarray:
    return images.reshape(len(images), -1)


@functools.cache
def classifier() -> MLPClassifier:
    x, y = digits("train")
    with warnings.catch_warnings(action="ignore"):
        return MLPClassifier((256,), max_iter=8, random_state=0).fit(flat(x), y)


def digit_shares(images: np.ndarray) -> np.ndarray:
    return classifier().predict_proba(flat(images.clip(0, 1)))


def kid(real: np.ndarray, drawn: np.ndarray) -> float:
    """Digits get a black border first."""
    sets = real[:KID_REAL], drawn[:KID_DRAWS]
    if real.shape[1:] == (28, 28):
        sets = [np.pad(images, [(0, 0), (2, 2), (2, 2)]) for images in sets]
    return kvae.evaluation.sample_quality(*sets, "dinov2").kid


def without_a_network(x: np.ndarray, components: int) -> dict[str, np.ndarray]:
    """Draws from principal components, with each of two mixtures over them."""
    random = np.random.default_rng(0)
    pca = PCA(components, random_state=0).fit(flat(x))
    codes = pca.transform(flat(x)).astype("float64")
    theirs = GaussianMixture(30, random_state=0).fit(codes).sample(DRAWS)[0]
    scale = codes.std()
    is_held = np.arange(len(codes)) % 5 == 0
    mixture = fit_mixture(codes / scale, np.ones(len(codes)), is_held, random)[0]
    counts = random.multinomial(DRAWS, np.exp(mixture.log_weights) * (1 - 1e-6))
    parts = zip(mixture.means, mixture.covariances, counts, strict=True)
    ours = scale * np.concatenate([random.multivariate_normal(*part) for part in parts])

    def pictures(drawn: np.ndarray) -> np.ndarray:
        values = pca.inverse_transform(random.permutation(drawn).astype("float32"))
        return values.reshape(-1, *x.shape[1:]).clip(x.min(), x.max())

    return {
        f"PCA({components}) and scikit-learn's mixture": pictures(theirs),
        f"PCA({components}) and kvae's mixture": pictures(ours),
    }
