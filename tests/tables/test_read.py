import gzip
import sys

import numpy as np
import pandas as pd
import pytest

from stanwrap import limits
from stanwrap.errors import DataError, StanwrapError, StanwrapWarning
from stanwrap.tables.columns import is_numeric, labels, numbers
from stanwrap.tables.filters import keep
from stanwrap.tables.levels import levels_of
from stanwrap.tables.read import read_data
from stanwrap.tables.table import as_table

pytestmark = pytest.mark.filterwarnings("error")

CLEAN = pd.DataFrame(
    {
        "id": [1, 1, 2, 2, 3, 3],
        "Größe": ["groß", "None"] * 3,
        "rt": [812.5, 1034.25, 640.0, 1200.5, 701.75, 990.0],
    }
)
TEXT = CLEAN.to_csv(index=False, lineterminator="\n")
HEADER, BODY = TEXT.split("\n", 1)
GERMAN = TEXT.replace(",", ";").replace(".", ",")


@pytest.fixture
def write(tmp_path):
    def write(content, name="data.csv"):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write


SAME = {
    "plain": TEXT,
    "semicolons": TEXT.replace(",", ";"),
    "tabs": TEXT.replace(",", "\t"),
    "decimal commas": GERMAN,
    "quoted decimal commas": CLEAN.to_csv(index=False, decimal=","),
    "thousands commas": TEXT.replace("1034.25", '"1,034.25"').replace("1200.5", '"1,200.5"'),
    "thousands points": GERMAN.replace("1034", "1.034").replace("1200", "1.200"),
    "thousands spaces": GERMAN.replace("1034", "1\u202f034").replace("1200", "1 200"),
    "everything quoted": CLEAN.to_csv(index=False, quoting=1),
    "BOM": TEXT.encode("utf-8-sig"),
    "UTF-16": TEXT.encode("utf-16"),
    "UTF-16 without BOM": TEXT.encode("utf-16-le"),
    "Windows-1252": GERMAN.encode("cp1252"),
    "CR": TEXT.replace("\n", "\r"),
    "CRLF": TEXT.replace("\n", "\r\n"),
    "double spaced": TEXT.replace("\n", "\r\r\n"),
    "E-Prime": ("C:\\lab\\stroop.emrg2\n" + TEXT.replace(",", "\t")).encode("utf-16"),
    "padded titles": "Study 1,,\nRun by,Ann,\n,,\n" + TEXT,
    "title as wide as the table": "Study 1, pilot, March\n\n" + TEXT,
    "wide title with numbers": "Date,2024,3\n\n" + TEXT,
    "comments": "# pilot, room 2, March, Ann\n" + TEXT,
    "many empty lines first": "\n" * 300 + TEXT,
    "separator hint": "sep=;\n" + GERMAN,
    "empty rows": "\n\n" + TEXT.replace("\n2,", "\n,,\n \n2,") + ",,\n\n",
    "empty columns": "".join(f",{line.replace(',', ',,', 1)}\n" for line in TEXT.splitlines()),
    "trailing separators": TEXT.replace("\n", ",\n"),
    "trailing separators on data only": f"{HEADER}\n" + BODY.replace("\n", ",\n"),
    "stray spaces": TEXT.replace(",", " , ").replace("\n", "\xa0\n"),
}


@pytest.mark.parametrize("variant", SAME)
def test_ways_of_saving_give_the_clean_table(write, variant):
    pd.testing.assert_frame_equal(read_data(write(SAME[variant])), CLEAN)


SKIPPED = {
    "Qualtrics": (
        f'{HEADER}\nYour ID,"Size,\nroughly",Time\n' + '"{""ImportId"":""a""}",b,c\n' + BODY,
        2,
    ),
    "question texts": (f"{HEADER}\nYour ID,Size,Time\n{BODY}", 2),
    "units": (f"{HEADER}\n,,ms\n{BODY}", 2),
    "joined files": (TEXT.replace("3,groß", f"{HEADER}\n3,groß"), 6),
    "mean": (TEXT + "Mean,,896.5\n", 8),
    "remark": (TEXT + "\nExported on Monday,,\n", 9),
}


