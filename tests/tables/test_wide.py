import numpy as np
import pandas as pd
import pytest

from stanwrap.base.errors import DataError
from stanwrap.dependent.prepare import prepare
from stanwrap.tables.filters import keep
from stanwrap.tables.levels import levels_of
from stanwrap.tables.table import as_table
from stanwrap.tables.wide import ROW_SUBJECT, to_long

WIDE = as_table({"id": ["x", "y", "z"], "age": [20, 30, 40], "pre": [1, 2, 3], "post": [4, 5, 6]})


def test_columns_become_levels_in_the_order_given():
    frame = to_long(WIDE, ["pre", "post"], within="time", outcome="v", subject="id").frame
    assert levels_of(frame["time"]) == ("pre", "post")
    assert frame[["id", "age", "time", "v"]].to_numpy().tolist()[:3] == [
        ["x", 20, "pre", 1],
        ["x", 20, "post", 4],
        ["y", 30, "pre", 2],
    ]


def test_rows_are_subjects_and_exclusions_still_add_up():
    cells = {"pre": ("a", 1), "POST": ("b", 2)}
    table = to_long(keep(WIDE, "age != 30"), cells, within=["f", "g"], outcome="v")
    assert table.frame[ROW_SUBJECT].tolist() == [1, 1, 3, 3]
    assert table.frame["g"].tolist() == [1, 2, 1, 2]
    assert table.exclusions[0].rows == (2, 3)
    assert table.name_rows([5]).startswith("row 2 ")


def test_a_stray_word_is_named_by_its_wide_column():
    table = as_table({"a": [1, 2, 3], "b": [4, "ill", 6]})
    with pytest.raises(DataError, match=r"Column 'b' .* row 1 .* 'ill'"):
        to_long(table, ["a", "b"], within="f", outcome="v")


@pytest.mark.parametrize(
    ("cells", "within", "message"),
    [
        (["pre"], "f", "at least two"),
        (3, "f", "at least two"),
        (["pre", "Pre"], "f", "twice"),
        (["pre", "post"], ["f", "g"], "one level for each"),
        (["pre", "post"], "age", "two columns named 'age'"),
        (["pre", "id"], "f", "both the subject and a cell"),
    ],
)
def test_mistakes(cells, within, message):
    with pytest.raises(DataError, match=message):
        to_long(WIDE, cells, within=within, outcome="v", subject="id")


@pytest.mark.parametrize(
    "rule",
    [
        "pre > 45",
        "abs(scale(pre)) < 1",
        "change > 0",
        "pre >= quantile(pre, 0.3)",
        "pre < sum(pre) / 12",
    ],
)
def test_a_rule_on_a_cell_is_as_on_the_wide_table(rule):
    wide = pd.DataFrame(np.random.default_rng(3).normal(50, 8, (12, 2)), columns=["pre", "post"])
    options = {"outcome": "y", "within": "time", "cells": ["pre", "post"]}
    study = prepare(wide, **options, where=rule, derive={"change": "post - pre"}).study
    expected = keep(as_table(wide.assign(change=wide.post - wide.pre)), rule).frame
    assert 2 < len(expected) < 12
    assert study.observed.tolist() == expected[["pre", "post"]].to_numpy().ravel().tolist()
    with pytest.raises(DataError, match="'pre' is one of the cells"):
        prepare(wide, **options, covariates="pre")
