"""The rules for thresholds, against exact answers."""

import math
from fractions import Fraction
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from kvae.scores import thresholds

RULES = {
    "conformal": thresholds.conformal,
    "tolerance limit": partial(thresholds.tolerance_limit, confidence=0.9),
}


def ranks(count):
    """1 to `count`, in no order."""
    return np.random.default_rng(0).permutation(count) + 1.0


@pytest.mark.parametrize("count", [19, 20, 39, 99, 250])
@pytest.mark.parametrize("rate", ["0.05", "0.1", "0.3", "0.7"])
def test_conformal_raises_as_many_alarms_as_the_rate_allows(count, rate):
    # Each of count + 1 exchangeable scores is as likely as any other to be the new one.
    scores = ranks(count + 1)
    alarms = sum(
        new > thresholds.conformal(np.delete(scores, place), float(rate))
        for place, new in enumerate(scores)
    )
    assert alarms == math.floor(Fraction(rate) * (count + 1))


def test_conformal_takes_ties_and_a_single_score():
    assert thresholds.conformal(np.array([2, 1, 2, 2]), 0.4) == 2
    assert thresholds.conformal(np.array([7.0]), 0.5) == 7


@pytest.mark.parametrize("confidence", [0.5, 0.9, 0.99])
@pytest.mark.parametrize(("count", "rate"), [(99, 0.05), (200, 0.2), (999, 0.01)])
def test_a_tolerance_limit_is_the_lowest_score_with_that_confidence(count, rate, confidence):
    k = count + 1 - thresholds.tolerance_limit(ranks(count), rate, confidence)
    # The share of new scores above the kth highest of n is Beta(k, n + 1 - k).
    assert stats.beta.cdf(rate, k, count + 1 - k) >= confidence
    assert stats.beta.cdf(rate, k + 1, count - k) < confidence


@pytest.mark.parametrize("name", RULES)
@pytest.mark.parametrize(("rate", "needed"), [(0.05, 19), (0.03, 33), (1 / 49, 48), (0.001, 999)])
def test_the_fewest_scores_give_their_highest_and_one_fewer_is_refused(name, rate, needed):
    assert thresholds.scores_needed(rate) == needed
    assert RULES[name](ranks(needed), rate) == needed
    message = f"takes {needed} held-out rows, and there are {needed - 1}"
    with pytest.raises(thresholds.TooFewScoresError, match=message):
        RULES[name](ranks(needed - 1), rate)


def test_no_scores_are_too_few():
    with pytest.raises(ValueError, match="there are 0"):
        thresholds.conformal(np.empty(0), 0.9)


def test_tail_quantiles_are_the_scores_own_where_enough_lie_beyond():
    found = thresholds.tail_quantiles(ranks(999), np.array([0.5, 0.1, 0.05]), 40)
    assert_allclose(found, [500, 900, 950])


def test_an_exponential_tail_is_followed_beyond_the_highest_score():
    scores = stats.expon(3, 2).ppf(ranks(9999) / 10_000)
    rates = np.array([0.2, 1e-3, 1e-6, 1e-12])
    assert_allclose(thresholds.tail_quantiles(scores, rates, 100), 3 - 2 * np.log(rates), rtol=5e-3)


def test_interpolation_is_exact_for_an_exponential_tail():
    rates = np.array([1e-6, 1e-2, 0.5])
    assert thresholds.interpolated(rates, -np.log(rates), 3e-4) == pytest.approx(-np.log(3e-4))


@pytest.mark.parametrize(
    ("rule", "limit"),
    [
        (partial(thresholds.conformal, ranks(99)), 1),
        (partial(thresholds.tolerance_limit, ranks(99), confidence=0.9), 0.5),
        (partial(thresholds.interpolated, np.array([0.1, 0.5]), np.array([2.0, 1.0])), 0.5),
    ],
)
def test_each_rule_checks_its_rate(rule, limit):
    with pytest.raises(ValueError, match=f"`false_alarm_rate` must be below {limit}\\. "):
        rule(limit)
    for rate in (0, -0.1, np.nan, np.inf):
        with pytest.raises(ValueError, match="`false_alarm_rate` must be finite and above zero"):
            rule(rate)
    with pytest.raises(TypeError, match="`false_alarm_rate` must be a number"):
        rule("0.1")
