"""Other people's files, against the statistics published for them."""

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, stats

from stanwrap.tables.read import read_data
from stanwrap.tables.table import as_table
from stanwrap.tables.wide import ROW_SUBJECT, to_long

pytestmark = pytest.mark.filterwarnings("error::stanwrap.base.errors.StanwrapWarning")


@pytest.mark.parametrize("name", ["stroop_stand.csv", "stroopsit_RM.sav"])
def test_stroop_by_posture(outside, name):
    if name.endswith(".sav"):
        pytest.importorskip("pyreadstat")
    table = as_table(outside / "exports" / name)
    assert table.frame.shape == (50, 4)
    assert (table.frame.dtypes == "float64").all()
    cells = {column: tuple(column.split("_")) for column in table.frame}
    long = to_long(table, cells, within=["congruency", "posture"], outcome="rt").frame
    a, b = (2 * long[factor].cat.codes - 1 for factor in ("congruency", "posture"))
    scores = [(long["rt"] * sign).groupby(long[ROW_SUBJECT]).sum() for sign in (a, b, a * b)]
    f_values = [stats.ttest_1samp(score, 0).statistic ** 2 for score in scores]
    assert f_values == pytest.approx([342.45, 7.33, 8.96], abs=0.005)


@pytest.mark.parametrize(
    ("name", "first", "second", "df", "t"),
    [
        (
            "mehr2016_exp1.csv",
            "Baseline_Proportion_Gaze_to_Singer",
            "Test_Proportion_Gaze_to_Singer",
            31,
            -2.416,
        ),
        ("adhd.xls", "D60", "D0", 23, 3.222),
    ],
)
def test_wide_pairs(outside, name, first, second, df, t):
    frame = read_data(outside / "exports" / name)
    result = stats.ttest_rel(frame[first], frame[second])
    assert (result.df, result.statistic) == pytest.approx((df, t), abs=0.0005)


def test_missing_cells(outside):
    frame = read_data(outside / "exports" / "bugs_long.csv")
    wide = frame.pivot(index="subject", columns="condition", values="desire")
    differences = (wide["HDHF"] - wide["HDLF"]).dropna()
    assert len(differences) == 90
    t = stats.ttest_1samp(differences, 0).statistic
    size = np.linspace(-0.5, 1.2, 401) * np.sign(t)
    density = stats.nct.pdf(t, 89, size * np.sqrt(90)) * stats.cauchy.pdf(size, scale=0.8)
    evidence = abs(integrate.simpson(density, x=size))
    assert evidence / stats.t.pdf(t, 89) == pytest.approx(40.361, rel=1e-4)


def test_one_file_for_each_person(outside):
    frame = read_data(outside / "exports" / "psychopy" / "*.csv")
    assert frame.groupby(["file", "participant"]).size().tolist() == [24] * 4
    assert frame["KeypressTime.rt"].dtype == float


@pytest.mark.parametrize("name", ["Howell1", "UCBadmit", "WaffleDivorce", "chimpanzees"])
def test_textbook_files(outside, name):
    path = outside / "rethinking" / f"{name}.csv"
    frame = read_data(path).drop(columns="row name", errors="ignore")
    pd.testing.assert_frame_equal(frame, pd.read_csv(path, sep=";").reset_index(drop=True))


def paired_t(frame, subject, condition, outcome):
    means = frame.pivot_table(outcome, subject, condition, observed=True)
    result = stats.ttest_rel(*means.to_numpy().T)
    return result.df, abs(result.statistic)


def test_ids_that_are_only_in_the_path(outside):
    frame = read_data(outside / "exports/bids/sub-{subject}/func/*_run-{run}_events.tsv")
    assert frame.groupby("subject")["run"].nunique().tolist() == [2] * 26
    correct = frame[frame["correctness"] == "correct"]
    t = paired_t(correct, "subject", "Stimulus", "response_time")
    assert t == pytest.approx((25, 6.982), abs=0.0005)


def test_rs_write_table(outside):
    frame = read_data(outside / "exports" / "gibsonwu2012data.txt").query("region == 'headnoun'")
    assert len(frame) == 547
    assert paired_t(frame, "subj", "type", "rt") == pytest.approx((36, 2.630), abs=0.0005)


def test_an_r_data_file(outside):
    frame = read_data(outside / "exports" / "rr98.rda")
    assert frame.shape == (24_358, 12)
    assert (frame["trial"].dtype, frame["correct"].dtype) == ("int64", bool)


def test_a_jamovi_file(outside):
    frame = read_data(outside / "exports" / "albumsales.omv")
    assert frame.shape == (200, 4)
    assert frame[["Adverts", "Sales"]].mean().tolist() == pytest.approx([614.412, 193.2], abs=5e-4)


def test_r_dates(outside):
    (column,) = read_data(outside / "exports" / "dates.rds").to_dict("list").values()
    assert [str(day)[:10] for day in column] == ["2019-07-14", "1794-01-01", "1970-01-01", "NaT"]


def test_osweb(outside):
    assert read_data(outside / "exports" / "osweb_flat.json").shape == (5, 19)
    assert as_table(outside / "exports" / "osweb_unfinished.txt").frame.shape == (4, 7)


def test_jspsych_from_jatos(outside):
    frame = read_data(outside / "exports" / "jatos" / "*.txt")
    assert frame.drop(columns="file").shape == (96, 15)
    responses = frame[frame["task"] == "response"]
    t = paired_t(responses, "file", "correct_response", "rt")
    assert t == pytest.approx((3, 0.276), abs=0.0005)
