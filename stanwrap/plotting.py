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


def plot_plan(
    table: pd.DataFrame, chance: str | None = None, *, ax: "Axes | None" = None
) -> "Figure":
    """A table from `plan`: a `chance`, by default "compelling", by subjects and trials."""
    from stanwrap.report.plots import plan, style

    return style.shown(plan.plot_plan(table, chance, ax=ax))


def plot_individuals(table: pd.DataFrame, *, ax: "Axes | None" = None) -> "Figure":
    """A table from `Result.individuals`: each subject's observed and shrunken effect."""
    from stanwrap.report.plots import individuals, style

    return style.shown(individuals.plot_individuals(table, ax=ax))
