import pandas as pd
import pytest

from stanwrap.base.errors import DataError
from stanwrap.tables.columns import has_order, with_labels, with_levels
from stanwrap.tables.levels import levels_of
from stanwrap.tables.table import as_table

PHASES = as_table({"phase": ["post", "Pre", "fup", "post"], "day": [10, 2, 2, 1]})


@pytest.mark.parametrize(
    "levels",
    [
        ("control", "Treatment"),
        ("week2", "Week3", "week10"),
        ("-100 ms", "-50 ms", "0 ms", "50 ms"),
        ("sub-2", "sub-10"),
        ("dose 0.25", "dose 0.5"),
        ("ähnlich", "neu"),
        (2, "10", "none"),
    ],
)
def test_the_default_order(levels):
    assert levels_of(pd.Series(levels[::-1])) == levels


def test_a_declared_order():
    table = with_levels(PHASES, {"PHASE": ["pre", "mid", "post", "fup"], "day": ["10", 2, 1]})
    assert levels_of(table.frame["phase"]) == ("Pre", "post", "fup")
    assert table.frame["phase"].tolist() == PHASES.frame["phase"].tolist()
    assert levels_of(table.frame["day"]) == (10, 2, 1)
    assert has_order(with_labels(table, ["phase"]), "phase")
    assert has_order(PHASES, "day")
    assert not has_order(with_labels(PHASES, ["phase"]), "phase")
    assert not has_order(as_table(PHASES.frame.astype("category")), "phase")


@pytest.mark.parametrize(
    ("levels", "message"),
    [
        (["pre", "post"], "each column's levels"),
        ({"phase": "pre"}, "must be a list"),
        ({"phase": ["pre", "psot", "fup"]}, "has 'post', .* does not have 'psot'"),
        ({"phase": ["pre", "Pre", "post", "fup"]}, "twice"),
    ],
)
def test_mistakes(levels, message):
    with pytest.raises(DataError, match=message):
        with_levels(PHASES, levels)
