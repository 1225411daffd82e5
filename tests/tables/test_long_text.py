"""pandas's parser reads long plain files, and must give what the usual way gives."""

import numpy as np
import pandas as pd
import pytest

from stanwrap.tables.reader import files, long_text
from stanwrap.tables.reader.options import ReadOptions

ROWS = 2100
rng = np.random.default_rng(1)
FRAME = pd.DataFrame(
    {
        "id": [f"p{row // 50}" for row in range(ROWS)],
        "code": np.arange(ROWS),
        "cond": rng.choice(["a", "b, c"], ROWS),
        "rt": rng.lognormal(0, 0.3, ROWS).round(4),
        "ok": rng.random(ROWS) < 0.5,
        "dose": rng.choice(["0.5", "1", "2", ""], ROWS),
    }
)


def both_ways(path, monkeypatch):
    monkeypatch.setattr(long_text, "LONG_BYTES", 0)
    is_quick = long_text.long_table(path.read_bytes(), path.name, ReadOptions()) is not None
    quick = files.read_sheet(path, ReadOptions())
    monkeypatch.setattr(long_text, "LONG_BYTES", 10**9)
    usual = files.read_sheet(path, ReadOptions())
    pd.testing.assert_frame_equal(quick.frame, usual.frame, rtol=1e-15)
    assert (quick.notes, quick.ambiguous) == (usual.notes, usual.ambiguous)
    assert quick.origin.marks.tolist() == usual.origin.marks.tolist()
    return is_quick


@pytest.mark.parametrize("title", ["", "Study 1\n\n"])
@pytest.mark.parametrize(
    "style", [{}, {"sep": ";", "decimal": ","}, {"quoting": 2}, {"lineterminator": "\r\n"}]
)
def test_plain_files_take_the_quick_way(write, monkeypatch, title, style):
    assert both_ways(write(title + FRAME.to_csv(index=False, **style)), monkeypatch)


@pytest.mark.parametrize(
    "line",
    [
        "p1,007,a,1.5,True,1",
        "p1,12345678901234567,a,1.5,True,1",
        "p1,2.0,a ,NA,1,None",
        "p1,2,NA,slow,True,1",
        "p1,,,,,",
        ",,,,,",
        "",
        "p1,2,a",
        'p1,2,"a\nb",1.5,True,1',
        ",".join(FRAME),
        "Session two,,,,,",
    ],
)
def test_an_odd_row_far_down_is_read_alike(write, monkeypatch, line):
    lines = FRAME.to_csv(index=False).split("\n")
    both_ways(write("\n".join([*lines[:1500], line, *lines[1500:]])), monkeypatch)
