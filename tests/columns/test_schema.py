"""Types, levels and codes. Nothing here trains a model."""

import datetime
import json
import tracemalloc

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from dateutil import tz
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from kvae.columns.levels import Levels
from kvae.columns.schema import MAX_COLUMNS, Schema
from kvae.tables.evaluation import quality

DAYS = pd.date_range("2024-03-25", periods=8)
REPEATED = {
    "float": pd.Series([0.25, -1.5, 1e6, 3.75]),
    "float32": pd.Series([0.1, 0.7, 2.3], dtype="float32"),
    "tiny": pd.Series([1e-30, 3e-30, 7e-30]),
    "uint8": pd.Series([0, 7, 255], dtype="uint8"),
    "nullable": pd.Series([1, 5, 900], dtype="Int64"),
    "boolean": pd.Series([True, False]),
    "text": pd.Series(["a", "b", "=1+1"]),
    "mixed": pd.Series(["a", 1, 2.5], dtype=object),
    "ordered": pd.Series(pd.Categorical(["lo", "hi"], ["lo", "mid", "hi"], ordered=True)),
    "days": pd.Series(DAYS),
    "zoned": pd.Series(DAYS.tz_localize("Europe/Berlin")),
    "date objects": pd.Series(DAYS.date),
    "date text": pd.Series(DAYS.astype(str)),
    "durations": pd.Series(pd.to_timedelta([1, 5, 60], "min")),
    "arrow durations": pd.Series(pd.to_timedelta([1, 21], "h")).astype("duration[us][pyarrow]"),
    "constant": pd.Series([7.5]),
}


@pytest.mark.parametrize("name", REPEATED)
def test_values_and_dtypes_survive_encoding_and_saving(name):
    table = pd.concat([REPEATED[name]] * 6, ignore_index=True).to_frame(name)
    schema = Schema.from_json(json.loads(json.dumps(Schema.infer(table, {}).to_json())))
    pd.testing.assert_frame_equal(schema.decode(schema.encode(table)), table, atol=0)


def test_identifiers_and_free_text_are_pointed_out_and_can_be_overridden():
    rows = np.arange(40)
    table = pd.DataFrame(
        {
            "row": rows,
            "customer_id": rows**2,
            "code": [f"x{i}" for i in rows],
            "note": [f"about row {i}" for i in rows],
            "tags": [["a"], ["b"]] * 20,
            "nothing": np.nan,
            "paid": rows**2,
            "zip": rows % 3,
        }
    )
    schema = Schema.infer(table, {"zip": "category"})
    assert schema.ignored == {
        **dict.fromkeys(["row", "customer_id", "code"], "identifier"),
        "note": "free text",
        "tags": "nested values",
        "nothing": "empty",
    }
    assert [column.kind for column in schema.columns] == ["number", "category"]
    assert "row" not in Schema.infer(table, {"row": "number"}).ignored


@pytest.mark.parametrize(
    ("table", "types", "cause"),
    [
        (pd.DataFrame({"a": [1, 2]}), {"b": "number"}, "no column 'b'"),
        (pd.DataFrame({"a": [1, 2]}), {"a": "float"}, "must be one of"),
        (pd.DataFrame({"a": ["1", "two"]}), {"a": "number"}, "Row 1, column 'a': 'two'"),
        (pd.DataFrame({"a": [1, np.inf]}), {}, "not a finite number"),
        (pd.DataFrame({"a": [datetime.date.today(), "soon"]}), {"a": "date"}, "'soon'"),
        (pd.DataFrame([[1, 2]], columns=["a", "a"]), {}, "named 'a'"),
        (pd.DataFrame({"a": range(6000)}), {"a": "category"}, "limit is 5,000"),
        (pd.DataFrame(np.zeros((1, MAX_COLUMNS + 1))), {}, "limit is 5,000"),
        (pd.DataFrame({"a": [45321]}), {"a": "date"}, "not a date"),
        (pd.DataFrame({"a": DAYS.tz_localize("UTC").tz_convert(tz.gettz("CET"))}), {}, "by name"),
        (pd.DataFrame({"a": []}), {}, "no rows"),
        (pd.DataFrame({"a": [None, None]}), {}, "No column can be modelled"),
    ],
)
def test_bad_tables_are_refused(table, types, cause):
    with pytest.raises(ValueError, match=cause):
        Schema.infer(table, types)


@given(st.lists(st.integers(-(10**6), 10**6), min_size=1, max_size=60), st.integers(0, 4))
def test_decoded_numbers_keep_their_range_and_decimals(whole, decimals):
    x = np.array(whole) / 10**decimals
    levels = Levels.fit(x)
    decoded = levels.decode(np.linspace(-0.49, len(levels.values) - 0.51, 99))
    assert x.min() <= decoded.min() <= decoded.max() <= x.max()
    assert (decoded.round(decimals) == decoded).all()
    assert (np.diff(levels.edges()) > 0).all()


def test_a_pile_stays_exact_among_many_values_and_outliers_are_not_clipped():
    x = np.concatenate([np.zeros(3000), np.random.default_rng(0).lognormal(0, 2, 7000)])
    levels = Levels.fit(x)
    assert (levels.decode(np.linspace(-0.49, 0.49, 9)) == 0).all()
    assert (np.diff(levels.encode(x.max() * np.array([1, 2, 100]))) > 1).all()


def test_the_measures_of_synthetic_rows_tell_copies_and_fakes():
    train, unseen, fresh = np.random.default_rng(0).normal(size=(3, 400, 3))
    numbers = np.zeros(3, bool)
    assert quality.nearest_is_training(train, train, unseen, numbers).value == 1
    assert_allclose(
        quality.nearest_is_training(fresh, train, unseen, numbers).value, 0.5, atol=0.08
    )
    assert_allclose(quality.detector(unseen, fresh).value, 0.5, atol=0.08)
    assert quality.detector(unseen, fresh + 2).value > 0.95


def test_many_categories_are_compared_without_a_column_for_each():
    train, unseen = np.random.default_rng(0).integers(5000, size=(2, 500, 20)).astype("float32")
    tracemalloc.start()
    share = quality.nearest_is_training(train, train, unseen, np.ones(20, bool))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert share.value == 1
    assert peak < 50e6


def column_of(values, kind=None):
    return Schema.infer(pd.DataFrame({"a": values}), {"a": kind} if kind else {}).columns[0]


def test_a_given_value_takes_the_columns_dtype_or_is_refused():
    assert column_of([True, False]).given("False").tolist() == [False]
    assert column_of([1, 5, 9]).given(2.5) is None
    assert column_of(REPEATED["zoned"]).given("2024-03-25")[0] == REPEATED["zoned"][0]
    assert column_of(REPEATED["float32"]).given(0.3).dtype == "float32"


def test_whole_categories_match_however_they_are_written():
    for labels in ([1, 2], ["1", "2"], ["1.0", "2.0"]):
        codes = column_of(labels, "category").encode(pd.Series(["2.0", "1", 2.0, "2.5"]))
        assert codes.tolist() == [1, 0, 1, 2]


def test_the_largest_integer_and_arrow_decimals_decode():
    assert column_of([0, 2**63 - 1]).decode(np.ones(1))[0] > 2**62
    decimals = pd.Series([1.5, 2.5], dtype="double[pyarrow]").astype(
        pd.ArrowDtype(pa.decimal128(5, 1))
    )
    assert column_of(decimals).decode(np.arange(2.0)).tolist() == [1.5, 2.5]
