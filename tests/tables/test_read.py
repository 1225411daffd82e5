import bz2
import csv
import gzip

import numpy as np
import pandas as pd
import pytest

from stanwrap.base.errors import DataError, StanwrapWarning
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
    "CR": TEXT.replace("\n", "\r"),
    "CRLF": TEXT.replace("\n", "\r\n"),
    "double spaced": TEXT.replace("\n", "\r\r\n"),
    "many empty lines first": "\n" * 300 + TEXT,
    "spaces": TEXT.replace(",", " "),
    "aligned with spaces": "".join(f"  {line.replace(',', '    ')} \n" for line in TEXT.split()),
    "spaces and decimal commas": GERMAN.replace(";", " "),
    "bars": TEXT.replace(",", "|"),
    "the end of a file in DOS": TEXT + "\x1a",
    "bzip2": bz2.compress(TEXT.encode()),
    "empty rows": "\n\n" + TEXT.replace("\n2,", "\n,,\n \n2,") + ",,\n\n",
    "empty columns": "".join(f",{line.replace(',', ',,', 1)}\n" for line in TEXT.splitlines()),
    "trailing separators": TEXT.replace("\n", ",\n"),
    "trailing separators on data only": f"{HEADER}\n" + BODY.replace("\n", ",\n"),
    "stray spaces": TEXT.replace(",", " , ").replace("\n", "\xa0\n"),
}


@pytest.mark.parametrize("variant", SAME)
def test_ways_of_saving_give_the_clean_table(write, variant):
    pd.testing.assert_frame_equal(read_data(write(SAME[variant])), CLEAN)


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "cp1252"])
def test_an_encoding_that_is_not_utf8_is_named(write, encoding):
    with pytest.warns(StanwrapWarning, match="(?i)Read data.csv as (utf-16|windows-1252)"):
        pd.testing.assert_frame_equal(read_data(write(GERMAN.encode(encoding))), CLEAN)


@pytest.mark.parametrize(
    ("word", "encoding"),
    [("контроль", "cp1251"), ("wysiłek", "cp1250"), ("žluťoučký", "cp1250"), ("一致", "cp932")],
)
def test_other_code_pages_are_never_garbled_in_silence(write, word, encoding):
    path = write(f"a,b\n1,{word}\n2,x\n".encode(encoding))
    with pytest.raises((DataError, StanwrapWarning), match="encoding="):
        read_data(path)
    assert read_data(path, encoding=encoding)["b"][0] == word


@pytest.mark.parametrize("word", ["é", "März", "naïve", "Niño", "µs", "°C", "€", "Åsa Øre"])
@pytest.mark.parametrize("encoding", ["cp1252", "utf-8"])
def test_a_single_accent_is_decoded(write, word, encoding):
    assert as_table(write(f"a;b\n1;x\n2;{word}\n".encode(encoding))).frame["b"][1] == word


def test_an_accent_far_down_is_decoded(write):
    text = "a,b\n" + "1,neutral\n" * 30_000 + "2,März\n"
    assert as_table(write(text.encode("cp1252"))).frame["b"].iloc[-1] == "März"


def test_gzip(write):
    pd.testing.assert_frame_equal(read_data(write(gzip.compress(TEXT.encode()), "d.csv.gz")), CLEAN)


@pytest.mark.parametrize(
    "marker",
    ["NA", ".", "#N/A", "", " ", "NaN", "n/a", "NULL", "None", "undefined", "[]", "-", "#DIV/0!"],
)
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
        ("x\n\uff11\uff0e\uff15\n2\n", [1.5, 2]),
        ("x\n\u22121.5\n2e3\n", [-1.5, 2000]),
    ],
)
def test_the_rest_of_the_file_settles_a_separator(write, text, expected):
    assert read_data(write(text))["x"].tolist() == expected


@pytest.mark.parametrize(
    "text", ["x;y\n1.234;1\n2.345;2\n", "x;y\n1.234;1\n0,5;2\n", "x\ty\n1.234\t1\n987\t2\n"]
)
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
        ["1.1", "1.10", "2.1", "2.10"],
        ["12e4", "120e3", "7"],
        ["12345678901234567", "12345678901234568"],
        [f"1.{i}" for i in range(1, 11)],
        [f"1.{i}" for i in (1, 2, 4, 5, 8, 10, 11)],
    ],
)
def test_ids_that_a_number_would_merge_stay_apart(write, ids):
    assert read_data(write("id,y\n" + "".join(f"{i},5\n" for i in ids)))["id"].tolist() == ids


def test_spellings_that_become_one_number_are_told(write):
    with pytest.warns(StanwrapWarning, match="'0.5' and '0.50' were taken to be one number"):
        assert read_data(write("p,y\n" + "0.5,1\n0.50,2\n" * 2))["p"].tolist() == [0.5] * 4


