"""What the likelihood benchmarks share: the data and the way to train."""

import math
import time
from pathlib import Path

import keras
import numpy as np

import kvae


def mnist(held_out: bool = False) -> tuple[np.ndarray, np.ndarray]:
    """Grey training images, and binarised images to score.

    Those are the test set or, with `held_out`, 5,000 random training images, which are then not
    trained on. Choose settings with `held_out`.
    """
    data = np.load(Path(__file__).parents[2] / "examples" / "data" / "mnist.npz")
    train, test = (data[name].astype("float32") / 255 for name in ("x_train", "x_test"))
    random = np.random.default_rng(0)
    if held_out:
        test, train = np.split(random.permutation(train), [5000])
    return train, (random.random(test.shape) < test).astype("float32")


def count_steps(x: np.ndarray, epochs: int, batch_size: int) -> int:
    return epochs * math.ceil(len(x) / batch_size)


def train(
    model: kvae.VAE,
    x: np.ndarray,
    epochs: int,
    batch_size: int,
    rate: float = 3e-3,
    decay: float = 0.02,
    last_share: float = 0.0,
    verbose: int = 0,
) -> float:
    """Trains with AdamW and returns the minutes taken.

    The rate warms up briefly, and then falls along a cosine to `last_share` of itself.
    """
    steps = count_steps(x, epochs, batch_size)
    warmup = min(steps // 10, 300)
    schedule = keras.optimizers.schedules.CosineDecay(
        0.0, steps - warmup, last_share, warmup_target=rate, warmup_steps=warmup
    )
    model.compile(keras.optimizers.AdamW(schedule, decay, beta_2=0.99, global_clipnorm=200.0))
    start = time.perf_counter()
    model.fit(x, batch_size=batch_size, epochs=epochs, verbose=verbose)
    return (time.perf_counter() - start) / 60
