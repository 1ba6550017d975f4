"""Tunes Stable Diffusion's decoder for some minutes, and gives the PSNR. See docs/grid.md."""

import argparse
import time
from collections.abc import Callable
from pathlib import Path

import keras
import numpy as np
from PIL import Image

import kvae
from kvae.io import Data, Options
from kvae.io.images import Target

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("train", type=Path, help="a folder of pictures of one size")
parser.add_argument("test", type=Path, help="another; 64 of the first are held out too")
parser.add_argument("--minutes", type=float, default=10)
parser.add_argument("--learning-rate", type=float, help="in place of the default")
parser.add_argument("--export", type=Path, help="a folder for diffusers")
args = parser.parse_args()
x = np.random.default_rng(0).permutation(Data(args.train, Options()).array(Target()))
HELD_OUT = {"validation": x[-64:], "test": Data(args.test, Options()).array(Target())}
x = x[:-64]


def show(name: str, reconstruct: Callable[[np.ndarray], np.ndarray]) -> None:
    for split, pictures in HELD_OUT.items():
        errors = np.square(reconstruct(pictures).astype("float32") - pictures).mean((1, 2, 3))
        print(f"{name}, {split}: {np.mean(10 * np.log10(255**2 / errors)):.2f} dB", flush=True)


def shrunk(picture: np.ndarray) -> np.ndarray:
    """To a seventh of each side, which leaves about as many numbers as the latents have."""
    size = picture.shape[1::-1]
    small = Image.fromarray(picture).resize([round(side / 7) for side in size])
    return np.asarray(small.resize(size))


def stop_when_due(batch: int, logs: object) -> None:
    model.stop_training = time.monotonic() > end


show("shrunk and enlarged", lambda pictures: np.stack(list(map(shrunk, pictures))))
model = kvae.from_pretrained("stabilityai/sd-vae-ft-mse", seed=0)
show("as published", model.reconstruct)
model.compile()
model.optimizer.learning_rate = args.learning_rate or model.optimizer.learning_rate
end = time.monotonic() + 60 * args.minutes
clock = keras.callbacks.LambdaCallback(on_train_batch_end=stop_when_due)
model.fit(x, epochs=1000, callbacks=[clock], verbose=0)
show(f"after {int(model.optimizer.iterations.numpy())} steps", model.reconstruct)
if args.export:
    model.export(args.export, format="diffusers")
