"""A file as people save it reads like a clean one, or else the error names the cause."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pandas.testing import assert_frame_equal
from PIL import Image
from pyarrow import parquet

from kvae.cli import delimited, output
from kvae.cli.reading import Data
from kvae.tables.schema import Schema

CLEAN = """\
name,price,count,day,paid
Zoë,1200.5,3,2024-03-25,true
Bo,-0.25,,2024-01-02,false
,7,12000,,true
Bo,8.75,1,2023-12-31,false
Al,9,2,2024-02-29,true
"""
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")


def with_dates(form, text=CLEAN):
    for day in ("2024-03-25", "2024-01-02", "2023-12-31", "2024-02-29"):
        text = text.replace(day, f"{pd.Timestamp(day):{form}}")
    return text


SAME = {
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "spaces after commas": CLEAN.replace(",", ", "),
    "decimal commas": EUROPEAN,
    "points for thousands": EUROPEAN.replace("1200,5", "1.200,5").replace("12000", "12.000"),
    "commas for thousands": CLEAN.replace("1200.5", '"1,200.5"').replace("12000", '"12,000"'),
    "a byte-order mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "empty rows": "\n" + CLEAN.replace("\nBo", "\n\n,,,,\nBo") + ",,,,\n",
    "a title": "Sales, by day\nMarch,,,,\n\n" + CLEAN,
    "Excel's separator line": "sep=;\n" + EUROPEAN,
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "other gaps": CLEAN.replace(",,2024", ",-,2024")
    .replace("\n,7", "\nN/A,7")
    .replace(",,t", ",NULL,t"),
    "capital booleans": CLEAN.replace("true", "TRUE").replace("false", "FALSE"),
    "a true minus": CLEAN.replace("-0.25", "\u22120.25"),
    "day first": with_dates("%d.%m.%Y"),
    "month first": with_dates("%m/%d/%Y"),
    "short years": with_dates("%m/%d/%y"),
    "as Excel shows them": with_dates("%d-%b-%y"),
    "named months": with_dates("%d %b %Y"),
    "slashes": with_dates("%Y/%m/%d"),
}
REFUSED = {
    "--date-format": "day,n\n01/02/2024,1\n03/04/2024,2\n",
    "which part of '24/03/25'": "day,n\n24/03/25,1\n24/04/13,2\n",
    "--decimal": "a;b\n1,234;x\n5,678;y\n",
    "Line 5, column 'price': 'free'": CLEAN.replace("8.75", "free"),
    "line 3: 4 cells": CLEAN.replace("-0.25,,", "-0.25,"),
    "Check its quotes": CLEAN.replace("Al", '"Al'),
    "header appears again": CLEAN + CLEAN,
    "row of totals": CLEAN + "Total,9000.5,,,\n",
    "named 'price'": CLEAN.replace("count", "price"),
    "look like values": "1.5,2\n3,4\n",
    "is empty": "\n\n",
    "limit is 5,000": ",".join(f"c{i}" for i in range(5001)),
}


def data(path, **options):
    unset = dict.fromkeys(["separator", "decimal", "date_format", "header_line", "key"])
    return Data(path, **{**unset, "missing": (), "encoding": "utf-8-sig", **options})


@pytest.fixture
def read(tmp_path):
    def read(text, saved_as="utf-8", **options):
        (tmp_path / "data.csv").write_bytes(text.encode(saved_as))
        return data(tmp_path / "data.csv", **options).table({}).reset_index(drop=True)

    return read


def test_the_clean_file(read):
    table = read(CLEAN)
    assert table.iloc[0].tolist() == ["Zoë", 1200.5, 3, pd.Timestamp("2024-03-25"), True]
    assert table.isna().sum().tolist() == [1, 0, 1, 1, 0]


@pytest.mark.parametrize("variant", SAME)
def test_other_spellings_give_the_same_table(variant, read):
    assert_frame_equal(read(SAME[variant]), read(CLEAN))


@pytest.mark.parametrize("cause", REFUSED)
def test_what_cannot_be_read_safely_is_refused(cause, read):
    with pytest.raises(ValueError, match=cause):
        read(REFUSED[cause])


def test_options_settle_what_is_ambiguous(read):
    assert read(REFUSED["--date-format"], date_format="%d/%m/%Y").day[0].month == 2
    assert read(REFUSED["--decimal"], decimal=",").a[0] == 1.234
    assert read("land,n\nNA,1\nDE,-9\n", missing=("-9",)).isna().sum().tolist() == [0, 1]
    with pytest.raises(ValueError, match="--encoding"):
        read(CLEAN, "cp1252")
    assert_frame_equal(read(CLEAN, "cp1252", encoding="cp1252"), read(CLEAN))


def test_codes_and_words_that_look_like_other_things_stay_text(read):
    first = ["01234", "None", "1688446730570940159", "10.0.0.1", "555 1234"]
    table = read(f"zip,sauce,id,host,phone,n\n{','.join(first)},1\n99501,mild,,10.0.0.2,555 9,2\n")
    assert table.iloc[0].tolist() == [*first, 1]


def test_chunks_are_read_as_the_whole_file_is(read, tmp_path, monkeypatch):
    whole = read(with_dates("%d/%m/%Y", EUROPEAN))
    monkeypatch.setattr(delimited, "CHUNK_CELLS", 5)
    chunks = list(data(tmp_path / "data.csv").table_chunks(Schema.infer(whole, {})))
    assert len(chunks) == 5
    assert_frame_equal(pd.concat(chunks, ignore_index=True), whole, check_dtype=False)


def test_formulas_stay_text_in_a_spreadsheet_and_read_back(read, tmp_path):
    table = pd.DataFrame({"=head": ["=1+1", "@x", "-a", "+b"], "n": [-1, -2, 3, 4]})
    output.write_table([table], tmp_path / "out.csv")
    written = (tmp_path / "out.csv").read_text()
    assert written.split() == ["'=head,n", "'=1+1,-1", "'@x,-2", "'-a,3", "'+b,4"]
    assert_frame_equal(read(written), table, check_dtype=False)


def test_a_folder_of_images_and_a_pickled_array(tmp_path):
    pixels = np.random.default_rng(0).integers(256, size=(3, 4, 5), dtype="uint8")
    for index, image in enumerate(pixels):
        Image.fromarray(image).save(tmp_path / f"{index}.PNG")
    (tmp_path / ".cache").mkdir()
    Image.new("L", (2, 2)).save(tmp_path / ".cache/0.png")
    (tmp_path / "._0.PNG").write_text("what macOS leaves")
    np.testing.assert_array_equal(data(tmp_path).array(), pixels)
    Image.new("L", (2, 2)).save(tmp_path / "small.png")
    with pytest.raises(ValueError, match=r"small\.png has size"):
        data(tmp_path).array()
    np.savez(tmp_path / "objects.npz", np.array([[{}]]))
    with pytest.raises(ValueError, match="pickle"):
        data(tmp_path / "objects.npz").array()


def test_parquet_passes_through_whole(tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "CHUNK_CELLS", 4)
    source, copy = tmp_path / "in.parquet", tmp_path / "out.parquet"
    day = pd.Timestamp("2024-01-01").date()
    table = pa.table({"5": [2**60 + 1, None, 2**60 + 3], "day": [None, None, day]})
    parquet.write_table(table, source)
    output.write_table(data(source).table_chunks(Schema.infer(pd.DataFrame({5: [1]}), {})), copy)
    assert parquet.read_table(copy).equals(table)
    pd.DataFrame({"n": [1, 2]}, pd.Index(["a", "b"], name="who")).to_parquet(source)
    assert data(source).table({}).who.tolist() == ["a", "b"]
