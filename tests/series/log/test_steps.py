"""A step keeps all its digits, and loses its jitter."""

import numpy as np
import pandas as pd
import pytest

from kvae.series.log.layout import Layout
from tests.series.helpers import fitted, noise

ROW = np.arange(100)
JITTER = noise(100)[:, 0]


def after(seconds):
    return pd.Timestamp("2024") + pd.to_timedelta(seconds, "s")


@pytest.mark.parametrize(
    ("times", "step"),
    [
        (ROW * 1_234_567_890_123, 1_234_567_890_123),
        (ROW * 1_234_567 + 100 * (ROW == 50), 1_234_567),
        (ROW * 0.1234567, 0.1234567),
        (1e6 + ROW * 0.1, 0.1),
        (after(ROW * 1_234_567), 1_234_567),
        (after(ROW * 4000.5), 4000.5),
        (after(ROW * 604_800 + 900 * JITTER), 604_800),
        (after(ROW * 60 + 3 * JITTER), 60),
    ],
)
def test_the_step_and_the_times_that_follow(times, step):
    log = pd.DataFrame({"at": times, "x": JITTER})
    clock = Layout.from_table(log, "at", None, {}).clock
    assert clock.step == step
    first = clock.first()
    later = clock.after(first.instants[0], first.wall[0], 3).instants
    assert np.diff(later) == pytest.approx(step, rel=1e-9)


def test_a_forecast_lands_on_the_step_and_no_floor_is_rounded_up():
    flow = np.where(ROW % 5, 160 + JITTER, 0).round(1)
    log = pd.DataFrame({"at": ROW * 1_234_567, "flow": flow})
    model = fitted(log, "at", max_steps=5)
    assert model.summary()["values"]["(step)"] == "1234567"
    draws = model.forecast(log, 2).draws.flow
    assert draws[0].index.tolist() == [123_456_700, 124_691_267]
    assert draws[draws > 0].median() == pytest.approx(160, rel=0.15)