def test_none_may_be_a_dose_or_no_answer(write):
    doses = "dose,acc\n" + "None,1\n10,0\n20,None\n" * 4
    frame = read_data(write(doses))
    assert frame["dose"].tolist()[:3] == ["None", "10", "20"]
    np.testing.assert_array_equal(frame["acc"][:3], [1, 0, np.nan])
    rare = write("dose,y\n" + "10,1\n20,2\n" * 10 + "None,3\n" * 2)
    with pytest.warns(StanwrapWarning, match="'None' was taken to be a missing value"):
        assert read_data(rare)["dose"].isna().sum() == 2
    assert read_data(rare, na_labels="keep")["dose"].iloc[-1] == "None"


def test_durations_are_seconds(write):
    with pytest.warns(StanwrapWarning, match="'time' holds durations"):
        frame = read_data(write("at,time\n14:26:03,0:01:23.5\n14:30:00,2:03.25\n"))
    assert frame.to_dict("list") == {"at": ["14:26:03", "14:30:00"], "time": [83.5, 123.25]}
    deltas = as_table({"time": pd.to_timedelta([1.5, None], unit="s")})
    np.testing.assert_array_equal(numbers(deltas, "time"), [1.5, np.nan])


def test_rs_write_table(write):
    frame = read_data(write('"id" "cond" "rt"\n"1" 1 "a b" 420\n"2" 1 "c" 435\n'))
    assert frame.iloc[:, 1:].to_dict("list") == {
        "id": [1, 1],
        "cond": ["a b", "c"],
        "rt": [420, 435],
    }
    with pytest.warns(StanwrapWarning, match="the row's name"):
        assert read_data(write("id rt\n1 7 420\n2 7 435\n3 8 400\n"))["id"].tolist() == [7, 7, 8]


def test_two_stray_quotes_do_not_eat_rows_in_silence(write):
    with pytest.warns(StanwrapWarning, match="lines 3 to 4 of data.csv as one row"):
        read_data(write('id,say,y\n1,a,5\n2,",6\n3,",7\n4,b,8\n'))


@pytest.mark.parametrize(
    "options",
    [
        {"encoding": 3},
        {"encoding": "rot13"},
        {"header": "1"},
        {"skip": 3},
        {"skip": [0]},
        {"sheet": 0},
        {"names": "id"},
        {"names": ["a", "a", "b"]},
        {"names": ["a", "b"]},
        {"delimiter": 3},
        {"decimal": [","]},
    ],
)
def test_bad_options(write, options):
    with pytest.raises(DataError, match=next(iter(options))):
        read_data(write(TEXT), **options)


def test_unnamed_and_repeated_columns(write):
    assert list(read_data(write(",a,,b\n0,1,2,3\n1,4,5,6\n"))) == ["column 1", "a", "column 3", "b"]
    with pytest.raises(DataError, match="More than one column could be 'rt'"):
        numbers(as_table(write("id,rt,rt\n1,2,3\n2,3,4\n")), "rt")
    frame = read_data(write('"a";"b"\n"1";"x";5\n"2";"y";6\n'))
    assert frame[["a", "b"]].to_numpy().tolist() == [["x", 5], ["y", 6]]


def test_messy_unused_cells_do_not_stop_reading(write):
    long = '"[' + "1," * 100_000 + '1]"'
    field_limit = csv.field_size_limit()
    assert read_data(write(f"y,trace\n1,{long}\n2,{long}\n"))["y"].tolist() == [1, 2]
    assert read_data(write('y\ttext\n1\t"No" she said\n2\t"Yes\n3\tx\n'))["y"].tolist() == [1, 2, 3]
    assert csv.field_size_limit() == field_limit


def test_a_short_row_is_reported(write):
    with pytest.warns(StanwrapWarning, match="fewer cells .* line 7"):
        assert np.isnan(read_data(write(TEXT.replace(",990.0", "")))["rt"][5])


def test_a_last_row_that_is_cut_off_is_no_data(write):
    with pytest.warns(StanwrapWarning, match="cut off in line 7"):
        assert len(read_data(write(TEXT.removesuffix("ne,990.0\n")))) == 5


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
        (TEXT, "a.dta", "Stata"),
        (TEXT, "a.rds", "R data file"),
        ('[{"a": 1},\n{"a": }]', "a.json", "line 2 of a.json as JSON"),
        ('// pilot\n[{"a": 1}]', "a.json", "line 1 of a.json as JSON"),
        ("[1, 2]", "a.json", "no records"),
        ("[" * 100_000, "a.json", "JSON"),
        (b"PK", "a.jasp", "a JASP file"),
        (b"PK", "a.omv", "a jamovi file"),
        (b"MATLAB", "a.mat", "a MATLAB file.*writetable"),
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
    with pytest.raises(DataError, match="NUL"):
        read_data("data\0.csv")
    assert "file" not in read_data(write(TEXT, "study[1].csv"))


def test_free_text_with_apostrophes_quotes_and_backslashes(tmp_path):
    frame = pd.DataFrame({"id": [1, 2, 3], "say \"a\\b='c'\"": ["x='y'", "it's", "z='w'"]})
    frame.to_csv(tmp_path / "free.csv", index=False)
    assert read_data(tmp_path / "free.csv").to_dict("list") == frame.to_dict("list")
