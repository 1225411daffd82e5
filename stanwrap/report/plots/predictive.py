"""Predictive checks: curves for measurements, and bars for ratings, counts and choices."""

import math
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from scipy import sparse

from stanwrap.arrays import Floats, Ints
from stanwrap.families import FAMILIES
from stanwrap.model.factor import Factor
from stanwrap.posterior.intervals import shortest_intervals
from stanwrap.posterior.predictions import on_own_scale
from stanwrap.report.plots import style
from stanwrap.report.plots.density import bulk, curve
from stanwrap.report.replicas import Replicas
from stanwrap.report.roles import subject_of

_CURVES = 40
_MOST_BARS = 13
_PROB = 0.89


@dataclass(frozen=True, eq=False)
class _Bars:
    names: list[str]
    panels: list[Ints]  # each (1 + draws, rows): the bar that a row counts to, observed first
    x_label: str
    y_label: str = "Share of rows"


def plot_predictive(replicas: Replicas, *, ax: Axes | None = None) -> Figure:
    """The observed outcomes of each condition, against those that the model simulates."""
    model, count = replicas.model, len(replicas.conditions)
    style.check_panels(count)
    found = style.panels(ax, count, 3.2 if count == 1 else 2.2, share="y")
    source = "prior" if replicas.from_prior else "model"
    if FAMILIES[model.family].is_discrete or model.outcome.bounds:
        bars = _bars(replicas)
        for own, places in zip(found, bars.panels, strict=True):
            handles = _draw_bars(own, places, len(bars.names))
        style.name_levels(found, bars.names, margin=0.6)
        style.name_axes(found, bars.x_label, bars.y_label)
        simulated = f"{source.title()}: mean, {style.percent(_PROB)} interval"
    else:
        handles = _draw_curves(found, replicas)
        style.name_axes(found, model.outcome.name, "Density")
        simulated = f"{_CURVES} simulations from the {source}"
    style.name_panels(found, replicas.conditions)
    style.legend(found, handles, ["Observed", simulated])
    return style.figure_of(found[0])


def _draw_curves(found: list[Axes], replicas: Replicas) -> list[Artist]:
    shown = replicas.simulated[:: len(replicas.simulated) // _CURVES]
    shown = np.clip(shown, -1e100, 1e100)  # a wide prior on a log overflows
    ends = np.array([bulk(replicas.observed), *(bulk(row) for row in shown)])
    low, high = np.median(ends[1:], axis=0)
    low, high = min(low, ends[0, 0]), max(high, ends[0, 1])
    margin = (high - low) * 0.7 / len(replicas.observed) ** 0.35  # few rows make wide kernels
    span = (low - margin, high + margin)
    for ax, rows in zip(found, replicas.conditions.values(), strict=True):
        curves = [np.column_stack(curve(row, span)) for row in shown[:, rows]]
        ax.add_collection(LineCollection(curves, colors=style.BLUE, linewidths=0.6, alpha=0.3))
        [observed] = ax.plot(*curve(replicas.observed[rows], span), color=style.INK, linewidth=2)
        ax.set_xlim(span)
        ax.locator_params(axis="x", nbins=8 // style.columns_of(found) + 1)
    found[0].set_ylim(bottom=0)
    return [observed, Line2D([], [], color=style.BLUE, linewidth=0.8)]


def _draw_bars(ax: Axes, places: Ints, count: int) -> list[Artist]:
    shares = np.array([np.bincount(row, minlength=count) for row in places]) / places.shape[1]
    x = np.arange(count)
    bars = ax.bar(x, shares[0], color="#C8C8C8")
    ax.vlines(x, *shortest_intervals(shares[1:], _PROB), style.BLUE)
    [points] = ax.plot(x, shares[1:].mean(axis=0), "o", color=style.BLUE, markersize=3.5)
    return [bars[0], points]


def _bars(replicas: Replicas) -> _Bars:
    model, outcome = replicas.model, replicas.model.outcome
    both = np.vstack([replicas.observed, replicas.simulated])
    if model.family == "bernoulli" and (bars := _subjects_shares(replicas, both)):
        return bars
    if outcome.bounds:
        names, places = _slider(both, *outcome.bounds)
    elif outcome.levels:
        codes = np.arange(len(outcome.levels)) + (1.0 if model.thresholds else 0.0)
        values = on_own_scale(outcome, codes)
        names = [str(level) for level in outcome.levels]
        order = np.argsort(values)
        places = order[np.searchsorted(values, both, sorter=order)]
    else:
        names, places = _counts(both)
    return _Bars(names, [places[:, rows] for rows in replicas.conditions.values()], outcome.name)


def _subjects_shares(replicas: Replicas, both: Floats) -> _Bars | None:
    """Any model matches the overall share of successes. How people differ is the real test."""
    model = replicas.model
    if (subject := subject_of(model)) is None:
        return None
    codes, panels = Factor.of(model.data, subject).codes(model.data), []
    for rows in replicas.conditions.values():
        _, who, counts = np.unique(codes[rows], return_inverse=True, return_counts=True)
        if np.median(counts) < 4:
            return None
        panels.append(both[:, rows] @ sparse.csr_array((1 / counts[who], (range(len(rows)), who))))
    least = min(np.quantile(shares, 0.005) for shares in panels)
    most = max(np.quantile(shares, 0.995) for shares in panels)
    step = next(step for step in (0.01, 0.02, 0.05, 0.1) if most - least <= 11 * step)
    first, last = round(least / step), round(most / step)
    success = model.outcome.levels[1] if model.outcome.levels else 1
    return _Bars(
        [f"{k * step:.3g}" for k in range(first, last + 1)],
        [np.clip(np.floor(own / step + 0.5001), first, last).astype(int) - first for own in panels],
        f"Own share of {model.outcome.name} = {success}",
        f"Share of {subject}",
    )


def _slider(both: Floats, low: float, high: float) -> tuple[list[str], Ints]:
    """Five bars for what lies between, and one for each end."""
    edges = np.linspace(low, high, 6)
    inner = [f"{a:.4g}-{b:.4g}" for a, b in pairwise(edges)]
    return [f"{low:g}", *inner, f"{high:g}"], np.searchsorted(edges, both) + (both >= high)


def _counts(both: Floats) -> tuple[list[str], Ints]:
    """Runs of whole numbers. The outer bars take in the tails."""
    low = int(min(both[0].min(), np.quantile(both[1:], 0.005)))
    high = int(min(max(bulk(both[0])[1], np.quantile(both[1:], 0.99)), 4 * both[0].max() + 4))
    step = math.ceil((high - low + 1) / _MOST_BARS)
    starts = range(low, high + 1, step)
    names = [str(start) if step == 1 else f"{start}-{start + step - 1}" for start in starts]
    if both.max() >= starts[-1] + step:
        names[-1] = f"{starts[-1]}+"
    if both.min() < low:
        names[0] = f"≤{low + step - 1}"
    return names, ((np.clip(both, low, high) - low) // step).astype(int)
