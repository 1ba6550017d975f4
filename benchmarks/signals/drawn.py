"""Signals of three kinds and of unequal lengths, and faults to put in them."""

from collections.abc import Callable

import numpy as np

SHORTEST, LENGTH = 64, 128
TIME = np.arange(LENGTH)

Kind = Callable[[np.random.Generator], np.ndarray]


def _bell(centre: np.ndarray | float, width: np.ndarray | float) -> np.ndarray:
    return np.exp(-0.5 * ((TIME - centre) / width) ** 2)


def heartbeats(random: np.random.Generator) -> np.ndarray:
    """[T]: a sharp peak and two soft waves, again and again."""
    period = random.uniform(28, 44)
    beats = (np.arange(-1, 6)[:, None] + random.random()) * period
    waves = _bell(beats, 1.5) + 0.3 * _bell(beats + 0.3 * period, 3) + 0.15 * _bell(beats - 7, 2)
    return random.uniform(0.8, 1.2) * waves.sum(0)


def spectra(random: np.random.Generator) -> np.ndarray:
    """[T]: four peaks that shift together, on a slope."""
    centres = np.array([[15], [40], [70], [105]]) + random.normal(0, 5)
    peaks = random.uniform(0.3, 1, (4, 1)) * _bell(centres, random.uniform(2, 4))
    return peaks.sum(0) + random.normal(0, 0.2) * TIME / LENGTH


def vibrations(random: np.random.Generator) -> np.ndarray:
    """[T, 3]: a tone and its octave, at three sensors."""
    angle = 2 * np.pi * (TIME[:, None] / random.uniform(16, 40) + random.random()) + [0, 1, 2]
    return random.uniform(0.3, 0.6) * (np.sin(angle) + 0.3 * np.sin(2 * angle))


def signals(kind: Kind, count: int, seed: int, faulty: bool = False) -> np.ndarray:
    """A fault is a bump, a stretch that sticks, or a burst of noise, in one channel."""
    random, rows = np.random.default_rng(seed), []
    for index in range(count):
        signal, length = kind(random), random.integers(SHORTEST, LENGTH + 1)
        if faulty:
            start, channel = random.integers(length - 12), signal.reshape(LENGTH, -1)[:, 0]
            if index % 3 == 0:
                channel += random.choice([-0.3, 0.3]) * _bell(start + 6, 2.5)
            elif index % 3 == 1:
                channel[start : start + 12] = channel[start]
            else:
                channel[start : start + 12] += random.normal(0, 0.12, 12)
        signal += random.normal(0, 0.05, signal.shape)
        signal[length:] = np.nan
        rows.append(signal)
    return np.array(rows, "float32")
