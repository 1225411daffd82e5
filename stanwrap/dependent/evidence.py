"""The default evidence: each effect or contrast against its own error term.

The test's model is the fitted one, but for the prior on what is tested: a Cauchy in units of that
effect's error for one subject. Trials that are averaged first have the same error term, and so give
the same Bayes factor. This module finds an effect's likelihood, by the most exact way that serves:

    subjects' contrast scores   one group with complete cells; the JZS t-test, with no fit
    the GLS estimate            any other design with normal errors (error_term.py)
    the density ratio           other families, on the link's scale (density_ratio.py)
    the draws' moments          a mean that several parameters make up, such as mu + tau
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, partial

import numpy as np

from stanwrap.base.errors import ModelError
from stanwrap.dependent.density_ratio import DensityRatio
from stanwrap.dependent.design import Design, Term, cell_count, label
from stanwrap.dependent.error_term import StudentLikelihood
from stanwrap.dependent.estimates import means_by
from stanwrap.dependent.fits import Fits
from stanwrap.dependent.hypothesis import EffectPrior, Hypothesis, StatedPrior
from stanwrap.dependent.jasp import COVARIATE_SCALE
from stanwrap.dependent.study import Study
from stanwrap.dependent.terms import cell_coding, coefficient_names
from stanwrap.engines.choose import engine_for
from stanwrap.engines.integrated.engine import IntegratedEngine
from stanwrap.engines.multivariate.engine import MultivariateEngine
from stanwrap.evidence import jzs
from stanwrap.model.covariance import THIN
from stanwrap.numerics.arrays import Floats, Ints

type Likelihood = StudentLikelihood | DensityRatio

_MAX_COVARIANCE_ENTRIES = 20_000_000  # over all draws; with many coefficients, fewer draws serve
_MIN_DRAWS = 400


@dataclass(frozen=True, eq=False)
class Evidence:
    """An `argument` is a parameter of the family, or None for the mean outcome."""

    fits: Fits
    _effects: dict[tuple[Term, str | None], Likelihood] = field(default_factory=dict)

    @property
    def study(self) -> Study:
        return self.fits.study

    def terms(self, argument: str | None) -> tuple[Term, ...]:
        """Those that can be tested: effects, then covariates."""
        design = self.study.design
        is_headline = argument == self.study.headline
        effects = (term for term in design.effects if is_headline or term != design.level_term)
        return (*effects, *(design.covariate_terms if argument else ()))

    def prior(self, term: Term, hypothesis: Hypothesis, argument: str | None) -> EffectPrior:
        study, design = self.study, self.study.design
        names = coefficient_names(study.model, design, term, argument) if argument else []
        covariate = design.covariates[term[0]] if term in design.covariate_terms else None
        if set(names) & set(study.stated_priors):
            is_scaled = hypothesis.scale is not None and len(design.effects) == 1
            if not covariate and (is_scaled or not hypothesis.prior(term).is_cauchy_against_zero):
                raise ModelError(
                    "scale, null, location and df shape the default prior, and priors has replaced "
                    f"it for {label(term)}. Use rope in contrasts, or leave out your prior."
                )
            return StatedPrior(tuple(study.model.priors[n] for n in names), hypothesis.side(term))
        if covariate:
            is_slope_between = not (covariate.is_within or covariate.factor)
            return jzs.EffectSizePrior(COVARIATE_SCALE if is_slope_between else jzs.DEFAULT_SCALE)
        prior = hypothesis.prior(term)
        if cell_coding(design, term).shape[1] > 1 and not prior.is_cauchy_against_zero:
            raise ModelError(
                f"null, location and df are for one difference, and {label(term)} has several. "
                "Give null to contrasts, which tests each of them."
            )
        return prior

    def of_effect(self, term: Term, argument: str | None) -> Likelihood:
        """In the units of the term's coefficients."""
        if (term, argument) not in self._effects:
            self._effects[term, argument] = self._of_effect(term, argument)
        return self._effects[term, argument]

    def of_contrast(self, weights: Floats, argument: str | None) -> Likelihood:
        """`weights` is (conditions, df), groups first, and each column adds up to zero."""
        design = self.study.design
        n = effective_subjects(design, weights)
        if argument is None:
            return self.of_means(weights, argument)
        terms = [term for term in design.effects if term != design.level_term]
        names = [n for t in terms for n in coefficient_names(self.study.model, design, t, argument)]
        loadings = weights.T @ np.hstack([cell_coding(design, term) for term in terms])
        used = np.abs(loadings).max(axis=0) > 1e-9 * np.abs(loadings).max()
        chosen = tuple(name for name, is_used in zip(names, used, strict=True) if is_used)
        modelled = partial(self._of_coefficients, chosen, loadings[:, used], n, with_error=False)
        return self._most_exact(weights, modelled)

    def of_means(self, weights: Floats, argument: str | None) -> StudentLikelihood:
        """From the draws of the conditions' means, in the units of the outcome or the parameter."""
        study, design = self.study, self.study.design
        by = [factor.name for factor in design.between + design.within]
        parameter = None if argument == study.headline else argument
        means = means_by(study, self.fits.wide, by, parameter=parameter).values
        draws = (means - (design.stated_against or 0)) @ weights
        return StudentLikelihood.of_posterior(
            draws, design.error_df, effective_subjects(design, weights)
        )

    def scored_subjects(self, term: Term) -> int | None:
        """How many subjects an effect's exact test rests on; None where the model's is used."""
        likelihood = self.of_effect(term, self.study.headline)
        is_exact = isinstance(likelihood, StudentLikelihood) and likelihood.is_exact
        return int(likelihood.n) if is_exact else None

    def _of_effect(self, term: Term, argument: str | None) -> Likelihood:
        design = self.study.design
        if term in design.covariate_terms:
            covariate, n = design.covariates[term[0]], float(design.subject.size)
            n /= 2 * covariate.factor.size if covariate.factor and not covariate.is_within else 1
            return self._of_term(term, argument, n)
        coding = cell_coding(design, term)
        weights = coding / np.sum(coding**2, axis=0)
        if argument is None:
            return self.of_means(weights, argument)
        modelled = partial(self._of_term, term, argument, _subjects_for_term(design, term))
        return self._most_exact(weights, modelled)

    def _of_term(self, term: Term, argument: str | None, n: float) -> Likelihood:
        names = coefficient_names(self.study.model, self.study.design, term, argument)
        df = len(names)
        return self._of_coefficients(tuple(names), np.eye(df), n / df, with_error=True)

    def _most_exact(self, weights: Floats, modelled: Callable[[], Likelihood]) -> Likelihood:
        """The test of subjects' scores where that is the model's own, and otherwise `modelled`."""
        design = self.study.design
        is_plain = self.study.model.covariance and not design.between and not design.covariates
        if not is_plain or weights.shape[1] > 1:
            return modelled()
        used = np.abs(weights[:, 0]) > 1e-12
        counts, means = (cells[:, used] for cells in self._cells)
        scores = (means[counts.all(axis=1)] - (design.against or 0)) @ weights[used, 0]
        has_error = len(scores) > 1 and scores.std() > design.rounding()
        if not (has_error and (counts.all() or design.is_paired)):
            return modelled()
        exact = StudentLikelihood.of_scores(scores)
        if (counts * THIN >= np.median(counts, axis=0).clip(min=1)).all():
            return exact
        # Readers expect the t-test, unless thin cells or incomplete pairs change the answer.
        full, prior = modelled(), jzs.EffectSizePrior()
        simple, careful = exact.bayes_factor(prior).value, full.bayes_factor(prior).value
        return exact if abs(simple - careful) < max(0.7, abs(careful) / 4) else full

    @cached_property
    def _cells(self) -> tuple[Ints, Floats]:
        return self.study.design.counts(), self.study.design.cell_means()

    def _of_coefficients(
        self, names: tuple[str, ...], loadings: Floats, n: float, with_error: bool
    ) -> Likelihood:
        if self._gls is None:
            is_usable = len(loadings) == len(names) or not set(names) & set(
                self.study.stated_priors
            )
            fit = self.fits.main if is_usable else self.fits.wide
            return DensityRatio(self.fits, fit, names, loadings, self.study.design.error_df, n)
        every, estimates, covariances = self._gls
        at = np.array([every.index(name) for name in names])
        covariances = loadings @ covariances[:, at[:, None], at] @ loadings.T
        return StudentLikelihood.of_draws(estimates[:, at] @ loadings.T, covariances, n, with_error)

    @cached_property
    def _gls(self) -> tuple[list[str], Floats, Floats] | None:
        """Every coefficient's name, and their estimate and covariance given each draw's sds."""
        study = self.study
        if not study.structure.has_linear_normal_errors:
            return None
        fit, design = self.fits.wide, study.design
        engine = engine_for(fit.model, fit.values)
        if not isinstance(engine, MultivariateEngine | IntegratedEngine):
            return None
        names = [
            name for term in design.terms for name in coefficient_names(fit.model, design, term)
        ]
        count = max(_MAX_COVARIANCE_ENTRIES // len(names) ** 2, _MIN_DRAWS)
        values = fit.values[:: math.ceil(len(fit.values) / count)]
        return names, *engine.coefficient_likelihood(values, names)


def score_loadings(design: Design, weights: Floats) -> Floats:
    """How much each group's mean score counts in a contrast, so that the larger side adds up to 1.

    A within-subject contrast that is averaged over two groups has (1/2, 1/2), and a difference
    between them (-1, 1).
    """
    by_group = weights.reshape(cell_count(design.between), -1)
    loadings = np.linalg.svd(by_group, full_matrices=False)[0][:, 0]
    return loadings / max(loadings.clip(min=0).sum(), -loadings.clip(max=0).sum())


def effective_subjects(design: Design, weights: Floats) -> float:
    """One subject's error variance over the contrast's: n1 n2 / (n1 + n2) for two groups.

    Several contrasts share it, so that the prior expects no more of them together than of one.
    """
    sizes = np.bincount(design.subject_groups())
    if weights.shape[1] == 1:
        return float(1 / np.sum(score_loadings(design, weights) ** 2 / sizes))
    by_group = weights.reshape(len(sizes), -1, weights.shape[1])
    used = np.abs(by_group).max(axis=(1, 2)) > 1e-12
    total = used.sum() ** 2 / np.sum(1 / sizes[used])
    # Groups with the same weights are averaged over, and not compared.
    compared = len(np.unique(by_group[used].round(9), axis=0))
    return float(total / (2 * compared) if compared > 1 else total) / weights.shape[1]


def _subjects_for_term(design: Design, term: Term) -> float:
    """`effective_subjects` of a difference between two of the term's levels, or of differences."""
    sizes = np.bincount(design.subject_groups())
    shares = [2 / factor.size for factor in design.between if factor.name in term]
    return float(len(sizes) ** 2 / np.sum(1 / sizes) * math.prod(shares) / (4 if shares else 1))
