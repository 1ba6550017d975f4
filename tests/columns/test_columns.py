"""Cells that are easy to misread: huge numbers, fine times, dates as text, and Arrow's dtypes."""

import datetime
import decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from dateutil import tz
from hypothesis import given
from hypothesis import strategies as st
from pandas.testing import assert_series_equal

from kvae.columns import Schema
from kvae.columns.levels import Levels
from tests.tables.helpers import COMPOSED, DECOMPOSED, repeated, round_trip, schema_of

NEAR = [2**60 + i for i in range(5)]
TOP = [2**64 - 1 - i for i in range(5)]
TICKS = pd.to_timedelta(range(5), "ns")
DAYS = pd.Series(pd.date_range("2023-06-25 09:05:07", periods=40, freq="49h"))
EXACT = {
    "int64": pd.Series(NEAR),
    "uint64": pd.Series(TOP, dtype="uint64"),
    "both ends": pd.Series([-(2**63), -(2**63) + 1, 0, 2**63 - 2, 2**63 - 1]),
    "nullable": pd.Series([0, *TOP], dtype="UInt64"),
    "arrow": pd.Series([-1, *NEAR], dtype="int64[pyarrow]"),
    "objects": pd.Series([2**70 + i for i in range(5)], dtype=object),
    "constant": pd.Series([2**60 + 1]),
    "nanoseconds": pd.Series(pd.Timestamp("2024-01-01") + TICKS),
    "zoned nanoseconds": pd.Series(pd.Timestamp("2024-01-01", tz="Asia/Tokyo") + TICKS),
    "arrow times": pd.Series(pd.Timestamp("2024-01-01") + TICKS).astype("timestamp[ns][pyarrow]"),
    "far microseconds": pd.Series(np.array(["2024-01-01", "2261-12-31T23:59:59.999999"], "M8[us]")),
    "durations": pd.Series(pd.Timedelta(days=900) + TICKS),
    "arrow durations": pd.Series(pd.Timedelta(days=900) + TICKS).astype("duration[ns][pyarrow]"),
    "milliseconds": pd.Series(np.array([10**11 + i for i in range(5)], "m8[ms]")),
}


@pytest.mark.parametrize("name", EXACT)
def test_no_digit_is_lost(name):
    cells = repeated(EXACT[name])
    assert_series_equal(round_trip(cells), cells, check_exact=True)
    column = schema_of(cells).columns[0]
    assert column.describe() == f"{cells.min()} to {cells.max()}"
    assert column.best_guess(np.zeros((1, 3))).tolist() == [cells.min()]
    for value in EXACT[name].tolist():
        assert column.given(value).tolist() == [value]


@pytest.mark.parametrize("name", ["nullable", "arrow", "objects", "arrow times", "durations"])
def test_a_gap_does_not_round_the_cells_beside_it(name):
    cells = EXACT[name].copy()
    schema, whole = schema_of(repeated(cells)), cells.to_frame("a")
    cells[0] = None
    codes = schema.encode(cells.to_frame("a"))[:, 0]
    np.testing.assert_array_equal(codes, [np.nan, *schema.encode(whole)[1:, 0]])
    assert len(set(codes[1:])) == len(cells) - 1


@given(st.lists(st.integers(0, 2**64 - 2), min_size=1, max_size=30))
def test_huge_integers_decode_in_order_within_their_own_level(values):
    column = schema_of(pd.Series([*values, 2**64 - 1], dtype="uint64"), "number").columns[0]
    positions = (np.arange(len(column.levels.values))[:, None] + [-0.49, 0, 0.49]).ravel()
    decoded = column.decode(positions)
    assert decoded.is_monotonic_increasing
    assert (column.encode(decoded) == positions.round()).all()
    assert column.levels.bits(positions).view("uint64").tolist() == decoded.tolist()


def test_many_huge_integers_keep_their_grid():
    cells = pd.Series(2**62 + 1 + 3 * np.random.default_rng(0).integers(5000, size=4000))
    decoded = round_trip(cells, "number")
    assert set((decoded - 2**62) % 3) == {1}
    assert (decoded - cells).abs().max() < 100


@pytest.mark.parametrize(
    ("cells", "value"),
    [
        (pd.Series([1, 5], dtype="Int8"), 300),
        (pd.Series([1, 5], dtype="uint8[pyarrow]"), -1),
        (pd.Series([1, 5]), 2**63),
        (pd.Series([1, 5]), 10**7 + 0.5),
        (pd.Series(DAYS.dt.date), "2024-01-01 00:10"),
    ],
)
def test_a_given_value_is_never_changed_to_fit(cells, value):
    assert schema_of(cells).columns[0].given(value) is None


