import numpy as np
import pytest

from stanwrap.errors import DataError, StanwrapError
from stanwrap.tables.examples import example
from stanwrap.tables.filters import drop_missing, keep
from stanwrap.tables.table import as_table

TABLE = as_table(
    {
        "acc": [1, 1, 0, 1, 1],
        "rt": [0.1, 0.5, 0.7, np.nan, 2.5],
        "RT (ms)": [100, 500, 700, 900, 2500],
        "block": ["practice", " Practice", "main", "main", None],
        "key.pressed": ["r", "b", "r", "b", "r"],
        "index": ["r", "r", "R", "b", "b"],
        "seen": [True, False, True, False, True],
    }
)


@pytest.mark.parametrize(
    ("condition", "rows"),
    [
        ("acc == 1", [0, 1, 3, 4]),
        ("ACC = 0", [2]),
        ("0.2 < rt < 2", [1, 2]),
        ("rt >= .5", [1, 2, 4]),
        ("`RT (ms)` < 7e2", [0, 1]),
        ("block != 'practice'", [2, 3, 4]),
        ('block in ["main"]', [2, 3]),
        ("`RT (ms)` not in (100, 900)", [1, 2, 4]),
        ("key.pressed == index", [0, 2, 3]),
        ("seen == TRUE", [0, 2, 4]),
        ("rt is missing", [3]),
        ("block is not missing & acc == 1", [0, 1, 3]),
        ("acc == 0 or rt > 2 and seen == true", [2, 4]),
        ("(acc == 0 or rt < 0.2) and block == 'main'", [2]),
    ],
)
def test_conditions(condition, rows):
    assert keep(TABLE, condition).frame.index.tolist() == rows


def test_each_row_is_counted_once_under_its_reason():
    table = keep(TABLE, ["acc == 1 and 0.2 < rt < 2"])
    assert [(e.reason, e.rows) for e in table.exclusions] == [
        ("did not meet acc == 1", (2,)),
        ("rt is missing", (3,)),
        ("did not meet 0.2 < rt < 2", (0, 4)),
    ]
    assert len(TABLE.frame) == 5


def test_missing_values_are_counted_by_column():
    table = drop_missing(TABLE, ["rt", "block", "acc"])
    assert list(map(str, table.exclusions)) == [
        "1 row left out: rt is missing",
        "1 row left out: block is missing",
    ]


def test_stroop_has_the_published_number_of_correct_trials():
    table = drop_missing(keep(as_table(example("stroop")), "acc == 1"), ["rt"])
    assert len(table.frame) == 80_337
    assert sum(exclusion.count for exclusion in table.exclusions) == 91_080 - 80_337


@pytest.mark.parametrize(
    ("condition", "message"),
    [
        ("block != 'practise'", "Did you mean '[Pp]ractice'"),
        ("block == main", "put it in quotes"),
        ("block > 1", "should hold numbers"),
        ("rt < 'slow'", "Only numbers"),
        ("'RT (ms)' < 5", "backticks"),
        ("rt <", "ends too soon"),
        ("rt > 100", "No rows are left"),
        ("__import__('os').getcwd() == 1", "goes wrong"),
    ],
)
def test_mistakes(condition, message):
    with pytest.raises(DataError, match=message):
        keep(TABLE, condition)


def test_depth_is_limited():
    with pytest.raises(StanwrapError, match="over the limit"):
        keep(TABLE, "(" * 2000 + "acc == 1" + ")" * 2000)
