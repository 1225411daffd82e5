"""The one description of a result. Every medium reads it, and each number is worked out once."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import pandas as pd

from stanwrap.base.errors import DataError, StanwrapError
from stanwrap.dependent import contrasts, effects
from stanwrap.dependent.analysis import Analysis, WildRows
from stanwrap.dependent.classical import ClassicalTests
from stanwrap.dependent.classical_line import classical_tests
from stanwrap.dependent.contrasts import Asked
from stanwrap.dependent.design import Design, Factor, Grouping, Term, cell_count, label
from stanwrap.dependent.estimand import Estimand, Scale
from stanwrap.dependent.hypothesis import Method
from stanwrap.dependent.problems import problems
from stanwrap.dependent.question import Question
from stanwrap.dependent.sensitivity import WIDTHS, sensitivity
from stanwrap.dependent.study import Study
from stanwrap.dependent.terms import coefficient_names
from stanwrap.evidence.answer import Evidence, answers_table
from stanwrap.evidence.verdict import Verdict, in_words, is_only_bounded, verdict_of
from stanwrap.model.model import Kind
from stanwrap.model.priors import Prior
from stanwrap.numerics.arrays import Floats
from stanwrap.posterior.contrasts import Weights, contrasts_of
from stanwrap.posterior.means import Means, Names, Scope, column_names
from stanwrap.report.defaults import outcome_label
from stanwrap.report.glossary import argument_in_words
from stanwrap.tables.exclusions import Dropout, Imbalance

_NEAR = (0.5, 1.0, 2.0)  # the prior widths across which a conclusion should hold
_MAX_INTERACTIONS = 9  # differences of differences that are given for one effect
_MAX_CROSSED = 3  # factors whose simple effects are given


@dataclass(frozen=True)
class Robustness:
    """An effect's log Bayes factors under priors from half to twice as wide."""

    lowest: float
    highest: float
    holds: bool  # the verdict is the same throughout


