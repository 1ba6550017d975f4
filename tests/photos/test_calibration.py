import re

import numpy as np
import pytest

from kvae.photos.calibration import Calibration, held_out


def of(scores):
    return Calibration(*[np.asarray(scores)] * 3)


@pytest.mark.parametrize(("count", "rate", "exact"), [(19, 0.05, 1), (30, 0.05, 1), (99, 0.1, 10)])
def test_of_all_the_ranks_that_a_new_score_can_take_at_most_the_rate_are_alarms(count, rate, exact):
    scores = np.arange(count + 1.0)
    alarms = sum(new > of(scores[scores != new]).threshold(rate) for new in scores)
    assert alarms == exact <= rate * (count + 1)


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
