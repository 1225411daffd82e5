import pandas as pd
import pytest

from stanwrap.base.errors import DataError, StanwrapWarning
from stanwrap.base.private import named
from stanwrap.tables.columns import find_column, numbers
from stanwrap.tables.read import read_data
from stanwrap.tables.table import as_table

pytestmark = pytest.mark.filterwarnings("error")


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
    with pytest.warns(StanwrapWarning, match="bo/data.csv has no column 'y'"):
        frame = read_data(tmp_path / "*" / "data.csv")
    assert frame["file"].tolist() == ["ann/data.csv", "bo/data.csv"]


def test_braces_become_columns(write, tmp_path):
    for y, (person, run) in enumerate([("01", 1), ("01", 2), ("1", 1)]):
        write(f"y\n{y}\n", f"study [2024]/sub-{person}/sub-{person}_task-go_run-{run}.csv")
    folder = tmp_path / "study [2024]"
    for pattern in (
        "sub-{id}/*_run-{run}.csv",
        "sub-{id}/sub-{id}_*-{run}.csv",
        "**/sub-{id}_task*-{run}.csv",
    ):
        frame = as_table(folder / pattern).frame
        assert frame[["id", "run"]].to_dict("list") == {"id": ["01", "01", "1"], "run": [1, 2, 1]}
    write("y\n9\n", "study [2024]/sub-2/sub-3_task-go_run-1.csv")
    with pytest.raises(DataError, match=r"sub-2/sub-3_task-go_run-1\.csv does not fit"):
        read_data(folder / "sub-{id}/sub-{id}_*.csv")


def test_a_name_that_fits_the_braces_in_two_ways(write, tmp_path):
    write("y\n1\n", "p_01_go.csv")
    with pytest.warns(StanwrapWarning, match="Read id 'p', task '01_go'"):
        read_data(tmp_path / "{id}_{task}.csv")


def test_the_path_and_a_column_must_agree(write, tmp_path):
    write("ID,y\n1,5\n", "p01.csv")
    assert read_data(tmp_path / "p{id}.csv")["id"].tolist() == ["01"]
    write("ID,y\n1,6\n", "p02.csv")
    with pytest.raises(DataError, match=r"p02\.csv has '1', but its path says '02'"):
        read_data(tmp_path / "p{id}.csv")


def test_stimuli_in_a_column_named_file_are_not_subjects(write, tmp_path):
    write("file,y\ncat.png,1\n", "p1.csv")
    write("file,y\ncat.png,2\n", "p2.csv")
    with pytest.raises(DataError, match="More than one column could be 'file'"):
        find_column(as_table(tmp_path / "*.csv"), "file")
    assert read_data(tmp_path / "{id}.csv")["file"].tolist() == ["cat.png"] * 2


def test_true_in_one_file_is_1_in_another(write, tmp_path):
    write("acc,y\nTrue,1\nFalse,2\n", "p1.csv")
    write("acc,y\n1,3\n0,4\n", "p2.csv")
    with pytest.warns(StanwrapWarning, match="True and False were taken to be 1 and 0"):
        assert read_data(tmp_path / "*.csv")["acc"].tolist() == [True, False, True, False]


def test_a_copy_of_a_file_is_not_one_more_person(write, tmp_path):
    for name in ("a1.csv", "a2.csv"):
        write("cond,rating\na,3\nb,4\n", name)
    with pytest.warns(StanwrapWarning, match="a1.csv, a2.csv have exactly the same contents"):
        assert len(read_data(tmp_path / "a*.csv")) == 4
    for name in ("p1.csv", "p1 (copy).csv"):
        write("cond,rt\na,512\nb,547\n", name)
    with pytest.raises(DataError, match="Remove the copy"):
        read_data(tmp_path / "p*.csv")


def test_a_note_that_many_files_share_is_given_once(write, tmp_path):
    for i in range(9):
        write(f"Session {i}\ncond,y\na,{i}\n", f"p{i}.csv")
    (note,) = map(named, as_table(tmp_path / "*.csv").notes)
    assert note.startswith("Skipped line 1 of p0.csv") and note.endswith("p5.csv and 3 more.")


@pytest.mark.parametrize(
    ("second", "times", "codes"),
    [
        ({2: "post", 3: "later"}, ["pre", "post", "post", "later"], [1, 2, 2, 3]),
        ({2: "post", 3: "pre"}, ["pre", "post", "post", "pre"], None),
        ({}, [1, 2, 2, 3], [1, 2, 2, 3]),
    ],
)
def test_spss_files_with_different_value_labels(tmp_path, second, times, codes):
    pyreadstat = pytest.importorskip("pyreadstat")
    for name, values, labels in (("a", [1, 2], {1: "pre", 2: "post"}), ("b", [2, 3], second)):
        labels = {"time": labels} if labels else None
        frame = pd.DataFrame({"time": values})
        pyreadstat.write_sav(frame, tmp_path / f"{name}.sav", variable_value_labels=labels)
    table = as_table(tmp_path / "*.sav")
    assert table.frame["time"].tolist() == times
    if codes:
        assert numbers(table, "time").tolist() == codes
    else:
        assert "joined by label" in named(table.notes[0])
