"""A Design's terms as the coefficients of a Model.

Contrasts are the orthonormal ones over sqrt(2). A prior's sd is then that of the difference between
any two levels, and with two levels the coefficient is that difference: later minus earlier.
"""

import itertools
import math
from functools import reduce

import numpy as np
import pandas as pd

from stanwrap.base.errors import ModelError, suggest
from stanwrap.dependent.design import Design, Factor, Term, cell_count, label, orthonormal
from stanwrap.language import regression
from stanwrap.model.expression import Coding, Column, Expression, Number, add, multiply
from stanwrap.model.model import Kind, Model
from stanwrap.numerics.arrays import Floats


def coding(factor: Factor) -> Floats:
    """(levels, contrasts)"""
    return orthonormal(factor.size) / math.sqrt(2)


def cell_coding(design: Design, term: Term) -> Floats:
    """What multiplies a term's coefficients in every condition, groups first: (conditions, df)."""
    parts = (coding(f) if f.name in term else np.ones((f.size, 1)) for f in design.factors)
    columns = reduce(np.kron, parts, np.ones((1, 1)))  # in the coefficients' order: groups last
    by_cell = columns.reshape(cell_count(design.within), cell_count(design.between), -1)
    return by_cell.swapaxes(0, 1).reshape(columns.shape)


def regression_term(design: Design, term: Term, frame: pd.DataFrame) -> regression.Term:
    if not term:
        return regression.INTERCEPT
    [name, *_] = term
    if term == design.level_term:
        return regression.Term(name, {name: Number(1.0)})
    if (covariate := design.covariates.get(name)) is None:
        return regression.Term(label(term), _contrasts(design.factors_in(term)))
    if covariate.factor:
        return regression.Term(name, _contrasts([covariate.factor]))
    centre: Expression = Number(-float(frame[name].mean()))
    if covariate.subject_means:
        centre = multiply(Number(-1.0), Column(covariate.subject_means))
    return regression.Term(name, {name: add(Column(name), centre)})


def coefficient_names(
    model: Model, design: Design, term: Term, argument: str | None = None
) -> list[str]:
    """Of the family's first argument, unless another is named."""
    kind = Kind.INTERCEPT if term == design.level_term else Kind.COEFFICIENT
    return model.named(kind, argument=argument or next(iter(model.predictors)), term=label(term))


def find_effect(design: Design, name: str | None) -> Term:
    """By default the first within factor. An interaction's factors may come in any order."""
    if name is None:
        return (design.factors[0].name,) if design.factors else design.level_term
    for term in design.effects:
        if name == label(term) or sorted(str(name).split(":")) == sorted(term):
            return term
    raise ModelError(
        f"The design has no effect '{name}'. {suggest(str(name), map(label, design.effects))}"
    )


def _contrasts(factors: list[Factor]) -> dict[str, Expression]:
    def of(factor: Factor) -> list[tuple[str, Expression]]:
        difference = f"{factor.levels[1]} - {factor.levels[0]}"
        return [
            (
                f"{factor.name}[{difference if factor.size == 2 else f'contrast {number}'}]",
                Coding(factor.name, factor.levels, tuple(weights)),
            )
            for number, weights in enumerate(coding(factor).T.tolist(), 1)
        ]

    return {
        ":".join(name for name, _ in parts): multiply(*(part for _, part in parts))
        for parts in itertools.product(*map(of, factors))
    }
