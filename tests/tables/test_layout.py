"""Titles, headers, joined blocks and footers: every line is data, the header, or in a note."""

import re

import numpy as np
import pandas as pd
import pytest

from stanwrap.base.errors import DataError, StanwrapWarning
from stanwrap.base.private import named
from stanwrap.tables.read import read_data
from stanwrap.tables.table import as_table, read_table

pytestmark = pytest.mark.filterwarnings("error")

HEADER = "id,pre,post\n"
BODY = "1,510,545\n2,480,530\n3,505,520\n4,560,571\n5,455,502\n6,530,569\n"
CLEAN = pd.DataFrame(
    [map(int, line.split(",")) for line in BODY.split()], columns=["id", "pre", "post"]
)


def noted_lines(table):
    lines = set()
    for spans in re.findall(r"Skipped lines? (.*?) of ", " ".join(map(named, table.notes))):
        for first, last in re.findall(r"(\d+)(?: to (\d+))?", spans):
            lines.update(range(int(first), int(last or first) + 1))
    return lines


SURROUNDED = {
    "a program's path": ("C:\\lab\\stroop.emrg2\n", "", "", {1}),
    "padded titles": ("Study 1,,\nRun by,Ann,\n,,\n", "", "", {1, 2}),
    "a title as wide as the table": ("Study 1, pilot, March\n\n", "", "", {1}),
    "a wide title with numbers": ("Date,2024,3\n\n", "", "", {1}),
    "comments": ("# pilot, room 2, March, Ann\n", "", "", {1}),
    "a separator hint": ("sep=,\n", "", "", {1}),
    "settings": ("".join(f"key {c},{ord(c)}\n" for c in "abcdefghijkl"), "", "", {*range(1, 13)}),
    "a little table of settings": ("lab,version,rate\n3,2,60\n\n", "", "", {1, 2}),
    "Qualtrics": ("", 'ID,"How\nfast?",And?\n"{""ImportId"":""a""}",b,c\n', "", {2, 4}),
    "question texts": ("", "Your ID,Before,After\n", "", {2}),
    "units": ("", ",ms,ms\n", "", {2}),
    "no units": ("", "-,-,-\n", "", {2}),
    "means on top": ("", "M,506.67,539.5\n", "", {2}),
    "mean and SE": ("", "", "Mean,506.67,539.5\nSE,15.04,11.21\n", {8, 9}),
    "mean, SD and N": ("", "", "Mittel,507,540\nSA,37,28\nAnzahl,6,6\n", {8, 9, 10}),
    "N first": ("", "", "N,6,6\nMin,455,502\nMax,560,571\nAvg,506.7,539.5\n", {8, 9, 10, 11}),
    "a total": ("", "", "\nSumme,3040,3237\n", {9}),
    "no labels": ("", "", ",506.666666667,539.5\n,36.8,27.5\n", {8, 9}),
    "a test under the means": ("", "", "Mean,506.7,539.5\nt,5.75,\np,0.002,\n", {8, 9, 10}),
    "means with their SDs": ("", "", "M (SD),507 (37),540 (28)\n", {8}),
    "PsychoPy's settings": ("", "", "\nextraInfo\nparticipant,12\nrate,60.01\n", {9, 10, 11}),
    "a remark": ("", "", "\nExported on Monday,,\n", {9}),
    "a long remark": ("", "", "\nTimes are in ms, rounded, by hand, sorry\n", {9}),
    "a little table below": ("", "", "\nphase,M,SD\npre,506.7,36.8\n", {9, 10}),
}


@pytest.mark.parametrize("variant", SURROUNDED)
def test_what_surrounds_the_data_is_skipped_aloud(write, variant):
    above, between, below, lines = SURROUNDED[variant]
    table = as_table(write(above + HEADER + between + BODY + below))
    pd.testing.assert_frame_equal(table.frame, CLEAN)
    assert noted_lines(table) == lines


def test_a_first_block_with_an_empty_column_does_not_vanish(write):
    header = "id,age,pre,post\n"
    text = f"{header}1,,510,540\n2,,480,530\n\n{header}3,21,505,520\n4,22,500,515\n5,30,470,490\n"
    with pytest.warns(StanwrapWarning, match="line 5 of data.csv, as a repeat of the header"):
        assert read_data(write(text))["id"].tolist() == [1, 2, 3, 4, 5]


