"""Workbooks, and the files of statistics programs and online experiments."""

import datetime
import json
import sys
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest

from stanwrap.base.errors import DataError, StanwrapWarning
from stanwrap.tables.columns import labels, numbers
from stanwrap.tables.filters import keep
from stanwrap.tables.levels import levels_of
from stanwrap.tables.missing import settle_missing
from stanwrap.tables.read import read_data
from stanwrap.tables.table import as_table
from stanwrap.tables.wide import to_long

pytestmark = pytest.mark.filterwarnings("error")

CLEAN = pd.DataFrame(
    {
        "id": [1, 1, 2, 2, 3, 3],
        "size": ["groß", "None"] * 3,
        "rt": [812.5, 1034.25, 640.0, 1200.5, np.nan, 990.0],
    }
)


def workbook(path, rows, **cells):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    for place, value in cells.items():
        book.active[place] = value
    book.save(path)
    return path


def test_excel(tmp_path):
    path = tmp_path / "book.xlsx"
    with pd.ExcelWriter(path) as book:
        pd.DataFrame({"About": ["A pilot"]}).to_excel(book, sheet_name="Notes", index=False)
        CLEAN.to_excel(book, sheet_name="Data", index=False, startrow=3, startcol=2)
        book.sheets["Data"]["B2"] = "Study 1"
        book.sheets["Data"].merge_cells("C5:C6")
        CLEAN[:2].to_excel(book, sheet_name="Old", index=False)
        book.sheets["Old"].sheet_state = "hidden"
    table = as_table(path)
    pd.testing.assert_frame_equal(table.frame, CLEAN)
    assert table.name_rows([0]) == "row 5 of book.xlsx"
    assert len(read_data(path, sheet="Old")) == 2
    with pd.ExcelWriter(path, mode="a") as book:
        CLEAN[:4].to_excel(book, sheet_name="More", index=False)
    with pytest.raises(DataError, match="several sheets: 'Data', 'More'"):
        read_data(path)


def test_excels_own_types(tmp_path):
    rows = [
        ["id", "rt", "seen", "took"],
        ["1.1", 1, True, datetime.timedelta(minutes=1, seconds=2.5)],
        ["1.10", True, False, datetime.time(0, 0, 7)],
        ["2.1", 0.8, True, datetime.timedelta(hours=25)],
    ]
    table = as_table(workbook(tmp_path / "a.xlsx", rows))
    assert table.frame.drop(columns="rt").to_dict("list") == {
        "id": ["1.1", "1.10", "2.1"],
        "seen": [True, False, True],
        "took": [62.5, 7, 90_000],
    }
    with pytest.raises(DataError, match=r"row 3 of a\.xlsx has 'TRUE'"):
        numbers(table, "rt")
    with pytest.raises(DataError, match="has 'True'"):
        numbers(as_table({"rt": [1, True, 0.8]}), "rt")


@pytest.mark.parametrize("place", ["XFD5000", "XFD2", "B1000000", "XFD1048576", "H20"])
def test_a_stray_cell(tmp_path, place):
    rows = [["id", "y"], [1, 5], [2, 7], [3, 4]]
    with pytest.warns(StanwrapWarning, match=f"Skipped (cell {place}|row 20) "):
        frame = read_data(workbook(tmp_path / "a.xlsx", rows, **{place: "x"}))
    assert frame.to_dict("list") == {"id": [1, 2, 3], "y": [5, 7, 4]}


def test_opendocument_with_a_stray_cell(tmp_path):
    def row(*cells, before=""):
        value = (
            '<table:table-cell office:value-type="string"><text:p>{}</text:p></table:table-cell>'
        )
        return f"<table:table-row>{before}{''.join(map(value.format, cells))}</table:table-row>"

    gap = '<table:table-row table:number-rows-repeated="5000"><table:table-cell/></table:table-row>'
    stray = row("x", before='<table:table-cell table:number-columns-repeated="16383"/>')
    with zipfile.ZipFile(tmp_path / "a.ods", "w") as book:
        book.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        book.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        book.writestr(
            "content.xml",
            '<office:document-content><table:table table:name="Data">'
            f"{row('id', 'y')}{row(1, 5)}{row(2, 7)}{gap}{stray}"
            "</table:table></office:document-content>",
        )
    with pytest.warns(StanwrapWarning, match="far from the data"):
        assert read_data(tmp_path / "a.ods").to_dict("list") == {"id": [1, 2], "y": [5, 7]}


def test_spss(tmp_path):
    pyreadstat = pytest.importorskip("pyreadstat")
    pyreadstat.write_sav(
        pd.DataFrame(
            {"time": [2, 1, 2, 1], "liking": [1, 4, 7, 99], "text": ["1.5", "2", "", "3"]}
        ),
        tmp_path / "a.sav",
        variable_value_labels={"time": {1: "pre", 2: "post"}, "liking": {1: "no", 7: "very"}},
        missing_ranges={"liking": [99]},
    )
    table = as_table(tmp_path / "a.sav")
    assert levels_of(labels(table, "time")) == ("pre", "post")
    assert numbers(table, "time").tolist() == [2, 1, 2, 1]
    assert keep(table, "time == 1").frame["time"].tolist() == ["pre", "pre"]
    np.testing.assert_array_equal(table.frame["liking"], [1, 4, 7, np.nan])
    np.testing.assert_array_equal(table.frame["text"], [1.5, 2, np.nan, 3])


