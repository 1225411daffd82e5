"""The raw data, with a line for each subject."""

from collections.abc import Sequence

import numpy as np
import numpy.typing as npt
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from stanwrap.errors import DataError
from stanwrap.model.factor import Factor
from stanwrap.report.plots import style
from stanwrap.report.roles import condition_names

_MOST_POINTS = 20_000
_MOST_LEVELS = 30  # a number with more is a measurement, which few subjects share


def plot_data(
    frame: pd.DataFrame,
    y: npt.ArrayLike,
    *,
    outcome: str,
    by: Sequence[str],
    subject: str | None = None,
    ax: Axes | None = None,
) -> Figure:
    """`y` against the first `by` column, with a panel for each level of the others.

    A subject's line joins their own means. Without a subject, each row is a point.
    """
    along, across = Factor.of(frame, by[0]), Factor.of(frame, *by[1:]) if by[1:] else None
    titles = condition_names(by[1:], across.combinations) if across else [""]
    style.check_panels(len(titles))
    rows = pd.DataFrame(
        {
            "panel": across.codes(frame) if across else 0,
            "unit": Factor.of(frame, subject).codes(frame) if subject else np.arange(len(frame)),
            "x": along.codes(frame),
        }
    )
    rows = rows.assign(y=np.asarray(y, dtype=float))[(rows >= 0).all(axis=1)]
    if rows.empty:
        raise DataError(f"No row has a value in each of {', '.join(by)}: there is nothing to plot.")
    is_scale = style.is_scale(along.levels)
    if is_scale:
        rows["x"] = np.array(along.levels, dtype=float)[rows["x"]]
    is_measured = is_scale and along.size > _MOST_LEVELS
    points = rows.groupby(["panel", "unit", "x"], as_index=False)["y"].mean()

    found = style.panels(ax, len(titles), 3.8 if len(titles) == 1 else 2.6, share="y")
    for panel, own in points.groupby("panel"):
        _draw(found[panel], own, is_measured, spread=not (subject or is_scale))
    if is_scale:
        style.mark_scale(found, along.levels)
    else:
        style.name_levels(found, along.levels)
    style.name_panels(found, titles)
    style.name_axes(found, by[0], outcome)
    each = f"Each {subject}" if subject else "Each row"
    averaged = " (mean of rows)" * (len(points) < len(rows))
    has_lines = bool(subject) and not is_measured
    keys = {each + averaged: Line2D([], [], c=style.BLUE, lw=0.8 * has_lines, marker=".")}
    if not is_measured:
        keys["Mean of all"] = Line2D([], [], c=style.INK, lw=2.2, marker="o")
    style.legend(found, list(keys.values()), keys)
    return style.figure_of(found[0])


def _draw(ax: Axes, points: pd.DataFrame, is_measured: bool, spread: bool) -> None:
    units, xy = points["unit"].to_numpy(), points[["x", "y"]].to_numpy(float, copy=True)
    lines = np.split(xy, np.flatnonzero(np.diff(units)) + 1)
    alpha = float(np.clip(2.2 / len(lines) ** 0.5, 0.06, 0.6))
    joined = [line for line in lines if len(line) > 1 and not is_measured]
    ax.add_collection(LineCollection(joined, colors=style.BLUE, linewidths=0.8, alpha=alpha))
    if spread:
        xy[:, 0] += np.random.default_rng(0).uniform(-0.12, 0.12, len(xy))
    size = 3 if len(xy) > _MOST_POINTS else 6
    ax.plot(*xy.T, ".", color=style.BLUE, alpha=alpha, markeredgewidth=0, markersize=size)
    if not is_measured:
        means = points.groupby("x")["y"].mean()
        ax.plot(means.index, means, "o-", color=style.INK, linewidth=2.2, markersize=5)
