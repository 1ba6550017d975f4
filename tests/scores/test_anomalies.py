"""`anomaly_score` and `explain` of the classic model."""

import numpy as np
from numpy.testing import assert_allclose

from tests.helpers import LinearGaussian


def test_the_score_is_minus_the_evidence_wherever_a_row_stands():
    exact = LinearGaussian()
    scores = exact.model.anomaly_score(exact.x)
    assert_allclose(scores, -exact.log_prob(), atol=0.35)
    assert_allclose(exact.model.anomaly_score(exact.x[::-1])[::-1], scores, rtol=1e-5)


def test_the_explanation_points_at_the_value_that_does_not_fit():
    exact = LinearGaussian(noise=0.2)
    x = exact.x.copy()
    x[:, 0] += 5
    x[0, 3] = np.nan
    found = exact.model.explain(x)
    assert found[0, 3] == 0
    assert (found[1:].argmax(1) == 0).all()
