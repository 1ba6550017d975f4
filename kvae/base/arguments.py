"""Checks on arguments, worded as Keras words them: what was expected, and what came."""

import math
import numbers
import random
from typing import Any

from kvae.base.limits import MAX_INT32


def whole_number(name: str, value: Any, least: int = 1, most: int = MAX_INT32) -> int:
    """Returns `value` as an int, which must lie from `least` to `most`."""
    value = value.numpy() if hasattr(value, "numpy") else value
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise TypeError(f"`{name}` must be a whole number. Received: {name}={value!r}")
    if not least <= int(value) <= most:
        raise ValueError(f"`{name}` must be from {least} to {most:,}. Received: {name}={value}")
    return int(value)


def real_number(name: str, value: Any, *, zero: bool = False) -> float:
    """Returns `value` as a finite float above zero, or at zero if `zero` allows it."""
    value = value.numpy() if hasattr(value, "numpy") else value
    if not isinstance(value, numbers.Real):
        raise TypeError(f"`{name}` must be a number. Received: {name}={value!r}")
    number = float(value)
    if not math.isfinite(number) or number < 0 or (number == 0 and not zero):
        expected = "zero or more" if zero else "above zero"
        raise ValueError(f"`{name}` must be finite and {expected}. Received: {name}={value}")
    return number


def seed_or_random(seed: int | None) -> int:
    """From Python's generator, so that `keras.utils.set_random_seed` governs an unseeded model."""
    return random.getrandbits(31) if seed is None else whole_number("seed", seed, least=0)


def refuse(name: str, value: object, why: str) -> None:
    """For an argument that Keras takes, and that must be None here."""
    if value is not None:
        raise ValueError(f"{why} Leave out `{name}`. Received: {name}={value!r}")
