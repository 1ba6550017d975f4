"""A ladder's checkpoint. Commit dab0743 ran this file to write it in the folder of that name."""

from pathlib import Path

import numpy as np

import kvae
from tests.helpers import small_ladder

FOLDER = Path(__file__).parent / "dab0743" / "ladder"
X = (np.arange(60, dtype="float32") ** 2 % 17).reshape(20, 3)


def weights_after(checkpoint, epochs):
    model = small_ladder(eager=True, likelihood=kvae.likelihoods.Gaussian(0.1))
    model.fit(X, batch_size=2, epochs=epochs, verbose=0, checkpoint=checkpoint)
    return np.concatenate([*map(np.ravel, model.trainable_weights)])


if __name__ == "__main__":
    weights_after(FOLDER, 2)
    (FOLDER / "epoch-00000001.npz").unlink()
    np.save(FOLDER.with_suffix(".npy"), weights_after(None, 3))
