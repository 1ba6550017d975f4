"""MNIST as 49 tokens: what they keep, and what the prior draws. See docs/tokens.md."""

import argparse
import time
import warnings
from pathlib import Path

import numpy as np
from sklearn.cluster import MiniBatchKMeans
from sklearn.neural_network import MLPClassifier

import kvae
from kvae.latents.tokens import prior

DRAWS, CODES = 5000, 125

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--epochs", type=int, default=3)
args = parser.parse_args()
mnist, random = (
    np.load(Path(__file__).parents[2] / "examples/data/mnist.npz"),
    np.random.default_rng(0),
)
x, x_test = (mnist[name].astype("float32") / 255 for name in ("x_train", "x_test"))
with warnings.catch_warnings(action="ignore"):  # of too few passes
    judge = MLPClassifier([256], max_iter=8, random_state=0).fit(
        x.reshape(-1, 784), mnist["y_train"]
    )


def legible(images: np.ndarray) -> str:
    shares = judge.predict_proba(images.clip(0, 1).reshape(-1, 784))
    return f"{np.mean(shares.max(1) > 0.9):.1%} legible"


def show(name: str, tokens: np.ndarray, images: np.ndarray) -> None:
    print(
        f"{name}: MSE {np.mean((images - x_test) ** 2):.4f}, {len(np.unique(tokens))} codes in use"
    )


def bits() -> str:
    nats = -np.mean(model.prior_distribution().log_prob(model.encode(x_test[:2000])))
    return f"{nats / np.log(2):.0f} bits for a test digit's tokens"


def patches(images: np.ndarray) -> np.ndarray:
    return images.reshape(-1, 7, 4, 7, 4).swapaxes(2, 3).reshape(-1, 16)


means = MiniBatchKMeans(CODES, batch_size=4096, random_state=0).fit(patches(x[:10_000]))
nearest = means.predict(patches(x_test))
rebuilt = means.cluster_centers_[nearest].reshape(-1, 7, 7, 4, 4).swapaxes(2, 3)
show("k-means of patches", nearest, rebuilt.reshape(x_test.shape))

model, start = kvae.VAE(latents="tokens", seed=0), time.perf_counter()
model.fit(x, epochs=args.epochs, verbose=0)
print(f"fit: {time.perf_counter() - start:.0f} s")
show("kvae", tokens := model.tokenize(x_test), model.detokenize(tokens))
independent = random.permuted(model.tokenize(x[:DRAWS]), axis=0)
print(f"each place drawn alone: {legible(model.detokenize(independent))}")
start = time.perf_counter()
model.fit_prior(x, verbose=False)
print(f"fit_prior: {time.perf_counter() - start:.0f} s")
print(f"the prior: {legible(model.sample(DRAWS, 0, exact=True))}, and {bits()}")
print(f"at a temperature of 0.8: {legible(model.sample(DRAWS, 0, temperature=0.8, exact=True))}")
prior.ROWS_A_COMPONENT = len(x)
model.fit_prior(x, verbose=False)
print(f"a prior of one component: {legible(model.sample(DRAWS, 0, exact=True))}, and {bits()}")
print(f"test digits: {legible(x_test)}")
