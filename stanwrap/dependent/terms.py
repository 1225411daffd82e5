"""A Design's terms as the coefficients of a Model.

Contrasts are the orthonormal ones over sqrt(2). A prior's sd is then that of the difference between
any two levels, and with two levels the coefficient is that difference: later minus earlier.
"""

import itertools
import math
from collections.abc import Collection
from dataclasses import replace

import pandas as pd

from stanwrap.arrays import Floats
from stanwrap.dependent.design import Design, Factor, Term, label, orthonormal
from stanwrap.language import regression
from stanwrap.model import factor as indexes
from stanwrap.model.expression import (
    Call,
    Coding,
    Column,
    Expression,
    Number,
    Reference,
    add,
    multiply,
)
from stanwrap.model.model import Model


def coding(factor: Factor) -> Floats:
    """(levels, contrasts)"""
    return orthonormal(factor.size) / math.sqrt(2)


def regression_of(design: Design, frame: pd.DataFrame) -> regression.Regression:
    def columns(term: Term) -> regression.Term:
        if not term:
            return regression.INTERCEPT
        if term[0] in design.covariates:
            centred = add(Column(term[0]), Number(-float(frame[term[0]].mean())))
            return regression.Term(term[0], {term[0]: centred})
        return regression.Term(label(term), _contrasts(design, term))

    groups = (
        regression.GroupTerms(
            indexes.Factor.of(frame, units.name),
            tuple(map(columns, units.fitted_terms)),
            correlated=False,
            shared_sd=True,
        )
        for units in design.groupings
    )
    return regression.Regression(tuple(map(columns, ((), *design.terms))), tuple(groups))


def model_text(design: Design) -> str:
    fixed = " * ".join(factor.name for factor in design.factors)
    groups = (
        f"({' + '.join(label(term) or '1' for term in units.fitted_terms)} || {units.name})"
        for units in design.groupings
    )
    return f"{design.outcome} ~ {' + '.join([fixed, *design.covariates, *groups])}"


def coefficient_names(model: Model, design: Design, term: Term) -> list[str]:
    if term[0] not in design.covariates:
        return list(_contrasts(design, term))
    quoted = f"`{term[0]}`"  # as a covariate called `sigma` is
    return [quoted if quoted in model.priors else term[0]]


def without(model: Model, names: Collection[str]) -> Model:
    """The model with these coefficients at zero. Subjects' slopes and all other priors stay."""

    def zeroed(expression: Expression) -> Expression:
        if isinstance(expression, Call):
            return replace(expression, arguments=tuple(map(zeroed, expression.arguments)))
        is_dropped = isinstance(expression, Reference) and expression.name in names
        return Number(0.0) if is_dropped else expression

    return replace(
        model,
        parameters=tuple(own for own in model.parameters if own.name not in names),
        predictors={
            name: replace(own, expression=zeroed(own.expression))
            for name, own in model.predictors.items()
        },
        derived=tuple(replace(own, expression=zeroed(own.expression)) for own in model.derived),
    )


def _contrasts(design: Design, term: Term) -> dict[str, Expression]:
    def of(factor: Factor) -> list[tuple[str, Expression]]:
        difference = f"{factor.levels[1]} - {factor.levels[0]}"
        return [
            (
                f"{factor.name}[{difference if factor.size == 2 else f'contrast {number}'}]",
                Coding(factor.name, factor.levels, tuple(weights)),
            )
            for number, weights in enumerate(coding(factor).T.tolist(), 1)
        ]

    products = itertools.product(*map(of, design.factors_in(term)))
    return {
        ":".join(name for name, _ in parts): multiply(*(part for _, part in parts))
        for parts in products
    }
