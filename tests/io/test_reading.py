"""A file as people save it reads like a clean one, or else the error names the cause."""

import datetime

import openpyxl
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from kvae.io import layout
from tests.io.helpers import chunks, data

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


def with_prices(form):
    text = CLEAN
    for price in ("1200.5", "-0.25", "7", "8.75", "9"):
        text = text.replace(f",{price},", f',"{form(float(price))}",')
    return text


def weights(*last):
    """Too many different numbers to be categories."""
    return "kind,mass\n" + "".join(f"a,{mass}\n" for mass in [*range(3000, 3700, 25), *last])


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
    "a comma before a short year": with_dates('"%d %b, %y"'),
    "a month before a short year": with_dates('"%B %d, %y"'),
    "spaces before quotes": CLEAN.replace(",1200.5", ', "1,200.5"'),
    "accents of their own": CLEAN.replace("ë", "e\u0308"),
    "dollars": with_prices("${:,.2f}".format),
    "accounts": with_prices(lambda x: f"${x:,}" if x > 0 else f"(${-x})"),
    "euros": with_prices(lambda x: f"{x}\u00a0€".replace(".", ",")),
    "per cent": with_prices("{}%".format),
    "grams": with_prices("{} g".format),
    "kilograms": with_prices("{}kg".format),
    "failed formulas": CLEAN.replace(",,2024", ",#DIV/0!,2024").replace("\n,7", "\n#REF!,7"),
}
REFUSED = {
    "--date-format": "day,n\n01/02/2024,1\n03/04/2024,2\n",
    "'24/03/25' is one of ambiguous dates": "day,n\n24/03/25,1\n24/04/13,2\n",
    "--decimal": "a;b\n1,234;x\n5,678;y\n",
    "Line 5, column 'price': 'free'": CLEAN.replace("8.75", "free"),
    "line 3: 4 cells": CLEAN.replace("-0.25,,", "-0.25,"),
    "Check its quotes": CLEAN.replace("Al", '"Al'),
    "header appears again": CLEAN + CLEAN,
    "row of totals": CLEAN + "Total,9000.5,,,\n",
    "line 7: 'Summe'": CLEAN + "Summe,9000.5,,,\n",
    "line 7: 'Total'.*--last-line 6": CLEAN + "Total,1,,,\nAverage,2,,,\n",
    "line 7: 'TOTAL'": CLEAN + "TOTAL:,1,,,\n\nSource: the shop\n",
    "line 7: 'Source: the shop'": CLEAN + "Source: the shop,,,,\n",
    "line 7: this looks like a row of totals": CLEAN + ",1225,12006,,\n",
    "line 8: this looks like a row of totals": CLEAN + "\nYhteensä,1225,12006,,\nby Al,,,,\n",
    "line 30: this looks like a row of totals": weights() + ",93450\n",
    "averages": CLEAN + "Average,245,,,\n",
    "line 1: these look like values": CLEAN.split("\n", 1)[1],
    "line 2: these look like values": "\nAl,2000\nBo,350\nCy,20\n",
    "--header-line 0": "red,S\nred,M\nblue,S\nblue,M\n",
    "Line 3, column 'b': '1.150' has a mark": "a\tb\nx\t650\ny\t1.150\n",
    "'2.500' has a mark": "a,b\nx,650\ny,2.500\n",
    "'1.125' has a mark": "b\n650\n1.125\n",
    "Line 3, column 'land': 'NA'.*--missing": "land,n\nDE,1\nNA,2\nFR,5\n",
    "'3750 g' is not a bare number": weights("3750 g"),
    "'€7.0' is not in '\\$'": with_prices("${}".format).replace("$7", "€7"),
    "'unknown' is not a number": weights(*["unknown"] * 20),
    "named 'price'": CLEAN.replace("count", "price"),
    "look like values": "1.5,2\n3,4\n",
    "is empty": "\n\n",
    "limit is 5,000": ",".join(f"c{i}" for i in range(5001)),
}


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
    assert read("n\n1\nno data (yet)\n", missing=("no data (yet)",)).n.count() == 1
    with pytest.raises(ValueError, match="--encoding"):
        read(CLEAN, "cp1252")
    assert_frame_equal(read(CLEAN, "cp1252", encoding="cp1252"), read(CLEAN))


def test_codes_and_words_that_look_like_other_things_stay_text(read):
    first = ["01234", "None", 1688446730570940159, "10.0.0.1", "555 1234"]
    table = read(
        f"zip,sauce,id,host,phone,n\n{','.join(map(str, first))},1\n99501,mild,,10.0.0.2,555 9,2\n"
    )
    assert table.iloc[0].tolist() == [*first, 1]


def test_chunks_are_read_as_the_whole_file_is(read, tmp_path, monkeypatch):
    whole = read(with_dates("%d/%m/%Y", EUROPEAN))
    monkeypatch.setattr(layout, "CHUNK_CELLS", 5)
    kinds = {"price": "number", "count": "number", "day": "date"}
    found = chunks(tmp_path / "data.csv", name="category", paid="category", **kinds)
    found = [chunk.values for chunk in found]
    assert len(found) == 5
    assert_frame_equal(pd.concat(found, ignore_index=True), whole, check_dtype=False)


