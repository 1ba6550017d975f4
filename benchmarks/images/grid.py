"""Trains a grid and its prior as `kvae fit` does, and judges the draws. See docs/drawing.md."""

import argparse
import math
import time
from pathlib import Path

import judging
import numpy as np
from PIL import Image
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from sklearn.mixture import GaussianMixture

import kvae
from kvae.cli import grids
from kvae.cli.arrays import GRID_STEPS
from kvae.evaluation.pictures import dinov2_features
from kvae.evaluation.quality import kernel_distance
from kvae.io import Data, Options
from kvae.io.images import Target
from kvae.latents.grid.flow import prior

PICTURES = 3000
SETS = 3  # of draws, whose KIDs are averaged

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder", type=Path, nargs="?", help="with train/ and test/; by default, MNIST")
parser.add_argument("--from", dest="start", type=Path, help="a published or saved grid")
parser.add_argument("--max-steps", type=int, help="of the prior")
parser.add_argument("--no-perceptual", action="store_true")
parser.add_argument("--labels", action="store_true", help="subfolders are classes")
parser.add_argument("--others", action="store_true", help="also the simpler ways to draw")
parser.add_argument("--out", type=Path, default="grid.keras", help="its draws land beside it")
parser.add_argument("--trained", action="store_true", help="judge the model that is there")
args = parser.parse_args()


def read(part: str, count: int) -> tuple[np.ndarray, np.ndarray]:
    if args.folder is None:
        return judging.MNIST[f"x_{part}"][:count], judging.MNIST[f"y_{part}"][:count]
    data = Data(args.folder / part, Options())
    pictures = data.array(Target())
    rows = np.random.default_rng(0).permutation(len(pictures))[:count]
    return pictures[rows], np.array(data.pictures(Target()).classes())[rows]


x, y = read("train", PICTURES)
x_test, _ = read("test", judging.KID_REAL)
extract = dinov2_features(x_test)


def features(pictures: np.ndarray) -> np.ndarray:
    border = [(0, 0), (2, 2), (2, 2)] if args.folder is None else 0
    return extract(np.pad(pictures, border)).astype("float64")


def show(name: str, pictures: np.ndarray) -> np.ndarray:
    found = features(pictures[: SETS * judging.KID_DRAWS])
    sets = np.split(found, len(found) // judging.KID_DRAWS)
    kids = [kernel_distance(real, each) for each in sets]
    print(f"{name}: KID {np.mean(kids):.1f}, from {min(kids):.1f} to {max(kids):.1f}", flush=True)
    return found


def psnr(abreast: int) -> float:
    """Of each test picture, when so many of them are joined into one."""
    joined = np.concatenate(np.split(x_test, abreast), axis=2)
    rebuilt = np.concatenate(np.split(model.reconstruct(joined), abreast, axis=2))
    errors = judging.flat(rebuilt.clip(0, 255) - x_test) ** 2
    return np.mean(10 * np.log10(255**2 / errors.mean(1)))


def from_a_mixture(examples: np.ndarray) -> np.ndarray:
    pca = PCA(128, random_state=0)
    components = pca.fit_transform(judging.flat(examples).astype("float64"))
    mixture = GaussianMixture(8, random_state=0).fit(components)
    drawn = np.random.default_rng(0).permutation(mixture.sample(judging.KID_DRAWS)[0])
    return pca.inverse_transform(drawn).reshape(-1, *examples.shape[1:])


def nearest(points: np.ndarray, others: np.ndarray) -> np.ndarray:
    return np.min(np.sum(others**2, 1) - 2 * points @ others.T, 1)


def share_of_training(drawn: np.ndarray, training: np.ndarray, test: np.ndarray) -> str:
    """A few pictures are the nearest to many draws, so it takes several sets of training ones."""
    sets = np.split(training[: len(training) // len(test) * len(test)], len(training) // len(test))
    shares = [np.mean(nearest(drawn, each) < nearest(drawn, test)) for each in sets]
    return f"{np.mean(shares):.0%}, from {min(shares):.0%} to {max(shares):.0%}"


def train() -> None:
    start = time.perf_counter()
    if args.start:
        model = grids.load(args.start)
    else:
        penalties = [] if args.no_perceptual else ["perceptual"]
        model = kvae.VAE(latents="grid", penalties=penalties, seed=0)
        steps = math.ceil(len(x) / model.latents.batch_size(x.shape[1:]))
        model.fit(x, epochs=math.ceil(GRID_STEPS / steps), verbose=0)
    middle = time.perf_counter()
    model.fit_prior(x, y if args.labels else None, max_steps=args.max_steps, verbose=False)
    print(
        f"{middle - start:.0f} s for the grid, {time.perf_counter() - middle:.0f} s for the prior"
    )
    model.save(args.out)


if not args.trained:
    train()
model = kvae.load(args.out)
start = time.perf_counter()
draws = model.sample(SETS * judging.KID_DRAWS, seed=0)
print(f"{100 * (time.perf_counter() - start) / len(draws):.1f} s for 100 draws")
sheet = np.concatenate([np.hstack(row) for row in np.split(draws[:48], 4)])
Image.fromarray(sheet.clip(0, 255).round().astype("uint8")).save(args.out.with_suffix(".png"))

real = features(x_test)
show("training pictures", x)
drawn = show("sample", draws)
training = features(x)
by_pixels = (judging.flat(each).astype("float64") for each in (draws, x, x_test))
print("nearest to a training picture, by features:", share_of_training(drawn, training, real))
print("the same, by pixels:", share_of_training(*by_pixels))
if args.labels:
    judge = LogisticRegression(max_iter=1000).fit(training, y)
    wanted = np.resize(judge.classes_, judging.KID_DRAWS)
    given = show("sample, given each class", model.sample(len(wanted), 0, condition=wanted))
    print(f"of their class: {judge.score(given, wanted):.0%}, with {len(judge.classes_)} classes")
if not args.start:
    print(f"reconstructions: {psnr(1):.1f} dB, and {psnr(3):.1f} dB three abreast")
if args.others:
    show("reconstructions", model.reconstruct(x[: judging.KID_DRAWS]))
    mixed = show("a mixture for the prior", model.decode(from_a_mixture(model.encode(x))))
    print("those nearest to a training picture:", share_of_training(mixed, training, real))
    show("no network: a mixture of the pixels", from_a_mixture(x.astype("float64")))
    prior.GUIDANCE = 0.0
    unguided = kvae.load(args.out)
    show("without the guide", unguided.sample(judging.KID_DRAWS, seed=0))
