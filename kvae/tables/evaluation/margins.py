"""Figures with their margins of error, at 95% confidence."""

from typing import NamedTuple

import numpy as np
from scipy import stats

Z = 1.96
BLOCKS = 30


class Estimate(NamedTuple):
    value: float
    margin: float


def mean(terms: np.ndarray) -> Estimate:
    """Its margin comes from the means of stretches of rows, since a subject's rows are alike."""
    means = [block.mean() for block in np.array_split(terms, min(BLOCKS, len(terms)))]
    if len(means) < 2:
        return Estimate(float(terms.mean()), np.nan)
    margin = stats.t.ppf(0.975, len(means) - 1) * stats.sem(means)
    return Estimate(float(terms.mean()), float(margin))


def share(value: float, count: int) -> Estimate:
    """Of `count` independent rows. The margin is Agresti and Coull's, so a share of 0 has one."""
    centre = (value * count + 2) / (count + 4)
    return Estimate(value, float(Z * np.sqrt(centre * (1 - centre) / (count + 4))))


def auroc(higher: np.ndarray, lower: np.ndarray) -> Estimate:
    """The chance that one of the `higher` scores is above one of the `lower` (DeLong et al. 1988).

    A few rows may be sorted perfectly by luck, so the margin is at least that of such a share.
    """
    wins = mean(_ranks(higher, lower))
    losses = mean(_ranks(lower, higher))
    least = share(1.0, min(len(higher), len(lower))).margin
    return Estimate(wins.value, float(np.fmax(np.hypot(wins.margin, losses.margin), least)))


def _ranks(scores: np.ndarray, others: np.ndarray) -> np.ndarray:
    """The share of the `others` below each score. A tie counts half."""
    others = np.sort(others)
    below = others.searchsorted(scores, "left")
    not_above = others.searchsorted(scores, "right")
    return (below + not_above) / (2 * len(others))


def r_squared(truth: np.ndarray, guesses: np.ndarray) -> Estimate:
    errors = (guesses - truth) ** 2
    deviations = (truth - truth.mean()) ** 2
    unexplained = errors.mean() / deviations.mean()
    margin = mean((errors - unexplained * deviations) / deviations.mean()).margin
    return Estimate(float(1 - unexplained), margin)
