"""A series model remembers the units of its numbers."""

import numpy as np
import openpyxl
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from kvae.tables import read
from tests.series.helpers import fitted


def test_a_workbooks_percentages_are_not_confused_with_pandas_fractions(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["hour", "rate"])
    for hour, rate in enumerate(np.random.default_rng(0).integers(3, 15, 100)):
        book.active.append([hour, rate / 100])
        book.active.cell(hour + 2, 2).number_format = "0%"
    book.save(tmp_path / "log.xlsx")
    shown = read(tmp_path / "log.xlsx")
    held = pd.read_excel(tmp_path / "log.xlsx")
    model = fitted(shown, "hour", max_steps=1)
    for job in (
        lambda: model.impute(held),
        lambda: model.forecast(held, 1),
        lambda: model.anomaly_score(held[90:], history=shown[:90]),
        lambda: model.anomaly_score(shown[90:], history=held[:90]),
        lambda: model.monitor().score(held[:1]),
    ):
        with pytest.raises(ValueError, match="'rate' was in '%'"):
            job()
    converted = held.assign(rate=(100 * held.rate).round())
    assert_allclose(model.anomaly_score(converted), model.anomaly_score(shown))