def test_summaries_among_names_groups_and_conditions(write):
    names = "who,a,b\nAnn,510,545\nBo,480,530\nCy,505,520\nDee,560,571\nAvg,513.8,541.5\n"
    assert len(as_table(write(names)).frame) == 4
    groups = "id,a,b\n1,10,21\n2,14,26\nM,12,23.5\n3,30,42\n4,37,48\nM,33.5,45\nAll,22.75,34.25\n"
    assert as_table(write(groups)).frame["id"].tolist() == [1, 2, 3, 4]
    long = "id,c,y\n1,a,10\n1,b,21\n2,a,14\n2,b,26\n3,a,19\n3,b,30\nM,a,14.33\nM,b,25.67\n"
    assert len(as_table(write(long)).frame) == 6


@pytest.mark.parametrize("cell", ["", "timeout"])
def test_a_gap_in_a_first_column_of_measurements_makes_no_summary(write, cell):
    rows = [[f"{y}", i // 5 + 1, i % 5 + 1] for i, y in enumerate([7, 3, 9, 4, 8, 2, 6, 5, 9, 1])]
    for row in range(10):
        lines = [[cell, *r[1:]] if i == row else r for i, r in enumerate(rows)]
        text = "y,group,id\n" + "".join(",".join(map(str, line)) + "\n" for line in lines)
        assert len(as_table(write(text)).frame) == 10


@pytest.mark.parametrize("ids", ["Ann Bo Cy Di Ed Flo", "4821 1093 7730 2215 1001 930"])
@pytest.mark.parametrize(
    "footer",
    [
        "Mean,507,540\nMin,455,502\nMax,560,571\n",
        "N,6,6\nMean,506.7,539.5\n",
        "Mean,506.7,539.5\nCI,29.5,22.0\n",
        "Mean,506.7,539.5\nLower,468.0,510.7\nUpper,545.3,568.3\n",
    ],
)
def test_summaries_whose_labels_look_like_the_ids(write, ids, footer):
    text = CLEAN.assign(id=ids.split()).to_csv(index=False) + footer
    assert as_table(write(text)).frame["pre"].tolist() == CLEAN["pre"].tolist()


@pytest.mark.parametrize("order", [["min", "max"], ["max", "min", "median"]])
def test_extremes_under_names_are_summaries_but_one_best_person_is_not(write, order):
    times = pd.DataFrame(np.random.default_rng(5).normal(500, 60, (14, 3)).round())
    times = times.set_axis(["a", "b", "c"], axis=1).set_axis([f"S{c}" for c in "abcdefghijklmn"])
    for footer, people in ((order, 14), (["max"], 15)):
        text = pd.concat([times, times.agg(footer)]).to_csv(index_label="who")
        assert len(as_table(write(text)).frame) == people


def test_an_interval_under_the_means_is_no_person_for_the_digits_in_its_label(write):
    text = CLEAN.assign(id=[f"P{i}" for i in range(6)]).to_csv(index=False) + "M,506.7,539.5\n"
    intervals = "95% CI,29.5,22.0\nLower95,468.0,510.7\n"
    assert len(as_table(write(text + intervals)).frame) == 6
    assert as_table(write(text + "P7,470,555\n")).frame["id"].tolist()[-1] == "P7"


@pytest.mark.parametrize("label", ["7b", "P7", "7_new"])
def test_a_late_participant_with_middling_ratings_is_kept(write, label):
    text = HEADER + f"1,3,4\n2,2,5\n3,4,3\n4,3,4\n5,1,4\n6,5,4\n{label},3,4\n"
    assert as_table(write(text)).frame["id"].tolist()[-1] == label


def test_a_pilots_trials_are_no_summaries(write):
    times = np.random.default_rng(3).normal(500, 20, 400).round()
    ids = np.repeat(["1", "2", "3", "pilot"], 100)
    text = pd.DataFrame({"id": ids, "cond": ["a", "b"] * 200, "rt": times}).to_csv(index=False)
    assert len(read_data(write(text))) == 400


@pytest.mark.parametrize(
    "text",
    [
        "id,pre,post\ns1,2,4\ns2,4,6\ns3,3,5\npilot,3,5\n",
        HEADER + BODY + "pilot,470,555\n",
        "id,a,b\nNA,NA,NA\n1,2,3\n2,3,4\n",
        "type,index,rt\npavlovia,0,\nslider,1,507\nslider,2,501\n",
        "time,id,y\nweek1,1,2\nweek1,2,4\nweek4,1,4\nweek4,2,2\nfollowup,1,3\nfollowup,2,3\n",
        "time,id,y\nweek1,a,3\nweek1,b,6\nweek4,a,6\nweek4,b,5\ntotal,a,1\ntotal,b,1\n",
        "who,a,b\nAnn,4,5\nBo,3,2\nCy,1,4\nMax,4,5\n",
        "time,y,id\nweek1,1,a\nweek1,1,b\nweek4,3,a\nweek4,3,b\ntotal,2,a\ntotal,2,b\n",
        "# item,y\n1,2\n2,3\n",
        "id,start time and day\n1,10 am on Monday\n2,11 am on Friday\n",
        "id,rt\n1,512.333\n2,480\n3,501.667\n",
    ],
)
def test_rows_that_only_look_like_something_else_are_data(write, text):
    assert len(as_table(path := write(text)).frame) == text.count("\n") - 1
    assert not as_table(path).notes and not as_table(path).ambiguous


@pytest.mark.parametrize(
    ("between", "below", "line"),
    [
        ("", "Mean,505.1,540.9\n", 8),  # out of date
        ("", "3.5,506.666666667,539.5\n", 8),
        ("dose,10,50\n", "", 2),
    ],
)
def test_a_row_with_two_readings_is_left_to_the_user(write, between, below, line):
    path = write(HEADER + between + BODY + below)
    with pytest.raises(DataError, match=rf"line {line} of data.csv.*skip=\[{line}\]"):
        read_data(path)
    pd.testing.assert_frame_equal(read_data(path, skip=[line]), CLEAN)
    assert len(read_table(path, skip=[]).frame) == 7


def test_rounded_summaries_under_names_are_never_people(write):
    path = write("who,a,b\nAnn,4,5\nBo,3,2\nCy,1,4\nDee,5,4\nTotal,13,15\nMean,3,4\n")
    with pytest.raises(DataError, match=r"skip=\[6, 7\]"):
        read_data(path)


def test_a_joined_file_with_fewer_columns_is_no_title(write):
    with pytest.raises(DataError, match="columns change"):
        read_data(write("id,pre\n7,500\n8,510\n" + HEADER + BODY))


def test_an_empty_skip_keeps_even_a_true_summary(write):
    path = write("Study 1\n" + HEADER + BODY + "Mean,506.67,539.5\n")
    assert [len(read_table(path, skip=skip).frame) for skip in ([], [1], None)] == [7, 6, 6]
    with pytest.raises(DataError, match=r"skip=\[3, 9\]"):  # no longer the mean of the rest
        read_data(path, skip=[3])
    with pytest.raises(DataError, match="skip has 12"):
        read_data(path, skip=[12])


@pytest.mark.parametrize(
    "header",
    [
        ",Con,,Inc,\nid,pre,post,pre,post\n",
        "id,Con,,Inc,\n,pre,post,pre,post\n",
        "id,Con,Con,Inc,Inc\n,pre,post,pre,post\n",
    ],
)
def test_a_header_in_two_rows(write, header):
    with pytest.warns(StanwrapWarning, match="Joined lines 1 to 2"):
        frame = read_data(write(header + "1,5,4,7,6\n2,6,3,9,8\n3,4,4,5,2\n"))
    assert list(frame) == ["id", "Con_pre", "Con_post", "Inc_pre", "Inc_post"]
    assert len(frame) == 3


def test_numbers_as_column_names(write):
    assert list(read_data(write("id,0,100\n1,5,4\n2,6,3\n"))) == ["id", "0", "100"]
    with pytest.warns(StanwrapWarning, match="column names"):
        assert list(read_data(write("id,0,15,60\nann,5,4,1\nbo,6,3,2\n")))[1:] == ["0", "15", "60"]
    assert list(read_data(write("2.5,1.5\n5,4\n6,3\n"), header=1)) == ["2.5", "1.5"]


def test_a_file_with_no_header(write):
    with pytest.raises(DataError, match=r"line 1 of data\.csv looks like data.*names="):
        read_data(write(BODY))
    pd.testing.assert_frame_equal(read_data(write(BODY), names=list(CLEAN)), CLEAN)
    for above in ("Study 1\n", "a,b,c\n"):
        table = read_table(write(above + BODY), names=list(CLEAN))
        pd.testing.assert_frame_equal(table.frame, CLEAN)
        assert noted_lines(table) == {1}


def test_two_tables_have_two_readings(write):
    path = write(HEADER + BODY + "\nitem,length,frequency\n" + BODY)
    with pytest.raises(DataError, match=r"Another table begins in line 9 .* header=9"):
        read_data(path)
    for line, column in ((1, "pre"), (9, "length")):
        assert read_table(path, header=line).frame[column].tolist() == CLEAN["pre"].tolist()
    with pytest.raises(DataError, match="columns change their order in line 8"):
        read_data(write(HEADER + BODY + "id,post,pre\n" + BODY))


def random_table(rng):
    """A clean table, wide or long, of ratings or times, with one of several kinds of ID."""
    n, k = rng.integers(4, 25), rng.integers(2, 5)
    names = ["Ann", "Bo", "Cy", "Dee", "Eli", "Fay"]
    ids = [
        [str(i + 1) for i in range(n)],
        [f"P{i + 1:02}" for i in range(n)],
        [names[i % 6] + "xyzwv"[i // 6] for i in range(n)],
    ][rng.integers(3)]
    scores = [
        rng.integers(1, 6, (n, k)),
        rng.normal(500, 60, (n, k)).round().astype(int),
        rng.normal(20, 4, (n, k)).round(2),
    ][rng.integers(3)]
    frame = pd.DataFrame(scores, columns=["pre", "post", "later", "last"][:k])
    frame.insert(0, "id", ids)
    if rng.random() < 0.4:
        return frame.melt("id", var_name="time", value_name="y").sort_values("id", kind="stable")
    return frame


TITLES = [["Study 1"], ["Date", "2024-03-01"], ["Subject", "12"], ["# run by Ann"], ["rate", "60"]]
BLANK = [("empty", [])]


def random_lines(frame, rng):
    """The table among titles, units, a joined block, summaries and a remark; each with its kind."""
    width, measured = frame.shape[1], frame.select_dtypes("number")
    top = [("other", TITLES[i]) for i in rng.permutation(5)[: rng.integers(4)]]
    top += BLANK * rng.integers(2) + [("header", list(frame))]
    if rng.random() < 0.3:
        top.append(("other", [""] * (width - measured.shape[1]) + ["ms"] * measured.shape[1]))
    lines = [("data", list(map(str, row))) for row in frame.itertuples(index=False)]
    if rng.random() < 0.4:
        cut = rng.integers(2, len(lines) - 1)
        lines[cut:cut] = BLANK * rng.integers(2) + [("other" if c else k, c) for k, c in top]
    lines += BLANK * rng.integers(2)
    for statistic in ["mean", *rng.permutation(["std", "sem", "min", "count"])][: rng.integers(4)]:
        values = [f"{value:.4f}" for value in measured.agg(statistic)]
        lines.append(("other", [statistic, *[""] * (width - 1 - len(values)), *values]))
    return top + lines + [*BLANK, ("other", ["Exported on Monday"])] * rng.integers(2)


def check_lines(rng, write):
    frame, mark = random_table(rng), str(rng.choice([",", ";", "\t"]))
    lines, pad = random_lines(frame, rng), frame.shape[1] * rng.integers(2)
    text = "".join(mark.join(cells + [""] * (pad - len(cells))) + "\n" for _, cells in lines)
    table = as_table(write(text))
    data, other = (
        {i for i, (k, _) in enumerate(lines, 1) if k == kind} for kind in ("data", "other")
    )
    assert list(table.frame) == list(frame), text
    assert set(table.origin.marks) == data, text
    assert noted_lines(table) == other, text


def test_every_line_is_data_the_header_or_in_a_note(write):
    rng = np.random.default_rng(2)
    for _ in range(200):
        check_lines(rng, write)
