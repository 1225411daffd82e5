"""Plans from the posterior of a pilot study."""

from typing import Any

import numpy as np
import pandas as pd

from stanwrap import limits
from stanwrap.dependent.analysis import Analysis
from stanwrap.dependent.default_evidence import Hypothesis, one_sided_sign
from stanwrap.dependent.design import Design, Term, label
from stanwrap.dependent.estimates import residual_sd
from stanwrap.dependent.inclusion import candidate_models
from stanwrap.dependent.planning import run
from stanwrap.dependent.planning.options import Counts, options_from
from stanwrap.dependent.planning.stated import require_one_trial
from stanwrap.dependent.planning.strata import Layout, Truth
from stanwrap.dependent.planning.verdicts import Question
from stanwrap.dependent.study import Study
from stanwrap.dependent.term_draws import coefficients, find_effect, subject_sd
from stanwrap.errors import ModelError, listing
from stanwrap.inference.infer import checked_seed

_MULTIPLES = (1, 2, 4, 8)  # of the pilot's subjects, when none are given
_FEWEST_DRAWS = 50
_WIDEST_LOG_INTERVAL = 3.0  # its ends are a factor of 20 apart


def plan_from_pilot(
    analysis: Analysis,
    subjects: Counts | None = None,
    trials: Counts | None = None,
    *,
    effect: str | None = None,
    **options: Any,
) -> pd.DataFrame:
    chosen = options_from(options)
    scenario = _scenario(analysis, effect)
    design, layout = analysis.study.design, scenario.layout
    counts = design.counts()
    own_trials = round(float(np.median(counts[counts > 0])))
    if counts.max() == 1 and trials is not None:
        remedy = "Analyse the pilot's single trials"
        require_one_trial(trials, "A pilot with one row per subject and condition", remedy)
    if subjects is None:
        start = layout.groups * max(4, -(-design.subject.size // layout.groups))
        most = max(start, limits.ROWS // (layout.conditions * own_trials))
        subjects = [start * times for times in _MULTIPLES if start * times <= most]
    if analysis.study.model.family == "lognormal" and (chosen.width or 0) > _WIDEST_LOG_INTERVAL:
        raise ModelError(
            f"With the lognormal family, width is on the log scale, where {chosen.width:g} is "
            f"huge. Divide it by a typical {design.outcome}: 0.02 is a change of about 2%."
        )
    seed = analysis.posterior.seed if chosen.seed is None else checked_seed(chosen.seed)
    return run.plan(scenario, subjects, own_trials if trials is None else trials, chosen, seed)


def _scenario(analysis: Analysis, effect: str | None) -> run.Scenario:
    study, posterior, hypothesis = analysis.study, analysis.posterior, analysis.hypothesis
    require_covered(study, hypothesis)
    design = study.design
    term = find_effect(design, effect)
    effects = {}
    for own in design.effects:
        values = coefficients(analysis, own)
        effects[own] = values[:, 0] if values.shape[1] == 1 else np.linalg.norm(values, axis=1)
    sds = {own: subject_sd(analysis, own) for own in design.subject.terms}
    truth = Truth(residual_sd(study, posterior), sds, effects)
    source = f"The effect of {label(term)} and the sds are drawn from the pilot's posterior"
    if sign := one_sided_sign(design, hypothesis.alternative):
        if len(kept := np.flatnonzero(sign * effects[term] > 0)) < _FEWEST_DRAWS:
            raise ModelError(
                f'The pilot all but rules out alternative="{hypothesis.alternative}", so it cannot '
                "say how large such an effect would be. State a size with stanwrap.plan."
            )
        truth, source = truth.take(kept), f"{source}, on the predicted side of zero"
    source += ". The new study is analysed alone."
    if others := [label(own) for own in design.effects if own != term]:
        source += f" To plan for {listing(others)} instead, name it as effect."
    is_log = study.model.family == "lognormal"
    return run.Scenario(
        layout_of(design),
        truth,
        question_of(design, term, hypothesis),
        source,
        f"{_contrast(design, term)}, in {'log ' * is_log}{design.outcome}",
    )


def layout_of(design: Design) -> Layout:
    return Layout({f.name: f.size for f in design.within}, {f.name: f.size for f in design.between})


def question_of(design: Design, effect: Term, hypothesis: Hypothesis) -> Question:
    models = candidate_models(design)
    having = [terms for terms in models if effect in terms]
    matched = [terms for terms in having if tuple(t for t in terms if t != effect) in models]
    return Question(effect, tuple(matched), hypothesis.scale, hypothesis.alternative)


def _contrast(design: Design, term: Term) -> str:
    if len(term) > 1:
        return "a difference of differences"
    levels = design.factors_in(term)[0].levels
    return f"{levels[1]} - {levels[0]}" if len(levels) == 2 else "a difference between two levels"


def require_covered(study: Study, hypothesis: Hypothesis) -> None:
    if not study.has_normal_noise:
        raise ModelError(
            f"Planning covers the gaussian and lognormal families, not {study.model.family}. "
            "For a rough plan, analyse each subject's mean in each condition as gaussian."
        )
    uncovered = {
        "item": study.design.item,
        "covariates": study.design.covariates,
        "priors": study.own_priors,
        "null": hypothesis.null,
    }
    if used := [name for name, value in uncovered.items() if value]:
        raise ModelError(
            f"Planning does not cover an analysis with {' or '.join(used)}. "
            f"To plan the simpler analysis, run the test again without {' or '.join(used)}."
        )
