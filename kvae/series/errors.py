"""What a forecast must know of its errors, beyond one step's distribution."""

from typing import NamedTuple, Self

import numpy as np
import pandas as pd
import tensorflow as tf

from kvae.base import noise
from kvae.base.limits import LEAST_SUBJECTS

PERSISTENT = 0.9  # the autocorrelation from which a bias in the errors adds up tenfold
LEAST_SPELLS, SPELL = 10, 32  # in a log, and the steps in one if it has no cycle


class Errors(NamedTuple):
    """Each but `spell` is [numbers], in the units of the errors.

    Attributes:
        low, high: Between which they are drawn: a little beyond those of training. Student's t
            has tails so heavy that, once a logarithm is undone, it would have no mean.
        trend: Their mean, as far as the later half of the log bears it out.
        spell, bias: Errors share a bias, with this deviation, for that many steps.
        mirrored: Whether a forecast's draws come in pairs, on either side of the linear path.
    """

    low: np.ndarray
    high: np.ndarray
    trend: np.ndarray
    spell: np.ndarray
    bias: np.ndarray
    mirrored: np.ndarray

    @classmethod
    def of(
        cls, errors: np.ndarray, steps: np.ndarray, turns: np.ndarray, memory: np.ndarray
    ) -> Self:
        """From `errors` [N, numbers] at `steps`, and each number's autocorrelation, `memory`."""
        low, high = np.array([_limits(e[~np.isnan(e)]) for e in errors.T]).reshape(-1, 2).T
        frame = pd.DataFrame(np.clip(errors, low, high), dtype="float64")
        means = (each.mean().fillna(0) for each in (0 * frame, frame, frame[len(frame) // 2 :]))
        spell = max(min(turns[0] if len(turns) else SPELL, len(steps) // LEAST_SPELLS), 2)
        # The covariance of two different errors in one spell.
        centred = frame - frame.mean()
        spells, squares = centred.groupby(steps // spell), (centred**2).sum()
        pairs = (spells.count() * (spells.count() - 1)).sum().clip(lower=1)
        bias = np.sqrt((((spells.sum() ** 2).sum() - squares) / pairs).clip(lower=0).to_numpy())
        return cls(low, high, np.median([*means], 0), np.array(spell), bias, memory > PERSISTENT)

    def shaped(self, x: tf.Tensor, twins: tf.Tensor, key: tf.Tensor, step: tf.Tensor) -> tf.Tensor:
        """The drawn errors [rows, numbers], where each row may have an earlier one of `twins`."""
        x = tf.clip_by_value(x, self.low, self.high)
        spell = noise.fold(noise.fold(key, -1), step // int(self.spell))
        x += self.bias * tf.cast(noise.normal(tf.shape(x), spell), tf.float64)
        is_mirror = (twins >= 0)[:, None] & self.mirrored
        return tf.where(is_mirror, 2 * self.trend - tf.gather(x, tf.maximum(twins, 0)), x)


def _limits(errors: np.ndarray) -> tuple[float, float]:
    if len(errors) < 2 * LEAST_SUBJECTS:
        return -np.inf, np.inf
    low, high = np.sort(errors)[[LEAST_SUBJECTS - 1, -LEAST_SUBJECTS]]
    margin = 1.5 * np.clip(errors, low, high).std()
    return low - margin, high + margin
