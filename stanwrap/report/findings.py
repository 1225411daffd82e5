"""The one description of a result. Every medium reads it, and each number is worked out once."""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import pandas as pd

from stanwrap.base.errors import DataError, StanwrapError
from stanwrap.dependent import classical
from stanwrap.dependent.analysis import Analysis, EffectTest, WildRows
from stanwrap.dependent.contrasts import contrasts
from stanwrap.dependent.design import Design, Factor, Term, cell_count, label
from stanwrap.dependent.estimates import means_by, tested_level
from stanwrap.dependent.sensitivity import WIDTHS, sensitivity
from stanwrap.dependent.study import Study
from stanwrap.dependent.terms import coefficient_names
from stanwrap.dependent.variation import effect_scale
from stanwrap.evidence.verdict import Verdict, in_words, is_only_bounded, verdict_of
from stanwrap.model.model import Kind
from stanwrap.model.priors import Prior
from stanwrap.numerics.arrays import Floats
from stanwrap.posterior.contrasts import contrasts_of
from stanwrap.posterior.means import Means, Names, Scope, means_table
from stanwrap.report.defaults import outcome_label
from stanwrap.report.glossary import argument_in_words
from stanwrap.tables.exclusions import Dropout, Imbalance

_NEAR = (0.5, 1.0, 2.0)  # the prior widths across which a conclusion should hold
_MAX_CROSSED = 3  # factors whose simple effects are given


@dataclass(frozen=True)
class Robustness:
    """An effect's log Bayes factors under priors from half to twice as wide."""

    lowest: float
    highest: float
    holds: bool  # the verdict is the same throughout


