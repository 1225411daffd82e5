"""Which columns a model reads, and in what role."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from stanwrap.model.expression import Coding, Column, Expression, Reference, leaves
from stanwrap.model.factor import Factor
from stanwrap.model.model import Model

# `a[Subject]` and `b[Condition]` are written alike, so only the index's name and size tell them
# apart. Both are averaged over; they differ in whether a level that was not seen can be predicted.
_UNIT_NAME = re.compile(
    r"(sub|subj|subject|participant|person|pp|observer|judge|actor|item|p(?=.?id)|(?=id))"
    r"s?[ ._]?(id|nr|no|num|number|code)?",
    re.IGNORECASE,
)
_MOST_CONDITIONS = 9


@dataclass(frozen=True)
class Inputs:
    numbers: tuple[str, ...]  # read as quantities
    coded: tuple[str, ...]  # read as labels, through dummies or contrasts
    indexes: tuple[Factor, ...]

    @property
    def labels(self) -> tuple[str, ...]:
        indexed = (column for factor in self.indexes for column in factor.columns)
        return tuple(dict.fromkeys((*self.coded, *indexed)))

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys((*self.labels, *self.numbers)))


def inputs_of(model: Model, expressions: Iterable[Expression]) -> Inputs:
    found = [leaf for expression in expressions for leaf in leaves(expression)]
    indexes = (model.factors[leaf.name] for leaf in found if isinstance(leaf, Reference))
    return Inputs(
        tuple(dict.fromkeys(leaf.name for leaf in found if isinstance(leaf, Column))),
        tuple(dict.fromkeys(leaf.name for leaf in found if isinstance(leaf, Coding))),
        tuple({factor.columns: factor for factor in indexes if factor.columns}.values()),
    )


def all_inputs(model: Model) -> Inputs:
    return inputs_of(model, (predictor.expression for predictor in model.predictors.values()))


def names_a_unit(column: str) -> bool:
    return bool(_UNIT_NAME.fullmatch(column))


def unit_columns(model: Model) -> tuple[str, ...]:
    """The columns that name subjects or items, as opposed to conditions."""
    inputs = all_inputs(model)
    pooled = {column for group in model.groups for column in group.factor.columns}
    return tuple(
        column
        for column in inputs.labels
        if column not in (*inputs.coded, *inputs.numbers)
        and (
            column in pooled
            or names_a_unit(column)
            or model.data[column].nunique() > _MOST_CONDITIONS
        )
    )
