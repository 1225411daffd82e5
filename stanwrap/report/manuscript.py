"""A design's method and results paragraphs, in APA style.

They are to be true as pasted, so each caveat stands in them, and in the sentence that it qualifies.
They are made from counts and typed facts alone, and so name no person. Only the Bayes factor
decides what is claimed: an interval that leaves out zero does not.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import asdict

import numpy as np
import pandas as pd

from stanwrap.dependent.classical import ClassicalTests
from stanwrap.dependent.classical_line import confidence
from stanwrap.dependent.design import Design, Factor, Grouping, Term, label
from stanwrap.dependent.estimand import Scale
from stanwrap.dependent.hypothesis import Method
from stanwrap.dependent.jasp import COVARIATE_SCALE, FIXED_SCALE
from stanwrap.dependent.model_tables import MAX_FACTORS_FOR_ALL_MODELS
from stanwrap.document.blocks import Block, Phrase, Text, bold, italic, joined
from stanwrap.evidence.jzs import EffectSizePrior
from stanwrap.evidence.priors import AnovaPrior, StatedPrior
from stanwrap.evidence.verdict import Verdict, in_words, verdict_of
from stanwrap.model.expression import Coding
from stanwrap.report import apa, prose, sources
from stanwrap.report.apa import BF01, BF10, counted, equals, listed, series
from stanwrap.report.findings import Effects, Findings, simple_effect_roles
from stanwrap.report.glossary import Glossary, prior_in_words

_MAX_LISTED = 4  # estimates in one sentence
_MAX_TESTS = 8  # classical tests in one sentence


def method(findings: Findings) -> list[Block]:
    return prose.to_paste(*(list(part(findings)) for part in (_data, _model, _tests)))


def results(findings: Findings, misfits: Sequence[str]) -> list[Block]:
    analysis, paragraphs = findings.analysis, []
    for estimand in findings.estimands:
        effects = [_effect(findings, estimand, term) for term in estimand.tests]
        paragraphs += effects if estimand is findings.headline else [[*itertools.chain(*effects)]]
    has_problems = bool(analysis.posterior.problems)
    tests = findings.classical
    closing = [
        *([] if isinstance(tests, str) else _classical(findings, tests)),
        *prose.cautions(findings.study.model, has_problems, misfits),
    ]
    closing += [prose.RECOMPUTED] * analysis.is_recomputed
    return prose.to_paste(*paragraphs, closing)


def answer(findings: Findings, estimand: Effects, term: Term) -> Phrase:
    """The verdict, the size where one number gives it, and any reason for doubt."""
    robustness, test = estimand.robustness(term), estimand.tests[term]
    parts = [_verdict(findings, estimand, term, emphasis=True)]
    if len(term) == 1 and [factor.size for factor in findings.design.factors_in(term)] == [2]:
        row = estimand.differences.loc[term[0]].iloc[0]
        [name] = _pair_names(findings.design.factors_in(term)[0])
        parts.append(f"The difference ({name}) was {apa.estimate(row, findings.analysis.prob)}.")
        is_plain = not (estimand.claim(term) or findings.analysis.hypothesis.null)
        is_weak = test.verdict in (Verdict.INCONCLUSIVE, Verdict.AGAINST)
        if is_plain and is_weak and row["lower"] * row["upper"] > 0:
            parts.append(
                "An interval that leaves out zero does not contradict the Bayes factor: it takes "
                "some difference for granted, and the Bayes factor tests that."
            )
    if robustness and not robustness.holds:
        parts.append("This conclusion depends on the width of the prior.")
    return joined(parts)


def classical_statistic(row: pd.Series) -> Phrase:
    """From a row of the classical table."""
    if math.isnan(row.get("t", math.nan)):
        symbol, value = italic("F") + f"({apa.degrees(row['df1_gg'], row['df2_gg'])})", row["F"]
    else:
        symbol, value = italic("t") + f"({apa.degrees(row['df2'])})", row["t"]
    return equals(symbol, apa.fixed(value)) + ", " + apa.p_value(row["p_gg"])


def term_name(design: Design, term: Term) -> str:
    if term == design.level_term:
        return f"mean against {design.stated_against:g}"
    return apa.TIMES.join(term)


def glossary_of(findings: Findings) -> Glossary:
    nouns = {units.name: f"{noun}s" for units, noun in findings.units("participant")}
    return Glossary(findings.study.model, nouns)


# The method


def _data(findings: Findings) -> Iterator[Text]:
    design = findings.design
    left_out = [e for e in findings.study.model.table.exclusions if e.cause != "dropout"]
    if dropout := findings.dropout:
        visits = (f"{n:,} at {_level(dropout.factor, level)}" for level, n in dropout.remaining)
        yield (
            f"Of {counted(dropout.started, 'participant')}, {dropout.people:,} dropped out before "
            f"the end, which left {listed(visits, most=12)}."
        )
    yield prose.exclusions(left_out, len(design.y) + sum(e.count for e in left_out))
    if any(exclusion.cause == "rule" and not exclusion.by_id for exclusion in left_out):
        yield f"Rules are quoted as they were run, with {design.subject.name} for the participant."
    for imbalance in findings.imbalances:
        yield (
            f"The share of observations lost differed by {imbalance.factor}, at "
            f"{imbalance.most_percent:.0f}% for {_level(imbalance.factor, imbalance.most)} and "
            f"{imbalance.least_percent:.0f}% for {_level(imbalance.factor, imbalance.least)}, so "
            "what remains of the conditions may not be comparable."
        )
    cells = design.counts()
    least, most = cells[cells > 0].min(), cells.max()
    each = f"{most:,}" if least == most else f"{least:,} to {most:,}"
    each = f" ({each} per participant{' and condition' * bool(design.within)})" * int(most > 1)
    items = f" and {counted(design.item.size, 'item')}" if design.item else ""
    yield (
        f"We analyzed {len(design.y):,} observations of {design.outcome} from "
        f"{counted(design.subject.size, 'participant')}{items}{each}."
    )
    within = [f"{factor.name} ({listed(factor.levels)})" for factor in design.within]
    between = [f"{factor.name} (" + _group_sizes(design, factor) + ")" for factor in design.between]
    for role, factors in (("within", within), ("between", between)):
        if factors:
            noun = "factors were" if len(factors) > 1 else "factor was"
            yield f"The {role}-participants {noun} " + series(factors) + "."
    if design.stated_against is not None:
        level, link = findings.headline.average, findings.headline.link
        meaning = f" (the mean on the {link} scale, transformed back)" * (level == "median")
        yield f"We tested the overall {level}{meaning} against {design.stated_against:g}."
    if incomplete := int((cells == 0).any(axis=1).sum()):
        yield (
            f"The model used the available data of the {counted(incomplete, 'participant')} who "
            "lacked a condition, which assumes that their other data were missing at random."
        )


def _group_sizes(design: Design, factor: Factor) -> Text:
    if factor.size > _MAX_TESTS:
        return f"{factor.size:,} groups"
    sizes = pd.Series(design.subject.codes).groupby(factor.codes).nunique()
    groups = zip(factor.levels, sizes, strict=True)
    return joined((f"{level}, " + equals(italic("n"), f"{n:,}") for level, n in groups), "; ")


def _model(findings: Findings) -> Iterator[Text]:
    study, design, headline = findings.study, findings.design, findings.headline
    model, posterior = study.model, findings.analysis.posterior
    chosen = f", chosen because {findings.family_reason}" * bool(findings.family_reason)
    yield joined(["We fitted a Bayesian model with", prose.likelihood(model) + f"{chosen}, using"])
    yield prose.software(posterior) + "."
    if len(levels := model.outcome.levels) == 2 and not model.thresholds:
        yield f"It described the probability that {design.outcome} was {levels[1]}."
    if isinstance(signal := study.structure.measure.signal, Coding):
        yield f"The signal was {signal.name} = {signal.levels[1]}."
    if response := model.outcome.response:
        yield f"Its upper boundary stood for {response.name} = {response.levels[1]}."
    yield prose.censoring(model)
    if parameters := [m.name for m in findings.estimands if m.parameter]:
        yield f"Effects were estimated on {listed(parameters)}."
    elif headline.link:
        yield f"Effects were additive on the {headline.link} scale."
    if design.covariates:
        yield _adjustment(design)
    yield from _variation(findings)
    yield from _estimation_priors(findings)
    yield prose.computation(posterior)
    yield prose.intervals(posterior, findings.analysis.prob)
    scopes = {estimand.name: estimand.means().scope for estimand in findings.estimands}
    for scope in dict.fromkeys(scope for scope in scopes.values() if not scope.is_population):
        names, whom = listed(name for name in scopes if scopes[name] == scope), findings.whom(scope)
        yield f"Means of {names} are {whom}, and not averages over the population."
    yield effect_sizes(findings)


def _adjustment(design: Design) -> str:
    split = {name: c.subject_means for name, c in design.covariates.items() if c.subject_means}
    names = [name for name in design.covariates if name not in split.values()]
    both = f", with separate slopes of {listed(split)} within and between participants"
    return f"It adjusted for {listed(names)}{both * bool(split)}."


def _variation(findings: Findings) -> Iterator[str]:
    design = findings.design

    def varying(units: Grouping, noun: str) -> str:
        slopes = listed(term_name(design, term) for term in units.terms[1:])
        return f"intercepts{f' and slopes of {slopes}' * bool(slopes)} that varied across {noun}"

    if not findings.study.model.covariance:
        nouns = findings.units("participant")
        if parts := [varying(units, f"{noun}s") for units, noun in nouns if units.terms]:
            yield f"It had {', and '.join(parts)}."
    elif design.within:
        yield (
            "It estimated the variances and correlations of the conditions"
            f"{' in each group' * bool(design.between)}."
        )
    elif design.between:
        yield "It estimated a variance for each group."


def _estimation_priors(findings: Findings) -> Iterator[str]:
    stated, model = findings.stated_priors, findings.study.model
    if stated:
        meanings = glossary_of(findings).meanings()
        words = {
            meanings[name][0].lower() + meanings[name][1:]: prior_in_words(model.priors[name])
            for name in findings.study.stated_priors
            if name in model.priors
        }
        chosen = (f"the {meaning} ({prior})" for meaning, prior in words.items())
        yield f"We chose the prior on {series(chosen)}."
    usual = {prior_in_words(p) for n, p in findings.difference_priors.items() if n not in stated}
    example = ""
    if len(usual) == 1 and len(findings.estimands) == 1:
        example = f"; that on a difference between two levels was {usual.pop()}"
        example += f", on the {findings.headline.link} scale" * bool(findings.headline.link)
    yield f"For estimation, {'other ' * bool(stated)}priors were wide defaults{example}."


def effect_sizes(findings: Findings) -> Phrase:
    design, headline = findings.design, findings.headline
    spread = "own contrast scores" if design.within else "scores within groups"
    spread = spread if design.factors else "scores"
    spread += "".join(f", plus that of {noun}s" for _, noun in findings.units("")[1:])
    spread += ", unadjusted" * bool(design.covariates)
    scale = f", on the {headline.link} scale" * (headline.average == "median")
    return "Effect sizes (" + italic("d") + f") are in SDs of participants' {spread}{scale}."


def _tests(findings: Findings) -> Iterator[Text]:
    design, hypothesis, tests = (
        findings.design,
        findings.analysis.hypothesis,
        findings.headline.tests,
    )
    yield (
        "Each effect was tested with a Bayes factor, "
        + BF10
        + ", for its presence over its absence."
    )
    priors = {term: test.prior for term, test in tests.items()}
    if any(isinstance(prior, AnovaPrior) for prior in priors.values()):
        yield _jasp_anova(findings)
    elif default := [p for t in design.effects if isinstance(p := priors[t], EffectSizePrior)]:
        subject = "the other effects" if len(default) < len(design.effects) else "an effect"
        unit = "its own error term" if hypothesis.method is Method.DEFAULT else "the pooled SD"
        yield (
            f"The prior on {subject} was a Cauchy distribution with scale {default[0].scale:.3g}, "
            f"in units of {unit if design.between else 'its own error term'}, as in the default "
            + ("Bayesian " + italic("t") + " test (" + sources.JZS + ").")
        )
        if any(factor.size > 2 for factor in design.factors):
            yield "An effect with several degrees of freedom shared that scale among them."
    if stated := [term_name(design, t) for t, p in priors.items() if isinstance(p, StatedPrior)]:
        yield f"The test of {listed(stated)} used the prior that we chose for estimation."
    if claim := hypothesis.claim(design):
        assert hypothesis.directed
        yield (
            f"The test of {term_name(design, hypothesis.directed)} was one-sided ({claim}); all "
            "intervals and other tests were two-sided."
        )
    if null := hypothesis.null:
        yield f"Absence meant an effect size between {null[0]:g} and {null[1]:g}."
    if (used := findings.bayes_factor_subjects) < design.subject.size:
        yield f"Bayes factors used only the {counted(used, 'participant')} with complete data."
    yield (
        "We call a Bayes factor between 1/3 and 3 inconclusive, and label others by convention ("
        + sources.EVIDENCE_LABELS
        + ")."
    )


def _jasp_anova(findings: Findings) -> Phrase:
    design, scale = findings.design, findings.analysis.hypothesis.scale or FIXED_SCALE
    cited = joined([sources.G_PRIORS, *[sources.JASP_SLOPES] * bool(design.within)], "; ")
    is_matched = len(design.factors) <= MAX_FACTORS_FOR_ALL_MODELS
    models = "matched models" if is_matched else "the full model"
    covariates = f" and {COVARIATE_SCALE:.3g} for covariates" * bool(design.covariates)
    return (
        "These came from the Bayesian ANOVA of participants' cell means that JASP uses ("
        + cited
        + f"), with a prior scale of {scale:.3g} for effects{covariates}, and compare {models} "
        "with and without the effect. Unlike the estimates, they assume equal variances."
    )


# The results


def _effect(findings: Findings, estimand: Effects, term: Term) -> list[Text]:
    sentences = [_verdict(findings, estimand, term)]
    if robustness := estimand.robustness(term):
        low, high = map(apa.bayes_factor, (robustness.lowest, robustness.highest))
        caveat = ", so this conclusion depends on the prior" * (not robustness.holds)
        if caveat or estimand is findings.headline:
            opening = "With priors from half to twice as wide, " + BF10
            sentences.append(opening + " ran from " + low + " to " + high + f"{caveat}.")
    if term in estimand.on_other_scale:
        scale, there = estimand.on_other_scale[term]
        where = f"on the {estimand.link} scale" if scale is Scale.LINK else f"in {scale}s"
        reading = in_words(there.verdict, there.log_bf10, there.error)
        reading += (
            " its reverse"
            if there.verdict is estimand.tests[term].verdict
            else " it" * reading.endswith(("for", "against"))
        )
        number = apa.evidence(there.log_bf10, there.error)
        sentences.append(
            f"This interaction depends on the scale: {where}, " + number + f" ({reading})."
        )
    sentences += _sizes(findings, estimand, term)
    wild = findings.wild_rows
    if wild and estimand.tests[term].verdict is Verdict.WITHHELD:
        other = Findings(wild.without)
        if sizes := list(_sizes(other, other.estimand(estimand.parameter), term)):
            sentences += [
                f"Without the extreme {_values(wild.values)}, the estimates were as follows."
            ]
            sentences += sizes
    return sentences


def _verdict(findings: Findings, estimand: Effects, term: Term, emphasis: bool = False) -> Text:
    test, claim = estimand.tests[term], _claim(findings, estimand, term)
    number = apa.evidence(test.log_bf10, test.error)
    words = in_words(test.verdict, test.log_bf10, test.error)
    stressed = bold(words) if emphasis else words
    match test.verdict:
        case Verdict.IMPRECISE:
            return f"The Bayes factor for {claim} " + stressed + "."
        case Verdict.INCONCLUSIVE:
            ending = f": the data neither establish nor rule out {claim}."
            return "The evidence was " + stressed + ", " + number + ending
        case Verdict.WITHHELD:
            wild, without = findings.wild_rows, test.log_bf10_without
            assert wild and without is not None
            count, them = len(wild.values), "it" if len(wild.values) == 1 else "them"
            shown = listed((f"{value:.10g}" for value in wild.values), most=5)
            reading = in_words(other := verdict_of(without), without)
            reading += " the hypothesis" * (other in (Verdict.FOR, Verdict.AGAINST))
            return joined(
                [
                    "We give " + stressed + f" on {claim}, because it rests on {count:,} extreme",
                    f"{_values(wild.values)} of {findings.design.outcome} ({shown}):",
                    number + f" with {them}, and",
                    equals(BF10, apa.bayes_factor(without)) + f" without {them} ({reading}).",
                ]
            )
        case Verdict.AGAINST:
            number += " (" + apa.evidence(-test.log_bf10, test.error, BF01) + ")"
    return "There was " + stressed + f" {claim}, " + number + "."


def _values(values: Sequence[float]) -> str:
    return "value" + "s" * (len(values) > 1)


def _claim(findings: Findings, estimand: Effects, term: Term) -> str:
    design, is_named = findings.design, len(findings.estimands) > 1
    name = f"{estimand.average} " * (not estimand.parameter) + estimand.name
    if direction := estimand.claim(term):
        where = f" in {name}" * is_named
        subject = f"on {term[0]} " * (term != design.level_term)
        claim = f"the one-sided hypothesis {subject}({direction}){where}"
    elif term == design.level_term:
        name = name if estimand.parameter else f"{estimand.average} {estimand.name}"
        claim = f"a difference of {name} from {design.stated_against:g}"
    elif len(term) > 1:
        claim = f"an interaction of {listed(term)}" + f" in {name}" * is_named
    else:
        claim = f"an effect of {term[0]}" + f" on {name}" * is_named
    has_interval = findings.analysis.hypothesis.null and term in design.effects
    return claim + " beyond the null interval" * bool(has_interval)


def _sizes(findings: Findings, estimand: Effects, term: Term) -> Iterator[Text]:
    design, prob = findings.design, findings.analysis.prob
    factors = design.factors_in(term)
    if term in design.covariate_terms:
        yield from _slope(findings, estimand, term)
    elif term == design.level_term:
        row = estimand.means_table([]).iloc[0]
        size = _d(estimand.tested_differences.loc[label(term)].iloc[0])
        yield f"The estimated {estimand.average} was {apa.estimate(row, prob)}" + size + "."
    elif len(term) == len(factors) == 1:
        yield from _main_effect(findings, estimand, factors[0])
    elif estimand.questions[term].contrast.size == 1:
        row = estimand.tested_differences.loc[label(term)].iloc[0]
        kind = "difference of differences" if len(factors) == len(term) else "difference of slopes"
        what = f"slope per unit of {term[0]}" if len(term) == 1 else f"{kind}, {row.name},"
        yield f"The {what} was {apa.estimate(row, prob)}" + _d(row) + "."
    if term in estimand.simple_effects and estimand is findings.headline:
        compared, other = simple_effect_roles(factors)
        if compared.size == 2 and other.size <= _MAX_LISTED:
            rows = estimand.simple_effects[term].iterrows()
            sizes = (
                f"for {_level(other.name, level)}, {apa.estimate(row, prob)}"
                for level, (_, row) in zip(other.levels, rows, strict=True)
            )
            [name] = _pair_names(compared)
            yield f"The difference ({name}) was, " + series(sizes, ";") + "."


def _main_effect(findings: Findings, estimand: Effects, factor: Factor) -> Iterator[Text]:
    prob = findings.analysis.prob
    others = [f.name for f in findings.design.factors if f is not factor]
    opening = f"Averaged over {listed(others)}, the" if others else "The"
    if factor.size <= _MAX_LISTED and estimand is findings.headline:
        means = estimand.means_table([factor.name])
        write = apa.rounder(means["sd"].min())
        cells = (f"{write(m)} for {_level(factor.name, at)}" for at, m in means["mean"].items())
        yield f"{opening} estimated {estimand.average} of {estimand.name} was {series(cells)}."
        opening = "The"
    if math.comb(factor.size, 2) <= _MAX_LISTED:
        rows = zip(
            _pair_names(factor),
            estimand.tested_differences.loc[factor.name].iterrows(),
            strict=True,
        )
        sizes = (f"({name}) was {apa.estimate(row, prob)}" + _d(row) for name, (_, row) in rows)
        yield f"{opening} difference " + series(sizes, ";") + "."
    elif factor.name in estimand.trends:
        row = estimand.trends[factor.name].iloc[0]
        is_numeric = not any(isinstance(level, str) for level in factor.levels)
        what = f"slope per unit of {factor.name}" if is_numeric else "linear contrast"
        evidence = ", " + equals(BF10, apa.bayes_factor(row["log_bf10"]))
        yield f"{opening} {what} was {apa.estimate(row, prob)}" + _d(row) + evidence + "."


def _slope(findings: Findings, estimand: Effects, term: Term) -> Iterator[str]:
    if not findings.design.covariates[term[0]].factor:
        row = pd.Series(asdict(findings.analysis.estimate(estimand.questions[term])))
        prob = findings.analysis.prob
        scale = f" on the {estimand.link} scale" * bool(estimand.link)
        yield f"Its slope{scale} was {apa.estimate(row, prob)}."


def _d(row: pd.Series) -> Text:
    if not np.isfinite(row.get("d", math.nan)):
        return ""
    ends = apa.interval(row["d_lower"], row["d_upper"])
    return ", " + equals(italic("d"), f"{apa.fixed(row['d'])} {ends}")


def _level(factor: str, level: object) -> str:
    """A number alone would not say what it is a level of."""
    return level if isinstance(level, str) and len(level) > 2 else f"{factor} {level}"


def _pair_names(factor: Factor) -> list[str]:
    names = [_level(factor.name, level) for level in factor.levels]
    return [f"{later} minus {earlier}" for earlier, later in itertools.combinations(names, 2)]


def classical_basis(findings: Findings, tests: ClassicalTests) -> str:
    """Completes "The test ...", with all that it leaves out of what the model has."""
    basis, study = tests.basis, findings.study
    if basis is None:
        return "used the model's estimates, with Satterthwaite's degrees of freedom"
    whose = f"all {counted(basis.subjects, 'participant')}"
    if basis.incomplete_subjects:
        whose = (
            f"only the {counted(basis.subjects, 'participant')} with complete data (leaving out "
            f"{basis.incomplete_subjects:,})"
        )
    ignored = [
        *["the choices"] * bool(study.model.outcome.response),
        *["the censoring"] * (study.model.outcome.censored is not None),
    ]
    is_normal = study.structure.has_linear_normal_errors
    is_normal &= study.family.is_log_scale == basis.is_of_logs
    scores = "the cell means of " * basis.averages_trials + "the logs of " * basis.is_of_logs
    if study.structure.measure.signal:
        scores = "d' (from counts with half a yes and half a no added) of "
    clauses = [
        f"used {scores}{whose}",
        *[f"adjusted for {listed(basis.covariates)}"] * bool(basis.covariates),
        *[f"ignored {listed(ignored)}"] * bool(ignored),
        *["assumed normal errors on the raw scale"]
        * (not is_normal and not study.structure.measure.signal),
        *[f"for {listed(tests.modelled)} used the model's estimates"] * bool(tests.modelled),
        *["included the extreme values"] * bool(findings.wild_rows),
    ]
    return str(series(clauses))


def _classical(findings: Findings, tests: ClassicalTests) -> Iterator[Text]:
    design, level = findings.design, apa.percent(confidence(findings.analysis))
    rows = {term: row for term in design.effects if (row := tests.of(term)) is not None}
    if not 0 < len(rows) <= _MAX_TESTS:
        return
    first = next(iter(rows.values()))
    if len(rows) == 1 and not math.isnan(first.get("t", math.nan)):
        kind = "paired " * bool(design.within) if tests.basis else ""
        kind = "Welch's " if tests.basis and tests.basis.is_welch else kind
        name = f"A classical two-sided {kind}" + italic("t") + " test"
        write = apa.rounder((first["upper"] - first["lower"]) / 4)
        ends = apa.interval(first["lower"], first["upper"], write)
        gave = " " + classical_statistic(first) + f", {level} CI of the difference {ends}"
    else:
        corrected = " with the Greenhouse-Geisser correction" * tests.is_corrected
        kind = "Wald test" if not tests.basis else "ANCOVA" if tests.basis.covariates else "ANOVA"
        name = joined([f"A classical {kind}{corrected}"])
        gave = ", " + series((_f_test(design, term, row) for term, row in rows.items()), ";")
    yield name + f", which {classical_basis(findings, tests)}, gave" + gave + "."
    if ranks := tests.ranks:
        df = "" if ranks.df is None else f"({ranks.df})"
        statistic = equals(italic(ranks.symbol) + df, f"{round(ranks.statistic, 2):.10g}")
        ignored = list(design.covariates)
        whom = f"On the same {counted(ranks.n, 'participant')}"
        whom += f", and ignoring {listed(ignored)}" * bool(ignored)
        yield f"{whom}, {ranks.name} gave " + statistic + ", " + apa.p_value(ranks.p) + "."


def _f_test(design: Design, term: Term, row: pd.Series) -> Phrase:
    size = equals(apa.PARTIAL_ETA2, apa.two_places(row["partial_eta2"]))
    sized = "" if math.isnan(row["partial_eta2"]) else ", " + size
    return f"for {term_name(design, term)}, " + classical_statistic(row) + sized
