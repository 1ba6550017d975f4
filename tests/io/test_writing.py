"""What is written holds what was read."""

import csv
import decimal
import tempfile
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal
from pyarrow import parquet

from kvae.base.files import TABLE_SUFFIXES
from kvae.io import layout, writers
from tests.io.helpers import cells, chunks, column, copy, data

TEXT = st.text("ab1é=+-@'\",;|\t\r\n .", max_size=6)
ROW = st.fixed_dictionaries(
    {
        "note": TEXT,
        "kind": st.sampled_from(["Ann", "=1+1", "'-a", "a,b", 'say "é"', None]),
        "n": st.none() | st.integers(-(2**52), 2**52),
        "x": st.floats(-1e12, 1e12),
        "day": st.none()
        | st.dates(pd.Timestamp(1700, 1, 1).date(), pd.Timestamp(2200, 1, 1).date()),
    }
)
KINDS = {"kind": "category", "n": "number", "x": "number", "day": "date"}


@pytest.mark.filterwarnings("ignore:.*read as data")
@pytest.mark.parametrize("suffix", TABLE_SUFFIXES)
@given(st.lists(ROW, min_size=1, max_size=8), st.integers(1, 8))
def test_a_table_survives_the_writer_and_the_reader(suffix, rows, size):
    table = pd.DataFrame(rows, dtype=object).astype({"n": "Int64", "x": float, "day": "M8[us]"})
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, f"table{suffix}")
        writers.write_table((table[i : i + size] for i in range(0, len(table), size)), path)
        source = data(path, decimal=".", last_line=10**6)
        found = source.chunks([column(name, kind) for name, kind in KINDS.items()])
        assert cells(pd.concat(chunk.values for chunk in found)) == cells(table)


@given(st.lists(st.tuples(st.integers(0, 9), TEXT), min_size=1, max_size=8))
def test_text_survives_the_reader_and_the_writer(rows):
    rows = [["n", "note"], *([f"+1.{digit}0", f" x{note}"] for digit, note in rows)]
    with tempfile.TemporaryDirectory() as folder:
        source, target = Path(folder, "in.csv"), Path(folder, "out.csv")
        with source.open("w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows(rows)
        copy(source, target, n="number")
        assert target.read_bytes() == source.read_bytes()


def test_formulas_stay_text_in_a_spreadsheet_and_read_back(read, tmp_path):
    table = pd.DataFrame({"=head": ["=1+1", "@x", "-a", "+b"], "n": [-1, -2, 3, 4]})
    writers.write_table([table], tmp_path / "out.csv")
    written = (tmp_path / "out.csv").read_text()
    assert written.split() == ["'=head,n", "'=1+1,-1", "'@x,-2", "'-a,3", "'+b,4"]
    assert_frame_equal(read(written), table, check_dtype=False)


def test_kept_cells_are_guarded_only_if_they_could_run(tmp_path):
    harmless = ["+49 30 1234", "+1 (555) 123-4567", "-", "-$5", "-3.5 kg", "-12%", "'=once"]
    risky = ["=1+1", "+A1", "-2+cmd|x!A0", "@SUM(1)", " =x", "-1-SUM(A1)"]
    source, target = tmp_path / "in.csv", tmp_path / "out.csv"
    source.write_text("n,note\n" + "".join(f"0,{cell}\n" for cell in harmless + risky))
    copy(source, target, n="number")
    assert pd.read_csv(target).note.tolist() == harmless + [f"'{cell}" for cell in risky]


def test_filled_cells_are_spelled_like_their_column(tmp_path):
    (tmp_path / "in.csv").write_text("p;day;ok;\n1,50 €;25.03.2024;TRUE;\n-;;;x\n", "utf-8")
    (chunk,) = chunks(tmp_path / "in.csv", p="number", day="date", ok="category")
    filled = chunk.values.fillna({"p": 2.25, "day": pd.Timestamp("2024-01-02"), "ok": False})
    written = chunk.rows(filled, as_text=True)
    assert list(written) == ["p", "day", "ok", ""]
    assert cells(written) == [
        ["1,50 €", "25.03.2024", "TRUE", ""],
        ["2,25 €", "02.01.2024", "FALSE", "x"],
    ]


def test_parquet_takes_its_types_from_every_chunk(tmp_path):
    first = pd.DataFrame({"n": [1], "word": [None], "id": [7], "kind": pd.Categorical(["a"])})
    many = pd.Categorical(["k299"], [f"k{i}" for i in range(300)])
    second = pd.DataFrame({"n": [1.5], "word": ["x"], "id": ["9" * 30], "kind": many})
    writers.write_table([first, second], tmp_path / "out.parquet")
    written = pd.read_parquet(tmp_path / "out.parquet")
    assert cells(written) == [[1, None, "7", "a"], [1.5, "x", "9" * 30, "k299"]]


def test_parquet_passes_through_whole(tmp_path, monkeypatch):
    monkeypatch.setattr(layout, "CHUNK_CELLS", 4)
    source, target = tmp_path / "in.parquet", tmp_path / "out.parquet"
    table = pa.table(
        {
            "5": [2**60 + 1, None, 2**60 + 3],
            "day": [None, None, pd.Timestamp("2024-01-01").date()],
            "kind": pa.array(["a", None, "b"]).dictionary_encode(),
            "span": pa.array(pd.arrays.IntervalArray.from_breaks([0, 1, 2, 3])),
            "list": [[], [2**60 + 1, None], None],
            "price": [decimal.Decimal("1.10"), None, decimal.Decimal("1000.25")],
            "x": [float("nan"), None, 1.5],
        }
    )
    parquet.write_table(table, source)
    known = list(data(source).chunks([column(5, "number")]))
    assert known[0].values[5].tolist() == [2**60 + 1]
    assert known[0].values.span.tolist() == [pd.Interval(0, 1)]
    copy(source, target, x="number")
    written = parquet.read_table(target)
    assert written.schema.types == parquet.read_schema(source).types
    assert repr(written.to_pylist()) == repr(table.to_pylist())
    assert pd.read_parquet(target)["5"][2] == 2**60 + 3
    pd.DataFrame({"n": [1, 2]}, pd.Index(["a", "b"], name="who")).to_parquet(source)
    assert data(source).table({}).who.tolist() == ["a", "b"]


def test_bins_are_written_to_parquet(tmp_path):
    writers.write_table([pd.DataFrame({"bin": pd.cut([1, 7], [0, 5, 9])})], tmp_path / "a.parquet")
    assert pd.read_parquet(tmp_path / "a.parquet").bin[1] == pd.Interval(5, 9)


def test_a_partitioned_folder(tmp_path):
    parts = {
        "year=9/zip=01234": {"n": [1], "word": [None]},
        "year=10/zip=a%2Fb": {"n": [2.5], "word": ["x"], "late": [True]},
        "_temporary": {"n": [0]},
    }
    for folder, columns in parts.items():
        (tmp_path / folder).mkdir(parents=True)
        parquet.write_table(pa.table(columns), tmp_path / folder / "part-0.parquet")
    (tmp_path / "_SUCCESS").touch()
    table = data(tmp_path).table({})
    assert list(table) == ["n", "word", "late", "year", "zip"]
    assert cells(table) == [[1, None, None, 9, "01234"], [2.5, "x", True, 10, "a/b"]]
