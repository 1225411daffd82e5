"""How each effect's Bayes factor and estimate move with the width of the prior on the effects."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np
import pandas as pd
from scipy import special

from stanwrap.arrays import Floats
from stanwrap.dependent.analysis import Analysis
from stanwrap.dependent.default_evidence import default_evidence, default_scale
from stanwrap.dependent.design import Term, label
from stanwrap.dependent.estimates import residual_sd
from stanwrap.dependent.inclusion import Evidence, inclusion_table
from stanwrap.dependent.terms import coding, coefficient_names
from stanwrap.errors import ModelError
from stanwrap.inference.posterior import Posterior
from stanwrap.model.priors import Prior

WIDTHS = (0.25, 0.5, 1.0, math.sqrt(2), 2.0, 8.0, 32.0)  # JASP's three are 1, sqrt(2) and 2


@dataclass(frozen=True, eq=False)
class _Setting:
    width: float
    priors: dict[Term, tuple[str, float]]  # in words, and its scale
    evidence: Evidence
    posterior: Posterior
    log_weights: Floats


def sensitivity(analysis: Analysis, widths: Sequence[float] = WIDTHS) -> pd.DataFrame:
    """A row for each effect and width, where width 1 is the prior in use.

    The estimate is of the effect's largest contrast, on the scale on which effects add up. Where
    the user's priors replaced the default one, a last row, with no width, has the default.
    """
    numbers = pd.to_numeric(np.ravel(widths), errors="coerce").astype(float)
    if not (numbers.size and np.all((numbers >= 1e-3) & (numbers <= 1e3))):
        raise ModelError(
            f"widths are multiples of the prior's, from 0.001 to 1000, not {widths!r}."
        )
    study = analysis.study
    setting = _default_prior if study.uses_g_priors else _refitted_prior
    settings = [setting(analysis, width) for width in numbers.tolist()]
    if study.has_normal_noise and study.own_priors:
        settings.append(replace(_default_prior(analysis, 1.0), width=math.nan))
    tables = [inclusion_table(study.design, own.evidence) for own in settings]
    rows = []
    for term in study.design.effects:
        contrast, weights = _largest_contrast(analysis, term)
        for own, table in zip(settings, tables, strict=True):
            draws = _coefficients(analysis, own.posterior, term) @ weights
            shares = special.softmax(own.log_weights)
            lower, upper = np.quantile(draws, [0.055, 0.945], weights=shares, method="inverted_cdf")
            rows.append(
                {"effect": label(term), "width": own.width}
                | dict(zip(("prior", "scale"), own.priors[term], strict=True))
                | table.loc[label(term)].to_dict()
                | {"contrast": contrast, "mean": shares @ draws, "lower": lower, "upper": upper}
                | {"ess": 1 / np.sum(shares**2)}
            )
    return pd.DataFrame(rows).set_index("effect")


def _default_prior(analysis: Analysis, width: float) -> _Setting:
    """The main fit's draws, weighted to the two-sided Cauchy prior on effects in units of sigma."""
    study, posterior = analysis.study, analysis.posterior
    design, model = study.design, study.model
    scale = width * (analysis.hypothesis.scale or default_scale(design))
    hypothesis = analysis.hypothesis if width == 1 else replace(analysis.hypothesis, scale=scale)
    if study.uses_g_priors:
        evidence = analysis.evidence(hypothesis)
    else:
        evidence = default_evidence(design, hypothesis, posterior.seed)
        posterior = analysis.refits.fit(design.terms, study.default_priors)
    sigma = residual_sd(study, posterior)
    log_weights = np.zeros(len(sigma))
    for term in design.effects:
        draws = _coefficients(analysis, posterior, term)
        spread, count = scale * sigma * math.sqrt(2) ** len(term), draws.shape[1]
        log_weights -= count * np.log(spread)
        log_weights -= (count + 1) / 2 * np.log1p(np.sum(draws**2, axis=1) / spread**2)
        for name, own in zip(coefficient_names(model, design, term), draws.T, strict=True):
            log_weights -= posterior.model.priors[name].log_density(own)
    priors = dict.fromkeys(design.effects, (f"Cauchy({scale:.3g})", scale))
    return _Setting(width, priors, evidence, posterior, log_weights)


def _refitted_prior(analysis: Analysis, width: float) -> _Setting:
    model, design, refits = analysis.study.model, analysis.study.design, analysis.refits
    priors = refits.test_priors(analysis.hypothesis)
    names = {term: coefficient_names(model, design, term) for term in design.effects}
    wanted = priors | {n: _widened(priors[n], width) for own in names.values() for n in own}
    firsts = {term: wanted[own[0]] for term, own in names.items()}
    return _Setting(
        width,
        {term: (prior_text(prior), prior.arguments[-1]) for term, prior in firsts.items()},
        refits.evidence(analysis.hypothesis, wanted),
        *refits.reweighted(design.terms, priors, wanted),
    )


def prior_text(prior: Prior) -> str:
    return f"{prior.distribution}({', '.join(f'{float(f"{a:.3g}"):g}' for a in prior.arguments)})"


def _widened(prior: Prior, width: float) -> Prior:
    if prior.distribution not in ("dnorm", "dcauchy", "dstudent", "dlaplace"):
        raise ModelError(
            f"{prior} has no single width to vary. Run the test again with each prior in mind."
        )
    return replace(prior, arguments=(*prior.arguments[:-1], prior.arguments[-1] * width))


def _coefficients(analysis: Analysis, posterior: Posterior, term: Term) -> Floats:
    names = coefficient_names(posterior.model, analysis.study.design, term)
    return posterior.values[:, posterior.model.columns(names)]


def _largest_contrast(analysis: Analysis, term: Term) -> tuple[str, Floats]:
    """A difference of two levels, or of differences, as weights on the term's coefficients."""
    names, rows = [], []
    for factor in analysis.study.design.factors_in(term):
        earlier, later = np.triu_indices(factor.size, 1)
        rows.append(coding(factor)[later] - coding(factor)[earlier])
        names.append([f"{b} - {a}" for a, b in itertools.combinations(factor.levels, 2)])
    weights = reduce(np.kron, rows)
    means = _coefficients(analysis, analysis.posterior, term).mean(axis=0)
    best = int(np.argmax(np.abs(weights @ means)))
    parts = list(itertools.product(*names))[best]
    return " x ".join(f"({part})" if len(parts) > 1 else part for part in parts), weights[best]