@dataclass(frozen=True, eq=False)
class Estimand:
    """What effects are on: the outcome's mean, or one of the family's parameters."""

    analysis: Analysis
    parameter: str | None = None

    @property
    def name(self) -> str:
        study = self.analysis.study
        if self.parameter:
            return argument_in_words(self.parameter)
        return outcome_label(study.model) + " per trial" * bool(study.structure.measure.trials)

    @property
    def scale(self) -> str:
        """On which effects add up, such as "logit"; empty for the estimand's own."""
        return effect_scale(self.analysis.study, self.parameter)

    @cached_property
    def tests(self) -> dict[Term, EffectTest]:
        return self.analysis.tests(parameter=self.parameter)

    def claim(self, term: Term) -> str | None:
        """The direction of a one-sided test, such as "post > pre"."""
        hypothesis = self.analysis.hypothesis
        return hypothesis.claim(self.analysis.study.design) if term == hypothesis.directed else None

    def reading(self, term: Term) -> str:
        """Such as "strong evidence for an effect"."""
        test = self.tests[term]
        words, claim = in_words(test.verdict, test.log_bf10), self.claim(term)
        if test.verdict not in (Verdict.FOR, Verdict.AGAINST):
            return f"{words} on {claim}" if claim else words
        is_effect = term in self.analysis.study.design.effects
        size = " beyond the null interval" * bool(is_effect and self.analysis.hypothesis.null)
        return f"{words} {claim or 'an effect'}{size}"

    def evidence_table(self) -> pd.DataFrame:
        """The Bayes factors, with a column that says each in words."""
        table = self.analysis.bayes_factors(parameter=self.parameter)
        return table.assign(evidence=list(map(self.reading, self.tests)))

    def means(self, by: Names = None) -> Means:
        return means_by(self.analysis.study, self.analysis.posterior, by, parameter=self.parameter)

    @property
    def is_compared(self) -> bool:
        """Without factors, only the headline has a difference: that from its value."""
        study = self.analysis.study
        return bool(study.design.factors) or study.argument(self.parameter) == study.headline

    def level(self) -> Means:
        """What is tested against a value."""
        return tested_level(self.analysis.study, self.analysis.posterior)

    @property
    def level_name(self) -> str:
        """Under a link, that is not the arithmetic mean."""
        if not self.scale:
            return "mean"
        return "geometric mean" if self.analysis.study.family.is_log_scale else "typical mean"

    def means_table(self, by: Sequence[str] | None = None) -> pd.DataFrame:
        return means_table(self.analysis.posterior, self.means(by), self.analysis.prob)

    @cached_property
    def differences(self) -> pd.DataFrame:
        """By factor and pair of levels, averaged over the other factors. Estimates alone."""
        return self._by_factor(partial(self.contrasts, tested=False))

    @cached_property
    def tested_differences(self) -> pd.DataFrame:
        """The same, with effect sizes, and Bayes factors where a factor has several pairs."""
        return self._by_factor(self._sized)

    @cached_property
    def simple_effects(self) -> dict[Term, pd.DataFrame]:
        """Of each two-way interaction: the factor with fewer levels, at each level of the other."""
        tables: dict[Term, pd.DataFrame] = {}
        for pair in itertools.combinations(self.analysis.study.design.factors[:_MAX_CROSSED], 2):
            compared, other = simple_effect_roles(pair)
            tables[pair[0].name, pair[1].name] = self.contrasts(compared.name, within=other.name)
        return tables

    @cached_property
    def trends(self) -> dict[str, pd.DataFrame]:
        """Linear and quadratic, of each factor with more than two levels in a known order."""
        names = [factor.name for factor in self.analysis.study.design.factors if factor.size > 2]
        ordered = [name for name in names if self.means([name]).ordered]
        return {name: self.contrasts(name, weights="poly").head(2) for name in ordered}

    @cached_property
    def sensitivity(self) -> pd.DataFrame:
        return sensitivity(self.analysis, _NEAR if self.parameter else WIDTHS, self.parameter)

    def robustness(self, term: Term) -> Robustness | None:
        """None for a covariate, for a prior that has no width, and where no number is quoted."""
        test = self.tests[term]
        is_open = test.verdict in (Verdict.WITHHELD, Verdict.IMPRECISE)
        if is_open or is_only_bounded(test.log_bf10, test.error):
            return None
        try:
            rows = self.sensitivity[self.sensitivity.index == label(term)]
        except StanwrapError:
            return None
        rows = rows[rows["width"].between(_NEAR[0], _NEAR[-1])]
        verdicts = set(map(verdict_of, rows["log_bf10"], rows["error"]))
        if rows.empty or Verdict.IMPRECISE in verdicts:
            return None
        return Robustness(rows["log_bf10"].min(), rows["log_bf10"].max(), len(verdicts) == 1)

    def difference_draws(self, by: Names) -> dict[str, Floats]:
        """By label; without `by`, of every factor in turn, or else of the mean from its value."""
        design, draws = self.analysis.study.design, dict[str, Floats]()
        if by is None and not design.factors:
            difference = self.level().values[:, 0] - (design.stated_against or 0)
            return {self.differences.index[0][1]: difference}
        compared: list[Names] = [by] if by else [factor.name for factor in design.factors]
        for columns in compared:
            pairs, prefix = contrasts_of(self.means(columns)), f"{columns}: " * (len(compared) > 1)
            draws |= dict(zip(prefix + pairs.index, pairs.values.T, strict=True))
        return draws

    def contrasts(self, by: Names, **options: Any) -> pd.DataFrame:
        return contrasts(self.analysis, by, parameter=self.parameter, **options)

    def _sized(self, factor: str | None) -> pd.DataFrame:
        """With two levels the effect's own test serves, and a second one could cost a refit."""
        table = self.contrasts(factor, tested=False)
        if len(table) > 1:
            return self.contrasts(factor)
        sizes = self.contrasts(factor, standardize="differences", tested=False)
        return table.assign(d=sizes["mean"], d_lower=sizes["lower"], d_upper=sizes["upper"])

    def _by_factor(self, table_of: Callable[[str | None], pd.DataFrame]) -> pd.DataFrame:
        design = self.analysis.study.design
        tables = {factor.name: table_of(factor.name) for factor in design.factors}
        return pd.concat(tables or {design.outcome: table_of(None)}, names=["factor"])


