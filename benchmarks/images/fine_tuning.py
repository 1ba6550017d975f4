"""The shipped model, tuned on other pictures, beside a new one. See docs/make-it-your-own.md."""

from pathlib import Path
from unittest import mock

import numpy as np
from judging import digits, flat
from sklearn.decomposition import PCA

import kvae
from kvae.fitting import retuning

SHIPPED = Path(__file__).parents[2] / "saved_models/mnist_pretrained.keras"
CHANGES = {
    "inverted": lambda x: 1 - x,
    "rotated": lambda x: np.rot90(x, axes=(1, 2)),
    "moved by 6 pixels": lambda x: np.roll(x, 6, axis=2),
}


def show(name: str, model: kvae.VAE, x: np.ndarray, test: np.ndarray) -> None:
    model.fit(x, epochs=2, verbose=0)
    error = np.square(model.reconstruct(test) - test).mean()
    print(f"  {name}: squared error {error:.4f}, ELBO {model.elbo(test).mean():,.0f}", flush=True)


for name, change in CHANGES.items():
    x = change(digits("train")[0][:2000])
    test = change(digits("test")[0])
    pca = PCA(16, random_state=0).fit(flat(x))
    error = np.square(pca.inverse_transform(pca.transform(flat(test))) - flat(test)).mean()
    print(f"{name}\n  PCA(16): squared error {error:.4f}")
    show("a new model", kvae.VAE(seed=0), x, test)
    show("tuned", kvae.load(SHIPPED), x, test)
    with mock.patch.object(retuning, "retune"):
        show("tuned by gradients alone", kvae.load(SHIPPED), x, test)
