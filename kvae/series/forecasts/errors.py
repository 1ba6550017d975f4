"""What a forecast must know of its errors, beyond one step's distribution."""

import math
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
import tensorflow as tf

from kvae.base import noise
from kvae.base.limits import MIN_SUBJECTS

PERSISTENT = 0.9  # the autocorrelation from which a bias in the errors adds up tenfold
MIN_LATEST_STEPS = 24  # the fewest steps by which a forecast judges how noisy the log now is


class Paths(NamedTuple):
    """The futures that are drawn together."""

    key: tf.Tensor
    twins: tf.Tensor  # [rows], the earlier row that each mirrors, or a negative number
    widths: tf.Tensor  # [rows, numbers], by which their errors are scaled


class ErrorStatistics(NamedTuple):
    """The range, the trend and the lasting bias of the training errors, which shape drawn ones.

    Each but `spell` is [numbers], in the units of the errors.

    Attributes:
        low, high: Between which they are drawn: a little beyond those of training. Student's t
            has tails so heavy that, once a logarithm is undone, it would have no mean.
        trend: Their mean, as far as the later half of the log bears it out.
        size: Their mean distance from it, or NaN if a forecast is not to go by the latest ones.
        spell, bias: Errors share a bias, with this deviation, for that many steps.
        mirrored: Whether a forecast's draws come in pairs, on either side of the linear path.
    """

    low: np.ndarray
    high: np.ndarray
    trend: np.ndarray
    size: np.ndarray
    spell: np.ndarray
    bias: np.ndarray
    mirrored: np.ndarray

    @classmethod
    def fit(
        cls, errors: np.ndarray, steps: np.ndarray, turns: np.ndarray, memory: np.ndarray
    ) -> Self:
        """Measures `errors` [N, numbers] at `steps`. `memory` is each number's autocorrelation."""
        limits = [_limits(column[~np.isnan(column)]) for column in errors.T]
        low, high = np.array(limits).reshape(-1, 2).T
        frame = pd.DataFrame(np.clip(errors, low, high), dtype="float64")
        later_half = frame[len(frame) // 2 :]
        means = [each.mean().fillna(0) for each in (0 * frame, frame, later_half)]
        spell = max(turns[0] if len(turns) else math.isqrt(len(steps)), 2)
        # The covariance of two different errors in one spell.
        centred = frame - frame.mean()
        spells = centred.groupby(steps // spell)
        squares = (centred**2).sum()
        pairs = (spells.count() * (spells.count() - 1)).sum().clip(lower=1)
        covariance = ((spells.sum() ** 2).sum() - squares) / pairs
        bias = np.sqrt(covariance.clip(lower=0).to_numpy())
        trend = np.median(means, 0)
        size = abs(frame - trend).mean().to_numpy()
        return cls(low, high, trend, size, np.array(spell), bias, memory > PERSISTENT)

    @property
    def latest_steps(self) -> int:
        """The steps that `widths` goes by: whole spells, so each part of a cycle counts alike."""
        spell = int(self.spell)
        return spell * math.ceil(MIN_LATEST_STEPS / spell)

    def widths(self, latest: np.ndarray) -> np.ndarray:
        """[numbers]: halfway, in logarithms, from the size in training to that of the `latest`."""
        distances = pd.DataFrame(abs(np.clip(latest, self.low, self.high) - self.trend))
        ratios = (distances.sum() / (self.size + 1e-9) + 4) / (distances.count() + 4)
        return np.sqrt(ratios.fillna(1).to_numpy("float64"))

    def shaped(self, x: tf.Tensor, paths: Paths, step: tf.Tensor) -> tf.Tensor:
        """Clips, biases, widens and mirrors the drawn errors `x` [rows, numbers] of one `step`."""
        key, twins, widths = paths
        x = tf.clip_by_value(x, self.low, self.high)
        spell_key = noise.fold(noise.fold(key, -1), step // int(self.spell))
        x += self.bias * tf.cast(noise.normal(tf.shape(x), spell_key), tf.float64)
        x += (x - self.trend) * (widths - 1)
        is_mirror = (twins >= 0)[:, None] & self.mirrored
        mirrors = 2 * self.trend - tf.gather(x, tf.maximum(twins, 0))
        return tf.where(is_mirror, mirrors, x)


def _limits(errors: np.ndarray) -> tuple[float, float]:
    if len(errors) < 2 * MIN_SUBJECTS:
        return -np.inf, np.inf
    low, high = np.sort(errors)[[MIN_SUBJECTS - 1, -MIN_SUBJECTS]]
    margin = np.clip(errors, low, high).std()
    return low - margin, high + margin