@dataclass(frozen=True, eq=False)
class Effects:
    """A design's effects on the outcome, or on one of the family's parameters."""

    analysis: Analysis
    parameter: str | None = None

    @cached_property
    def estimand(self) -> Estimand:
        return self.analysis.study.estimand(self.parameter)

    @property
    def name(self) -> str:
        study = self.analysis.study
        name = outcome_label(study.model) + " per trial" * bool(study.structure.measure.trials)
        name = argument_in_words(self.parameter) if self.parameter else name
        return f"{self.link} {name}" if self.link and self.estimand.scale is Scale.LINK else name

    @property
    def average(self) -> str:
        """What its "means" are called."""
        return "median" if self.link and self.estimand.scale is Scale.MEDIAN else "mean"

    @property
    def link(self) -> str:
        """On which effects add up, such as "logit"; empty for the estimand's own units."""
        return self.analysis.study.link(self.parameter)

    @cached_property
    def questions(self) -> dict[Term, Question]:
        return self.analysis.effects(self.estimand)

    @cached_property
    def tests(self) -> dict[Term, Evidence]:
        return {term: self.analysis.evidence(q) for term, q in self.questions.items()}

    @cached_property
    def on_other_scale(self) -> dict[Term, tuple[Scale, Evidence]]:
        return effects.on_other_scale(self.analysis, self.questions)

    def claim(self, term: Term) -> str | None:
        """The direction of a one-sided test, such as "post > pre"."""
        hypothesis = self.analysis.hypothesis
        return hypothesis.claim(self.analysis.study.design) if term == hypothesis.directed else None

    def reading(self, term: Term) -> str:
        """Such as "strong evidence for an effect"."""
        test = self.tests[term]
        words, claim = in_words(test.verdict, test.log_bf10, test.error), self.claim(term)
        if test.verdict not in (Verdict.FOR, Verdict.AGAINST):
            return f"{words} on {claim}" if claim else words
        is_effect = term in self.analysis.study.design.effects
        size = " beyond the null interval" * bool(is_effect and self.analysis.hypothesis.null)
        return f"{words} {claim or 'an effect'}{size}"

    def evidence_table(self) -> pd.DataFrame:
        """The Bayes factors, with a column that says each in words."""
        table = effects.bayes_factors(self.analysis, self.estimand)
        return table.assign(evidence=list(map(self.reading, self.tests)))

    def means(self, by: Sequence[str] | None = None) -> Means:
        names = [factor.name for factor in self.analysis.study.design.factors]
        return self.analysis.likelihoods.means(names if by is None else by, self.estimand)

    @property
    def is_compared(self) -> bool:
        """Without factors, only the headline has a difference: that from its value."""
        study = self.analysis.study
        return bool(study.design.variables) or study.argument(self.parameter) == study.headline

    def means_table(self, by: Sequence[str] | None = None) -> pd.DataFrame:
        return contrasts.means(self.analysis, by, self._asked())

    @cached_property
    def differences(self) -> pd.DataFrame:
        """Each effect's size, as a difference, a slope, or differences of those. No tests."""
        return self._by_effect(tested=False)

    @cached_property
    def tested_differences(self) -> pd.DataFrame:
        """The same, with effect sizes and Bayes factors."""
        return self._by_effect(tested=True)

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
        return sensitivity(self.analysis, _NEAR if self.parameter else WIDTHS, self.estimand)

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
            return {label(t): self.analysis.draws(self.questions[t]) for t in design.effects}
        compared: list[Names] = [by] if by else [factor.name for factor in design.factors]
        for columns in compared:
            means = self.means(column_names(self.analysis.study.model, columns))
            pairs, prefix = contrasts_of(means), f"{columns}: " * (len(compared) > 1)
            draws |= dict(zip(prefix + pairs.index, pairs.values.T, strict=True))
        return draws

    def contrasts(
        self, by: Names, within: Names = None, weights: Weights = None, tested: bool = True
    ) -> pd.DataFrame:
        return contrasts.contrasts(self.analysis, by, self._asked(tested), within, weights)

    def _asked(self, tested: bool = True) -> Asked:
        return Asked(self.estimand, self.analysis.hypothesis, self.analysis.prob, {}, tested=tested)

    def _by_effect(self, tested: bool) -> pd.DataFrame:
        """An interaction with many differences of differences is left to `simple_effects`."""
        design, tables = self.analysis.study.design, {}
        for term in (term for term in design.effects if term in self.questions):
            factors, slopes = design.factors_in(term), [n for n in term if n in design.continuous]
            names = [factor.name for factor in factors]
            if (
                len(term) > 1
                and math.prod(math.comb(f.size, 2) for f in factors) > _MAX_INTERACTIONS
            ):
                continue
            if len(slopes) == 1:
                table = contrasts.slopes(self.analysis, slopes[0], self._asked(tested), by=names)
            elif slopes and self.questions[term].contrast.size == 1:
                answer = self.analysis.answer(self.questions[term])
                table = answers_table([answer], pd.Index([label(term)]))
            elif not slopes:
                table = self.contrasts(
                    names, None, "interaction" if len(names) > 1 else None, tested
                )
            else:
                continue
            tables[label(term)] = table.rename_axis("contrast")
        return pd.concat(tables, names=["factor"])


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
    def estimands(self) -> list[Effects]:
        """The headline first. In signal detection, that is d' and not the share of yeses."""
        return [Effects(self.analysis, parameter) for parameter in self.study.parameters]

    @property
    def headline(self) -> Effects:
        return self.estimands[0]

    def estimand(self, parameter: str | None) -> Effects:
        """For the user's `parameter=`."""
        self.study.argument(parameter)
        return Effects(self.analysis, parameter) if parameter else self.headline

    @cached_property
    def classical(self) -> ClassicalTests | str:
        """Or why there are none."""
        try:
            return classical_tests(self.analysis)
        except DataError as error:
            return str(error)

    @cached_property
    def problems(self) -> tuple[str, ...]:
        return problems(self.analysis)

    @cached_property
    def bayes_factor_subjects(self) -> int:
        """How many the Bayes factors rest on: JASP's leave out those who lack a condition."""
        is_jasp = self.analysis.hypothesis.method is Method.JASP
        return int(self.design.counts().all(axis=1).sum()) if is_jasp else self.design.subject.size

    def keep_answers(self) -> None:
        """Ask all that is printed or reported, so that it is saved."""
        for each in self.estimands:
            _ = each.evidence_table(), each.means_table(), each.simple_effects, each.trends
            for factor in self.design.factors:
                each.means_table([factor.name])
            if each.is_compared:
                _ = (
                    each.tested_differences,
                    each.contrasts(None),
                    list(map(each.robustness, each.tests)),
                )
        _ = effects.models(self.analysis), self.classical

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
        nouns = {units.name: noun for units, noun in self.units("subject")}
        return replace(scope, typical=tuple(nouns.get(n, n) for n in scope.typical)).in_words

    def units(self, person: str) -> list[tuple[Grouping, str]]:
        """Each sample with what one of its members is called."""
        design = self.design
        named = (design.subject, person), (design.item, "item"), (design.cluster, "cluster")
        return [(units, noun) for units, noun in named if units]

    def cells(self, most: int) -> list[list[str]]:
        """The factors of each table of means: all at once, or one by one where cells are many."""
        names = [factor.name for factor in self.design.factors]
        return [names] if cell_count(self.design.factors) <= most else [[name] for name in names]


def simple_effect_roles(pair: Sequence[Factor]) -> list[Factor]:
    """The factor that is compared, and the one at whose levels it is."""
    return sorted(pair, key=lambda factor: factor.size)