@pytest.mark.parametrize("variant", SKIPPED)
def test_rows_that_are_not_data_are_skipped_aloud(write, variant):
    text, line = SKIPPED[variant]
    with pytest.warns(StanwrapWarning, match=f"Skipped line {line} of data.csv"):
        pd.testing.assert_frame_equal(read_data(write(text)), CLEAN)


def test_unlabelled_means_are_not_a_subject(write):
    text = "a,b\n1,9\n2,7\n4,4\n3,8\n5,5\n7,2\n"
    for summary in ("3.666666667,5.833333333\n2.16,2.64\n", "\n3.67,5.83\n"):
        table = as_table(write(text + summary))
        assert table.frame["a"].tolist() == [1, 2, 4, 3, 5, 7]
        assert "means" in table.notes[0]
    assert len(read_data(write("a,b\n1,5\n2,4\n4,2\n5,1\n3,3\n3,3\n"))) == 6


@pytest.mark.parametrize("word", ["é", "März", "naïve", "Niño", "µs", "°C", "€", "Åsa Øre"])
@pytest.mark.parametrize("encoding", ["cp1252", "utf-8"])
def test_a_single_accent_is_decoded(write, word, encoding):
    assert read_data(write(f"a;b\n1;x\n2;{word}\n".encode(encoding)))["b"][1] == word


def test_an_accent_far_down_is_decoded(write):
    text = "a,b\n" + "1,neutral\n" * 30_000 + "2,März\n"
    assert read_data(write(text.encode("cp1252")))["b"].iloc[-1] == "März"


def test_gzip_and_other_encodings(write):
    pd.testing.assert_frame_equal(read_data(write(gzip.compress(TEXT.encode()), "d.csv.gz")), CLEAN)
    assert read_data(write("a,b\n1,Łódź\n".encode("cp1250")), encoding="cp1250")["b"][0] == "Łódź"


@pytest.mark.parametrize("marker", ["NA", ".", "#N/A", "", " ", "NaN", "n/a", "NULL"])
def test_missing_numbers(write, marker):
    frame = read_data(write(TEXT.replace("640.0", marker)))
    np.testing.assert_array_equal(frame["rt"], CLEAN["rt"].mask(CLEAN.index == 2))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("x\ty\n1.234\ta\n2.345\tb\n", [1.234, 2.345]),
        ("x;y\n1,234;a\n0,345;b\n", [1.234, 0.345]),
        ("x;y\n1,234;0,5\n2,345;1\n", [1.234, 2.345]),
        ("x;y\n1.234;0,5\n2.345;1\n", [1234, 2345]),
        ('x,y\n"1,234",0.5\n"2,345",1\n', [1234, 2345]),
        ('x,y\n"1,234",a\n850,a\n900,b\n987,b\n', [1234, 850, 900, 987]),
        ("x;y\n1.234;a\n850;a\n900;b\n987;b\n", [1234, 850, 900, 987]),
        ('x,y\n1.234,"1,2"\n2.345,"2,3"\n', [1.234, 2.345]),
        ("x\n\u22121.5\n2e3\n", [-1.5, 2000]),
    ],
)
def test_the_rest_of_the_file_settles_a_separator(write, text, expected):
    assert read_data(write(text))["x"].tolist() == expected


@pytest.mark.parametrize("text", ["x;y\n1.234;1\n2.345;2\n", "x;y\n1.234;1\n0,5;2\n"])
def test_two_readings_are_refused_only_when_used(write, text):
    path = write(text)
    with pytest.raises(DataError, match=r"'1\.234' in line 2 .* decimal="):
        read_data(path)
    assert read_data(path, decimal=".")["x"][0] == 1.234
    assert read_data(path, decimal=",")["x"][0] == 1234
    table = as_table(path)
    assert numbers(table, "y").tolist() == [1, 2]
    with pytest.raises(DataError, match=r"1\.234 or 1234"):
        numbers(table, "x")


