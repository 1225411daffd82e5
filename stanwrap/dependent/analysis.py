"""A study, its fit, and the evidence for its effects, each worked out once and only when wanted."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from stanwrap.base.errors import DataError, ModelError, listing
from stanwrap.dependent import classical, jasp, model_tables
from stanwrap.dependent.design import Design, Term, label
from stanwrap.dependent.evidence import Evidence
from stanwrap.dependent.fits import Fits
from stanwrap.dependent.hypothesis import EffectPrior, Hypothesis, Method
from stanwrap.dependent.measure import Measure
from stanwrap.dependent.request import Request
from stanwrap.dependent.study import Study, study_of
from stanwrap.dependent.terms import coefficient_names
from stanwrap.dependent.wild_rows import find_wild_rows
from stanwrap.evidence.verdict import Verdict, verdict_of
from stanwrap.inference.identification import require_noise
from stanwrap.inference.infer import check_options, checked_seed
from stanwrap.inference.posterior import Posterior
from stanwrap.posterior.compare import compare
from stanwrap.posterior.intervals import check_prob
from stanwrap.posterior.savage_dickey import Estimate, null_model
from stanwrap.tables.exclusions import Losses

DEFAULT_PROB = 0.89
_MIN_CHANGE = 1.0  # in a log Bayes factor, for wild rows to be what a verdict rests on


@dataclass(frozen=True)
class EffectTest:
    """One effect's Bayes factor, and what it rests on."""

    log_bf10: float
    error: float  # relative
    verdict: Verdict
    prior: EffectPrior | None  # None for the g-priors of JASP's ANOVA
    subjects: int  # fewer than the design's where only complete ones count
    log_bf10_without: float | None = None  # the same without the wild rows, if there are any


@dataclass(frozen=True, eq=False)
class WildRows:
    where: str  # such as "line 7 of data.csv"
    values: tuple[float, ...]
    without: "Analysis"


