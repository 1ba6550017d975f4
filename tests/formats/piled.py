"""A Gaussian on piled data. Commit dab0743 ran this file to write the folder of that name."""

from pathlib import Path

import keras
import numpy as np

from tests.formats import uses
from tests.helpers import small_vae

FOLDER = Path(__file__).parent / "dab0743"
X, Y = (np.arange(90, dtype="float32") ** 2 % 17).reshape(30, 3).clip(8), np.arange(30) % 2


def train(checkpoint, epochs=2):
    model = small_vae(eager=True, condition="label")
    stop = keras.callbacks.EarlyStopping("loss", patience=5, restore_best_weights=True)
    model.fit(X, Y, 10, epochs, 0, [stop], checkpoint=checkpoint)
    return model


if __name__ == "__main__":
    FOLDER.mkdir()
    fitted = train(FOLDER / "checkpoints")
    fitted.save(FOLDER / "piled.keras")
    fitted.save_weights(FOLDER / "piled.weights.h5")
    np.savez(FOLDER / "piled.npz", x=X, y=Y, **uses.of_model(fitted, {"x": X, "y": Y}))
