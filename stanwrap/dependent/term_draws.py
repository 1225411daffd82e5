"""One effect of a design, chosen by name, and the draws of its parameters."""

import numpy as np

from stanwrap.arrays import Floats
from stanwrap.dependent.analysis import Analysis
from stanwrap.dependent.design import Design, Term, label
from stanwrap.dependent.estimates import slope_variance
from stanwrap.dependent.terms import coefficient_names
from stanwrap.errors import ModelError, suggest


def find_effect(design: Design, name: str | None) -> Term:
    """By default the first within factor. An interaction's factors may come in any order."""
    if name is None:
        return design.effects[0]
    for term in design.effects:
        if name == label(term) or sorted(str(name).split(":")) == sorted(term):
            return term
    raise ModelError(
        f"The design has no effect '{name}'. {suggest(str(name), map(label, design.effects))}"
    )


def coefficients(analysis: Analysis, term: Term) -> Floats:
    """(draws, the term's contrasts)"""
    model = analysis.posterior.model
    names = coefficient_names(model, analysis.study.design, term)
    return analysis.posterior.values[:, model.columns(names)]


def subject_sd(analysis: Analysis, term: Term) -> Floats:
    """Of the subjects' own coefficients around the population's."""
    return np.sqrt(slope_variance(analysis.posterior, analysis.study.design.subject, term)[:, 0])
