"""What `dependent_test` would say of each simulated study: its Bayes factor, and its interval."""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy import optimize, special

from stanwrap.arrays import Floats
from stanwrap.dependent import jzs
from stanwrap.dependent.default_evidence import FIXED_SCALE, RANDOM_SCALE
from stanwrap.dependent.design import Term
from stanwrap.dependent.inclusion import Terms
from stanwrap.dependent.planning.quadrature import each, variance_nodes
from stanwrap.dependent.planning.strata import Studies
from stanwrap.language.assemble import PRIOR_WIDTH, SD_PRIOR_DF


@dataclass(frozen=True)
class Question:
    """The effect, and how it is tested. No `scale` means the default of each planned design."""

    effect: Term
    models: tuple[Terms, ...]  # those with the effect that have a match without it
    scale: float | None
    alternative: jzs.Alternative

    def paired(self, t: Floats, subjects: Floats) -> Floats:
        scale = self.scale or jzs.DEFAULT_SCALE
        return jzs.log_bayes_factors(t, subjects, scale=scale, alternative=self.alternative)


def log_bayes_factors(studies: Studies, question: Question) -> Floats:
    if studies.layout.is_paired(studies.trials):
        own = studies.strata[0]
        t = own.explained[question.effect] / np.sqrt(own.residual / own.df)
        return question.paired(t, studies.subjects)
    lacking = [tuple(t for t in terms if t != question.effect) for terms in question.models]
    top, bottom = (
        special.logsumexp([_log_evidence(studies, terms, question) for terms in models], axis=0)
        for models in (question.models, lacking)
    )
    return top - bottom


def interval_widths(studies: Studies, effect: Term, prob: float) -> Floats:
    """Of a coefficient of the effect, under the default priors of the estimates.

    In these units each such prior is the same for every term: a multiple of the outcome's sd.
    """
    total = each(studies.total_squares)
    spread = total / each(studies.rows)
    prior = PRIOR_WIDTH**2 * total

    def log_factor(at: int, noise: Floats, added: Floats) -> Floats:
        if at == 0:
            value = _log_half_t(noise / spread) + np.log(noise) / 2
        else:
            value = _log_half_t(added / (spread * studies.layout.conditions * studies.trials))
        for term, root in studies.strata[at].explained.items():
            variance = prior + noise + added
            value -= (
                studies.layout.columns(term) * np.log(variance) + each(root**2) / variance
            ) / 2
        return value

    at = next(at for at, own in enumerate(studies.strata) if effect in own.explained)
    variance, weights = variance_nodes(studies, studies.strata, log_factor).posterior(at)
    # Given the variances the coefficient is normal, and so wide a prior hardly moves its centre.
    sharpness = np.sqrt(1 / variance + 1 / prior[:, 0])

    def excess(half: Floats) -> Floats:
        return np.sum(weights * special.ndtr(half[:, None] * sharpness), axis=1) - (1 + prob) / 2

    def slope(half: Floats) -> Floats:
        heights = np.exp(-((half[:, None] * sharpness) ** 2) / 2) / math.sqrt(2 * math.pi)
        return np.sum(weights * sharpness * heights, axis=1)

    # This start is below the root of a concave function, from where Newton's steps cannot fail.
    start = special.ndtri((1 + prob) / 2) / np.sum(weights * sharpness, axis=1)
    half = start * optimize.newton(
        lambda x: excess(x * start),
        np.ones_like(start),
        lambda x: slope(x * start) * start,
        tol=1e-3,
    )
    return 2 * half * np.sqrt(studies.layout.cells(effect) * 2 ** len(effect) / studies.rows)


def _log_half_t(squared: Floats) -> Floats:
    return -(SD_PRIOR_DF + 1) / 2 * np.log1p(squared / SD_PRIOR_DF)


def _log_evidence(studies: Studies, terms: Terms, question: Question) -> Floats:
    """The g-prior model of `gprior`, up to a constant that all models share."""
    layout, scale = studies.layout, question.scale or FIXED_SCALE
    strata = []
    for own in studies.strata:
        absent = [term for term in own.explained if term not in terms]
        residual = own.residual + sum(own.explained[term] ** 2 for term in absent)
        strata.append(replace(own, residual=residual, df=own.df + sum(map(layout.columns, absent))))

    def log_prior(at: int, noise: Floats, added: Floats) -> Floats:
        if at == 0:
            return np.zeros_like(noise)
        unit = noise * strata[at].weight * RANDOM_SCALE**2
        return np.log(unit) / 2 - np.log(added) - unit / added / 2

    def log_effects(at: int, noise: Floats, added: Floats) -> Floats:
        value = np.zeros_like(added)
        for term, root in strata[at].explained.items():
            if term in terms:
                unit = noise * each(studies.rows) / layout.cells(term) * scale**2
                sign = jzs.sign_of(question.alternative)
                value += _log_effect(each(root), layout.columns(term), noise + added, unit, sign)
        return value

    return variance_nodes(studies, strata, log_prior).times(log_effects).log_integral()


def _log_effect(root: Floats, columns: int, variance: Floats, unit: Floats, sign: int) -> Floats:
    """The density of a term's scores, whose variance is `variance + g * unit`, averaged over g."""
    squares = root**2
    best = np.maximum(squares / columns, variance)
    step = min(0.8, 1.8 / math.sqrt(columns))
    log_g = np.arange(-3.2, math.log(np.max(best / unit) + 1) + 8, step)
    highest = -(columns * np.log(best) + squares / best) / 2
    total = np.zeros_like(best)
    for g, log_weight in zip(np.exp(log_g), jzs.log_variance_prior(log_g, 1.0), strict=True):
        both = variance + g * unit
        term = np.exp(log_weight - highest - (columns * np.log(both) + squares / both) / 2)
        if sign:
            term *= 2 * special.ndtr(sign * root * np.sqrt(g * unit / (both * variance)))
        total += term
    return highest + np.log(step * total + 1e-300)
