import numpy as np
import pandas as pd
import pytest

from stanwrap.base.errors import DataError
from stanwrap.dependent.prepare import prepare
from stanwrap.tables.people import with_id
from stanwrap.tables.table import as_table

WIDE = {"outcome": "y", "within": "time", "cells": ["pre", "post"]}
LONG = {"outcome": "y", "within": "time"}


def groups(sizes, name="site", labels=None):
    """Synthetic: a row for each person, numbered from 1 in each group."""
    group = np.repeat(labels or range(1, len(sizes) + 1), sizes)
    ids = np.concatenate([np.arange(1, size + 1) for size in sizes])
    pre, post = np.random.default_rng(0).normal(size=(2, len(ids)))
    return pd.DataFrame({name: group, "id": ids, "pre": pre, "post": post})


def long(wide):
    return wide.melt(wide.columns[:2], var_name="time", value_name="y")


@pytest.mark.parametrize(
    ("data", "roles", "column"),
    [
        (groups([8] * 5), WIDE, "site"),
        (groups([8] * 5, "ort", list("ABCDE")), WIDE, "ort"),
        (long(groups([8] * 5, "SchoolID")), LONG, "SchoolID"),
        (long(groups([9, 20, 14, 6, 11], "s")), LONG, "s"),
        (long(groups([8, 8], "arm")), {**LONG, "between": "arm"}, "arm"),
    ],
)
def test_ids_that_restart_stop_the_analysis_until_both_columns_are_given(data, roles, column):
    with pytest.raises(DataError, match=rf"give subject=\['{column}', 'id'\]"):
        prepare(data, **roles, subject="id")
    design = prepare(data, **roles, subject=[column, "id"]).study.design
    assert design.subject.size == len(data[[column, "id"]].drop_duplicates())


def test_sessions_trials_and_a_single_site_raise_no_alarm():
    cases = [
        (groups([8] * 5, "trial"), WIDE),
        (long(groups([20, 15, 8], "wave")), LONG),
        (long(groups([8] * 3, "session")), LONG),
        (long(groups([8] * 3)), {**LONG, "where": "site == 2"}),
        (long(groups([8] * 3)), {**LONG, "within": ["time", "site"]}),
    ]
    for data, roles in cases:
        assert prepare(data, **roles, subject="id").study.design.subject.size == data.id.max()
    insisted = prepare(long(groups([8] * 3)), **LONG, subject="person", derive={"person": "id"})
    assert insisted.study.design.subject.size == 8


def test_two_rows_of_a_wide_table_are_not_one_person():
    with pytest.raises(
        DataError, match=r"'id', 1, 2 each have more than one, such as row 0 .* row 6"
    ):
        prepare(groups([6, 2], "g"), **WIDE, subject="id")


def test_a_summary_by_half_an_id_is_refused():
    data, roles = long(groups([8] * 3)), {**LONG, "subject": ["site", "id"]}
    for option in ({"where": "mean(y) > 0 by id"}, {"derive": {"z": "center(y) by id"}}):
        with pytest.raises(DataError, match="Write: by site, id"):
            prepare(data, **roles, **option)
    study = prepare(data, **roles, where=["mean(y) > 0 by site, id"]).study
    assert study.design.subject.size == (data.groupby(["site", "id"]).y.mean() > 0).sum()


def test_joined_ids_are_distinct_and_missing_with_any_part():
    table = as_table({"a": ["x/y", "x", "x", None], "b": ["z", "y/z", "y/z", "z"], "a_b": 0})
    table, name = with_id(table, ["a", "b"])
    assert (name, table.frame[name].cat.codes.tolist()) == ("a_b_", [1, 0, 0, -1])