@dataclass(frozen=True, eq=False)
class Analysis:
    """A `parameter` is one of `study.structure.varied`, or None for the headline."""

    fits: Fits
    hypothesis: Hypothesis  # the one that is printed and reported
    prob: float
    _jasp: dict[float, model_tables.LogEvidence] = field(default_factory=dict)

    @classmethod
    def of(
        cls, study: Study, hypothesis: Hypothesis, *, prob: float, draws: int, seed: int | None
    ) -> Self:
        """Fits nothing yet, and raises whatever can be known to be wrong without a fit."""
        check_options("auto", draws)
        check_prob(prob)
        require_noise(study.model)
        analysis = cls(Fits(study, int(draws), checked_seed(seed)), hypothesis, prob)
        for term in analysis.evidence.terms(study.headline):
            analysis.evidence.prior(term, hypothesis, study.headline)
        if hypothesis.method is Method.JASP:
            analysis._check_jasp(hypothesis)
        return analysis

    @classmethod
    def restored(
        cls,
        posterior: Posterior,
        request: Request,
        losses: Losses | None,
        hypothesis: Hypothesis,
        prob: float,
    ) -> Self:
        model = posterior.model
        study = replace(
            study_of(model.table, request, Measure.of(model, request), losses), model=model
        )
        return cls(Fits(study, len(posterior.values), posterior.seed, posterior), hypothesis, prob)

    def of_other(self, study: Study) -> "Analysis":
        """The same question of other rows, or under another family."""
        fits = self.fits
        return self.of(study, self.hypothesis, prob=self.prob, draws=fits.draws, seed=fits.seed)

    @property
    def study(self) -> Study:
        return self.fits.study

    @property
    def posterior(self) -> Posterior:
        return self.fits.main

    @cached_property
    def evidence(self) -> Evidence:
        return Evidence(self.fits)

    @cached_property
    def problems(self) -> tuple[str, ...]:
        """Reasons not to trust what is printed."""
        return tuple(dict.fromkeys(p for at in self.study.estimands for p in self.problems_of(at)))

    def problems_of(self, parameter: str | None) -> tuple[str, ...]:
        """Those of the fit, and of the Bayes factors for one parameter."""
        problems, tests = [*self.posterior.problems], self.tests(None, parameter)
        estimates = self.estimates(None, parameter).values()
        problems += [problem for estimate in estimates for problem in estimate.problems]
        on = f" on {parameter}" if parameter else ""
        if rough := [label(t) for t, test in tests.items() if test.verdict is Verdict.IMPRECISE]:
            problems.append(
                f"The Bayes factor for {', '.join(rough)}{on} could not be estimated well, and may "
                "be far out. Go by the estimates and compare(), or ask for more draws."
            )
        withheld = {
            label(term) + on: test
            for term, test in tests.items()
            if test.verdict is Verdict.WITHHELD
        }
        if withheld and (wild := self.wild_rows):
            problems.append(_wild_rows_message(self.study.design.outcome, wild, withheld))
        return tuple(dict.fromkeys(problems))

    @cached_property
    def wild_rows(self) -> WildRows | None:
        study, is_wild = self.study, find_wild_rows(self.study)
        if not is_wild.any():
            return None
        table, subjects = study.model.table, study.design.subject.codes
        # A pair goes as a whole, which leaves the exact t-test, and no second fit.
        left_out = np.isin(subjects, subjects[is_wild]) if study.design.is_paired else is_wild
        try:
            without = self.of_other(study.on_rows(table.without(left_out, "wild")))
        except (DataError, ModelError):  # they were all that a condition had, or all the noise
            return None
        where = table.note_rows(table.frame.index[is_wild], most=5)
        return WildRows(where, tuple(study.observed[is_wild].tolist()), without)

    def is_jasp(self, parameter: str | None = None) -> bool:
        """A family's further parameters have no cell means, and so keep the default evidence."""
        is_headline = self.study.argument(parameter) == self.study.headline
        return self.hypothesis.method is Method.JASP and is_headline

    @cached_property
    def jasp_design(self) -> Design:
        """JASP's user would average the outcome as it is, or a lognormal's logs."""
        study = self.study
        return study.design if study.family.has_normal_noise else study.observed_design

    def estimates(
        self, hypothesis: Hypothesis | None = None, parameter: str | None = None
    ) -> dict[Term, Estimate]:
        """Each effect's log BF10. One group with complete cells needs no fit for 1 df effects."""
        hypothesis, argument = hypothesis or self.hypothesis, self.study.argument(parameter)
        design, evidence = self.jasp_design, self.evidence
        if not self.is_jasp(parameter):
            return {
                term: evidence.of_effect(term, argument).bayes_factor(
                    evidence.prior(term, hypothesis, argument)
                )
                for term in evidence.terms(argument)
            }
        self._check_jasp(hypothesis)
        if test := jasp.t_test(design):
            return {term: test.bayes_factor(hypothesis.prior(term)) for term in design.effects}
        factors = model_tables.inclusion_factors(design, self._jasp_models(hypothesis))
        return {term: Estimate(*factor) for term, factor in factors.items()}

    def tests(
        self, hypothesis: Hypothesis | None = None, parameter: str | None = None
    ) -> dict[Term, EffectTest]:
        hypothesis, wild = hypothesis or self.hypothesis, self.wild_rows
        without = wild.without.estimates(hypothesis, parameter) if wild else {}
        tests = {}
        for term, estimate in self.estimates(hypothesis, parameter).items():
            verdict, other = verdict_of(estimate.value, estimate.error), without.get(term)
            is_changed = other and abs(other.value - estimate.value) > _MIN_CHANGE
            if other and is_changed and verdict_of(other.value) is not verdict_of(estimate.value):
                verdict = Verdict.WITHHELD
            tests[term] = EffectTest(
                estimate.value,
                estimate.error,
                verdict,
                *self._basis(term, hypothesis, parameter),
                other.value if other else None,
            )
        return tests

    def bayes_factors(
        self, hypothesis: Hypothesis | None = None, parameter: str | None = None
    ) -> pd.DataFrame:
        tests = self.tests(hypothesis, parameter)
        rows = {label(term): (test.log_bf10, test.error) for term, test in tests.items()}
        table = model_tables.bayes_factor_table(rows, "effect")
        if any(withheld := [test.verdict is Verdict.WITHHELD for test in tests.values()]):
            with np.errstate(over="ignore"):
                without = np.exp(np.array([t.log_bf10_without for t in tests.values()], float))
            table = table.assign(withheld=withheld, bf10_without_wild_rows=without)
        if claim := (hypothesis or self.hypothesis).claim(self.study.design):
            directed = (hypothesis or self.hypothesis).directed
            table["alternative"] = [claim if term == directed else "two-sided" for term in tests]
        return table

    def models(self) -> pd.DataFrame:
        design, hypothesis = self.jasp_design, self.hypothesis
        if self.is_jasp() and not jasp.t_test(design):
            return model_tables.model_table(design, self._jasp_models(hypothesis))
        factors = {term: (e.value, e.error) for term, e in self.estimates().items()}
        return model_tables.model_table(design, model_tables.product_evidence(design, factors))

    @property
    def confidence(self) -> float:
        """Of classical intervals, which nobody reports at 89%."""
        return classical.CONFIDENCE if self.prob == DEFAULT_PROB else self.prob

    def classical(self) -> pd.DataFrame:
        """Raises DataError where too few subjects are complete."""
        return classical.anova(self.study.observed_design, self.confidence)

    def compare(self, criterion: str = "loo") -> pd.DataFrame:
        study, design = self.study, self.study.design
        fits = [replace(self.posterior, name="full")]
        for term in design.terms:
            arguments = study.structure.varied
            names = [n for a in arguments for n in coefficient_names(study.model, design, term, a)]
            if names:
                name = f"without {label(term)}"
                fits.append(self.fits.refit(null_model(study.model, names), name))
        return compare(fits, criterion, design.subject.name)

    def _basis(
        self, term: Term, hypothesis: Hypothesis, parameter: str | None
    ) -> tuple[EffectPrior | None, int]:
        design, argument = self.study.design, self.study.argument(parameter)
        if self.is_jasp(parameter):
            prior = hypothesis.prior(term) if jasp.t_test(design) else None
            return prior, int(design.counts().all(axis=1).sum())
        scored = self.evidence.scored_subjects(term) if argument == self.study.headline else None
        return self.evidence.prior(term, hypothesis, argument), scored or design.subject.size

    def _jasp_models(self, hypothesis: Hypothesis) -> model_tables.LogEvidence:
        scale = hypothesis.scale or jasp.FIXED_SCALE
        if scale not in self._jasp:
            self._jasp[scale] = jasp.model_evidence(self.jasp_design, scale, self.fits.seed)
        return self._jasp[scale]

    def _check_jasp(self, hypothesis: Hypothesis) -> None:
        study, design = self.study, self.study.design
        if study.stated_priors or study.model.outcome.censored or study.request.link:
            raise ModelError(
                'evidence="jasp" is an ANOVA of cell means under its own priors, and takes no '
                "priors, link or deadline. Leave those out, or use the default evidence."
            )
        jasp.complete_subjects(design)
        is_plain = hypothesis.prior(()).is_cauchy_against_zero and hypothesis.directed is None
        if not jasp.t_test(design) and not (is_plain and design.against is None):
            raise ModelError(
                "JASP's ANOVA has no against, alternative, null, location or df. Leave those out, "
                "or use the default evidence."
            )


def _wild_rows_message(outcome: str, wild: WildRows, withheld: dict[str, EffectTest]) -> str:
    def shown(log_bf10: float) -> str:
        return f"{np.exp(log_bf10):.3g}" if abs(log_bf10) < 700 else f"exp({log_bf10:.0f})"

    one = len(wild.values) == 1
    answers = "; ".join(
        f"for {effect} it is {shown(test.log_bf10)} with {'it' if one else 'them'} and "
        f"{shown(test.log_bf10_without or 0.0)} without"
        for effect, test in withheld.items()
    )
    return (
        f"No verdict is given, because it rests on {'one wild row' if one else 'a few wild rows'}: "
        f"{outcome} is {listing(f'{value:g}' for value in wild.values)} in "
        + wild.where
        + f". BF10 changes: {answers}. Correct the data, leave out such values with where, or use "
        'family="student_t".'
    )
