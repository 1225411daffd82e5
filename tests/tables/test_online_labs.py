"""Synthetic files, laid out as by Pavlovia, JATOS, OSWeb, PCIbex, Data Viewer, JASP and jamovi."""

import contextlib
import gzip
import io
import json
import sqlite3
import struct
import warnings
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from stanwrap.base import limits
from stanwrap.base.errors import DataError, StanwrapError, StanwrapWarning
from stanwrap.tables.columns import numbers
from stanwrap.tables.read import read_data
from stanwrap.tables.table import as_table

pytestmark = pytest.mark.filterwarnings("error")

R_FILES = Path(__file__).parents[1] / "fixtures" / "r"
STYLE = "<style>\n" + "color: red;\n" * 120 + "</style>"
NO_INTEGER = -(2**31)


def zipped(members, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(content := io.BytesIO(), "w", method) as archive:
        for name, member in members.items():
            archive.writestr(name, member)
    return content.getvalue()


def with_one_warning(path):
    with pytest.warns(StanwrapWarning) as caught:
        frame = read_data(path)
    (warning,) = caught
    return frame, str(warning.message)


def run(person):
    rows = (f'"{500 + 10 * person + i}","{STYLE}","{"ab"[i % 2]}"' for i in range(4))
    return '"rt","stimulus","cond"\r\n' + "\r\n".join(rows)


def test_quoted_cells_of_many_lines(write):
    table = as_table(write(run(1)))
    assert table.frame["stimulus"].tolist() == [STYLE] * 4
    assert table.name_rows([1]) == "line 124 of data.csv"


def test_unfinished_runs_stop_nothing(write, tmp_path):
    cut = {3: "", 4: run(4)[:24], 5: run(5)[:12], 6: run(6)[:-200], 7: run(7)[:-4]}
    cut |= {8: (run(8)[:-200] + "éé").encode()[:-1]}
    for person in range(1, 13):
        write(cut.get(person, run(person)), f"p{person}/data.txt")
    frame, message = with_one_warning(tmp_path / "p{id}" / "data.txt")
    sizes = frame.groupby("id", sort=False).size()
    assert list(sizes.items()) == [(i, 3 if i in cut else 4) for i in (1, 2, *range(6, 13))]
    assert [i for i in range(1, 13) if f"p{i}/data.txt" in message] == list(cut)


def test_a_run_that_stops_within_its_last_cell(write, tmp_path):
    for person, times in enumerate(["501\na,502\na,503\n", "601\na,602\na,603\n", "701\na,7"]):
        write(f"cond,rt\na,{times}", f"p{person}.csv")
    frame, message = with_one_warning(tmp_path / "*.csv")
    assert frame["rt"].tolist()[-2:] == [603, 701] and "p2.csv (line 3)" in message


def test_a_bad_file_is_named_by_its_path(write, tmp_path):
    write("a,b\n1,2\n", "ann/data.txt")
    write("a,b\n1,2\n3,4,5\n6,7\n", "bo/data.txt")
    with pytest.raises(DataError, match=r"line 3 of bo/data\.txt"):
        read_data(tmp_path / "*" / "data.txt")


def test_a_psychopy_folder_gives_one_warning(write, tmp_path):
    for person in range(20):
        trials = "".join(f",{i % 7},0.{person + 11}{i}7,{person},60.0,,\n" for i in range(9))
        header = f"intro.keys,key.keys,key.rt,participant,frameRate,extra{person % 5},\n"
        write(
            f"\ufeff{header}space,,,{person},60.0,,\n{trials},q,1.5,{person},60.0,,\n",
            f"{person}.csv",
        )
    assert len(with_one_warning(tmp_path / "*.csv")[0]) == 20 * 11


def test_jspsychs_null_is_no_response(write):
    text = '"trial_type","trial_index","response"\n"key","0","f"\n"key","1","null"'
    assert read_data(write(text))["response"].isna().tolist() == [False, True]


def trials(count, **more):
    return [{"cond": "ab"[i % 2], "rt": 500 + i, **more} for i in range(count)]


def osweb(count, result):
    return json.dumps({"data": trials(count), "context": {"jatosStudyResultId": result}})


OSWEB_CUT = "[" + "".join(json.dumps(trial) + ",\n" for trial in trials(2))


def test_osweb_runs(write):
    frame = read_data(write(f"{osweb(3, 71)}\n{osweb(2, 72)}\n", "results.txt"))
    assert frame["context.jatosStudyResultId"].tolist() == [71, 71, 71, 72, 72]
    text = f"{osweb(3, 71)}\n{OSWEB_CUT}{OSWEB_CUT}{osweb(4, 74)[:70]}\n{osweb(1, 75)}"
    frame, message = with_one_warning(write(text, "results.txt"))
    assert frame["run"].tolist() == [1, 1, 1, 2, 2, 3, 3, 4, 4, 5]
    assert "cut off in line 3, 5, 6" in message


@pytest.mark.parametrize("indent", [None, 2])
def test_json_cut_off_anywhere_gives_its_whole_trials(write, indent):
    text = json.dumps(trials(3, say='é "]}', ok=True, by=-1.5), indent=indent)
    ends = [i + 1 for i, c in enumerate(text) if c == "}" and text[i - 1] != "]"]
    for length in range(ends[0], len(text)):
        frame = as_table(write(text[:length], "a.json")).frame
        assert len(frame) == sum(end <= length for end in ends)


def test_runs_without_ids_are_numbered(write):
    frame = read_data(write(f"{json.dumps(trials(2))}\n{json.dumps(trials(3))}", "results.txt"))
    assert frame["run"].tolist() == [1, 1, 2, 2, 2]


JATOS = zipped(
    {
        "metadata.json": '{"data": []}',
        "study_result_10/comp-result_31/data.txt": json.dumps(trials(3)),
        "study_result_9/comp-result_30/data.txt": json.dumps(trials(2)),
        "study_result_9/comp-result_30/files/upload.csv": "a,b\n1,2\n",
        "study_result_11/comp-result_32/data.txt": "",
        "study_result_12/comp-result_33/data.txt": OSWEB_CUT,
    }
)


@pytest.mark.parametrize("ending", ["jrzip", "zip"])
def test_a_jatos_archive(write, ending):
    frame, message = with_one_warning(write(JATOS, f"results.{ending}"))
    assert frame["study_result"].tolist() == [9, 9, 10, 10, 10, 12, 12]
    assert "study_result_11/comp-result_32/data.txt" in message and "study_result_12/" in message


def test_nothing_in_an_archive_is_written(write, tmp_path):
    members = {"../p1.csv": run(1), "data/p2.csv": run(2), "data/p2.log.gz": "?"}
    assert len(read_data(write(zipped(members), "in/a.zip"))) == 8
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["a.zip", "in"]


@pytest.mark.parametrize(
    ("limit", "value"), [("FILE_BYTES", 5000), ("ROWS", 1500), ("CELLS", 1500), ("FILES", 2)]
)
def test_the_limits_hold_for_an_archive_as_a_whole(write, monkeypatch, limit, value):
    path = write(zipped({f"p{i}.csv": "a,b\n" + f"{i},2\n" * 1000 for i in range(3)}), "a.zip")
    monkeypatch.setattr(limits, limit, value)
    with pytest.raises(StanwrapError, match=f"over the limit of {value:,}"):
        read_data(path)


def test_a_compression_that_cannot_be_bounded_is_refused(write):
    with pytest.raises(DataError, match="unpack it first"):
        read_data(write(zipped({"a.csv": run(1)}, zipfile.ZIP_BZIP2), "a.zip"))


PCIBEX = (
    "#\n# Results on Monday\n# Columns below this comment are as follows:\n"
    "# 1. Results reception time.\n# 2. Label.\n# 3. Value.\n# 4. Comments.\n100,intro,Start,NULL\n"
    "# 4. cond.\n# 5. Comments.\n100,trial,yes%2C sure,a,NULL\n"
    "# 4. Comments.\n101,intro,End,late\n"
)


def test_pcibex(write):
    assert read_data(write(PCIBEX)).fillna("").to_dict("list") == {
        "Results reception time": [100, 100, 101],
        "Label": ["intro", "trial", "intro"],
        "Value": ["Start", "yes, sure", "End"],
        "Comments": ["", "", "late"],
        "cond": ["", "a", ""],
    }
    assert len(with_one_warning(write(PCIBEX + "101,tri"))[0]) == 3


def test_ibex_rows_that_take_turns(write):
    layout = "# Line {}:\n#     Col. 1: Time results were received.\n#     Col. 2: {}.\n".format
    frame = read_data(write(layout(1, "Word") + layout(2, "Answer") + "9,a\n9,b\n9,c\n9,d\n"))
    assert frame["Answer"].dropna().tolist() == ["b", "d"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_data_viewer(write, encoding):
    text = "RECORDING_SESSION_LABEL\tIA_LABEL\tDWELL\tAREAS\ns1\tthe\t.\t[1, 2]\ns1\t.\t212\t[ ]\n"
    frame = as_table(write(text.encode(encoding), "report.xls")).frame
    assert frame[["IA_LABEL", "DWELL"]].isna().to_numpy().tolist() == [[False, True], [True, False]]


def binary_project(fields, columns, labels, **members):
    data = b"".join(struct.pack(f"<4{kind}", *values) for kind, values in columns)
    metadata = json.dumps({"dataSet": {"rowCount": 4, "fields": fields}})
    xdata = json.dumps({name: {"labels": entries} for name, entries in labels.items()})
    return {"metadata.json": metadata, "xdata.json": xdata, "data.bin": data, **members}


JAMOVI = binary_project(
    [
        {"name": "id", "dataType": "Text", "measureType": "ID", "type": "string"},
        {"name": "time", "dataType": "Text", "measureType": "Nominal", "type": "integer"},
        {
            "name": "liking",
            "dataType": "Integer",
            "measureType": "Ordinal",
            "missingValues": ["== 9"],
        },
        {
            "name": "rt",
            "dataType": "Decimal",
            "measureType": "Continuous",
            "missingValues": ["< 0"],
        },
    ],
    [
        ("i", [0, 0, 4, 4]),
        ("i", [1, 0, 1, NO_INTEGER]),
        ("i", [1, 2, 9, 2]),
        ("d", [0.5, -1, np.nan, 2]),
    ],
    {
        "time": [[1, "pre", "pre", False], [0, "post", "post", False]],
        "liking": [[2, "much", "2", True], [1, "little", "1", True], [9, "refused", "9", True]],
    },
    **{"strings.bin": b"ann\0bo\0"},
)
OLD_JASP = binary_project(
    [
        {"name": "id", "measureType": "NominalText", "type": "integer"},
        {"name": "time", "measureType": "NominalText", "type": "integer"},
        {"name": "liking", "measureType": "Ordinal", "type": "integer"},
        {"name": "rt", "measureType": "Continuous", "type": "number"},
    ],
    [
        ("i", [1, 1, 2, 2]),
        ("i", [2, 1, 2, NO_INTEGER]),
        ("i", [1, 2, NO_INTEGER, 2]),
        ("d", [0.5, np.nan, np.nan, 2]),
    ],
    {
        "id": [[1, "ann", True], [2, "bo", True]],
        "time": [[2, "pre", True], [1, "post", True]],
        "liking": [[2, "much", True], [1, "little", True]],
    },
)


def jasp_database(one_column_each=False, then=""):
    """The columns' numbers are their IDs, which differ from their places."""
    cells = {  # keys to the labels, and numbers
        7: ([0, 0, 1, 1], ["nan"] * 4),
        2: ([1, 0, 1, NO_INTEGER], ["nan"] * 4),
        3: ([0, 1, 2, 1], [1, 2, 9, 2]),
        4: ([-1] * 4, [0.5, -99, "nan", 2]),
    }
    if one_column_each:
        data = {f"Column_{i}": cells[i][i == 4] for i in cells}
    else:
        data = {f"Column_{i}_{k}": cells[i][k == "DBL"] for i in cells for k in ("DBL", "INT")}
    own = json.dumps({"custom": True, "strings": ["9"]})
    tables = {
        "DataSets": {"id": [1], "emptyValuesJson": [json.dumps({"strings": ["NA", "-99"]})]},
        "Columns": {
            "id": [2, 3, 4, 7],
            "name": ["time", "liking", "rt", "id"],
            "columnType": ["nominal", "ordinal", "scale", "nominal"],
            "colIdx": [1, 2, 3, 0],
            "emptyValuesJson": [None, own, None, None],
        },
        "Labels": {
            "columnId": [7, 7, 2, 2, 3, 3, 3],
            "value": [0, 1, 0, 1, 0, 1, 2],
            "ordering": [0, 1, 1, 0, 1, 0, 2],
            "label": ["", "", "post", "pre", "little", "much", "refused"],
            "originalValueJson": ['"ann"\n', '"bo"\n', '"t2"\n', '"t1"\n', "1\n", "2.0\n", '"9"\n'],
        },
        "DataSet_1": {"rowNumber": [1, 2, 3, 4], "Filter_1": [1] * 4, **data},
    }
    with contextlib.closing(sqlite3.connect(":memory:")) as database:
        for name, columns in tables.items():
            pd.DataFrame(columns).to_sql(
                name, database, index=False, dtype="NUM" if "_" in name else None
            )
        database.executescript(then)
        return {"internal.sqlite": database.serialize()}


PROJECTS = {
    "a.omv": JAMOVI,
    "old.jasp": OLD_JASP,
    "new.jasp": jasp_database(),
    "newest.jasp": jasp_database(one_column_each=True),
}


@pytest.mark.parametrize("name", PROJECTS)
def test_jasp_and_jamovi(write, name):
    path = write(zipped(PROJECTS[name]), name)
    expected = {
        "id": pd.Categorical(["ann", "ann", "bo", "bo"]),
        "time": pd.Categorical(["pre", "post", "pre", None], ["pre", "post"]),
        "liking": pd.Categorical(["little", "much", None, "much"], ["much", "little"], True),
        "rt": [0.5, np.nan, np.nan, 2],
    }
    frame = read_data(path).astype({"id": "category"})
    pd.testing.assert_frame_equal(frame, pd.DataFrame(expected))
    np.testing.assert_array_equal(numbers(as_table(path), "liking"), [1, 2, np.nan, 2])


def test_a_filter_in_jasp_is_told(write):
    members = jasp_database(then="UPDATE DataSet_1 SET Filter_1 = 0 WHERE rowNumber = 2")
    frame, message = with_one_warning(write(zipped(members), "a.jasp"))
    assert len(frame) == 4 and "hides 1 of its rows" in message


def test_a_view_in_a_jasp_file_is_never_run(write):
    endless = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i FROM n) SELECT * FROM n"
    members = jasp_database(then=f"DROP TABLE Labels; CREATE VIEW Labels AS {endless}")
    with pytest.raises(DataError, match="no table Labels"):
        read_data(write(zipped(members), "a.jasp"))


def test_rs_kinds_of_column():
    frame = read_data(R_FILES / "kinds.rds")
    assert frame.astype(object).where(frame.notna(), None).to_dict("list") == {
        "id": ["12345678901234567", "12345678901234568", None],
        "day": [pd.Timestamp("2020-01-02"), None, pd.Timestamp("1794-01-01")],
        "at": list(pd.date_range("2020-06-01 12:00", periods=3, freq="s")),
        "took": [60, 120, 180],
        "level": ["low", "high", None],
        "z": [-1, 0, 1],
        "m.a": [1, 2, 3],
        "m.b": [4, 5, 6],
        "keys": ["a", "[2, 3]", None],
    }


def test_havens_labels_are_read_as_spss_files_are():
    pytest.importorskip("pyreadstat")
    ours, theirs = (as_table(R_FILES / f"labelled.{end}").frame for end in ("rds", "sav"))
    pd.testing.assert_frame_equal(ours, theirs)
    assert ours.attrs == theirs.attrs and ours.isna().sum().tolist() == [1, 1]


def test_a_workspace_with_functions_and_models():
    assert read_data(R_FILES / "workspace.RData")["y"].tolist() == [1.5, 2, 4]


def damaged(content, rng):
    """With some bytes changed, cut out or repeated, or its end cut off."""
    content = bytearray(content.encode() if isinstance(content, str) else content)
    for _ in range(rng.integers(1, 4)):
        start = int(rng.integers(len(content) + 1))
        end = start + int(rng.choice([1, 1, 1, 4, 20, 10**6]))
        pieces = [
            b"",
            rng.bytes(1),
            content[start:end] * 2,
            b"-1",
            b"null",
            b"[]",
            b"{}",
            b"\n",
            b'"',
        ]
        content[start:end] = pieces[rng.integers(len(pieces))]
    return bytes(content)


def fuzz(folder, rounds, seed):
    rng = np.random.default_rng(seed)
    files = {
        "a.csv": PCIBEX,
        "b.csv": run(1),
        "a.txt": f"{osweb(2, 1)}\n{OSWEB_CUT}",
        "a.jrzip": JATOS,
    }
    files["c.csv"] = (
        "Study 1\n\n,A,,B,\nid,x,y,x,y\n1,2,3,4,5\n2,3,4,5,6\n3,1,1,1,1\n\nMean,2,2.67,3.33,4\n"
    )
    files |= {n: gzip.decompress((R_FILES / n).read_bytes()) for n in ("kinds.rds", "labelled.rds")}
    for name, content in [*files.items(), *PROJECTS.items()] * rounds:
        if isinstance(content, dict):
            member = list(content)[rng.integers(len(content))]
            (folder / name).write_bytes(zipped(content | {member: damaged(content[member], rng)}))
        else:
            (folder / name).write_bytes(damaged(content, rng))
        with contextlib.suppress(StanwrapError), warnings.catch_warnings():
            warnings.simplefilter("ignore", StanwrapWarning)
            assert len(read_data(folder / name))


def test_damaged_files_are_read_or_refused(tmp_path):
    fuzz(tmp_path, rounds=30, seed=1)
