import contextlib
import io

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stanwrap.base.errors import StanwrapError
from stanwrap.tables.columns import is_numeric, labels, numbers
from stanwrap.tables.filters import keep
from stanwrap.tables.read import read_data
from stanwrap.tables.table import as_table

pytestmark = pytest.mark.filterwarnings("error", "ignore::stanwrap.base.errors.StanwrapWarning")
seeded = settings(derandomize=True, deadline=None, database=None, max_examples=120)

CELLS = [
    "",
    " ",
    "a",
    "A",
    "NA",
    "1",
    "01",
    "1.234",
    "1,5",
    "inf",
    "1e999",
    '"',
    '"1"',
    "'",
    "Mean",
]
ROWS = st.lists(st.lists(st.sampled_from([*CELLS, "true", "\\", "é"]), max_size=4), max_size=9)
TABLE_LIKE = st.builds(
    lambda rows, delimiter: "\n".join(map(delimiter.join, rows)), ROWS, st.sampled_from(",;\t")
)
WORDS = ["x", "c", "`x`", "1", "-2e999", "'a'", "''", "true", "<", "==", "!=", "in", "not", "and"]
CONDITION_LIKE = st.lists(
    st.sampled_from([*WORDS, *"()[],|", "is missing", "lag(", "mean(", "by", "+", "n()"]),
    max_size=7,
)
TABLE = as_table({"x": [1.0, 2.0, None], "c": ["a", "NA", None]})


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("properties")


def use_every_column(path):
    with contextlib.suppress(StanwrapError):
        table = as_table(path)
        assert len(table.frame)
        for name in table.frame:
            for use in (numbers, is_numeric, labels):
                with contextlib.suppress(StanwrapError):
                    use(table, name)


@seeded
@given(st.binary() | (st.text() | TABLE_LIKE | TABLE_LIKE.map("x,y\n".__add__)).map(str.encode))
def test_any_text_file_is_read_or_refused(folder, content):
    (folder / "any.csv").write_bytes(content)
    use_every_column(folder / "any.csv")


@pytest.mark.parametrize(
    "suffix", ["csv.gz", "xlsx", "xls", "sav", "dta", "rda", "json", "parquet"]
)
@settings(seeded, max_examples=8)
@given(content=st.binary())
def test_any_bytes_are_read_or_refused(folder, suffix, content):
    (folder / f"any.{suffix}").write_bytes(content)
    use_every_column(folder / f"any.{suffix}")


def test_a_damaged_workbook_is_read_or_refused(folder):
    book = io.BytesIO()
    pd.DataFrame({"a": [1, 2], "b": ["x", "y"]}).to_excel(book, index=False)
    whole = book.getvalue()
    for place in range(0, len(whole), 397):
        (folder / "damaged.xlsx").write_bytes(whole[:place] + b"\xff" + whole[place + 1 :])
        use_every_column(folder / "damaged.xlsx")


@settings(seeded, max_examples=300)
@given(
    st.text()
    | CONDITION_LIKE.map(" ".join)
    | st.lists(st.sampled_from(WORDS), min_size=3, max_size=3).map(" ".join)
)
def test_any_condition_is_applied_or_refused(text):
    with contextlib.suppress(StanwrapError):
        table = keep(TABLE, text)
        assert len(table.frame) + sum(exclusion.count for exclusion in table.exclusions) == 3


@seeded
@given(
    st.lists(st.integers(-(10**7), 10**7), min_size=2, max_size=12),
    st.integers(0, 4),
    st.sampled_from([(",", "."), (";", ","), ("\t", ","), ("\t", "."), (";", ".")]),
    st.sampled_from(["utf-8", "utf-16", "cp1252"]),
)
def test_numbers_come_back_as_written_or_not_at_all(folder, digits, places, marks, encoding):
    frame = pd.DataFrame({"wer": [f"Jörg {i}" for i in range(len(digits))]})
    frame["y"] = np.array(digits) / 10**places
    path = folder / "written.csv"
    frame.to_csv(path, sep=marks[0], decimal=marks[1], encoding=encoding, index=False)
    try:
        found = read_data(path)
    except StanwrapError as error:
        assert "could mean" in str(error)
    else:
        assert found.to_dict("list") == frame.to_dict("list")
