"""Tables through the commands: every cell that was there comes back the same."""

import contextlib
import datetime
import resource
import shutil
import signal
import zipfile
from decimal import Decimal
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from pyarrow import parquet

from kvae import cli
from kvae.columns import Schema
from kvae.io import read
from kvae.tables import TableModel
from tests.io.helpers import cells, schema_from
from tests.tables.helpers import CASES

START = datetime.datetime(2024, 1, 13)
CHOICES = {
    "n": [-3, 0, 7, 1200, 2**40],
    "x": [1.125, 2.0, 7.625, -0.5, 1e-7],
    "paid": [True, False],
    "rh": ["+", "-", "None", "Zoë, Al", 'say "hi"', "two\nlines"],
    "code": ["1.1", "1.10", "12E3", "007"],
    "version": ["2.13.10", "2.9.11"],
    "mass": ["1,5 kg", "2,25 kg", "3 kg"],
    "day": [START.date() + datetime.timedelta(n) for n in (0, 40, 300)],
    "at": [START + datetime.timedelta(hours=n) for n in (0, 13, 301)],
    "written": ["13/03/2024 1:05 pm", "05/03/2024 11:00 am"],
    "long": [datetime.timedelta(hours=n) for n in (1, 26)],
    "opens": [datetime.time(9), datetime.time(13, 5)],
}
TYPES = dict.fromkeys(CHOICES, "category") | dict.fromkeys(["n", "x", "mass", "long"], "number")
TYPES |= dict.fromkeys(["day", "at", "written"], "date") | {"id": "ignore", "note": "ignore"}
ROW = st.fixed_dictionaries({name: st.sampled_from([*own, None]) for name, own in CHOICES.items()})


def table_of(rows, schema=None):
    rows = [{"id": 100 + i, **row, "note": f"about row {i}"} for i, row in enumerate(rows)]
    return pa.Table.from_pylist(rows, schema)


