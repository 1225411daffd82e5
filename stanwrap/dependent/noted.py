"""A DataFrame that prints the sentences that go with it."""

import textwrap
from html import escape
from typing import Any

import pandas as pd

_WIDTH = 100
_MOST_ROWS = 60
_DESIGN = ["subjects", "trials"]


class NotedTable(pd.DataFrame):
    """Prints `attrs["notes"]` under the table. A table derived from it is a plain DataFrame."""

    def __repr__(self) -> str:
        notes = (textwrap.fill(note, _WIDTH, subsequent_indent="  ") for note in self._notes())
        table = self._shown().to_string(max_rows=_MOST_ROWS, min_rows=10, line_width=_WIDTH)
        return "\n".join([table, "", *notes])

    def _repr_html_(self) -> str:
        notes = "".join(f"<p>{escape(note)}</p>" for note in self._notes())
        table = self._shown().to_html(max_rows=_MOST_ROWS, border=0)
        # The classes stop a notebook from reading the text between two dollar signs as mathematics.
        return f'<div class="tex2jax_ignore mathjax_ignore">{table}{notes}</div>'

    def _notes(self) -> list[str]:
        return self.attrs.get("notes", [])

    def _shown(self) -> pd.DataFrame:
        """Rounded, with each Monte Carlo error beside its estimate."""
        shown = pd.DataFrame(self).map(_rounded)
        for name in self.columns:
            if (error := f"{name}_mcse") in self.columns:
                shown[name] = list(map("{:.3f} ±{:.3f}".format, self[name], self[error]))
                del shown[error]
        # A table that is too wide is printed in parts, and each must say which design a row is.
        return shown.set_index(_DESIGN) if {*_DESIGN} <= {*shown} else shown


def noted(table: pd.DataFrame, notes: list[str], **facts: Any) -> pd.DataFrame:
    """`facts` must be plain values: pandas compares `attrs` whenever tables are joined."""
    result = NotedTable(table)
    result.attrs = {**facts, "notes": notes}
    return result


def _rounded(value: object) -> str:
    if not isinstance(value, float):
        return str(value)
    return f"{value:.0f}" if 1000 <= abs(value) < 1e12 else f"{value:.4g}"
