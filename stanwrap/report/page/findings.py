"""The numbers of a design's report, each worked out once."""

import math
from dataclasses import dataclass
from typing import Self

import pandas as pd

from stanwrap.dependent import estimates
from stanwrap.dependent.analysis import Analysis
from stanwrap.dependent.contrasts import contrasts as contrasts_of_design
from stanwrap.dependent.sensitivity import WIDTHS, sensitivity
from stanwrap.posterior.means import means_table
from stanwrap.report.page.blocks import Text, attempt
from stanwrap.report.roles import measure_of

NEAR = (0.5, 2.0)  # the prior widths across which a conclusion should hold
_WITHOUT_REFITS = (0.5, 1.0, math.sqrt(2), 2.0)  # so near that reweighting mostly serves


@dataclass(frozen=True, eq=False)
class Findings:
    """A Text stands in for a table that could not be made, and says why."""

    analysis: Analysis
    prob: float
    outcome: str  # what the means are of
    means: pd.DataFrame
    contrasts: pd.DataFrame  # by factor and contrast, averaged over the other factors
    standardised: pd.DataFrame | Text  # likewise
    bayes_factors: pd.DataFrame | Text
    sensitivity: pd.DataFrame | Text
    classical: pd.DataFrame | Text

    @classmethod
    def of(cls, analysis: Analysis, prob: float) -> Self:
        study, posterior = analysis.study, analysis.posterior

        def contrasts(standardize: str | None) -> pd.DataFrame:
            return pd.concat(
                {
                    f.name: contrasts_of_design(
                        analysis, f.name, prob, standardize=standardize, tested=False
                    )
                    for f in study.design.factors
                }
            )

        means = means_table(posterior, estimates.means_by(study, posterior, None), prob)
        evidence = attempt("The Bayes factors", analysis.bayes_factors)
        widths = (
            _WITHOUT_REFITS if study.own_priors and not study.family.has_normal_noise else WIDTHS
        )
        return cls(
            analysis,
            prob,
            measure_of(study),
            means,
            contrasts(None),
            attempt("Standardised differences", lambda: contrasts("total")),
            evidence,
            evidence
            if isinstance(evidence, Text)
            else attempt("The effect of the prior's width", lambda: sensitivity(analysis, widths)),
            attempt("The classical tests", analysis.classical),
        )
