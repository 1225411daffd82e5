"""From the user's table and column names to clean rows, their Design and their Model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from stanwrap.arrays import Floats
from stanwrap.dependent.design import (
    Design,
    allowing_negative_correlation,
    check_factor_counts,
    find_design,
)
from stanwrap.dependent.terms import coefficient_names, model_text, regression_of
from stanwrap.errors import DataError, ModelError
from stanwrap.language.assemble import assemble
from stanwrap.language.outcome import find_family, read_outcome, trials_argument
from stanwrap.language.priors import Priors
from stanwrap.language.rows import with_numbers
from stanwrap.model.expression import Column, Expression, Number, evaluate
from stanwrap.model.model import Model
from stanwrap.model.prior_density import require_proper
from stanwrap.model.priors import Prior
from stanwrap.tables.columns import find_column, with_labels
from stanwrap.tables.filters import drop_missing, keep
from stanwrap.tables.table import Data, Table, as_table
from stanwrap.tables.wide import ROW_SUBJECT, to_long

type Names = str | Sequence[str] | None
type Cells = Mapping[str, Any] | Sequence[str] | None

NORMAL_NOISE = ("gaussian", "lognormal")


@dataclass(frozen=True, eq=False)
class Study:
    model: Model  # with every effect; its table holds the rows, the exclusions and the notes
    design: Design  # its `y` is the log outcome for "lognormal", and otherwise `observed`
    observed: Floats  # the outcome in the user's units; for "binomial", the share of successes
    trials: Expression | None
    default_priors: dict[str, Prior]  # what the model would have without the user's
    warnings: tuple[str, ...]

    @property
    def own_priors(self) -> list[str]:
        """The parameters whose prior the user gave."""
        priors = self.model.priors
        return [name for name in priors if priors[name] != self.default_priors.get(name)]

    @property
    def has_normal_noise(self) -> bool:
        return self.model.family in NORMAL_NOISE

    @property
    def uses_g_priors(self) -> bool:
        """Whether the Bayes factors are the default ones, which need no Stan."""
        return self.has_normal_noise and not self.own_priors


def read_study(
    data: Data,
    *,
    outcome: str,
    subject: str | None = None,
    within: Names,
    between: Names = (),
    covariates: Names = (),
    item: str | None = None,
    family: str = "gaussian",
    priors: Priors = None,
    where: Names = None,
    cells: Cells = None,
    link: str | None = None,
    bounds: tuple[float, float] | None = None,
    trials: str | int | None = None,
) -> Study:
    """Takes the arguments of `dependent_test`, and makes every check that needs no fit."""
    kind = find_family(family or "gaussian")
    family = kind.name  # it has other spellings
    within, between, covariates = _listed(within), _listed(between), _listed(covariates)
    check_factor_counts(within, between)
    if not within:
        raise ModelError("Name at least one within factor: the column that holds the conditions.")
    if trials is not None and trials_argument(kind) is None:
        raise ModelError(f'trials is for family="binomial", and {family} does not use it.')
    table = as_table(data)
    if cells is not None:
        table = to_long(table, cells, within=within, outcome=outcome, subject=subject)
        subject = ROW_SUBJECT if subject is None else subject
    if subject is None:
        raise ModelError(
            "Name the subject column, by which rows are paired. If each row is one subject, "
            "say which columns are the cells."
        )
    table = table if where is None else keep(table, where)
    asked_for = len(table.exclusions)

    outcome, subject = find_column(table, outcome), find_column(table, subject)
    counts = [trials] if isinstance(trials, str) else []
    within, between, covariates, items, counts = (
        [find_column(table, name) for name in names]
        for names in (within, between, covariates, _listed(item), counts)
    )
    if len(items) > 1:
        raise ModelError("item is one column. Join several into one, or write a formula.")
    used = [outcome, subject, *within, *between, *covariates, *items, *counts]
    if repeated := [name for name in used if used.count(name) > 1]:
        raise DataError(f"'{repeated[0]}' is named twice. Each column can have only one role.")
    table = drop_missing(table, used)
    for name in (*covariates, *counts):
        table = with_numbers(table, name)
    table, size = _trials(table, counts[0] if counts else trials)
    table = with_labels(with_labels(table, [subject, *items], ids=True), [*within, *between])
    table, response = read_outcome(table, outcome, kind, bounds)

    frame = table.frame
    is_number = frame[outcome].dtype.kind == "f"
    observed = evaluate(Column(outcome) if is_number else response.expression, frame)
    chances = evaluate(size or Number(1.0), frame)
    if trials_argument(kind) and size is None and observed.max() > 1:
        raise ModelError(
            "The binomial family needs trials: a column or a number of trials per row."
        )
    design = find_design(
        frame.assign(**{outcome: observed / chances}),
        outcome=outcome,
        subject=subject,
        within=within,
        between=between,
        covariates=covariates,
        item=items[0] if items else None,
        rows_are_counts=family == "poisson" or bool(chances.max() > 1),
    )

    def model_of(design: Design, priors: Priors = None) -> Model:
        parts = (model_text(design), table, kind, response, regression_of(design, frame))
        return _keeping_some_noise(assemble(*parts, trials=size, link=link, priors=priors), design)

    observed = design.y
    model = default = model_of(design)  # before the log, since it checks the outcome's range
    if family in NORMAL_NOISE:
        normal = np.log(observed) if family == "lognormal" else observed
        design = allowing_negative_correlation(replace(design, y=normal))
    if design.subject.noise_terms:
        model = default = model_of(design)
    if priors:
        model = model_of(design, priors)
        require_proper(model, "A Bayes factor")
        model = replace(model, table=model.table.noting(*_order_dependent(model, design)))
    dropped = "; ".join(map(str, table.exclusions[asked_for:]))
    return Study(
        model,
        design,
        observed,
        size,
        default.priors,
        (*model.table.notes, *([f"{dropped}."] if dropped else [])),
    )


def _keeping_some_noise(model: Model, design: Design) -> Model:
    """Where a slope shares the noise, sigma could vanish: shares that add up to one leave none."""
    if not design.subject.noise_terms:
        return model
    floor = float(f"{design.y.std() / 1000:.1g}")
    parameters = (
        replace(own, prior=replace(own.prior, lower=floor)) if own.name == "sigma" else own
        for own in model.parameters
    )
    return replace(model, parameters=tuple(parameters))


def _listed(names: Any) -> list[str]:
    if names is None:
        return []
    return [str(name) for name in (names if pd.api.types.is_list_like(names) else [names])]


def _trials(table: Table, trials: str | int | None) -> tuple[Table, Expression | None]:
    if isinstance(trials, str):
        empty = table.frame[trials].to_numpy() == 0
        return table.without(empty, f"{trials} is 0"), Column(trials)
    if trials is not None and not (isinstance(trials, Integral) and trials > 0):
        raise ModelError(f"trials must be a column, or a whole number above 0, not {trials!r}.")
    return table, None if trials is None else Number(float(trials))


def _order_dependent(model: Model, design: Design) -> list[str]:
    notes = []
    for term in design.effects:
        first, *rest = (model.priors[name] for name in coefficient_names(model, design, term))
        is_spherical = first.distribution == "dnorm" and first.arguments[0] == 0
        if rest and not (is_spherical and set(rest) == {first}):
            notes.append(
                f"The prior on {':'.join(term)} depends on the order of the levels. With more "
                "than two levels, only dnorm(0, sd) treats them all alike."
            )
    return notes
