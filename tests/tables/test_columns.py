import pickle

import numpy as np
import pandas as pd
import pytest

from stanwrap.base.errors import DataError, StanwrapWarning
from stanwrap.tables.columns import find_column, is_numeric, labels, numbers, with_labels
from stanwrap.tables.levels import codes_of, levels_of
from stanwrap.tables.table import as_table

pytestmark = pytest.mark.filterwarnings("error")


def table_of(values):
    return as_table({"x": values})


def test_a_frame_is_taken_as_it_is_and_left_alone():
    frame = pd.DataFrame({0: [1.0, 2.0, np.inf], "c": ["a ", "b", "a"]}, index=[7, 7, 3])
    before = frame.copy()
    table = pickle.loads(pickle.dumps(with_labels(as_table(frame), ["c"])))
    assert table.frame.index.tolist() == [0, 1, 2]
    with pytest.raises(DataError, match=r"infinite value \(inf\) in row 2 \(counting from 0\)"):
        numbers(table, "0")
    pd.testing.assert_frame_equal(frame, before)


def test_a_named_index_is_a_column_too():
    frame = pd.DataFrame({"id": [1, 2], "c": ["a", "b"], "y": [3, 4]}).set_index(["id", "c"])
    assert as_table(frame).frame["id"].tolist() == [1, 2]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (pd.DataFrame({"a": []}), "empty"),
        ({}, "empty"),
        ({"a": [1, 2], "b": [1]}, "'a' has 2, 'b' has 1"),
        ({"a": np.ones((2, 2))}, "flat list"),
        ([1, 2], "not a list"),
    ],
)
def test_what_is_not_a_table_is_refused(data, message):
    with pytest.raises(DataError, match=message):
        as_table(data)


def test_find_column():
    frame = pd.DataFrame(columns=["Reaction  Time ", "rt", "RT"])
    assert find_column(frame, "reaction time") == "Reaction  Time "
    assert find_column(frame, "RT") == "RT"
    with pytest.raises(DataError, match="More than one"):
        find_column(frame, "Rt")
    with pytest.raises(DataError, match="Did you mean 'Reaction"):
        find_column(frame, "Reation time")


@pytest.mark.parametrize(
    "dtype",
    [float, object, "Int64", "Float32", "category", "string", "int64[pyarrow]", "string[pyarrow]"],
)
def test_every_dtype_gives_the_same_numbers_and_labels(dtype):
    if "pyarrow" in str(dtype):
        pytest.importorskip("pyarrow")
    table = table_of(pd.Series([2, None, 1], dtype="Int64").astype(dtype))
    np.testing.assert_array_equal(numbers(table, "x"), [2, np.nan, 1])
    column = labels(table, "x")
    assert codes_of(column, levels_of(column)).tolist() == [1, -1, 0]
    assert is_numeric(table, "x") == (dtype != "category")


@pytest.mark.parametrize(
    "values",
    [
        ["1", "2", "x"],
        [*range(6), *["timeout"] * 20],
        [0, 1] * 20 + ["?", "?"],
        [f"{400 + i} ms" for i in range(20)],
    ],
)
def test_numbers_with_words_never_become_a_factor(values):
    with pytest.raises(DataError, match="should hold numbers"):
        is_numeric(table_of(values), "x")


@pytest.mark.parametrize("values", [["None", "10", "20"] * 5, ["a", "b", "3"], [[1], [2]]])
def test_labels_may_include_numbers(values):
    assert not is_numeric(table_of(values), "x")


@pytest.mark.parametrize("step", [1, -1])
def test_spellings_of_a_condition_are_merged_in_any_row_order(step):
    values = ["neutral", "Weapon ", " neutral", "WEAPON", "Weapon", "weapon"]
    with pytest.warns(StanwrapWarning, match="'WEAPON' as 'Weapon'"):
        column = labels(table_of(values[::step]), "x")
    assert levels_of(column) == ("neutral", "Weapon")
    assert column.cat.codes.tolist()[::step] == [0, 1, 0, 1, 1, 1]


@pytest.mark.parametrize(
    ("values", "ids"),
    [(["aB", "Ab", "c"], True), (["01", "1", "2"], True), (["AA", "Aa", "aa"], False)],
)
def test_what_may_differ_is_kept_apart_aloud(values, ids):
    table = with_labels(table_of(values), ["x"], ids=ids)
    assert table.frame["x"].tolist() == values
    assert "kept apart" in table.notes[0]


def test_a_categorical_keeps_its_order_and_its_na_label():
    values = pd.Categorical(["NA", "PA"], categories=["unused", "PA", "NA"], ordered=True)
    column = labels(table_of(values), "x")
    assert levels_of(column) == ("PA", "NA")
    assert column.cat.ordered


def test_ids_keep_their_own_values():
    assert levels_of(labels(table_of([7.0, 0.0, None, 2.0]), "x", ids=True)) == (0, 2, 7)
    assert levels_of(labels(table_of([1, "1", 2, 2]), "x", ids=True)) == ("1", 2)
