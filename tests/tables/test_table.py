import pandas as pd

from stanwrap.tables.table import as_table


def test_single_values_are_one_row():
    row = {"id": "P1", "w": 6}
    for given in (row, pd.DataFrame([row]).iloc[0]):
        assert as_table(given).frame.to_dict("records") == [row]


def test_means_from_groupby_keep_their_labels():
    data = pd.DataFrame({"id": [1, 1, 2], "y": [1.0, 3.0, 5.0]})
    table = as_table(data.groupby("id").y.mean())
    assert table.frame.to_dict("list") == {"id": [1, 2], "y": [2.0, 5.0]}
