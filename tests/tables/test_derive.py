import numpy as np
import pandas as pd
import pytest

from stanwrap.base.errors import DataError
from stanwrap.tables.derive import with_derived
from stanwrap.tables.examples import example
from stanwrap.tables.filters import keep
from stanwrap.tables.missing import with_missing
from stanwrap.tables.table import as_table

pytestmark = pytest.mark.filterwarnings("error")

TRIALS = as_table(
    {
        "id": [1, 2, 1, 2, 1, 2],
        "cond": ["a", "b", "b", "b", "a", None],
        "acc": [1, 1, 0, 1, 1, 1],
        "rt": [1.0, 2.0, 3.0, 4.0, 5.0, np.nan],
    }
)


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("lag(cond) by id", [None, None, "a", "b", "b", "b"]),
        ("lag(rt, 2) by id", [None, None, None, None, 1, 2]),
        ("lead(acc) by id", [0, 1, 1, 1, None, None]),
        ("cond == lag(cond) by id", [None, None, False, True, False, None]),
        ("lag(cond) == 'a' by id", [None, None, True, False, False, False]),
        ("rt - mean(rt) by id", [-2, -1, 0, 1, 2, None]),
        ("1000 * rt", [1000, 2000, 3000, 4000, 5000, None]),
        ("ifelse(rt > 2, 'slow', 'fast')", ["fast", "fast", "slow", "slow", "slow", None]),
        ("ceiling(row_number() / 2) by id", [1, 1, 1, 1, 2, 2]),
        ("rt is missing or acc == 0", [False, False, True, False, False, True]),
        ("mean(rt) by cond", [3, 3, 3, 3, 3, None]),
    ],
)
def test_formulas(formula, expected):
    column = with_derived(TRIALS, {"new": formula}).frame["new"]
    assert [None if pd.isna(value) else value for value in column] == expected


def test_columns_are_made_from_every_row_and_from_each_other():
    derive = {"before": "lag(acc) by id", "after_error": "before == 0"}
    table = with_derived(keep(TRIALS, "acc == 1"), derive)
    assert keep(table, "after_error").frame.index.tolist() == [4]
    assert "before" not in TRIALS.frame


def test_the_previous_stroop_trial():
    data = example("stroop")
    table = with_derived(as_table(data), {"previous": "lag(congruency) by pno, condition"})
    expected = data.groupby(["pno", "condition"])["congruency"].shift()
    assert table.frame["previous"].equals(expected)


def test_a_code_for_missing_is_never_calculated_with():
    table = as_table({"pre": [*range(500, 519), -99], "post": range(510, 530)})
    with pytest.raises(DataError, match=r"missing=\[-99\]"):
        with_derived(table, {"change": "post - pre"})
    change = with_derived(with_missing(table, [-99]), {"change": "post - pre"}).frame["change"]
    np.testing.assert_array_equal(change, [10] * 19 + [np.nan])


def test_an_undefined_value_is_told():
    assert "undefined in row 0 " in with_derived(TRIALS, {"z": "sqrt(rt - 2)"}).notes[0]


@pytest.mark.parametrize(
    ("derive", "message"),
    [
        ({"RT": "log(rt)"}, "already a column 'rt'"),
        ({"z": "lagg(rt)"}, "Did you mean 'lag'"),
        ({"z": "lag(rt, 1.5)"}, "whole number"),
        ({"z": "lag(rt) by idd"}, "Did you mean 'id'"),
        ({"z": "cond + 1"}, "should hold numbers"),
        ({"z": 3}, "formula for 'z' must be text"),
        ("z = rt", "each new column's name"),
    ],
)
def test_mistakes(derive, message):
    with pytest.raises(DataError, match=message):
        with_derived(TRIALS, derive)
