"""Plots of what is not a fit: any draws, and a table of models."""

from typing import TYPE_CHECKING, Any

import pandas as pd

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


def plot_density(
    values: Any,
    prob: float = 0.89,
    *,
    label: str | None = None,
    reference: float | None = None,
    ax: "Axes | None" = None,
) -> "Figure":
    """Draws, or several as {name: draws}, with the HPDI shaded. `reference` marks a value."""
    from stanwrap.report.plots import density, style

    return style.shown(density.plot_density(values, prob, label=label, reference=reference, ax=ax))


def plot_comparison(table: pd.DataFrame, *, ax: "Axes | None" = None) -> "Figure":
    """A table from `compare`: each model's distance from the best, and its standard error."""
    from stanwrap.report.plots import estimates, style

    return style.shown(estimates.plot_comparison(table, ax=ax))
