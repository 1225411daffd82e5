"""The plots of a fit or a design that choose their own columns."""

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from stanwrap.arrays import Floats
from stanwrap.dependent.analysis import Analysis
from stanwrap.dependent.estimates import means_by
from stanwrap.errors import StanwrapError
from stanwrap.families import FAMILIES
from stanwrap.inference.posterior import Posterior
from stanwrap.model.expression import evaluate
from stanwrap.model.model import Model
from stanwrap.posterior.contrasts import contrasts_of
from stanwrap.posterior.means import Names, column_names
from stanwrap.posterior.predictions import on_own_scale
from stanwrap.posterior.quantities import draws_by_label
from stanwrap.report import roles
from stanwrap.report.plots.data import plot_data
from stanwrap.report.plots.density import plot_density, plot_density_panels


def plot_model_data(
    model: Model, by: Names = None, subject: str | None = None, *, ax: Axes | None = None
) -> Figure:
    """A binomial's successes are shown as shares of their trials."""
    names = roles.conditions_of(model, by) or roles.predictors_of(model)[:1]
    if not names:
        raise StanwrapError("The model has no predictor to plot the data by. Name a column as by.")
    y, outcome = on_own_scale(model.outcome, model.y), roles.outcome_label(model)
    for argument in FAMILIES[model.family].arguments:
        if argument.is_data:
            y = y / evaluate(model.predictors[argument.name].expression, model.data)
            outcome = f"{outcome} per trial"
    subject = column_names(model, subject)[0] if subject else roles.subject_of(model)
    return plot_data(model.data, y, outcome=outcome, by=names, subject=subject, ax=ax)


def plot_posterior(
    posterior: Posterior, names: Names = None, prob: float = 0.89, *, ax: Axes | None = None
) -> Figure:
    """Curves on one axis for those named. Without names, a panel for each shared parameter."""
    draws = draws_by_label(posterior)
    if names is None:
        shared = [label for own in roles.population(posterior) for label in own.labels]
        return plot_density_panels({label: draws[label] for label in shared}, prob, ax=ax)
    labels = roles.labels_named(names, list(draws), "quantity")
    if len(labels) == 1:
        return plot_density(draws[labels[0]], prob, label=labels[0], ax=ax)
    return plot_density({label: draws[label] for label in labels}, prob, ax=ax)


def plot_differences(
    analysis: Analysis, by: Names = None, prob: float = 0.89, *, ax: Axes | None = None
) -> Figure:
    study = analysis.study
    draws: dict[str, Floats] = {}
    compared = [factor.name for factor in study.design.factors] if by is None else [by]
    for own in compared:
        found = contrasts_of(means_by(study, analysis.posterior, own))
        prefix = f"{own}: " * (len(compared) > 1)
        draws |= dict(zip(prefix + found.index, found.values.T, strict=True))
    label = f"Difference in {roles.measure_of(study)}"
    return plot_density(draws, prob, label=label, reference=0.0, ax=ax)
