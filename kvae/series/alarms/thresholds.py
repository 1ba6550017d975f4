"""The score that a given share of normal rows exceed."""

from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np
import tensorflow as tf

from kvae.scores import thresholds
from kvae.series.alarms.calibration import RECENT_STEPS
from kvae.series.alarms.evidence import Evidence, error_costs
from kvae.series.log.clock import TICKS

RATES = np.union1d(np.geomspace(1e-12, 0.5, 1000), np.linspace(0, 0.5, 1001)[1:])
TAIL_ROWS = 40  # the fewest scores beyond a quantile, for it to be trusted
REPLICATES = 60
REPLICATE_ROWS = 100


class Thresholds(NamedTuple):
    """A threshold for any false alarm rate.

    Attributes:
        scores: One for each of `RATES`.
    """

    scores: np.ndarray

    @classmethod
    def fit(
        cls, score: Callable[[Evidence], tf.Tensor], evidence: Evidence, held: np.ndarray, seed: int
    ) -> Self:
        """Scores the training rows, of which some were `held` out, and takes their quantiles."""
        evidence = Evidence(*map(np.asarray, evidence))
        costs = evidence.costs
        # The rows that were fitted cost too little, so they are raised to the level of the others.
        held_costs = np.ma.masked_invalid(costs[held]).mean(0)
        fitted_costs = np.ma.masked_invalid(costs[~held]).mean(0)
        optimism = max((held_costs - fitted_costs).filled(0).mean(), 0)
        logs = [evidence._replace(costs=costs + optimism * ~held[:, None])]
        if len(costs) < REPLICATES * REPLICATE_ROWS:
            logs.append(_bootstrap(logs[0], np.random.default_rng(seed)))
        quantiles = [
            thresholds.tail_quantiles(np.asarray(score(log)), RATES, TAIL_ROWS) for log in logs
        ]
        return cls(np.max(quantiles, 0))

    def __call__(self, false_alarm_rate: float) -> float:
        return thresholds.interpolated(RATES, self.scores, false_alarm_rate)


def _bootstrap(evidence: Evidence, random: np.random.Generator) -> Evidence:
    """A longer log, from blocks of rows drawn at random (Kunsch 1989).

    A model of n rows misjudges the mean and the size of lasting errors, each by an order of
    1 / sqrt(n). So the errors gain a bias and grow, by amounts that keep the rate on noise.
    """
    count = len(evidence.ticks)
    size = REPLICATES * REPLICATE_ROWS
    block_starts = random.integers(count, size=(size // RECENT_STEPS, 1))
    rows = (block_starts + np.arange(RECENT_STEPS)).ravel() % count
    errors, squares = np.split(evidence.errors[rows], 2, 1)
    bias = random.normal(size=(REPLICATES, 1, errors.shape[2])).repeat(REPLICATE_ROWS, 0)
    drawn = errors + (2 * errors + np.sqrt(2) * bias * (errors != 0)) / np.sqrt(count)
    both = np.concatenate([drawn, squares + drawn**2 - errors**2], 1)
    chosen = Evidence(*(part[rows] for part in evidence))
    costs = chosen.costs + np.mean(error_costs(drawn) - error_costs(errors), 1)
    return chosen._replace(ticks=np.arange(size) * TICKS, costs=costs, errors=both)
