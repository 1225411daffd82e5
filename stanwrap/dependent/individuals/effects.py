"""Each subject's observed and shrunken effect, and what they say of the population."""

from dataclasses import replace
from functools import reduce

import numpy as np
import pandas as pd
from scipy import sparse, special

from stanwrap.arrays import Floats
from stanwrap.dependent.analysis import Analysis
from stanwrap.dependent.design import crossings
from stanwrap.dependent.estimates import effect_scale, means_by, noise_sd
from stanwrap.dependent.individuals.accounts import SCALES, accounts, signs_of, why_not_covered
from stanwrap.dependent.individuals.contrast import Contrast
from stanwrap.dependent.noted import noted
from stanwrap.dependent.term_draws import coefficients, subject_sd
from stanwrap.dependent.terms import coding
from stanwrap.posterior.intervals import hpdi
from stanwrap.posterior.summary import summarise


def individuals(
    analysis: Analysis, contrast: Contrast, prob: float = 0.89, direction: str | None = None
) -> pd.DataFrame:
    study, posterior = analysis.study, analysis.posterior
    design = study.design
    signs_of(direction)
    draws = _own_effects(analysis, contrast)
    index = pd.Index(design.subject.levels, name=design.subject.name)
    table = summarise(posterior, draws, index, prob).assign(p_above_0=(draws > 0).mean(axis=0))
    observed = contrast.observed(replace(design, y=study.observed))
    table.insert(0, "observed", observed)

    def estimate(values: Floats) -> dict[str, float]:
        lower, upper = hpdi(values, prob)
        return {"mean": float(values.mean()), "lower": lower, "upper": upper}

    means, sd = _group_means(analysis, contrast), subject_sd(analysis, contrast.term)
    sign = 1 if means.mean() >= 0 else -1
    share = estimate(special.ndtr(sign * means / sd[:, None]).mean(axis=1))
    known = np.isfinite(observed)
    if study.has_normal_noise:
        true = sd**2 + means.var(axis=1)
        error = noise_sd(posterior) ** 2 * contrast.noise(design)[known].mean()
    else:  # the noise has no one sd, so it is measured: how far observed effects fall from true
        true = draws.var(axis=1, ddof=1)
        error = np.mean((observed[known] - draws[:, known]) ** 2, axis=1)
    reliability = estimate(true / (true + error))

    scale = f" on the {link} scale" if (link := effect_scale(study.model)) else ""
    interval = f"{prob * 100:g}% interval"
    notes = [
        f"Each subject's {contrast.name} in {design.outcome}: as observed, and shrunken by what "
        f"the others show (mean), with its {interval}. {contrast.others}".strip(),
        "Share of the population whose true effect is {side} 0, like the mean: {mean:.1%} "
        "({interval} {lower:.1%} to {upper:.1%}), if effects are normal{scale}.".format(
            side="above" if sign > 0 else "below", interval=interval, scale=scale, **share
        ),
        "Reliability of a person's observed effect: {mean:.2f} ({lower:.2f} to {upper:.2f}). That "
        "is the part of its variance across people that is not noise.".format(**reliability),
    ]
    if reason := why_not_covered(study):
        notes.append(reason)
    else:
        verdict = accounts(study, contrast, direction, SCALES, posterior.seed).attrs["notes"][0]
        notes.append(f"{verdict} See accounts().")
    return noted(
        table,
        notes,
        contrast=contrast.name,
        outcome=design.outcome,
        prob=prob,
        share=share,
        reliability=reliability,
    )


def _own_effects(analysis: Analysis, contrast: Contrast) -> Floats:
    """(draws, subjects), on the outcome's own scale."""
    design = analysis.study.design
    factors = design.factors_in(contrast.term)
    means = means_by(analysis.study, analysis.posterior, [design.subject.name, *contrast.term])
    subjects, *levels = (
        pd.Index(factor.levels).get_indexer(pd.Index(own))
        for factor, own in zip(
            [design.subject, *factors], zip(*means.cells, strict=True), strict=True
        )
    )
    parts = [contrast.by_level[f.name][own] for f, own in zip(factors, levels, strict=True)]
    weights = sparse.csr_array((np.prod(parts, axis=0), (np.arange(len(subjects)), subjects)))
    return means.values @ weights


def _group_means(analysis: Analysis, contrast: Contrast) -> Floats:
    """The population's effect on the model's scale: (draws, between-subject groups)."""
    design = analysis.study.design
    inside = [contrast.by_level[f.name][None] @ coding(f) for f in design.factors_in(contrast.term)]
    parts: list[Floats] = []
    for across in crossings([factor.name for factor in design.between]):
        groups = [coding(f) if f.name in across else np.ones((f.size, 1)) for f in design.between]
        loadings = reduce(np.kron, [*inside, *groups])
        parts.append(coefficients(analysis, contrast.term + across) @ loadings.T)
    return reduce(np.add, parts)
