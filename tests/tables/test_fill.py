import numpy as np
import pytest

from stanwrap.api.fitting import prepare_model
from stanwrap.base.errors import DataError
from stanwrap.tables.fill import filled_down
from stanwrap.tables.filters import keep
from stanwrap.tables.read import read_data
from stanwrap.tables.table import as_table

TYPED = (
    "comment,group,id,age,c,y\nsleepy,x,1,20,a,5\n,,,,b,6\nlate,,2,,a,7\n,,,,b,8\n"
    "fine,z,3,31,a,9\n,,,,b,4\n"
)


def test_reading_fills_nothing(write):
    assert read_data(write(TYPED)).isna().sum().tolist() == [3, 4, 3, 4, 0, 0]


def test_only_the_columns_that_the_call_names_are_filled(write):
    table = filled_down(as_table(write(TYPED)), "ID", ["group"], ["age"])
    assert table.frame["id"].tolist() == [1, 1, 2, 2, 3, 3]
    assert table.frame["group"].tolist() == list("xxxxzz")
    np.testing.assert_array_equal(table.frame["age"], [20, 20, np.nan, np.nan, 31, 31])
    assert table.frame["comment"].isna().sum() == 3
    assert "'id', 'group', 'age'" in table.notes[0]


def test_rows_keep_their_person_when_the_row_with_the_id_is_gone(write):
    table = keep(as_table(write(TYPED)), "y != 7")
    assert filled_down(table, "id").frame["id"].tolist() == [1, 1, 2, 3, 3]


def test_a_formula_names_its_groups(write):
    model, notes = prepare_model("y ~ c + (1 | id)", write(TYPED))
    assert model.data["id"].tolist() == [1, 1, 2, 2, 3, 3] and "Column 'id'" in notes[0]


def test_an_id_that_is_merely_missing_stays_so():
    table = as_table({"id": [1, 1, None, None, 3, 3]})
    assert filled_down(table, "id").frame["id"].isna().sum() == 2
    with pytest.raises(DataError, match="may be two people"):
        filled_down(as_table({"id": [1, None, 2, None, None, None, 4, None]}), "id")