@pytest.mark.parametrize(
    ("values", "value_labels", "code"),
    [
        ([70, 85, 100, 99], {99: "Refused"}, 99),
        ([1, 2, 3, 99], {1: "no", 2: "so-so", 3: "yes", 99: "Refused"}, 99),
        ([1, 4, 7, 9], {1: "no", 7: "very", 9: "Refused"}, 9),
        ([1, 4, 7, 8], {8: "Refused"}, 8),
        ([1, 4, 7, 0], {0: "Refused", 1: "no", 7: "very"}, 0),
        ([1, 0, 1, 0], {0: "Refused", 1: "Accepted"}, None),
        ([1, 4, 7, 9], {1: "no", 9: "very"}, None),
        ([1, 4, 7, 9], {code: f"step {code}" for code in range(1, 10)}, None),
    ],
)
def test_a_code_with_a_label_of_its_own_is_no_answer(tmp_path, values, value_labels, code):
    pyreadstat = pytest.importorskip("pyreadstat")
    wide = pd.DataFrame({"a": values, "b": values})
    by_column = dict.fromkeys(wide, value_labels)
    pyreadstat.write_sav(wide, tmp_path / "a.sav", variable_value_labels=by_column)
    table = to_long(as_table(tmp_path / "a.sav"), ["a", "b"], within="f", outcome="y")
    if code is None:
        assert len(settle_missing(table, ["y"]).frame) == 8
    else:
        with pytest.raises(DataError, match=rf"{code} \('Refused'\) in case 4 .* missing="):
            settle_missing(table, ["y"])


def test_stata(tmp_path):
    pytest.importorskip("pyreadstat")
    value_labels = {"id": {1: "one", 2: "two", 3: "three"}}
    CLEAN.to_stata(tmp_path / "a.dta", write_index=False, version=118, value_labels=value_labels)
    table = as_table(tmp_path / "a.dta")
    pd.testing.assert_frame_equal(table.frame[["size", "rt"]], CLEAN[["size", "rt"]])
    assert levels_of(table.frame["id"]) == ("one", "two", "three")


def test_r(tmp_path):
    import rdata

    frame = CLEAN.astype({"size": pd.CategoricalDtype(["None", "groß"])})
    frame.index += 1
    rdata.write_rds(tmp_path / "a.rds", frame)
    rdata.write_rda(tmp_path / "a.RData", {"trials": frame, "first": frame[:2], "n": np.array([6])})
    expected = frame.reset_index(drop=True)
    pd.testing.assert_frame_equal(read_data(tmp_path / "a.rds"), expected)
    pd.testing.assert_frame_equal(read_data(tmp_path / "a.RData", sheet="trials"), expected)
    with pytest.raises(DataError, match="several tables: 'trials', 'first'"):
        read_data(tmp_path / "a.RData")


JSON = {
    "records.json": CLEAN.to_json(orient="records", indent=2),
    "lines.jsonl": CLEAN.to_json(orient="records", lines=True),
    "columns.json": CLEAN.to_json(),
    "split.json": CLEAN.to_json(orient="split"),
    "lists.json": json.dumps(CLEAN.to_dict("list")),
    "wrapped.json": f'{{"data": {CLEAN.to_json(orient="records")}}}',
    "a list for each person.txt": "\n".join(
        rows.to_json(orient="records") for _, rows in CLEAN.groupby("id")
    ),
}


@pytest.mark.parametrize("name", JSON)
def test_json(write, name):
    pd.testing.assert_frame_equal(read_data(write(JSON[name], name)), CLEAN)


def test_unquoted_ids_in_json_stay_apart(write):
    text = '[{"id": 1.1, "rt": 2.50}, {"id": 1.10, "rt": 0.4}, {"id": 1.2, "rt": 1.25}]'
    frame = read_data(write(text, "a.json"))
    assert frame["id"].tolist() == ["1.1", "1.10", "1.2"]
    assert frame["rt"].tolist() == [2.5, 0.4, 1.25]


def test_nested_json(write):
    trials = [{"rt": 420, "answer": {"q": "a"}, "keys": [1]}, {"rt": None, "correct": True}]
    frame = read_data(write(json.dumps({"id": 2**60 + 1, "trials": trials}), "a.json"))
    assert frame["id"].tolist() == [str(2**60 + 1)] * 2
    assert frame.loc[0, ["rt", "answer.q", "keys"]].tolist() == [420, "a", "[1]"]
    assert frame["correct"].dtype == "boolean"


def test_parquet(tmp_path):
    pytest.importorskip("pyarrow")
    CLEAN.assign(keys=[["a"]] * 6).to_parquet(tmp_path / "a.parquet")
    pd.testing.assert_frame_equal(read_data(tmp_path / "a.parquet").drop(columns="keys"), CLEAN)


@pytest.mark.parametrize("ending", ["parquet", "xlsx", "json"])
def test_long_ids_pass_through_no_float(tmp_path, ending):
    ids, path = [10**16 + 1, 10**16 + 2, None, 7], tmp_path / f"a.{ending}"
    if ending == "parquet":
        arrow, parquet = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
        parquet.write_table(arrow.table({"id": ids, "y": [5, 3, 8, 1]}), path)
    elif ending == "json":
        path.write_text(json.dumps([{"id": each, "y": 1} for each in ids]))
    else:  # which openpyxl would round
        plain = workbook(tmp_path / "b.xlsx", [["id", "y"], [111, 5], [222, 3], [None, 8], [7, 1]])
        with zipfile.ZipFile(plain) as old, zipfile.ZipFile(path, "w") as new:
            for name in old.namelist():
                xml = old.read(name).replace(b">111<", b">%d<" % ids[0])
                new.writestr(name, xml.replace(b">222<", b">%d<" % ids[1]))
    assert read_data(path)["id"].fillna("None").tolist() == list(map(str, ids))


def test_a_missing_extra_gives_the_install_command(write, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyreadstat", None)
    with pytest.raises(DataError, match="pip install pyreadstat"):
        read_data(write("?", "a.sav"))