def test_a_given_value_keeps_digits_that_training_never_needed():
    assert schema_of([1, 5]).columns[0].given(2**60 + 1).tolist() == [2**60 + 1]
    assert schema_of(NEAR).columns[0].given(str(NEAR[3])).tolist() == [NEAR[3]]


@pytest.mark.parametrize("scale", [1e-300, 1, 1e300])
def test_codes_keep_rising_to_the_largest_float(scale):
    levels = Levels.fit(np.array([-3.0, -2, -1]) * scale)
    far = np.append(np.logspace(np.log10(scale) + 1, 308, 50), np.finfo(float).max)
    for sign in (1, -1):
        codes = sign * levels.encode(sign * far).astype("float32")
        assert (np.diff(codes) > 0).all()
        assert codes[-1] < 1e10


def test_both_spellings_of_an_accent_are_one_category():
    column = schema_of([DECOMPOSED, DECOMPOSED, COMPOSED, "tea"]).columns[0]
    assert (column.labels, column.counts) == ([DECOMPOSED, "tea"], [3, 1])
    assert column.encode(pd.Series([COMPOSED, DECOMPOSED])).tolist() == [0, 0]
    assert column.given(COMPOSED).tolist() == [DECOMPOSED]


def test_names_match_in_either_spelling_but_two_never_share_a_column():
    schema = Schema.infer(pd.DataFrame({COMPOSED: [1, 2]}), {DECOMPOSED: "category"})
    assert schema.encode(pd.DataFrame({DECOMPOSED: [2, 7]})).tolist() == [[1], [2]]
    both = Schema.infer(pd.DataFrame({COMPOSED: [1, 2], DECOMPOSED: [3, 4]}), {})
    with pytest.raises(ValueError, match="lacks"):
        both.encode(pd.DataFrame({COMPOSED: [1]}))


TEXT_DATES = {
    form: DAYS.dt.strftime(form)
    for form in (
        "%d %b, %y",
        "%d-%b-%y",
        "%B %d, %Y",
        "%d/%m/%Y",
        "%m/%d/%Y %I:%M %p",
        "%d.%m.%Y %H:%M:%S",
        "%Y/%m/%d",
        "%a, %d %b %Y",
        "%Y-%m-%dT%H:%M:%S.250",
        "%Y-%m-%dT%H:%M:%SZ",
        "%Y-%m-%dT%H:%M:%S+05:30",
    )
}
TEXT_DATES["no zeros"] = DAYS.map(lambda day: f"{day.month}/{day.day}/{day.year}")
TEXT_DATES["capitals"] = TEXT_DATES["%d-%b-%y"].str.upper()


@pytest.mark.parametrize("form", TEXT_DATES)
def test_dates_as_text_come_back_in_their_own_format(form):
    cells = TEXT_DATES[form]
    assert Schema.infer(cells.to_frame("a"), {}).summary()["type"].tolist() == ["date"]
    assert_series_equal(round_trip(repeated(cells)), repeated(cells))
    assert schema_of(cells).encode(cells.to_frame("a")).ravel().tolist() == list(range(40))


def test_later_dates_may_be_iso_but_not_of_another_format():
    column = schema_of(TEXT_DATES["%d %b, %y"]).columns[0]
    for value in ("29 Jun, 23", "2023-06-29", pd.Timestamp("2023-06-29")):
        assert column.given(value).tolist() == ["29 Jun, 23"]
    later = pd.Series(["29 Jun, 23", None, "2023-06-29"], [7, 7, 7])
    np.testing.assert_array_equal(column.encode(later), [2, np.nan, 2])
    with pytest.raises(ValueError, match=r"Row 0, .*'06/07/2023' is one of ambiguous"):
        column.encode(pd.Series(["06/07/2023"]))


def test_unclear_dates_are_explained():
    cells = pd.Series([f"{day:02}/{month:02}/2023" for day in range(1, 9) for month in (1, 2, 3)])
    why = "ambiguous dates, which may be %d/%m/%Y or %m/%d/%Y"
    odd = TEXT_DATES["%d/%m/%Y"][:24].replace("25/06/2023", "31/02/2023")
    ignored = Schema.infer(pd.DataFrame({"a": cells, "b": 1.5, "c": odd}), {}).ignored
    assert why in ignored["a"]
    assert "'31/02/2023' is not a date" in ignored["c"]
    with pytest.raises(ValueError, match=why):
        schema_of(cells, "date")
    with pytest.warns(UserWarning, match=why):
        assert schema_of(repeated(cells)).columns[0].kind == "category"


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("cells", [["3.11.10", "3.12.11"], ["12 big 20", "1 red 30"], ["1-2-3"]])
def test_other_text_is_not_taken_for_dates(cells):
    assert schema_of(repeated(cells)).columns[0].kind == "category"


