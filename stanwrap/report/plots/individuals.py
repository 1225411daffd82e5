"""Each subject's observed effect beside its shrunken estimate."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from stanwrap.errors import StanwrapError
from stanwrap.report.plots import style


def plot_individuals(table: pd.DataFrame, *, ax: Axes | None = None) -> Figure:
    if not (isinstance(table, pd.DataFrame) and "observed" in table and "contrast" in table.attrs):
        raise StanwrapError("plot_individuals needs the table that individuals returns.")
    ordered = table.sort_values("mean", ascending=False)
    ax, rows = style.rows_axes(ax, list(ordered.index)), np.arange(len(table))
    crowded = len(table) > style.MOST_ROWS
    size = 2 if crowded else 5
    bars = ax.hlines(rows, ordered["lower"], ordered["upper"], style.BLUE, lw=size / 3, alpha=0.45)
    [means] = ax.plot(ordered["mean"], rows, "o", color=style.BLUE, markersize=size)
    [observed] = ax.plot(ordered["observed"], rows, "x", color=style.ORANGE, markersize=size + 1)
    if crowded:
        ax.set_ymargin(0.02)
        ax.autoscale(axis="y")
    style.mark_zero(ax)
    who = f"{table.index.name} ({len(table):,}, in order of effect)" if crowded else ""
    style.name_axes([ax], f"{table.attrs['outcome']}: {table.attrs['contrast']}", who)
    labels = ["Observed", "Shrunken", f"{style.percent(table.attrs['prob'])} interval"]
    style.legend([ax], [observed, means, bars], labels)
    return style.figure_of(ax)