@dataclass(frozen=True, eq=False)
class ClassicalTests:
    design: Design  # in the outcome's own units
    table: pd.DataFrame
    basis: classical.Basis

    def of(self, term: Term) -> pd.Series | None:
        """None for a covariate that the tests ignore, and where nothing varies."""
        row = self.table.loc[label(term)] if label(term) in self.table.index else None
        return None if row is None or math.isnan(row["F"]) else row

    @property
    def is_corrected(self) -> bool:
        return bool((self.table["epsilon"] < 1 - 1e-9).any())


@dataclass(frozen=True, eq=False)
class Findings:
    analysis: Analysis

    @property
    def study(self) -> Study:
        return self.analysis.study

    @property
    def design(self) -> Design:
        return self.analysis.study.design

    @cached_property
    def estimands(self) -> list[Estimand]:
        """The headline first. In signal detection, that is d' and not the share of yeses."""
        return [Estimand(self.analysis, parameter) for parameter in self.study.estimands]

    @property
    def headline(self) -> Estimand:
        return self.estimands[0]

    def estimand(self, parameter: str | None) -> Estimand:
        """For the user's `parameter=`."""
        self.study.argument(parameter)
        return Estimand(self.analysis, parameter) if parameter else self.headline

    @cached_property
    def classical(self) -> ClassicalTests | str:
        """Or why there are none."""
        design = self.study.observed_design
        try:
            return ClassicalTests(design, self.analysis.classical(), classical.basis(design))
        except DataError as error:
            return str(error)

    @property
    def dropout(self) -> Dropout | None:
        return self.study.losses.dropout if self.study.losses else None

    @property
    def imbalances(self) -> tuple[Imbalance, ...]:
        """But for that between visits, which dropout already says."""
        losses, visits = self.study.losses, self.dropout.factor if self.dropout else None
        return tuple(i for i in losses.imbalances if i.factor != visits) if losses else ()

    @cached_property
    def wild_rows(self) -> WildRows | None:
        """Only where a verdict rests on them."""
        tests = (test for estimand in self.estimands for test in estimand.tests.values())
        is_withheld = any(test.verdict is Verdict.WITHHELD for test in tests)
        return self.analysis.wild_rows if is_withheld else None

    @property
    def family_reason(self) -> str:
        """Why the family was chosen, where the user named none and it is not the Gaussian."""
        request, name = self.study.request, self.design.outcome
        reasons = {
            f"{name} counts successes in a number of trials": request.trials,
            f"{name} has a lower and an upper end": request.bounds,
            f"each time came with a choice, {request.response}": request.response,
            f"answers were given to a signal, {request.signal}": request.signal,
            f"{name} has two values": True,
        }
        reason = next(words for words, given in reasons.items() if given is not None)
        return reason * self.study.is_family_chosen

    @property
    def difference_priors(self) -> dict[str, Prior]:
        """By factor, the estimates' prior on a difference in the family's first parameter."""
        model, design = self.study.model, self.design
        names = {f.name: coefficient_names(model, design, (f.name,)) for f in design.factors}
        return {factor: model.priors[some[0]] for factor, some in names.items() if some}

    @property
    def stated_priors(self) -> dict[str, Prior]:
        """The user's, by term, or by name where a parameter belongs to none."""
        chosen = [p for p in self.study.model.parameters if p.name in self.study.stated_priors]
        return {p.term if p.kind is Kind.COEFFICIENT else p.name: p.prior for p in chosen}

    def whom(self, scope: Scope) -> str:
        """Such as "for a typical subject", where the scope itself has the column's name."""
        nouns = {
            g.name: n for g, n in zip(self.design.groupings, ("subject", "item"), strict=False)
        }
        return replace(scope, typical=tuple(nouns.get(n, n) for n in scope.typical)).in_words

    def cells(self, most: int) -> list[list[str]]:
        """The factors of each table of means: all at once, or one by one where cells are many."""
        names = [factor.name for factor in self.design.factors]
        return [names] if cell_count(self.design.factors) <= most else [[name] for name in names]


def simple_effect_roles(pair: Sequence[Factor]) -> list[Factor]:
    """The factor that is compared, and the one at whose levels it is."""
    return sorted(pair, key=lambda factor: factor.size)
