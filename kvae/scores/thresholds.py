"""From the scores of normal examples and a false alarm rate to a threshold.

A higher score is stranger, and an alarm is a score above the threshold.
"""

import math

import numpy as np
from scipy import stats

from kvae.base.arguments import real_number


class TooFewScoresError(ValueError):
    """Even the highest score would be exceeded too often.

    A model whose examples are not rows catches it, and gives its own remedy.
    """


def check_rate(false_alarm_rate: float, below: float = 1) -> None:
    """Refuses a rate that is not a number above zero and under `below`."""
    if real_number("false_alarm_rate", false_alarm_rate) >= below:
        raise ValueError(f"`false_alarm_rate` must be below {below}. Received: {false_alarm_rate}")


def scores_needed(false_alarm_rate: float) -> int:
    """The fewest scores for that rate: a new one exceeds the highest of n once in n + 1 times."""
    return math.ceil(1 / false_alarm_rate - 1 - 1e-9)


def conformal(scores: np.ndarray, false_alarm_rate: float) -> float:
    """The lowest of the `scores` that a new one exceeds with a chance of at most that rate.

    The chance is a mean over sets of `scores`, which must be exchangeable with the new one.

    Raises:
        TooFewScoresError: If there are fewer than `scores_needed`.
    """
    check_rate(false_alarm_rate)
    _require_enough(len(scores), false_alarm_rate)
    rank = math.ceil((len(scores) + 1) * (1 - false_alarm_rate) - 1e-9)
    return float(np.sort(scores)[rank - 1])


def tolerance_limit(scores: np.ndarray, false_alarm_rate: float, confidence: float) -> float:
    """The lowest of the `scores` that keeps the rate with that `confidence` (Wilks 1941).

    If none does, it is the highest score, which keeps the rate on average.

    Raises:
        TooFewScoresError: If there are fewer than `scores_needed`.
    """
    check_rate(false_alarm_rate, below=0.5)
    _require_enough(len(scores), false_alarm_rate)
    rank_from_top = int(stats.binom.ppf(1 - confidence, len(scores), false_alarm_rate))
    return float(np.sort(scores)[-max(rank_from_top, 1)])


def tail_quantiles(scores: np.ndarray, rates: np.ndarray, min_tail_count: int) -> np.ndarray:
    """The score that is exceeded at each of the `rates`, which may be too low to observe.

    A quantile is trusted if `min_tail_count` scores lie beyond it, or a tenth of them. Further out
    the tail is exponential, with the slope that leads up to the last trusted quantile.
    """
    trusted_rate = min(min_tail_count / len(scores), 0.1)
    quantiles = np.quantile(scores, 1 - np.maximum(rates, trusted_rate), method="weibull")
    last_trusted = np.quantile(scores, 1 - trusted_rate, method="weibull")
    slope = (last_trusted - np.quantile(scores, 1 - 4 * trusted_rate)) / np.log(4)
    return quantiles + slope * np.log(np.maximum(trusted_rate / rates, 1))


def interpolated(rates: np.ndarray, thresholds: np.ndarray, false_alarm_rate: float) -> float:
    """The threshold for a rate below 0.5, from the `thresholds` at some rising `rates`.

    It is linear in the logarithm of the rate, and so exact for an exponential tail.
    """
    check_rate(false_alarm_rate, below=0.5)
    return float(np.interp(np.log(false_alarm_rate), np.log(rates), thresholds))


def _require_enough(count: int, false_alarm_rate: float) -> None:
    if false_alarm_rate * (count + 1) + 1e-9 < 1:
        raise TooFewScoresError(
            f"A false-alarm rate of {false_alarm_rate} takes {scores_needed(false_alarm_rate)} "
            f"held-out rows, and there are {count}. Choose a higher rate, or give more."
        )
