import pytest

from stanwrap.base.errors import DataError
from stanwrap.tables.filters import keep
from stanwrap.tables.levels import levels_of
from stanwrap.tables.table import as_table
from stanwrap.tables.wide import ROW_SUBJECT, refuse_repeated_ids, to_long

WIDE = as_table({"id": ["x", "y", "z"], "age": [20, 30, 40], "pre": [1, 2, 3], "post": [4, 5, 6]})


def test_columns_become_levels_in_the_order_given():
    frame = to_long(WIDE, ["pre", "post"], within="time", outcome="v", subject="id").frame
    assert levels_of(frame["time"]) == ("pre", "post")
    assert frame.to_numpy().tolist()[:3] == [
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


def test_two_rows_with_one_id_are_not_one_person():
    wide = as_table({"id": [1, 2, 3, 1, 2], "g": list("aaabb"), "x": range(5), "y": range(5)})
    table = to_long(wide, ["x", "y"], within="f", outcome="v", subject="id")
    with pytest.raises(
        DataError, match=r"'id', 1, 2 each have more than one, such as row 0 .* row 3"
    ):
        refuse_repeated_ids(table, "id", ["f"])
    refuse_repeated_ids(table, "id", ["f", "g"])
    refuse_repeated_ids(keep(table, "g == 'a'"), "id", ["f"])
    replicates = to_long(WIDE, {"age": "a", "pre": "a", "post": "b"}, within="f", outcome="v")
    refuse_repeated_ids(replicates, "id", ["f"])
