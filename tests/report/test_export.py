import csv

import numpy as np
import pandas as pd
import pytest

from stanwrap.report.export import write_csv


def rows_of(frame, tmp_path):
    write_csv(frame, tmp_path / "table.csv")
    with open(tmp_path / "table.csv", newline="", encoding="utf-8") as file:
        return list(csv.reader(file))


@pytest.mark.parametrize("text", ["=1+1", "+a", "-a", "@SUM(A1)", "\t=a", "\r=a", " =a", "-1+2"])
def test_text_never_starts_a_formula(text, tmp_path):
    frame = pd.DataFrame(
        {text: [text], "kind": pd.Categorical([text])}, pd.Index([text], name=text)
    )
    safe = f"'{text}"
    assert rows_of(frame, tmp_path) == [[safe, safe, "kind"], [safe, safe, safe]]


def test_each_level_of_an_index_is_guarded(tmp_path):
    index = pd.MultiIndex.from_tuples([(-1, "=a"), (2, "b")], names=["x", "=y"])
    frame = pd.DataFrame([[1, 2], [3, 4]], index, index)
    cells = [cell for row in rows_of(frame, tmp_path) for cell in row]
    assert not any(cell.startswith("=") for cell in cells)
    assert (cells.count("'=a"), cells.count("'=y"), cells.count("-1")) == (2, 2, 2)


def test_numbers_and_plain_text_come_back_unchanged(tmp_path):
    frame = pd.DataFrame(
        {"x": [-1 / 3, np.nan, -1e-300], "n": [-1, 0, 2], "text": ["b - a", "é,\n", "a=b"]},
        pd.Index([-2, 0, 5], name="level"),
    )
    write_csv(frame, tmp_path / "table.csv")
    again = pd.read_csv(tmp_path / "table.csv", index_col=0)
    pd.testing.assert_frame_equal(again, frame, check_exact=True)
