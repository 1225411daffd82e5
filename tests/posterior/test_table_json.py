import datetime

import numpy as np
import pandas as pd
import pytest

from stanwrap.posterior.table_json import dump_table, load_table
from stanwrap.tables.table import as_table

DAYS = pd.to_datetime(["2020-01-01 10:00:00.000000001", None, "2020-07-01 00:00:00.0"])
COLUMNS = {
    "floats": [0.1 + 0.2, np.nan, -np.inf],
    "small": np.array([0.1, 2, 3], dtype="float32"),
    "large": np.array([2**64 - 1, 0, 1], dtype="uint64"),
    "truth": [True, False, True],
    "nullable": pd.array([2**62 + 1, None, 3], dtype="Int64"),
    "maybe": pd.array([True, None, False], dtype="boolean"),
    "text": ["größe\n\u2028", None, "NA"],
    "string": pd.array(["", None, "1"], dtype="string"),
    "mixed": pd.Series([1, "1", True], dtype=object),
    "ordered": pd.Categorical(["b", None, "a"], ["c", "b", "a"], ordered=True),
    "numbered": pd.Categorical([3, 1, 3], [3, 1]),
    "cut": pd.cut([1, 5, 9], [0, 4, 8]),
    "time": DAYS,
    "zoned": DAYS.tz_localize("Europe/Paris"),
    "span": DAYS - DAYS[2],
    "month": DAYS.to_period("M"),
    "complex": [1j, 2, 3],
}


@pytest.mark.parametrize("name", COLUMNS)
def test_a_column_comes_back_as_it_was(name):
    table = as_table(pd.DataFrame({name: COLUMNS[name]}))
    loaded = load_table(dump_table(table)).frame
    pd.testing.assert_frame_equal(loaded, table.frame, check_exact=True)
    assert list(map(repr, loaded[name])) == list(map(repr, table.frame[name]))


def test_other_objects_come_back_as_text():
    table = as_table({"any": [[1, 2], datetime.date(2020, 1, 2), None]})
    assert list(load_table(dump_table(table)).frame["any"]) == ["[1, 2]", "2020-01-02", None]


def test_where_rows_came_from_is_kept():
    frame = pd.DataFrame({"y": [1, 2, 3]}, index=["x", "y", "z"])
    frame.attrs["synthetic"] = True
    table = as_table(frame).without(np.array([False, True, False]), "why").noting("a note")
    loaded = load_table(dump_table(table))
    assert list(loaded.frame.index) == [0, 2]
    assert (loaded.exclusions, loaded.notes) == (table.exclusions, ("a note",))
    assert loaded.name_rows([1]) == table.name_rows([1])
    assert loaded.frame.attrs == {"synthetic": True}
