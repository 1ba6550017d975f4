"""The score that a given share of normal rows exceed."""

from typing import NamedTuple, Self

import numpy as np

RATES = np.union1d(np.geomspace(1e-12, 0.5, 1000), np.linspace(0, 0.5, 1001)[1:])
TAIL_ROWS = 20  # the fewest scores beyond a quantile, for it to be trusted


class Thresholds(NamedTuple):
    """Attributes:
    scores: One for each of `RATES`.
    """

    scores: np.ndarray

    @classmethod
    def of(cls, scores: np.ndarray, held: np.ndarray) -> Self:
        """From the training rows' `scores`, of which some were `held` out.

        Those that were fitted score too low, so they are raised to the level of the others.
        """
        optimism = max(np.median(scores[held]) - np.median(scores[~held]), 0)
        scores = np.where(held, scores, scores + optimism)
        least = min(TAIL_ROWS / len(scores), 0.1)
        quantiles = np.quantile(scores, 1 - np.maximum(RATES, least), method="weibull")
        # Beyond it the tail is exponential, with the slope that leads up to it.
        slope = (quantiles[0] - np.quantile(scores, 1 - 4 * least)) / np.log(4)
        return cls(quantiles + slope * np.log(np.maximum(least / RATES, 1)))

    def __call__(self, rate: float) -> float:
        return float(np.interp(np.log(rate), np.log(RATES), self.scores))
