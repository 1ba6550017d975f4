"""What the shape of one example says: whether it is a vector, a signal or an image."""

import math
from collections.abc import Sequence
from typing import Literal

Kind = Literal["vector", "signal", "image"]

MIN_SIDE = 8  # of an image's longer side: anything shorter has no neighbourhoods to speak of
MAX_CHANNELS = 16  # of a signal: narrower than the images that are in common use
STEPS_PER_CHANNEL = 4  # the least of a signal, so that a small square is not one
MIN_PHOTOGRAPH_SIDE = 16
MAX_DENSE_PIXELS = 64 * 64  # of a grey image, beyond which dense bodies have millions of weights


def kind_of(shape: Sequence[int], axes: int | None = None) -> Kind:
    """Tells what an example of `shape` is. `axes`, 1 or 2, is the word of a convolutional body.

    An example whose channels seem to come first is a vector: its neighbours are not where those of
    a signal or an image would be.
    """
    if axes == 1 or (axes is None and _is_narrow(shape)):
        return "signal"
    if axes is None and looks_channels_first(shape):
        return "vector"
    return "image" if has_grid(shape) else "vector"


def is_photograph(shape: Sequence[int]) -> bool:
    """Whether `shape` is that of an image which gets convolutions by default."""
    if kind_of(shape) != "image" or min(shape[:2]) < MIN_PHOTOGRAPH_SIDE:
        return False
    return math.prod(shape[2:]) > 1 or shape[0] * shape[1] > MAX_DENSE_PIXELS


def has_grid(shape: Sequence[int]) -> bool:
    """Whether the first two axes can be cut into patches."""
    return len(shape) in (2, 3) and max(shape[:2]) >= MIN_SIDE and min(shape[:2]) > 1


def looks_channels_first(shape: Sequence[int]) -> bool:
    """Whether `shape` is (C, T) of a signal, or (C, H, W) of an image."""
    if len(shape) == 2:
        return shape[1] >= MIN_SIDE and _is_narrow(shape[::-1])
    return len(shape) == 3 and shape[0] <= 4 and min(shape[1:]) >= MIN_SIDE


def without_ones(shape: Sequence[int]) -> list[int]:
    """The sides of `shape` that hold more than one value."""
    return [side for side in shape if side != 1]


def _is_narrow(shape: Sequence[int]) -> bool:
    return len(shape) == 2 and shape[1] <= min(MAX_CHANNELS, shape[0] / STEPS_PER_CHANNEL)
