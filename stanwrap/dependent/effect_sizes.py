"""Contrasts in units of an sd."""

from enum import StrEnum

import numpy as np

from stanwrap.base.errors import ModelError, suggest
from stanwrap.dependent.analysis import Analysis
from stanwrap.dependent.design import Design
from stanwrap.dependent.estimates import means_by
from stanwrap.dependent.evidence import effective_subjects, score_loadings
from stanwrap.dependent.variation import Variation, effect_scale
from stanwrap.numerics.arrays import Floats

_MIN_DF = 3


class Denominator(StrEnum):
    """The values of `standardize=`."""

    TOTAL = "total"
    RESIDUAL = "residual"
    DIFFERENCES = "differences"

    @classmethod
    def named(cls, name: object) -> "Denominator":
        if not (isinstance(name, str) and name in cls):
            raise ModelError(f"standardize names the denominator. {suggest(str(name), cls)}")
        return cls(name)

    @property
    def in_words(self) -> str:
        return {
            self.TOTAL: "the sd of one observation, between and within subjects (Cohen's d)",
            self.RESIDUAL: "the sd of the noise within a subject",
            self.DIFFERENCES: "the sd across subjects of their own observed contrast (d_z)",
        }[self]


def effect_sizes(
    analysis: Analysis, weights: Floats, denominator: Denominator, parameter: str | None
) -> Floats:
    """(draws, contrasts), from weights that are (conditions, contrasts)."""
    study, fit, design = analysis.study, analysis.posterior, analysis.study.design
    by = [factor.name for factor in design.between + design.within]
    argument = study.argument(parameter)
    means = means_by(study, fit, by, parameter=parameter, link_scale=argument is not None)
    is_headline = argument == study.headline
    draws = (means.values - (design.against or 0.0) * is_headline) @ weights
    if denominator is not Denominator.DIFFERENCES:
        variation = Variation.of(study, fit, argument) if argument else Variation.observed(study)
        sd = variation.total_sd if denominator is Denominator.TOTAL else variation.residual_sd
        return draws / np.column_stack([sd(column) for column in weights.T])

    # Off the scale of the rows a subject has no observed score, but n have the contrast's error.
    n = np.array([effective_subjects(design, column[:, None]) for column in weights.T])
    df = np.full(len(n), max(design.error_df, _MIN_DF), float)
    sds = draws.std(axis=0) * np.sqrt(n * (df - 2) / df)
    is_plain = is_headline and not effect_scale(study) and not study.family.is_discrete
    if is_plain or study.structure.has_linear_normal_errors:
        observed, observed_df = _score_sds(design, weights)
        is_known = (observed_df >= _MIN_DF) & (observed > design.rounding())
        sds, df = np.where(is_known, observed, sds), np.where(is_known, observed_df, df)
    # The posterior of mean / sd, in which a larger sd shrinks the estimate and not its error.
    precision = np.sqrt(np.random.default_rng(fit.seed).chisquare(df, draws.shape) / df)
    centre = draws.mean(axis=0)
    return (centre * precision + (draws - centre) * np.sqrt((df - 2) / df)) / sds


def _score_sds(design: Design, weights: Floats) -> tuple[Floats, Floats]:
    """Each contrast's sd within groups, among the subjects who have its cells, and its df."""
    means, groups = design.cell_means(), design.subject_groups()
    sds, dfs = [], []
    for column in weights.T:
        variance, df = 0.0, 0
        for group, row in enumerate(column.reshape(-1, means.shape[1])):
            if (used := np.abs(row) > 1e-12).any():
                scores = means[np.ix_(groups == group, used)] @ row[used]
                scores = scores[~np.isnan(scores)]
                variance += scores.var(ddof=1) if len(scores) > 1 else np.nan
                df += len(scores) - 1
        sds.append(np.sqrt(variance / np.sum(score_loadings(design, column) ** 2)))
        dfs.append(df)
    return np.array(sds), np.array(dfs, float)