@pytest.mark.parametrize("line", [2, 4, 7])
def test_a_stray_word_is_named_by_its_line(write, line):
    lines = ["id;cond;rt", *(f"s{i // 2};{'ab'[i % 2]};{i},5" for i in range(6))]
    lines[line - 1] = lines[line - 1][:-3] + "oops"
    path = write("\n".join(lines))
    message = f"line {line} of data.csv has 'oops'"
    table = as_table(path)
    for use in (numbers, is_numeric):
        with pytest.raises(DataError, match=message):
            use(table, "rt")
    assert numbers(keep(table, "rt != 'oops'"), "rt").sum() == 18 - (line - 1.5)
    with pytest.warns(StanwrapWarning, match=message):
        assert len(read_data(path)) == 6


def test_a_stray_word_after_a_gap_is_not_a_header(write):
    table = as_table(write("id,c,y\n\ns1,a,oops\ns1,b,2\ns2,a,3\ns2,b,4\n"))
    with pytest.raises(DataError, match=r"line 3 of data\.csv has 'oops'"):
        numbers(table, "y")


def test_na_among_labels_is_never_guessed(write):
    path = write("affect,y\nPA,1\nNA,2\nPA,3\nNA,4\n")
    with pytest.raises(DataError, match=r"'NA' in line 3 .* na_labels"):
        labels(as_table(path), "affect")
    assert levels_of(labels(as_table(read_data(path, na_labels="keep")), "affect")) == ("NA", "PA")
    assert read_data(path, na_labels="missing")["affect"].isna().sum() == 2
    from_r = write('"affect","y"\n"PA",1\nNA,2\n"PA",3\n"PA",4\n')
    assert read_data(from_r)["affect"].isna().tolist() == [False, True, False, False]


@pytest.mark.parametrize(
    "ids",
    [
        ["01", "1", "2"],
        ["12345678901234567", "12345678901234568"],
        [f"1.{i}" for i in range(1, 11)],
        [f"1.{i}" for i in (1, 2, 4, 5, 8, 10, 11)],
    ],
)
def test_ids_that_a_number_would_merge_stay_apart(write, ids):
    assert read_data(write("id,y\n" + "".join(f"{i},5\n" for i in ids)))["id"].tolist() == ids


def test_numbers_as_column_names(write):
    assert list(read_data(write("id,0,100\n1,5,4\n2,6,3\n"))) == ["id", "0", "100"]
    with pytest.warns(StanwrapWarning, match="column names"):
        assert list(read_data(write("id,0,15,60\nann,5,4,1\nbo,6,3,2\n"))) == [
            "id",
            "0",
            "15",
            "60",
        ]
    assert list(read_data(write("2.5,1.5\n5,4\n6,3\n"), header=1)) == ["2.5", "1.5"]


def test_unnamed_and_repeated_columns(write):
    assert list(read_data(write(",a,,b\n0,1,2,3\n1,4,5,6\n"))) == ["column 1", "a", "column 3", "b"]
    with pytest.raises(DataError, match="More than one column could be 'rt'"):
        numbers(as_table(write("id,rt,rt\n1,2,3\n2,3,4\n")), "rt")
    frame = read_data(write('"a";"b"\n"1";"x";5\n"2";"y";6\n'))
    assert frame[["a", "b"]].to_numpy().tolist() == [["x", 5], ["y", 6]]


def test_messy_unused_cells_do_not_stop_reading(write):
    long = '"[' + "1," * 100_000 + '1]"'
    assert read_data(write(f"y,trace\n1,{long}\n2,{long}\n"))["y"].tolist() == [1, 2]
    assert read_data(write('y\ttext\n1\t"No" she said\n2\t"Yes\n3\tx\n'))["y"].tolist() == [1, 2, 3]


def test_a_short_row_is_reported(write):
    with pytest.warns(StanwrapWarning, match="fewer cells .* line 7"):
        assert np.isnan(read_data(write(TEXT.removesuffix(",990.0\n")))["rt"][5])


