"""A design's condition means, as draws and as weights on its conditions."""

import itertools
from dataclasses import replace

import numpy as np

from stanwrap.dependent.design import Design
from stanwrap.dependent.fits import Fits
from stanwrap.dependent.request import Names
from stanwrap.dependent.study import Study
from stanwrap.dependent.variation import effect_scale
from stanwrap.inference.posterior import Posterior
from stanwrap.model.expression import Column, Number
from stanwrap.model.links import LINKS
from stanwrap.numerics.arrays import Floats
from stanwrap.posterior.means import Means, column_names, condition_means


def means_by(
    study: Study,
    posterior: Posterior,
    by: Names,
    *,
    parameter: str | None = None,
    link_scale: bool = False,
    sample: bool = False,
) -> Means:
    """Without `by`, every cell of the design. A binomial's means are shares of its trials."""
    by = [factor.name for factor in study.design.factors] if by is None else by
    parameter = parameter or study.shown_parameter
    trials = None if parameter or link_scale else study.structure.measure.trials
    at = {trials.name: 1} if isinstance(trials, Column) else None
    means = condition_means(
        posterior, by, at=at, link_scale=link_scale, sample=sample, parameter=parameter
    )
    return (
        replace(means, values=means.values / trials.value) if isinstance(trials, Number) else means
    )


def tested_level(study: Study, posterior: Posterior, sample: bool = False) -> Means:
    """What `against` is compared with: the overall mean on the link's scale, taken back."""
    if not (link := effect_scale(study)):
        return means_by(study, posterior, [], sample=sample)
    means = means_by(study, posterior, [], link_scale=True, sample=sample)
    scope = replace(means.scope, typical=(study.design.subject.name,))
    return replace(means, values=LINKS[link].invert(means.values), scope=scope)


def fit_for(fits: Fits, by: Names, sample: bool = False) -> Posterior:
    """The main fit, unless the means are of the very subjects, or by a column that picks them."""
    design = fits.study.design
    known = {factor.name for factor in design.factors} | set(design.covariates)
    is_of_design = set(column_names(fits.study.model, by)) <= known
    return fits.main if is_of_design and not sample else fits.multilevel


def as_weights(design: Design, means: Means) -> Means | None:
    """The same cells with, in place of draws, their weights on the conditions, groups first."""
    factors = design.between + design.within
    names = [factor.name for factor in factors]
    if not set(means.by) <= set(names):
        return None
    places = [names.index(name) for name in means.by]
    conditions = itertools.product(*(factor.levels for factor in factors))
    number = {cell: place for place, cell in enumerate(means.cells)}
    cell = [number[tuple(condition[place] for place in places)] for condition in conditions]
    is_in = np.equal.outer(cell, np.arange(len(means.cells)))
    return replace(means, values=is_in / is_in.sum(axis=0))


def labelled_means(fits: Fits, by: Names, parameter: str | None = None) -> list[Means]:
    """Without `by`: of the cells, and of the levels of each factor."""
    names = [factor.name for factor in fits.study.design.factors]
    choices = [names, *(names if len(names) > 1 else ())] if by is None else [by]
    return [means_by(fits.study, fit_for(fits, c), c, parameter=parameter) for c in choices]


def by_label(tables: list[Means]) -> dict[str, Floats]:
    """Each cell's values, by any name that is its alone."""
    values: dict[str, Floats] = {}
    shared = set()
    for table in map(Means.by_label, tables):
        shared |= table.keys() & values.keys()
        values |= table
    return {name: column for name, column in values.items() if name not in shared}
