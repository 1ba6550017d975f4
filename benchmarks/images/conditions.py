"""Whether draws and edits of digits obey their condition. See docs/gaps-and-conditions.md."""

import argparse
from unittest import mock

import numpy as np
from judging import DRAWS, digit_shares, digits, kid

import kvae
from kvae.conditions import Label
from kvae.networks.dials import Dials

DIMMEST = 0.4  # each digit is multiplied by a brightness from this to 1
ASKED_CHANGE = 0.3
NO_DIALS = mock.patch.object(Dials, "call", lambda self, _: 1 + 0 * self.kernel[:1])

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--strengths", type=float, nargs="*", default=[], help="also try these")
parser.add_argument("--seed", type=int, default=0)
args = parser.parse_args()
random = np.random.default_rng(0)
x, y = (array[:10_000] for array in digits("train"))
x_test, y_test = digits("test")
asked = np.arange(DRAWS) % 10
others = (y_test + random.integers(1, 10, len(y_test))) % 10


def as_asked(images: np.ndarray, labels: np.ndarray) -> float:
    return float(np.mean(digit_shares(images).argmax(1) == labels))


def with_labels(strength: float | None) -> None:
    model = kvae.VAE(condition=Label(strength=strength), seed=args.seed)
    model.fit(x, y, epochs=10, verbose=0)
    drawn = model.sample(DRAWS, 0, condition=asked)
    edited = model.edit(x_test, condition=y_test, to=others)
    error = np.square(model.reconstruct(x_test, condition=y_test) - x_test).mean()
    print(
        f"strength {model.condition.strength.numpy()[0]:g}: draws {as_asked(drawn, asked):.1%}, "
        f"edits {as_asked(edited, others):.1%}, squared error {error:.4f}, "
        f"KID {kid(x_test, drawn):.1f}",
        flush=True,
    )


def ink(images: np.ndarray) -> np.ndarray:
    """The mean of each image's 20 brightest pixels."""
    return np.sort(images.reshape(len(images), -1))[:, -20:].mean(1)


def with_attributes(name: str) -> None:
    brightness = random.uniform(DIMMEST, 1, len(x))
    model = kvae.VAE(condition="attributes", seed=args.seed)
    dimmed = x * brightness[:, None, None]
    model.fit(dimmed, {"digit": y, "brightness": brightness}, epochs=10, verbose=0)
    levels = random.uniform(DIMMEST, 1, DRAWS)
    drawn = model.sample(DRAWS, 0, condition={"digit": asked, "brightness": levels})
    known = {"digit": y_test, "brightness": 0.55}
    before = model.reconstruct(0.55 * x_test, condition=known)
    after = model.edit(0.55 * x_test, condition=known, to={"brightness": 0.55 + ASKED_CHANGE})
    wanted = ASKED_CHANGE * x_test
    of_mean = (after - before).mean() / wanted.mean()
    of_ink = (ink(after) - ink(before)).mean() / ink(wanted).mean()
    print(
        f"{name}: draws {as_asked(drawn / levels[:, None, None], asked):.1%}, an edit moves the "
        f"mean pixel by {of_mean:.0%} of what was asked, and the brightest by {of_ink:.0%}",
        flush=True,
    )


for strength in None, *args.strengths:
    with_labels(strength)
with_attributes("attributes")
with NO_DIALS:
    with_attributes("attributes, without dials")
