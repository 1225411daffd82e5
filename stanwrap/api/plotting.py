"""Plots of what is not a fit or a result: any draws, and the tables that other functions return."""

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
    """Plot draws as a density, with the highest posterior density interval shaded.

    Parameters
    ----------
    values : array, mapping or DataFrame
        One quantity's draws, or several as {name: draws}.
    prob : float, default 0.89
        The share of the draws in the interval.
    label : str, optional
        For the x axis.
    reference : float, optional
        A value to mark, such as 0.
    ax : Axes, optional
        Draw there, and not in a new figure.

    Returns
    -------
    Figure

    Examples
    --------
    >>> figure = sw.plot_density({"a": [1, 2, 2, 3], "b": [2, 3, 3, 4]}, label="Score")
    >>> figure.axes[0].get_xlabel()
    'Score'
    """
    from stanwrap.report.plots import density, style

    return style.shown(density.plot_density(values, prob, label=label, reference=reference, ax=ax))


def plot_comparison(table: pd.DataFrame, *, ax: "Axes | None" = None) -> "Figure":
    """Plot each model's distance from the best, with one and two standard errors.

    Parameters
    ----------
    table : DataFrame
        From `compare`.
    ax : Axes, optional
        Draw there, and not in a new figure.

    Returns
    -------
    Figure
    """
    from stanwrap.report.plots import estimates, style

    return style.shown(estimates.plot_comparison(table, ax=ax))


def plot_plan(
    table: pd.DataFrame, chance: str | None = None, *, ax: "Axes | None" = None
) -> "Figure":
    """Plot a plan's chances against the numbers of subjects and of trials.

    Parameters
    ----------
    table : DataFrame
        From `plan`.
    chance : str, optional
        One of its columns. By default "compelling", or all where only subjects vary.
    ax : Axes, optional
        Draw there, and not in a new figure.

    Returns
    -------
    Figure
    """
    from stanwrap.report.plots import follow_ups, style

    return style.shown(follow_ups.plot_plan(table, chance, ax=ax))


def plot_individuals(table: pd.DataFrame, *, ax: "Axes | None" = None) -> "Figure":
    """Plot each subject's observed effect beside its shrunken estimate.

    Parameters
    ----------
    table : DataFrame
        From `Result.individuals`.
    ax : Axes, optional
        Draw there, and not in a new figure.

    Returns
    -------
    Figure
    """
    from stanwrap.report.plots import follow_ups, style

    return style.shown(follow_ups.plot_individuals(table, ax=ax))


def plot_multiverse(table: pd.DataFrame, *, ax: "Axes | None" = None) -> "Figure":
    """Plot the specification curve: every path's estimate, above the choices that it made.

    Parameters
    ----------
    table : DataFrame
        From `Result.multiverse`.
    ax : Axes, optional
        Draw there, and not in a new figure.

    Returns
    -------
    Figure
    """
    from stanwrap.report.plots import follow_ups, style

    return style.shown(follow_ups.plot_multiverse(table, ax=ax))


def plot_sequential(table: pd.DataFrame, *, ax: "Axes | None" = None) -> "Figure":
    """Plot the Bayes factor as subjects came in.

    Parameters
    ----------
    table : DataFrame
        From `Result.sequential`.
    ax : Axes, optional
        Draw there, and not in a new figure.

    Returns
    -------
    Figure
    """
    from stanwrap.report.plots import follow_ups, style

    return style.shown(follow_ups.plot_sequential(table, ax=ax))
