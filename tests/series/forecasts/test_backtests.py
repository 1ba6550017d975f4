"""Backtests, and forecasts beside seasonal-naive."""

import numpy as np
import pandas as pd
import pytest

from kvae.series import SeriesModel
from kvae.series.log import cycles
from tests.series.helpers import fitted, noise

DAYS = pd.date_range("2022-01-03", periods=420, name="day")
WEEK = np.resize([0, 0, 0, 0, 5, 9, -9], 420)
LOG = pd.DataFrame({"sales": 50 + WEEK + noise(420)[:, 0]}, DAYS)


@pytest.fixture(scope="module")
def model():
    return fitted(LOG[:250])


def test_its_figures_are_those_of_forecasts_from_each_origin(model):
    log = LOG.drop(DAYS[400])
    errors = []
    for end in range(420 - 3 * 14, 420, 14):
        bands = model.forecast(log[: DAYS[end - 1]], 14).quantiles()["sales"]
        truth = log.sales.reindex(bands.index)
        naive = np.resize(log.sales.reindex(DAYS).ffill()[end - 7 : end], 14)
        covered = truth.between(bands[0.05], bands[0.95])
        errors.append(pd.concat([abs(bands[0.5] - truth), abs(naive - truth), covered], axis=1))
    own, naive, cover = pd.concat(errors).dropna().mean()
    found = model.backtest(log.sample(frac=1, random_state=0), 14, origins=3).loc["sales"]
    expected = {"kvae": own, "seasonal_naive": naive, "ratio": own / naive, "cover": cover}
    assert found.to_dict() == pytest.approx(expected)
    assert found.ratio < 0.9
    assert found.cover > 0.8


def test_rows_that_the_model_has_seen_are_judged_by_a_copy_that_has_not(monkeypatch):
    shops = pd.concat([LOG.assign(shop="a", note=1.0), 3 * LOG[:300].assign(note=1.0)])
    shops = shops.fillna("b").reset_index()
    model = SeriesModel(0, {"note": "ignore"})
    model.fit(shops, "day", group="shop", max_steps=5, verbose=False)
    fit, seen = SeriesModel.fit, []

    def watched(self, table, *args, **options):
        seen.append(table.groupby("shop").day.max().tolist())
        return fit(self, table, *args, **options, max_steps=30)

    monkeypatch.setattr(SeriesModel, "fit", watched)
    found = model.backtest(shops, 7, origins=4)
    assert seen == [[DAYS[419 - 28], DAYS[299 - 28]]]
    assert found.index.tolist() == ["sales"]
    assert 0.5 < found.ratio["sales"] < 1


def test_too_short_a_log_is_refused(model):
    with pytest.raises(ValueError, match="48 steps takes a log of 144 steps, and this one has 99"):
        model.backtest(LOG[:99], 48)


def test_a_week_is_found_among_days_without_times():
    hours = np.arange(24 * 7 * 5)
    x = 9 * np.sin(np.pi * hours / 12) - 3 * (hours // 24 % 7 > 4) + 0.3 * noise(840)[:, 0]
    assert cycles.periods(x[:, None], hours) == [24, 168]
