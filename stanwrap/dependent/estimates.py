"""A design's condition means and contrasts, raw or standardised."""

import math
from dataclasses import replace
from functools import reduce

import numpy as np
import pandas as pd

from stanwrap.arrays import Floats
from stanwrap.dependent.design import Grouping, Term, cell_count, label
from stanwrap.dependent.study import Names, Study
from stanwrap.dependent.terms import coding
from stanwrap.errors import ModelError, suggest
from stanwrap.inference.posterior import Posterior
from stanwrap.model.expression import Column, Number
from stanwrap.model.model import Model
from stanwrap.posterior.contrasts import Rope, Weights, contrasts_of, contrasts_table
from stanwrap.posterior.means import Means, column_names, condition_means

DENOMINATORS = {
    "total": "the sd of one observation, between and within subjects (Cohen's d)",
    "residual": "the sd of the noise within a subject",
    "differences": "the sd across subjects of their own observed contrast (d_z)",
}
_LATENT_SDS = {"logit": math.pi / math.sqrt(3), "probit": 1.0}


def means_by(study: Study, posterior: Posterior, by: Names, *, link_scale: bool = False) -> Means:
    """Without `by`, every cell of the design. A binomial's means are shares of its trials."""
    by = [factor.name for factor in study.design.factors] if by is None else by
    at = {study.trials.name: 1} if isinstance(study.trials, Column) else None
    means = condition_means(posterior, by, at=at, link_scale=link_scale)
    if isinstance(study.trials, Number) and not link_scale:
        return replace(means, values=means.values / study.trials.value)
    return means


def draws_by_condition(study: Study, posterior: Posterior, by: Names) -> dict[str, Floats]:
    """Without `by`: each cell, and each level of each factor, by any name that is its alone."""
    if by is not None:
        return means_by(study, posterior, by).by_label()
    draws: dict[str, Floats] = {}
    shared = set()
    names = [factor.name for factor in study.design.factors]
    for own in [names, *(names if len(names) > 1 else ())]:
        found = means_by(study, posterior, own).by_label()
        shared |= found.keys() & draws.keys()
        draws |= found
    return {name: values for name, values in draws.items() if name not in shared}


def contrasts(
    study: Study,
    posterior: Posterior,
    by: Names = None,
    prob: float = 0.89,
    *,
    within: Names = None,
    weights: Weights = None,
    rope: Rope = None,
    standardize: str | None = None,
) -> pd.DataFrame:
    if standardize is not None and standardize not in tuple(DENOMINATORS):
        raise ModelError(
            f"standardize names the denominator. {suggest(str(standardize), DENOMINATORS)}"
        )
    strata = column_names(study.model, within)
    compared = column_names(
        study.model, [f.name for f in study.design.factors] if by is None else by
    )
    means = means_by(study, posterior, (*strata, *compared), link_scale=standardize is not None)
    found = contrasts_of(means, strata, weights)
    if standardize is None:
        return contrasts_table(posterior, found, prob, rope)
    variance = residual_sd(study, posterior)[:, None] ** 2
    if standardize == "total":
        variance = noise_sd(posterior)[:, None] ** 2
        for units in study.design.groupings:
            for term in units.fitted_terms:
                variance = variance + slope_variance(posterior, units, term) * _reach(study, term)
    if standardize == "differences":
        of_cells = contrasts_of(replace(means, values=np.eye(len(means.cells))), strata, weights)
        variance = _variance_of_scores(study, posterior, means.by, of_cells.values)
    table = contrasts_table(
        posterior, replace(found, values=found.values / variance**0.5), prob, rope
    )
    scale = f", on the {link} scale" if (link := effect_scale(study.model)) else ""
    return table.assign(denominator=DENOMINATORS[standardize] + scale)


def effect_scale(model: Model) -> str:
    """The scale on which effects add up and priors are stated; empty for the outcome's own."""
    link = model.thresholds.link if model.thresholds else next(iter(model.predictors.values())).link
    return "log" if model.family.endswith("lognormal") else "" if link == "identity" else link


def noise_sd(posterior: Posterior) -> Floats:
    """Draws of the noise's spread, on the scale on which effects add up."""
    model = posterior.model
    if "sigma" in model.priors:
        parts = ["sigma", "tau"] if model.family == "exgaussian" else ["sigma"]
        return np.linalg.norm(posterior.values[:, model.columns(parts)], axis=1)
    if (link := effect_scale(model)) not in _LATENT_SDS or model.outcome.bounds:
        raise ModelError(f"The {model.family} family has no single sd to standardise by.")
    return np.full(len(posterior.values), _LATENT_SDS[link])


def residual_sd(study: Study, posterior: Posterior) -> Floats:
    """The noise as differences between conditions see it, with any slope that is part of it."""
    subject = study.design.subject
    slopes = sum(slope_variance(posterior, subject, term)[:, 0] for term in subject.noise_terms)
    return np.sqrt(noise_sd(posterior) ** 2 + slopes / 2)


def slope_variance(posterior: Posterior, units: Grouping, term: Term) -> Floats:
    name = f"sd({label(term) or 'Intercept'}|{units.name})"
    quoted = f"sd(`{label(term)}`|{units.name})"
    return (
        posterior.values[:, posterior.model.slices.get(quoted) or posterior.model.slices[name]] ** 2
    )


def _reach(study: Study, term: Term) -> float:
    """What a variance of 1 in a term's slopes adds to a row's. Covariates are at their means."""
    if term and term[0] in study.design.covariates:
        return 0.0
    return math.prod(float(np.sum(coding(f)[0] ** 2)) for f in study.design.factors_in(term))


def _variance_of_scores(
    study: Study, posterior: Posterior, by: tuple[str, ...], weights: Floats
) -> Floats:
    """Of each contrast of one subject's cell means. `weights` is (cells of `by`, contrasts)."""
    design = study.design
    within = {factor.name: factor for factor in design.within}
    if not set(by) <= set(within) or "sigma" not in study.model.priors:
        raise ModelError(
            'standardize="differences" is for within-subject contrasts of a continuous outcome. '
            'Use "total".'
        )
    averaged = cell_count([factor for name, factor in within.items() if name not in by])
    counts = design.counts()
    noise = residual_sd(study, posterior)[:, None] ** 2 * np.mean(1 / counts[counts > 0]) / averaged
    variance = noise * np.sum(weights**2, axis=0)
    for term in design.subject.terms:
        if set(term) <= set(by):
            parts = [coding(within[n]) if n in term else np.ones((within[n].size, 1)) for n in by]
            loadings = weights.T @ reduce(np.kron, parts)
            variance += slope_variance(posterior, design.subject, term) * np.sum(
                loadings**2, axis=1
            )
    return variance
