"""A DataFrame that prints the sentences that go with it."""

from typing import Any

import pandas as pd

from stanwrap.document import html, terminal
from stanwrap.document.blocks import Block, Paragraph, Table

_MAX_ROWS = 60
_ENDS = 5  # the rows shown at each end of a longer table
_DESIGN = ["subjects", "trials"]


class NotedTable(pd.DataFrame):
    """Prints `attrs["notes"]` under the table. A table derived from it is a plain DataFrame."""

    def __repr__(self) -> str:
        return terminal.as_text(_described(self))

    def _repr_html_(self) -> str:
        return html.as_html(_described(self))


def _described(table: pd.DataFrame) -> list[list[Block]]:
    """Rounded, with each Monte Carlo error beside its estimate."""
    is_long = len(table) > _MAX_ROWS
    frame = pd.DataFrame(table).iloc[[*range(_ENDS), *range(-_ENDS, 0)] if is_long else slice(None)]
    shown = frame.astype(object).map(_rounded)
    for name in frame.columns:
        if (error := f"{name}_mcse") in frame.columns:
            shown[name] = list(map("{:.3f} ±{:.3f}".format, frame[name], frame[error]))
            del shown[error]
    if {*_DESIGN} <= {*shown}:  # a wide table is printed in parts, and each must name its rows
        shown = shown.set_index(_DESIGN)
    head = [str(name or "") for name in (*shown.index.names, *shown.columns)]
    names = [key if isinstance(key, tuple) else (key,) for key in shown.index]
    rows = [[*map(str, name), *cells] for name, cells in zip(names, shown.to_numpy(), strict=True)]
    if is_long:
        rows.insert(_ENDS, ["..."] * len(head))
    notes = table.attrs.get("notes", [])
    return [[Table(head, rows, stubs=shown.index.nlevels)], list(map(Paragraph, notes))]


def noted(table: pd.DataFrame, notes: list[str], **facts: Any) -> pd.DataFrame:
    """`facts` must be plain values: pandas compares `attrs` whenever tables are joined."""
    result = NotedTable(table)
    result.attrs = {**facts, "notes": notes}
    return result


def _rounded(value: object) -> str:
    if not isinstance(value, float):
        return str(value)
    return f"{value:.0f}" if 1000 <= abs(value) < 1e12 else f"{value:.4g}"
