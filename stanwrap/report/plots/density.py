"""Draws as a curve, with the highest posterior density interval shaded."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from scipy.ndimage import gaussian_filter1d

from stanwrap.arrays import Floats
from stanwrap.errors import StanwrapError
from stanwrap.posterior.intervals import hpdi
from stanwrap.report.plots import style
from stanwrap.report.plots.estimates import plot_intervals
from stanwrap.report.rounding import rounder

_BINS = 400
_LINES = ("-", "--", "-.", ":")


def plot_density(
    values: Any,
    prob: float = 0.89,
    *,
    label: str | None = None,
    reference: float | None = None,
    ax: Axes | None = None,
) -> Figure:
    """One quantity's draws, or several as {name: draws}. `reference` marks a value, such as 0.

    More curves than there are colours could not be told apart, and become rows of intervals.
    """
    several = isinstance(values, Mapping | pd.DataFrame)
    named = dict(values.items()) if several else {"": values}
    if not named:
        raise StanwrapError("There are no draws to plot.")
    ends = {name: hpdi(own, prob) for name, own in named.items()}
    draws = {name: np.ravel(np.asarray(own, dtype=float)) for name, own in named.items()}
    if label is None:
        label = "" if several else getattr(values, "name", None) or ""
    if len(draws) > len(style.COLOURS):
        rows = [(draws[name].mean(), *ends[name]) for name in draws]
        table = pd.DataFrame(rows, list(draws), ["mean", "lower", "upper"])
        return plot_intervals(table, prob, label=label, reference=reference, ax=ax)

    headroom = 1 if ax is None else 1 + 0.12 * len(draws)  # for the legend, in a user's axes
    ax = style.axes(ax, 3.0)
    lines, texts = [], []
    for k, (name, own) in enumerate(draws.items()):
        (lower, upper), number = ends[name], rounder(own.std())
        lines.append(_draw(ax, own, (lower, upper), k))
        summary = f"{number(own.mean())}, {style.percent(prob)} HPDI"
        prefix = f"{name}: " if several else "mean "
        texts.append(f"{prefix}{summary} {number(lower)} to {number(upper)}")
    if reference is not None:
        style.mark_zero(ax, reference)
    ax.set_ylim(0, max(ax.get_ylim()[1], headroom * ax.dataLim.y1 * 1.05))
    style.name_axes([ax], label, "Density")
    style.legend([ax], lines, texts)
    return style.figure_of(ax)


def plot_density_panels(
    draws: Mapping[str, Floats], prob: float = 0.89, *, ax: Axes | None = None
) -> Figure:
    """For quantities on different scales. Too many for panels become rows of intervals."""
    if len(draws) > style.MOST_PANELS:
        return plot_density(draws, prob, ax=ax)
    ends = [hpdi(own, prob) for own in draws.values()]
    found = style.panels(ax, len(draws), 3.0 if len(draws) == 1 else 1.6)
    for own, values, interval in zip(found, draws.values(), ends, strict=True):
        _draw(own, values, interval, 0)
        style.without_heights(own, found)
    style.name_panels(found, draws)
    shade = Patch(color=style.BLUE, alpha=0.25, linewidth=0)
    style.legend(found, [shade], [f"{style.percent(prob)} HPDI of the posterior density"])
    return style.figure_of(found[0])


def _draw(ax: Axes, draws: Floats, interval: tuple[float, float], kind: int) -> Line2D:
    x, height = curve(draws)
    inside, colour = np.linspace(*interval, _BINS), style.COLOURS[kind]
    ax.fill_between(inside, np.interp(inside, x, height), color=colour, alpha=0.25, linewidth=0)
    return ax.plot(x, height, color=colour, linestyle=_LINES[kind % len(_LINES)])[0]


def bulk(values: Floats, tail: float = 0.02) -> tuple[float, float]:
    """The range of the values, without the far ends of long tails."""
    low, high = np.quantile(values, [tail, 1 - tail])
    reach = (high - low) / 2 or np.inf
    low, high = max(values.min(), low - reach), min(values.max(), high + reach)
    return (low, high) if low < high else (low - 0.5, high + 0.5)


def curve(values: Floats, span: tuple[float, float] | None = None) -> tuple[Floats, Floats]:
    """A kernel density by Silverman's rule, over `span` or else over the bulk of the values.

    At the values' own ends it is reflected, so that it does not sag at a bound such as an sd's 0.
    """
    counts, edges = np.histogram(values, _BINS, span or bulk(values))
    step = edges[1] - edges[0]
    spread = min(values.std(), np.ptp(np.quantile(values, [0.25, 0.75])) / 1.34)
    width = np.clip(1.06 * spread * len(values) ** -0.2 / step, 1, _BINS)
    height = gaussian_filter1d(counts / len(values), width, mode="constant" if span else "reflect")
    return edges[:-1] + step / 2, height / step
