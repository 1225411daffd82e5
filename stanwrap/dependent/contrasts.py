"""Contrasts of a design's means, each with an estimate, an effect size and a Bayes factor."""

import math
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import sparse

from stanwrap.base.errors import ModelError
from stanwrap.dependent import classical
from stanwrap.dependent.analysis import Analysis
from stanwrap.dependent.effect_sizes import Denominator, effect_sizes
from stanwrap.dependent.estimates import as_weights, fit_for, means_by, tested_level
from stanwrap.dependent.request import Names
from stanwrap.dependent.variation import effect_scale
from stanwrap.evidence.jzs import EffectSizePrior
from stanwrap.numerics.arrays import Floats
from stanwrap.posterior.contrasts import Contrasts, Rope, Weights, contrasts_of, contrasts_table
from stanwrap.posterior.intervals import hpdi
from stanwrap.posterior.means import column_names

MAX_TESTED = 500  # contrasts in one table; past it they get estimates alone


def contrasts(
    analysis: Analysis,
    by: Names = None,
    prob: float | None = None,
    *,
    within: Names = None,
    weights: Weights = None,
    rope: Rope = None,
    standardize: str | None = None,
    parameter: str | None = None,
    sample: bool = False,
    scale: float | None = None,
    null: tuple[float, float] | None = None,
    tested: bool = True,
) -> pd.DataFrame:
    """See `Result.contrasts`. Without `tested`, the estimates alone, which is quick."""
    study, design = analysis.study, analysis.study.design
    prob = analysis.prob if prob is None else prob
    denominator = None if standardize is None else Denominator.named(standardize)
    is_headline = study.argument(parameter) == study.headline
    strata = column_names(study.model, within)
    compared = column_names(study.model, [f.name for f in design.factors] if by is None else by)
    columns = (*strata, *compared)
    fit = fit_for(analysis.fits, columns, sample)
    means = means_by(study, fit, columns, parameter=parameter, sample=sample)
    of_conditions = as_weights(design, means)
    if means.by or design.stated_against is None or not is_headline:
        estimates = contrasts_of(means, strata, weights)
        of_cells = contrasts_of(of_conditions, strata, weights).values if of_conditions else None
    else:
        means = tested_level(study, fit, sample)
        level = means.values - design.stated_against
        name = pd.Index([f"{design.outcome} - {design.stated_against:g}"], name="contrast")
        estimates = Contrasts(name, level, means.scope, sparse.eye_array(1).tocsr(), False, ())
        of_cells = of_conditions.values if of_conditions else None

    if denominator is None:
        table = contrasts_table(fit, estimates, prob, rope)
    elif of_cells is None:
        raise ModelError("standardize is for contrasts between the design's own conditions.")
    else:
        sizes = effect_sizes(analysis, of_cells, denominator, parameter)
        table = contrasts_table(fit, replace(estimates, values=sizes), prob, rope)
        link = effect_scale(study, parameter)
        table["denominator"] = denominator.in_words + (f", on the {link} scale" if link else "")
    if not tested or sample or of_cells is None or of_cells.shape[1] > MAX_TESTED:
        return table
    if denominator is None:
        sizes = effect_sizes(analysis, of_cells, Denominator.DIFFERENCES, parameter)
        lower, upper = np.transpose([hpdi(column, prob) for column in sizes.T])
        table = table.assign(d=sizes.mean(axis=0), d_lower=lower, d_upper=upper)
    hypothesis = analysis.hypothesis
    prior = replace(hypothesis, scale=scale or hypothesis.scale, null=null or hypothesis.null)
    log_bf10 = _log_bayes_factors(
        analysis, of_cells if columns else None, prior.prior(()), parameter
    )
    with np.errstate(over="ignore"):
        table = table.assign(bf10=np.exp(log_bf10), log_bf10=log_bf10)
    if not estimates.is_pairwise:
        return table
    levels = math.prod(
        f.size for f in design.factors if f.name in compared and f.name not in strata
    )
    table["posterior_odds"] = classical.pairwise_prior_odds(levels) * table["bf10"]
    if parameter is None:
        pairs = contrasts_of(replace(means, values=np.eye(len(means.cells))), strata)
        weights = pd.DataFrame(pairs.values.T, pairs.index)
        tests = classical.contrast_tests(study.observed_design, means.by, weights)
        table["p_holm"] = tests["p_holm"]
    return table


def _log_bayes_factors(
    analysis: Analysis, weights: Floats | None, prior: EffectSizePrior, parameter: str | None
) -> Floats:
    """None tests `against`. Weights that do not add up to zero have no Bayes factor."""
    evidence, design = analysis.evidence, analysis.study.design
    argument = analysis.study.argument(parameter)
    if weights is None:
        return np.array([evidence.of_effect(design.level_term, argument).bayes_factor(prior).value])
    return np.array(
        [
            evidence.of_contrast(column[:, None], argument).bayes_factor(prior).value
            if abs(column.sum()) < 1e-9 * np.abs(column).sum()
            else np.nan
            for column in weights.T
        ]
    )
