"""Small files that expand past the limits, which are lowered here to keep the files small."""

import gzip

import pandas as pd
import pytest

from stanwrap.base import limits
from stanwrap.base.errors import StanwrapError
from stanwrap.tables.read import read_data

WIDE = pd.DataFrame(1, range(300), [f"c{i}" for i in range(30)])
WORDY = pd.DataFrame({"id": range(300), "text": "x" * 1000})


def save(frame, path):
    if path.suffix == ".parquet":
        pytest.importorskip("pyarrow")
    write = {".xlsx": frame.to_excel, ".parquet": frame.to_parquet, ".json": frame.to_json}
    write.get(path.suffix, frame.to_csv)(
        path, index=False, **({"orient": "records"} if path.suffix == ".json" else {})
    )
    return path


@pytest.mark.parametrize("ending", ["csv.gz", "xlsx", "parquet", "json"])
@pytest.mark.parametrize(
    ("frame", "limit", "value"),
    [(WIDE, "ROWS", 299), (WIDE, "COLUMNS", 29), (WORDY, "FILE_BYTES", 10_000)],
)
def test_each_format_keeps_to_the_limits(tmp_path, monkeypatch, ending, frame, limit, value):
    path = save(frame, tmp_path / f"a.{ending}")
    monkeypatch.setattr(limits, limit, value)
    with pytest.raises(StanwrapError, match=f"over the limit of {value:,}"):
        read_data(path)


@pytest.mark.parametrize(("limit", "what"), [("LINE_BYTES", "in one line"), ("CELLS", "cells")])
def test_one_huge_line_is_refused_while_it_is_unpacked(write, monkeypatch, limit, what):
    monkeypatch.setattr(limits, limit, 1_000_000)
    cut_short = gzip.compress(b"1," * 10_000_000, 1)[:-100]  # so it is never read to its end
    with pytest.raises(StanwrapError, match=f"{what} is over the limit"):
        read_data(write(cut_short, "a.csv.gz"))


@pytest.mark.skipif("sys.platform != 'linux'", reason="only Linux enforces the limit on memory")
def test_a_workbook_that_exhausts_the_memory_does_not_abort_python(tmp_path, monkeypatch):
    with pd.ExcelWriter(tmp_path / "a.xlsx") as book:  # two far tables, so neither is a stray
        WIDE[:9].to_excel(book)
        WIDE[:9].to_excel(book, startrow=5000, startcol=16_000)
    monkeypatch.setattr(limits, "WORKBOOK_MEMORY", 500_000_000)
    with pytest.raises(StanwrapError, match="expands past the limit"):
        read_data(tmp_path / "a.xlsx")
