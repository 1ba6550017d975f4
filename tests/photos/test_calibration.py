import re

import numpy as np
import pytest
from scipy import stats

from kvae.photos.calibration import Calibration, held_out


def of(scores):
    return Calibration(*[np.asarray(scores)] * 3)


@pytest.mark.parametrize(("count", "rate"), [(45, 0.05), (99, 0.05), (200, 0.2), (999, 0.01)])
def test_the_threshold_is_the_lowest_that_keeps_the_rate_nine_times_in_ten(count, rate):
    rank = count - of(np.arange(count)).threshold(rate)
    # The share of new scores above the kth highest of n is Beta(k, n + 1 - k).
    kept, if_lower = (stats.beta.cdf(rate, k, count + 1 - k) for k in (rank, rank + 1))
    assert kept >= 0.9 > if_lower


def test_with_few_photographs_it_is_the_highest_score():
    assert of(np.arange(19)).threshold(0.05) == 18


@pytest.mark.parametrize("rate", [0.2, 0.05, 0.03, 0.01, 0.009, 0.001])
def test_as_many_photographs_as_the_error_asks_for_are_enough(rate):
    with pytest.raises(ValueError, match="Too few photographs") as refusal:
        of([1.0, 2.0]).threshold(rate)
    count = int(re.search(r"at least (\d+)", str(refusal.value))[1])
    assert of(np.ones(held_out(count).sum())).threshold(rate) == 1


@pytest.mark.parametrize(("count", "held"), [(8, 4), (9, 4), (198, 99), (400, 99), (1000, 200)])
def test_the_held_out_photographs_are_four_stretches(count, held):
    mask = held_out(count)
    assert (len(mask), mask.sum(), np.diff(mask).sum()) == (count, held, 7)
