"""A plan as a picture: subjects by trials, or subjects alone if the trials do not vary."""

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from matplotlib.ticker import PercentFormatter

from stanwrap.errors import StanwrapError, suggest
from stanwrap.report.plots import style

_CHANCES = {
    "compelling": "Compelling evidence for a real effect",
    "compelling_null": "Compelling evidence for a true null",
    "narrow": "A narrow enough interval",
    "misleading": "Misleading evidence against a real effect",
    "misleading_null": "Misleading evidence against a true null",
}
_MOST_LABELLED = 12  # cells along a side


def plot_plan(table: pd.DataFrame, chance: str | None = None, *, ax: Axes | None = None) -> Figure:
    if not (isinstance(table, pd.DataFrame) and {"subjects", "trials", "compelling"} <= {*table}):
        raise StanwrapError("plot_plan needs the table that plan returns.")
    if table.empty or table.duplicated(["subjects", "trials"]).any():
        raise StanwrapError("plot_plan needs one row for each design, and at least one design.")
    known = [name for name in _CHANCES if name in table]
    if chance is not None and chance not in known:
        raise StanwrapError(f"The plan has no chance '{chance}'. {suggest(str(chance), known)}")
    ax = style.axes(ax, 4.0)
    if table["trials"].nunique() > 1:
        _grid(ax, table, chance or "compelling")
    else:
        _lines(ax, table.sort_values("subjects"), [chance] if chance else known)
    ax.set_xlabel("Subjects, at most" if "mean_subjects" in table else "Subjects")
    return style.figure_of(ax)


def _grid(ax: Axes, table: pd.DataFrame, chance: str) -> None:
    grid = table.pivot(index="trials", columns="subjects", values=chance)
    colours = matplotlib.colormaps["Blues"]
    image = ax.imshow(grid, colours, vmin=0, vmax=1, origin="lower", aspect="auto")
    ax.figure.colorbar(image, ax=ax, format=PercentFormatter(1), label="Chance")
    for axis, counts in ((ax.xaxis, grid.columns), (ax.yaxis, grid.index)):
        step = -(-len(counts) // _MOST_LABELLED)
        axis.set_ticks(range(0, len(counts), step), [f"{count:,}" for count in counts[::step]])
    if max(grid.shape) <= _MOST_LABELLED:
        for (row, column), value in np.ndenumerate(grid.to_numpy()):
            colour = "white" if value > 0.6 else style.INK
            text = f"{value:.0%}" if np.isfinite(value) else ""
            ax.text(column, row, text, color=colour, ha="center", va="center", fontsize="small")
    ax.set_title(_CHANCES[chance], fontsize="medium")
    ax.set_ylabel("Trials per condition")
    best = table.attrs.get("cheapest")
    if best and best["subjects"] in grid.columns and best["trials"] in grid.index:
        column, row = grid.columns.get_loc(best["subjects"]), grid.index.get_loc(best["trials"])
        box = Rectangle((column - 0.5, row - 0.5), 1, 1, fill=False, color=style.ORANGE, lw=2.5)
        ax.add_patch(box).set(clip_on=False, zorder=3)
        style.legend([ax], [box], ["The cheapest design that meets the goal"])


def _lines(ax: Axes, table: pd.DataFrame, chances: list[str]) -> None:
    handles: list = [
        ax.errorbar(
            table["subjects"],
            table[name],
            2 * table[f"{name}_mcse"],
            color=colour,
            marker=marker,
            markersize=4,
            linestyle=":" if name.startswith("misleading") else "-",
        )
        for name, colour, marker in zip(chances, style.COLOURS, style.MARKERS, strict=False)
    ]
    labels = [_CHANCES[name] for name in chances]
    if best := table.attrs.get("cheapest"):
        handles.append(ax.axvline(best["subjects"], color=style.GREY, linestyle="--", linewidth=1))
        labels.append("The cheapest design that meets the goal")
    ax.set(ylim=(-0.03, 1.03), ylabel="Chance, ± 2 Monte Carlo errors")
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    ax.locator_params(axis="x", integer=True)
    style.legend([ax], handles, labels)