TABLE = table_of(
    {name: [*own, None][(i + i // 7) % (len(own) + 1)] for name, own in CHOICES.items()}
    for i in range(60)
)


def save(table, name):
    if name.endswith("parquet"):
        parquet.write_table(table, name)
    elif name.endswith("csv"):
        pd.DataFrame(table.to_pylist(), dtype=object).to_csv(name, index=False)
    else:
        book = openpyxl.Workbook()
        for row in [table.column_names, *(list(row.values()) for row in table.to_pylist())]:
            book.active.append(row)
        book.save(name)
    return name


def run(line):
    assert cli.run(line.split()) == 0


def refused(line, capsys):
    capsys.readouterr()
    assert cli.run(line.split()) == 1
    (message,) = capsys.readouterr().err.splitlines()
    return message


@pytest.fixture(scope="module", autouse=True)
def model(tmp_path_factory):
    with contextlib.chdir(tmp_path_factory.mktemp("files")), pytest.MonkeyPatch.context() as patch:
        run(f"fit {save(TABLE, 'first.csv')} -o m.kvae --max-steps 1 --skip-rule all")
        loaded, load = TableModel.load("m.kvae"), TableModel.load
        patch.setattr(
            TableModel, "load", lambda path: loaded if path == Path("m.kvae") else load(path)
        )
        yield loaded


@pytest.mark.parametrize("suffix", ["csv", "xlsx", "parquet"])
def test_each_kind_of_file_gives_the_schema_of_the_dataframe(suffix):
    frame = TABLE.to_pandas()
    schema, expected = schema_from(Path(save(TABLE, f"a.{suffix}"))), Schema.infer(frame, {})
    assert schema.types == expected.types == TYPES
    assert schema.ignored == expected.ignored
    np.testing.assert_array_equal(schema.encode(frame), expected.encode(frame))


@pytest.mark.parametrize("suffix", ["csv", "xlsx", "parquet"])
@settings(max_examples=12, phases=[Phase.generate])
@given(rows=st.lists(ROW, min_size=1, max_size=6))
def test_every_cell_comes_back_the_same(suffix, rows):
    table = table_of(rows, TABLE.schema)
    source, out = save(table, f"in.{suffix}"), "out.csv" if suffix == "csv" else "out.parquet"
    for command in ("score", "impute"):
        run(f"{command} m.kvae {source} -o {out}")
        if suffix == "csv":
            before, after = (pd.read_csv(p, dtype=str, na_filter=False) for p in (source, out))
            before, after = before.replace("", None), after.replace("", None)
        else:
            written = parquet.read_table(out).select(table.column_names)
            assert suffix == "xlsx" or written.schema == table.schema
            before, after = (pd.DataFrame(t.to_pylist(), dtype=object) for t in (table, written))
            if suffix == "xlsx":  # which has no dates without a time
                after["day"] = [day and day.date() for day in after.day]
        assert cells(after[list(before)].where(before.notna())) == cells(before)
        assert after.notna().all(axis=None) or command == "score"
    filled = read(out, dict.fromkeys(["code", "rh"], "category"), date_format="%d/%m/%Y")
    assert set(filled.code) <= set(CHOICES["code"])
    assert set(filled.rh) <= set(CHOICES["rh"])


def test_codes_are_sampled_as_they_were_written():
    run("sample m.kvae -n 9 -o new.csv --given code=1.10|12E3")
    assert set(pd.read_csv("new.csv", dtype=str).code) <= {"1.10", "12E3"}
    run("score m.kvae new.csv -o out.csv")


def test_a_blood_group_is_no_gap():
    shutil.copy(CASES / "blood.csv", "blood.csv")
    run("fit blood.csv -o blood.kvae --max-steps 1")
    run("impute blood.kvae blood.csv -o out.csv")
    before, after = (pd.read_csv(name, na_filter=False) for name in ("blood.csv", "out.csv"))
    assert cells(after[["rh", "pain"]]) == cells(before[["rh", "pain"]])
    assert after.age.dtype == after.kg.dtype == "int64"


def test_semicolons_and_decimal_commas_are_kept(model):
    frame = TABLE.to_pandas().assign(x=[1.5, None] * 30)
    frame.to_csv("european.csv", sep=";", decimal=",", index=False)
    run("impute m.kvae european.csv -o out.csv")
    assert pd.read_csv("out.csv", sep=";", decimal=",").x.notna().all()
    run("score m.kvae european.csv -o out.csv")
    scores = pd.read_csv("out.csv", sep=";", decimal=",").anomaly_score
    np.testing.assert_allclose(scores, model.anomaly_score(frame), rtol=1e-5)


def test_other_units_are_refused(capsys):
    Path("grams.csv").write_text(Path("first.csv").read_text("utf-8").replace(" kg", " g"), "utf-8")
    assert "'kg', and is now in 'g'" in refused("impute m.kvae grams.csv -o out.csv", capsys)


def test_decimals_keep_their_type_and_their_digits():
    near = [Decimal(2**60 + n % 5) for n in range(29)]
    columns = {"big": (near, 0), "price": ([Decimal(n % 7) / 4 for n in range(29)], 2)}
    table = pa.table(
        {
            name: pa.array([*own, None], pa.decimal128(30, scale))
            for name, (own, scale) in columns.items()
        }
    )
    run(f"fit {save(table, 'money.parquet')} -o money.kvae --max-steps 1")
    run("impute money.kvae money.parquet -o out.parquet")
    written = parquet.read_table("out.parquet")
    assert written[:29].equals(table[:29])
    assert written["big"][29].as_py() in near
    filled = TableModel.load("money.kvae").impute(table.to_pandas())
    assert set(map(type, filled.to_numpy().ravel())) == {Decimal}


@pytest.mark.parametrize(
    "name", ["b.csv", "new.CSV", "new.parquet", "new.csv.gz", "b.data", "b.kvae"]
)
def test_a_model_is_not_written_as_data_or_over_it(name, model, capsys, tmp_path):
    for old in ("b.csv", "b.data"):
        (tmp_path / old).write_text("n\n1\n")
    (tmp_path / "b.kvae").symlink_to(tmp_path / "b.csv")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    assert "no model is written" in refused(f"fit first.csv -o {tmp_path / name}", capsys)
    with pytest.raises(ValueError, match="no model is written"):
        model.save(tmp_path / name)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_a_file_that_is_no_whole_model_is_named_as_such(capsys):
    with zipfile.ZipFile("foreign.zip", "w") as archive:
        archive.writestr("table.json", "[]")
    Path("cut.kvae").write_bytes(Path("m.kvae").read_bytes()[:-99])
    assert "not a kvae model" in refused("impute foreign.zip first.csv -o out.csv", capsys)
    assert "cut off" in refused("impute cut.kvae first.csv -o out.csv", capsys)
    with pytest.raises(ValueError, match="not a kvae table model"):
        TableModel.load("foreign.zip")


def test_an_export_that_finds_no_room_gives_one_line(capsys):
    run("fit first.csv -o small.kvae --max-steps 1 --skip-rule all")
    before, limits = set(Path().iterdir()), resource.getrlimit(resource.RLIMIT_FSIZE)
    loaded, handler = TableModel.load("small.kvae"), signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, limits[1]))
    try:
        with pytest.raises(OSError, match="Cannot write served"):
            loaded.export("served")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
    assert set(Path().iterdir()) == before
