"""Photographs as users give them, as a sequence that is read one at a time."""

import os
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from kvae.base import files
from kvae.io import Data, Options
from kvae.io.images import Pages

MIN_SIDE = 5  # with fewer pixels, a side could be an axis of channels

Photographs = Sequence[np.ndarray] | np.ndarray | Pages  # each [H, W], [H, W, 1] or [H, W, 3]


def as_photographs(x: Any, background: str | None) -> Photographs:
    if isinstance(x, str | os.PathLike):
        x = Data(files.local(x), Options()).photographs(background)
    if isinstance(x, Pages):
        return x
    if isinstance(x, list | tuple):
        return [_checked(photo) for photo in x]
    if not hasattr(x, "shape"):
        raise TypeError(f"Expected a folder, an array or a list of arrays. Received: {type(x)}")
    if len(x.shape) < 3 or (len(x.shape) == 3 and x.shape[2] < MIN_SIDE):
        raise ValueError(
            "Expected photographs of shape [N, H, W] or [N, H, W, 3]. "
            f"Received: shape {x.shape}. Use x[None] for one photograph."
        )
    x = np.asarray(x)
    if len(x):
        _checked(x[0])
    return x


def _checked(photo: Any) -> np.ndarray:
    if not hasattr(photo, "shape"):
        raise TypeError(f"Expected each photograph in a list as an array. Received: {type(photo)}")
    photo = np.asarray(photo)
    if photo.ndim < 2 or photo.shape[2:] not in ((), (1,), (3,)) or min(photo.shape[:2]) < MIN_SIDE:
        raise ValueError(
            f"Expected each photograph as [H, W] or [H, W, 3], with sides of {MIN_SIDE} or more. "
            f"Received: shape {photo.shape}. Put the colours last, and leave out any alpha."
        )
    if photo.dtype != np.uint8:
        raise ValueError(
            f"Expected photographs of type uint8. Received: {photo.dtype}. Scale them so that "
            "black is 0 and white is 255, and use x.astype('uint8')."
        )
    return photo


def take(photos: Photographs, numbers: Iterable[int]) -> Iterator[np.ndarray]:
    """Some photographs, one at a time."""
    if isinstance(photos, Pages):
        return photos.take(numbers)
    return (photos[number] for number in numbers)


def names(photos: Photographs) -> Sequence[str | int]:
    """Each one's file, or its place in the array."""
    return photos.names() if isinstance(photos, Pages) else range(len(photos))
