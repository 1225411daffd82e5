"""How each effect's Bayes factor and estimate move with the width of the prior on the effects."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import replace
from functools import reduce

import numpy as np
import pandas as pd

from stanwrap.base.errors import ModelError
from stanwrap.dependent import jasp
from stanwrap.dependent.analysis import Analysis
from stanwrap.dependent.design import Design, Term, label
from stanwrap.dependent.hypothesis import EffectPrior, StatedPrior
from stanwrap.dependent.terms import coding
from stanwrap.model.priors import Prior
from stanwrap.numerics.arrays import Floats

WIDTHS = (0.25, 0.5, 1.0, math.sqrt(2), 2.0, 8.0, 32.0)  # JASP's three are 1, sqrt(2) and 2


def sensitivity(
    analysis: Analysis, widths: Sequence[float] = WIDTHS, parameter: str | None = None
) -> pd.DataFrame:
    """A row for each effect and width, where width 1 is the prior in use.

    The estimate is of the effect's largest contrast, on the scale on which effects add up. Where
    the user's priors replaced the default one, a last row, with no width, has the default.
    """
    numbers = pd.to_numeric(np.ravel(widths), errors="coerce").astype(float)
    if not (numbers.size and np.all((numbers >= 1e-3) & (numbers <= 1e3))):
        raise ModelError(
            f"widths are multiples of the prior's, from 0.001 to 1000, not {widths!r}."
        )
    design, evidence, hypothesis = analysis.study.design, analysis.evidence, analysis.hypothesis
    argument, tail = analysis.study.argument(parameter), (1 - analysis.prob) / 2
    is_anova = analysis.is_jasp(parameter) and not jasp.t_test(design)
    rows = []
    for term in (t for t in evidence.terms(argument) if t in design.effects):
        used, likelihood = (
            evidence.prior(term, hypothesis, argument),
            evidence.of_effect(term, argument),
        )
        priors = [(width, _widened(used, width)) for width in numbers.tolist()]
        if isinstance(used, StatedPrior):
            priors.append((math.nan, hypothesis.prior(term)))
        centre = likelihood.posterior(used)
        contrast, weights = _largest_contrast(design, term, centre.weights @ centre.values)
        for width, prior in priors:
            words, scale = _described(prior)
            if not analysis.is_jasp(parameter):
                estimate = likelihood.bayes_factor(prior)
            else:
                scale = width * (hypothesis.scale or jasp.FIXED_SCALE) if is_anova else scale
                words = f"Cauchy({scale:.3g})"
                estimate = analysis.estimates(replace(hypothesis, scale=scale))[term]
            posterior = likelihood.posterior(prior)
            draws, shares = posterior.values @ weights, posterior.weights
            lower, upper = np.quantile(
                draws, [tail, 1 - tail], weights=shares, method="inverted_cdf"
            )
            with np.errstate(over="ignore"):
                bf10 = np.exp(estimate.value)
            rows.append(
                {"effect": label(term), "width": width, "prior": words, "scale": scale}
                | {"bf10": bf10, "log_bf10": estimate.value, "error": estimate.error}
                | {"contrast": contrast, "mean": shares @ draws, "lower": lower, "upper": upper}
                | {"ess": 1 / np.sum(shares**2)}
            )
    return pd.DataFrame(rows).set_index("effect")


def prior_text(prior: Prior) -> str:
    return f"{prior.distribution}({', '.join(f'{float(f"{a:.3g}"):g}' for a in prior.arguments)})"


def _described(prior: EffectPrior) -> tuple[str, float]:
    if isinstance(prior, StatedPrior):
        return prior_text(prior.priors[0]), prior.priors[0].arguments[-1]
    return f"Cauchy({prior.scale:.3g})", prior.scale


def _widened(prior: EffectPrior, width: float) -> EffectPrior:
    if not isinstance(prior, StatedPrior):
        return replace(prior, scale=prior.scale * width)
    for each in prior.priors:
        if each.distribution not in ("dnorm", "dcauchy", "dstudent", "dlaplace"):
            raise ModelError(
                f"{each} has no single width to vary. Run the test again with each prior in mind."
            )
    wider = (
        replace(p, arguments=(*p.arguments[:-1], p.arguments[-1] * width)) for p in prior.priors
    )
    return replace(prior, priors=tuple(wider))


def _largest_contrast(design: Design, term: Term, coefficients: Floats) -> tuple[str, Floats]:
    """A difference of two levels, or of differences, as weights on the term's coefficients."""
    if term == design.level_term:
        return f"{design.outcome} - {design.stated_against:g}", np.ones(1)
    names, rows = [], []
    for factor in design.factors_in(term):
        earlier, later = np.triu_indices(factor.size, 1)
        rows.append(coding(factor)[later] - coding(factor)[earlier])
        names.append([f"{b} - {a}" for a, b in itertools.combinations(factor.levels, 2)])
    weights = reduce(np.kron, rows)
    best = int(np.argmax(np.abs(weights @ coefficients)))
    parts = list(itertools.product(*names))[best]
    return " x ".join(f"({part})" if len(parts) > 1 else part for part in parts), weights[best]
