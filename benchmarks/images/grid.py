"""Trains a grid and its prior as `kvae fit` does, and judges the draws. See docs/photographs.md."""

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
parser.add_argument("--from", dest="start", help="a pretrained autoencoder")
parser.add_argument("--no-perceptual", action="store_true")
parser.add_argument("--labels", action="store_true", help="subfolders are classes")
parser.add_argument("--others", action="store_true", help="also the simpler ways to draw")
parser.add_argument("--out", type=Path, default="grid.keras", help="its draws land beside it")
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


def psnr(pictures: np.ndarray) -> float:
    errors = judging.flat(model.reconstruct(pictures).clip(0, 255) - pictures) ** 2
    return np.mean(10 * np.log10(255**2 / errors.mean(1)))


def from_a_mixture(examples: np.ndarray) -> np.ndarray:
    pca = PCA(128, random_state=0).fit(judging.flat(examples))
    mixture = GaussianMixture(8, random_state=0).fit(pca.transform(judging.flat(examples)) * 1.0)
    drawn = np.random.default_rng(0).permutation(mixture.sample(judging.KID_DRAWS)[0])
    return pca.inverse_transform(drawn).reshape(-1, *examples.shape[1:])


def nearest(points: np.ndarray, others: np.ndarray) -> np.ndarray:
    return np.min(np.sum(others**2, 1) - 2 * points @ others.T, 1)


start = time.perf_counter()
if args.start:
    model = kvae.from_pretrained(args.start, seed=0)
else:
    model = kvae.VAE(latents="grid", penalties=[] if args.no_perceptual else ["perceptual"], seed=0)
    steps = math.ceil(len(x) / model.latents.batch_size(x.shape[1:]))
    model.fit(x, epochs=math.ceil(GRID_STEPS / steps), verbose=0)
middle = time.perf_counter()
model.fit_prior(x, y if args.labels else None, verbose=False)
end = time.perf_counter()
draws = model.sample(SETS * judging.KID_DRAWS, seed=0)
seconds = middle - start, end - middle, 100 * (time.perf_counter() - end) / len(draws)
print("{:.0f} s for the grid, {:.0f} s for the prior, {:.1f} s for 100 draws".format(*seconds))
model.save(args.out)
sheet = np.concatenate([np.hstack(row) for row in np.split(draws[:48], 4)])
Image.fromarray(sheet.clip(0, 255).round().astype("uint8")).save(args.out.with_suffix(".png"))

real = features(x_test)
drawn = show("sample", draws)
training = show("training pictures", x)
is_training = nearest(drawn, training[: len(real)]) < nearest(drawn, real)
print(f"the nearest real picture is a training one: {is_training.mean():.0%}")
if args.labels:
    judge = LogisticRegression(max_iter=1000).fit(training, y[: len(training)])
    wanted = np.resize(judge.classes_, judging.KID_DRAWS)
    given = show("sample, given each class", model.sample(len(wanted), 0, condition=wanted))
    print(f"of their class: {judge.score(given, wanted):.0%}, with {len(judge.classes_)} classes")
if not args.start:
    mosaics = np.concatenate([np.hstack(three)[None] for three in np.split(x_test[:90], 30)])
    print(f"reconstructions: {psnr(x_test):.1f} dB, and {psnr(mosaics):.1f} dB three abreast")
if args.others:
    show("reconstructions", model.reconstruct(x[: judging.KID_DRAWS]))
    show("a mixture for the prior", model.decode(from_a_mixture(model.encode(x))))
    show("no network: a mixture of the pixels", from_a_mixture(x.astype("float64")))
    prior.GUIDANCE = 0.0
    unguided = kvae.load(args.out)
    show("without the guide", unguided.sample(judging.KID_DRAWS, seed=0))