@pytest.mark.parametrize("minutes", [60, -210, 0])
@pytest.mark.parametrize("maker", ["datetime", "dateutil", "arrow", "arrow dtype"])
def test_a_fixed_offset_is_kept(maker, minutes):
    offset = datetime.timedelta(minutes=minutes)
    zone = tz.tzoffset(None, offset) if maker == "dateutil" else datetime.timezone(offset)
    cells = repeated(DAYS.dt.tz_localize(zone))
    if maker.startswith("arrow"):
        mapper = pd.ArrowDtype if maker == "arrow dtype" else None
        cells = pa.table({"a": cells}).to_pandas(types_mapper=mapper)["a"]
    assert list(map(str, round_trip(cells))) == list(map(str, cells))


@pytest.mark.parametrize("labels", [["b", "a", "c"], [3, 1, 2**60 + 1]])
def test_an_arrow_dictionary_is_a_categorical(labels):
    cells = pd.Series(pd.arrays.ArrowExtensionArray(pa.array(labels * 9).dictionary_encode()))
    decoded = round_trip(cells)
    assert (decoded.dtype, decoded.tolist()) == ("category", labels * 9)


@pytest.mark.parametrize("in_arrow", [False, True])
@pytest.mark.parametrize("breaks", [[0, 1, 5], [-np.inf, 0.1, 2.5], DAYS[:3], TICKS])
def test_intervals_come_back_as_intervals(breaks, in_arrow):
    cells = repeated(pd.IntervalIndex.from_breaks(breaks, closed="left"))
    held = pd.Series(pd.arrays.ArrowExtensionArray(pa.array(cells))) if in_arrow else cells
    assert_series_equal(round_trip(held), cells)


def test_arrow_decimals_with_a_gap_and_arrow_bytes_are_read():
    numbers = pa.array([decimal.Decimal("1.5"), None, decimal.Decimal("2.5")])
    cells = pd.Series(pd.arrays.ArrowExtensionArray(numbers))
    np.testing.assert_array_equal(schema_of(cells).columns[0].encode(cells), [0, np.nan, 1])
    assert round_trip(pd.Series([b"a"], dtype="binary[pyarrow]")).tolist() == ["b'a'"]


def test_an_integer_beyond_any_float_is_refused_in_training_and_far_outside_later():
    huge = pd.Series([10**400], dtype=object)
    with pytest.raises(ValueError, match=r"Row 0, .*1000.* is not a finite number"):
        schema_of(huge, "number")
    assert 1e6 < schema_of([1.5, 2]).columns[0].encode(huge)[0] < np.inf


def test_arrows_calendar_intervals_come_back_as_text():
    spans = pa.array([(1, 0, 0), (0, 7, 0)] * 6, pa.month_day_nano_interval())
    cells = pd.Series(pd.arrays.ArrowExtensionArray(spans))
    assert round_trip(cells).tolist() == list(map(str, cells))


@pytest.mark.parametrize(
    "nothing",
    [
        np.ma.masked_all(12),
        pd.Series([np.ma.masked] * 12, dtype=object),
        pd.arrays.ArrowExtensionArray(pa.array([np.nan] * 12)),
        pd.arrays.FloatingArray(np.full(12, np.nan), np.zeros(12, bool)),
    ],
)
@pytest.mark.parametrize("types", [{}, {"a": "number"}, {"a": "category"}])
def test_a_column_without_values_is_left_out(nothing, types):
    assert Schema.infer(pd.DataFrame({"a": nothing, "b": 1.5}), types).ignored == {"a": "empty"}


def test_escape_codes_are_shown_escaped():
    name = "a\x1b[2J\x9b"
    schema = Schema.infer(pd.DataFrame({name: ["\x1b]0;x\x07", "b"], "n": [1, 2]}), {})
    shown = [schema.summary().to_string()]
    bad_cell = pd.DataFrame({name: ["b"], "n": ["x"]}, pd.Index([name], name=name))
    for table in (bad_cell, bad_cell[[name]]):
        with pytest.raises(ValueError, match=r"a\\x1b\[2J\\x9b") as error:
            schema.encode(table)
        shown.append(str(error.value))
    assert r"\x1b]0;x\x07" in shown[0]
    assert "".join(shown).replace("\n", "").isprintable()