@pytest.mark.parametrize(
    ("content", "name", "message"),
    [
        ("", "a.csv", "is empty"),
        (HEADER, "a.csv", "no data after line 1"),
        ("5.5,4\n6,3\n7,1\n", "a.csv", "no column names"),
        (TEXT.replace("640.0", "640,0"), "a.csv", "4 cells in line 4"),
        (TEXT.replace(".", ","), "a.csv", "4 cells in line 2"),
        (TEXT.replace("2,None", '2,"None'), "a.csv", "line 5 .* quotation"),
        (bytes(range(256)), "a.csv", "text"),
        (gzip.compress(TEXT.encode())[:-9], "a.csv.gz", "gzip"),
        (TEXT, "a.xlsx", "Excel"),
        (TEXT, "a.sav", "SPSS"),
        (TEXT, "a.parquet", "Parquet"),
    ],
)
def test_bad_files_are_refused(write, content, name, message):
    with pytest.raises(DataError, match=message):
        read_data(write(content, name))


def test_wrong_paths(write, tmp_path):
    write(TEXT)
    with pytest.raises(DataError, match=r"Did you mean 'data\.csv'"):
        read_data(tmp_path / "date.csv")
    with pytest.raises(DataError, match="is a folder"):
        read_data(tmp_path)
    assert "file" not in read_data(write(TEXT, "study[1].csv"))


def test_limits(write, monkeypatch):
    with pytest.raises(StanwrapError, match="rows is over the limit"):
        read_data(write("a\n" + "1\n" * (limits.ROWS + 1000)))
    monkeypatch.setattr(limits, "COLUMNS", 2)
    with pytest.raises(StanwrapError, match="3 columns is over the limit"):
        read_data(write(TEXT))


def test_a_glob_names_each_file(write, tmp_path):
    write("cond,rt\na,1.5\nb,2.5\n", "p01.csv")
    write("RT ;Cond\n3,5;a\nslow;b\n", "p02.csv")
    table = as_table(tmp_path / "p*.csv")
    assert table.frame.iloc[:3].to_dict("list") == {
        "cond": ["a", "b", "a"],
        "rt": [1.5, 2.5, 3.5],
        "file": ["p01", "p01", "p02"],
    }
    with pytest.raises(DataError, match=r"line 3 of .*p02\.csv has 'slow'"):
        numbers(table, "rt")


def test_a_glob_over_folders_and_unequal_files(write, tmp_path):
    write("x,y\n1,2\n", "ann/data.csv")
    write("x\n3\n", "bo/data.csv")
    with pytest.warns(StanwrapWarning, match="has no column 'y'"):
        frame = read_data(tmp_path / "*" / "data.csv")
    assert frame["file"].tolist() == ["ann/data.csv", "bo/data.csv"]


def test_excel(tmp_path):
    path = tmp_path / "book.xlsx"
    with pd.ExcelWriter(path) as book:
        pd.DataFrame({"About": ["A pilot"]}).to_excel(book, sheet_name="Notes", index=False)
        CLEAN.to_excel(book, sheet_name="Data", index=False, startrow=2, startcol=1)
        book.sheets["Data"]["A1"] = "Study 1"
        book.sheets["Data"].merge_cells("B4:B5")
    table = as_table(path)
    pd.testing.assert_frame_equal(table.frame, CLEAN)
    assert table.name_rows([0]) == "row 4 of book.xlsx"
    with pd.ExcelWriter(path, mode="a") as book:
        CLEAN[:4].to_excel(book, sheet_name="More", index=False)
    with pytest.raises(DataError, match="several sheets: 'Data', 'More'"):
        read_data(path)
    assert len(read_data(path, sheet="More")) == 4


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


def test_parquet(tmp_path):
    pytest.importorskip("pyarrow")
    CLEAN.to_parquet(tmp_path / "a.parquet")
    pd.testing.assert_frame_equal(read_data(tmp_path / "a.parquet"), CLEAN)


def test_a_missing_extra_gives_the_install_command(write, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyreadstat", None)
    with pytest.raises(DataError, match=r'pip install "stanwrap\[spss\]"'):
        read_data(write("", "a.sav"))


def test_free_text_with_apostrophes_quotes_and_backslashes(tmp_path):
    frame = pd.DataFrame({"id": [1, 2, 3], "say \"a\\b='c'\"": ["x='y'", "it's", "z='w'"]})
    frame.to_csv(tmp_path / "free.csv", index=False)
    assert read_data(tmp_path / "free.csv").to_dict("list") == frame.to_dict("list")
