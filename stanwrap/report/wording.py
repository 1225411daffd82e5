"""An analysis in sentences, for the screen and for the report. The words follow the numbers."""

import math
from collections.abc import Mapping

import numpy as np

from stanwrap.dependent.analysis import Analysis
from stanwrap.dependent.design import Factor, Grouping, label
from stanwrap.dependent.jzs import EffectSizePrior
from stanwrap.dependent.sensitivity import prior_text
from stanwrap.dependent.study import Study
from stanwrap.dependent.terms import coefficient_names
from stanwrap.dependent.variation import effect_scale
from stanwrap.errors import listing
from stanwrap.model.priors import Prior
from stanwrap.posterior.bridge_sampling import MAX_BRIDGE_ERROR

_STRENGTHS = {100: "extreme", 30: "very strong", 10: "strong", 3: "moderate"}  # Jeffreys' steps


def evidence_in_words(log_bf10: float, error: float = 0.0, claim: str = "an effect") -> str:
    """From 1/3 to 3 no side is named: weak evidence is neither an effect nor its absence."""
    if not (error < MAX_BRIDGE_ERROR and math.isfinite(log_bf10)):
        return "could not be estimated well"
    for bound, strength in _STRENGTHS.items():
        if abs(log_bf10) >= math.log(bound):
            return f"{strength} evidence {'for' if log_bf10 > 0 else 'against'} {claim}"
    return "inconclusive"


def claim_of(analysis: Analysis) -> str:
    """What BF10 is evidence for."""
    hypothesis = analysis.hypothesis
    size = " beyond the null interval" if hypothesis.null else ""
    return f"{hypothesis.claim(analysis.study.design) or 'an effect'}{size}"


def bayes_factor_text(log_bf10: float) -> str:
    """Three figures, also past the largest float."""
    exponent = log_bf10 / math.log(10)
    if not math.isfinite(exponent):
        return "unknown"
    if -3 < exponent < 4:
        return f"{10**exponent:#.3g}" if exponent < 1.9997 else f"{10**exponent:.0f}"
    mantissa, carry = f"{10 ** (exponent % 1):.1e}".split("e")
    return f"{mantissa}e{math.floor(exponent) + int(carry):+d}"


def p_text(p: float) -> str:
    if p > 0.999:
        return "p > .999"
    return "p < .001" if p < 0.001 else f"p = {p:.3f}".replace("0.", ".")


def design_in_words(study: Study) -> list[str]:
    design = study.design

    def named(factors: tuple[Factor, ...]) -> str:
        return " x ".join(f"{f.name} ({listing(f.levels, most=4)})" for f in factors)

    counts = design.counts()
    least, most = counts[counts > 0].min(), counts.max()
    rows = f"{most:,}" if least == most else f"{least:,} to {most:,}"
    items = f", {design.item.size:,} items ({design.item.name})" if design.item else ""
    between = f"; {named(design.between)} between" if design.between else ""
    sentences = [
        f"{design.subject.size:,} subjects ({design.subject.name}){items}; "
        f"{named(design.within)} within{between}.",
        f"{len(design.y):,} rows: {rows} per subject and condition.",
    ]
    if empty := np.count_nonzero(counts == 0):
        incomplete = np.count_nonzero((counts == 0).any(axis=1))
        sentences.append(
            f"{empty:,} of {counts.size:,} cells are empty, in {incomplete:,} of the subjects; "
            "the model uses all the rest."
        )
    return sentences + [f"{exclusion}." for exclusion in study.model.table.exclusions]


def model_in_words(analysis: Analysis) -> str:
    study = analysis.study
    design = study.design

    def own(units: Grouping, noun: str) -> str:
        slopes = listing(map(label, units.terms[1:]), most=3)
        return (
            f" Each {noun} has its own mean{f' and its own effect of {slopes}' if slopes else ''}."
        )

    adjusted = f", adjusted for {listing(design.covariates)}" if design.covariates else ""
    link = effect_scale(study)
    scale = f"on the {link} scale" if link else f"in the units of {design.outcome}"
    return (
        f"{study.model.family}, with effects {scale}{adjusted}."
        + own(design.subject, "subject")
        + (own(design.item, "item") if design.item else "")
    )


def priors_in_words(analysis: Analysis) -> list[str]:
    """One sentence on the estimates' priors, and one on the Bayes factors'."""
    study, hypothesis = analysis.study, analysis.hypothesis
    design = study.design

    def on_differences(priors: Mapping[str, Prior]) -> str:
        texts = {
            term[0]: prior_text(priors[name])
            for term in design.effects
            for name in coefficient_names(study.model, design, term)[: len(term) == 1]
        }
        if len(set(texts.values())) == 1:
            return f"{next(iter(texts.values()))} on each difference"
        return ", ".join(f"{text} on {name}" for name, text in texts.items())

    origin = f"yours on {listing(study.own_priors, most=3)}" if study.own_priors else "wide"
    estimates = f"For estimates, {on_differences(study.model.priors)} ({origin})."
    match analysis.tests()[design.effects[0]].prior:
        case None:
            prior = f"JASP's g-priors with scale {hypothesis.scale or 0.5:.3g}"
        case EffectSizePrior(scale=scale):
            prior = f"Cauchy({scale:.3g}) on the effect size (JZS)"
        case _:
            prior = on_differences(study.model.priors)
    side = "" if hypothesis.alternative == "two-sided" else ", one-sided"
    null = f", against effect sizes in {hypothesis.null}" if hypothesis.null else ""
    return [estimates, f"For Bayes factors, {prior}{side}{null}."]


def comparison_in_words(analysis: Analysis) -> str:
    """Which rows a Bayes factor rests on; empty where that is plain."""
    used = min(test.subjects for test in analysis.tests().values())
    design = analysis.study.design
    noun = "pairs" if design.is_paired else "subjects"
    return f"The Bayes factor uses the {used:,} complete {noun}." * (used < design.subject.size)


def notes_of(study: Study) -> list[str]:
    synthetic = "The data are synthetic: draw no scientific conclusion from them."
    return [synthetic] * bool(study.model.data.attrs.get("synthetic")) + [*study.model.table.notes]