def test_totals_are_found_across_chunks(tmp_path, monkeypatch):
    monkeypatch.setattr(layout, "CHUNK_CELLS", 6)
    (tmp_path / "data.csv").write_text(weights() + ",93450\n")
    with pytest.raises(ValueError, match="line 30"):
        list(chunks(tmp_path / "data.csv", mass="number"))


def test_the_last_line_settles_what_is_below_the_table(read):
    closed = CLEAN + "Total,1,,,\nSource: the shop\n"
    assert_frame_equal(read(closed, last_line=6), read(CLEAN))
    with pytest.warns(UserWarning, match="read as data"):
        assert read(closed, last_line=7).name.iloc[-1] == "Total"


def test_headers_that_are_absent_or_partly_empty(read):
    assert read("Al,1.5\nBo,2\n", header_line=0).column_2.tolist() == [1.5, 2]
    table = read(",,town,price\na,x,Ulm,3\na,y,Rome,4\nb,x,Oslo,9\n")
    assert table.price.tolist() == [3, 4, 9]
    assert read(",,town,land\na,x,Ulm,D\nb,y,Rome,I\nc,z,Oslo,N\n").town[0] == "Ulm"


def test_an_empty_line_is_a_gap_if_there_is_one_column(read):
    assert read('n\n\n1\n\n \n5\n""\n\n').n.fillna(0).tolist() == [0, 1, 0, 0, 5, 0]


@pytest.mark.parametrize(
    ("text", "last"),
    [
        ("a\tb\nx\t1.125\ny\t2.250\n", ["y", 2.25]),
        ("a;b\n0,5;1.5\n1,5;1.125\n", [1.5, 1.125]),
        ('a,b\n"3,50",2\n"1,5",1.125\n', [1.5, 1.125]),
        ("a,b\nx,2\ny,1.125\n", ["y", 1.125]),
        ('a,b\nx,$950\ny,"$1,200"\n', ["y", 1200]),
        ("a,b\n1st,3A\n2nd,4B\n", ["2nd", "4B"]),
        ("size,b\n500 g,x\n1 kg,y\n", ["1 kg", "y"]),
        ("phone,b\n+4930123456,x\n+4940123456,y\n", ["+4940123456", "y"]),
        ("film,n\nUp,1\nIt,1\nUs,1\nTotal Recall,3\n", ["Total Recall", 3]),
        ("rating,n\nGood,9\nPoor,1\nGood,8\nAverage,4\n", ["Average", 4]),
        ("land,2019,2020\nPeru,1.5,2\nChad,3,4\n", ["Chad", 3, 4]),
        ("land,1/22/20,1/23/20\nPeru,1,2\nChad,3,4\n", ["Chad", 3, 4]),
        ("item,25%,5 stars\na,1,2\nb,3,4\n", ["b", 3, 4]),
        (",0,1\n0,5,6\n1,7,8\n", [1, 7, 8]),
    ],
)
def test_ordinary_files_raise_no_alarm(text, last, read):
    assert read(text).iloc[-1].tolist() == last


def test_na_among_codes_is_settled_by_an_option_and_not_by_the_next_column(read):
    text = "land,n\nDE,1\nNA,2\nFR,5\n"
    assert read(text, missing=("",)).land[1] == "NA"
    assert read(text, missing=("NA",)).land.count() == 2
    with pytest.raises(ValueError, match="--missing"):
        read(text.replace("5", "NA"))


@pytest.mark.parametrize("suffix", ["gz", "bz2", "xz", "zip"])
def test_compressed_text(suffix, read, tmp_path):
    clean, path = read(CLEAN), tmp_path / f"packed.csv.{suffix}"
    clean.to_csv(path, index=False)
    assert_frame_equal(data(path).table({}).reset_index(drop=True), clean)
    path.write_bytes(path.read_bytes()[:-30])
    with pytest.raises(ValueError, match="cannot be read"):
        data(path).table({})


def test_a_workbook(read, tmp_path):
    clean, book, path = read(CLEAN), openpyxl.Workbook(), tmp_path / "book.xlsx"
    for row in [["Sales"], [], list(clean), *clean.astype(object).to_numpy()]:
        book.active.append([None if pd.isna(cell) else cell for cell in row])
    other = book.create_sheet("Other")
    book.save(path)
    assert_frame_equal(data(path).table({}).reset_index(drop=True), clean)
    noon = datetime.datetime(2024, 1, 2, 12)
    other.append(["share", "zip", "at"])
    other.append([0.07, 1234, noon])
    other["A2"].number_format, other["B2"].number_format = "0%", "00000"
    book.save(path)
    with pytest.raises(ValueError, match="--sheet"):
        data(path).table({})
    assert data(path, sheet="Other").table({}).iloc[0].tolist() == [7, "01234", noon]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.csv", b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0\0\x01", "binary"),
        ("a.db", b"SQLite format 3\0\x10\0\x01\x01", "binary"),
        ("a.csv", CLEAN.encode("utf-16"), "--encoding"),
        ("a.csv", b"a\0,\0b\0\n\0", "--encoding"),
        ("a.xlsx", CLEAN.encode(), "no Excel workbook"),
        ("a.parquet", CLEAN.encode(), "a.parquet cannot be read"),
    ],
)
def test_a_file_of_another_kind_is_named_as_such(name, content, cause, tmp_path):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(ValueError, match=cause):
        data(tmp_path / name).table({})
