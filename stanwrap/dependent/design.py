"""What kind of experiment a table holds: its factors, its cells, and the slopes it can identify."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np
import numpy.typing as npt
import pandas as pd

from stanwrap import limits
from stanwrap.arrays import Floats, Ints
from stanwrap.errors import DataError, listing
from stanwrap.tables.levels import Level, codes_of, levels_of

type Term = tuple[str, ...]  # factors that are crossed, or one covariate; () is the intercept


@dataclass(frozen=True, eq=False)
class Factor:
    name: str
    levels: tuple[Level, ...]
    codes: Ints  # each row's position in `levels`

    @property
    def size(self) -> int:
        return len(self.levels)


@dataclass(frozen=True, eq=False)
class Grouping(Factor):
    """Subjects or items, with the terms that vary from one to the next: the intercept first."""

    terms: tuple[Term, ...]
    noise_terms: tuple[Term, ...] = ()  # slopes that are fitted, but cannot be told from noise

    @property
    def fitted_terms(self) -> tuple[Term, ...]:
        return self.terms + self.noise_terms


@dataclass(frozen=True, eq=False)
class Design:
    outcome: str
    y: Floats
    subject: Grouping
    item: Grouping | None
    within: tuple[Factor, ...]
    between: tuple[Factor, ...]
    covariates: dict[str, Floats]  # standardised

    @property
    def factors(self) -> tuple[Factor, ...]:
        return self.within + self.between

    @property
    def groupings(self) -> tuple[Grouping, ...]:
        return (self.subject,) if self.item is None else (self.subject, self.item)

    @property
    def effects(self) -> tuple[Term, ...]:
        """Main effects, then interactions."""
        return crossings([factor.name for factor in self.factors])[1:]

    @property
    def terms(self) -> tuple[Term, ...]:
        """Those of the full model: covariates, then effects."""
        return (*((name,) for name in self.covariates), *self.effects)

    @property
    def is_paired(self) -> bool:
        """Two conditions, one row each, and nothing else: the design of a paired t-test."""
        plain = self.item is None and not self.covariates
        return plain and self.has_two_conditions and self.counts().max() == 1

    @property
    def has_two_conditions(self) -> bool:
        return [factor.size for factor in self.factors] == [2]

    def factors_in(self, term: Term) -> list[Factor]:
        return [factor for factor in self.factors if factor.name in term]

    def columns(self, term: Term) -> Floats:
        """A term's orthonormal contrasts, one row for each row of the table."""
        if term and term[0] in self.covariates:
            return self.covariates[term[0]][:, None]
        factors = self.factors_in(term)
        coding = reduce(np.kron, [orthonormal(factor.size) for factor in factors], np.ones((1, 1)))
        return coding[cells_of(factors, len(self.y))]

    def counts(self) -> Ints:
        """Rows for each subject (down) in each within-subject cell (across)."""
        return self._sum_by_cell(None).astype(np.intp)

    def cell_means(self) -> Floats:
        """The mean outcome in the layout of `counts`; NaN where a subject has no row."""
        counts = self.counts()
        return self.y.mean() + self._sum_by_cell(self.y - self.y.mean()) / np.where(
            counts, counts, np.nan
        )

    def _sum_by_cell(self, values: Floats | None) -> Floats:
        cells = cells_of([self.subject, *self.within], len(self.y))
        size = self.subject.size * cell_count(self.within)
        return np.bincount(cells, values, size).astype(float).reshape(self.subject.size, -1)


def find_design(
    frame: pd.DataFrame,
    *,
    outcome: str,
    subject: str,
    within: Sequence[str],
    between: Sequence[str] = (),
    covariates: Sequence[str] = (),
    item: str | None = None,
    rows_are_counts: bool = False,
) -> Design:
    """The design of a table that has no missing values, or an error that says what is wrong.

    A count carries its own noise, so with `rows_are_counts` one row per cell identifies all slopes.
    """
    check_factor_counts(within, between)
    y = frame[outcome].to_numpy(float)
    subjects = _factor(frame, subject, "subject")
    if np.ptp(y) == 0:
        raise DataError(f"'{outcome}' is {y[0]:g} in every row, so there is nothing to explain.")
    inside = tuple(_factor(frame, name, "level") for name in within)
    across = tuple(_factor(frame, name, "level") for name in between)
    _check_roles(subjects, inside, across)
    _check_cells(inside + across, subjects)
    standard = {name: _standardised(frame, name) for name in covariates}

    def grouping(units: Factor) -> Grouping:
        terms = _identified_terms(units, inside + across, standard, rows_are_counts)
        return Grouping(units.name, units.levels, units.codes, terms)

    items = None if item is None else _factor(frame, item, "item")
    if items is not None and items.size == len(y):
        raise DataError(
            f"Every '{item}' occurs once, so items cannot be told from noise. Leave out item."
        )
    by_item = None if items is None else grouping(items)
    design = Design(outcome, y, grouping(subjects), by_item, inside, across, standard)
    _check_covariates(design)
    return design


def allowing_negative_correlation(design: Design) -> Design:
    """With one row per cell, a subject's own mean can only make conditions correlate positively.

    Where they trade off, as shares of looking time do, that would make intervals too narrow. A
    slope takes up the rest of the differences' variance, as the paired t-test's error term does.
    """
    means = design.cell_means()
    is_complete = ~np.isnan(means).any(axis=1)
    if len(design.within) > 1 or design.counts().max() > 1 or is_complete.sum() < 3:
        return design
    groups = np.zeros(design.subject.size, np.intp)
    groups[design.subject.codes] = cells_of(design.between, len(design.y))
    complete = pd.DataFrame(means[is_complete])
    rest = (complete - complete.groupby(groups[is_complete]).transform("mean")).to_numpy()
    if np.sum(rest.sum(axis=1) ** 2) >= np.sum(rest**2):
        return design
    return replace(design, subject=replace(design.subject, noise_terms=design.effects[:1]))


def check_factor_counts(within: Sequence[str], between: Sequence[str]) -> None:
    advice = "Analyse fewer at a time, join two into one, or write a formula for sw.fit."
    limits.check(len(within) + len(between), limits.FACTORS, "factors", advice)
    limits.check(len(within), limits.WITHIN_FACTORS, "within factors", advice)


def label(term: Term) -> str:
    return ":".join(term)


def crossings(names: Sequence[str]) -> tuple[Term, ...]:
    """Every subset of the names, smallest first."""
    sizes = range(len(names) + 1)
    return tuple(term for size in sizes for term in itertools.combinations(names, size))


def orthonormal(size: int) -> Floats:
    """Helmert contrasts of length 1. A spherical prior on them treats all levels alike."""
    steps = np.arange(1, size)
    rows = np.arange(size)[:, None]
    return (steps * (rows == steps) - (rows < steps)) / np.sqrt(steps * (steps + 1))


def cell_count(factors: Sequence[Factor]) -> int:
    return reduce(lambda count, factor: count * factor.size, factors, 1)


def cells_of(factors: Sequence[Factor], rows: int) -> Ints:
    """Each row's cell, with the last factor changing fastest."""
    cells = np.zeros(rows, np.intp)
    for factor in factors:
        cells = cells * factor.size + factor.codes
    return cells


def _factor(frame: pd.DataFrame, name: str, kind: str) -> Factor:
    levels = levels_of(frame[name])
    if len(levels) < 2:
        found = f"only one {kind} ({levels[0]})" if levels else "no rows"
        raise DataError(f"'{name}' has {found}. At least two {kind}s are needed.")
    return Factor(name, levels, codes_of(frame[name], levels))


def _varies(values: Floats | Ints, groups: Ints) -> npt.NDArray[np.bool_]:
    """For each group, whether it holds more than one value."""
    one = np.zeros(groups.max() + 1, values.dtype)
    one[groups] = values
    return np.bincount(groups, values != one[groups]) > 0


def _check_roles(subjects: Factor, within: Sequence[Factor], between: Sequence[Factor]) -> None:
    for factor in within:
        varying = _varies(factor.codes, subjects.codes).sum()
        if varying == 0:
            raise DataError(
                f"'{factor.name}' never varies within a '{subjects.name}', so it is not a "
                "within-subject factor. Give it as between, or check the subject column."
            )
        if varying == 1:
            raise DataError(
                f"Only one '{subjects.name}' has more than one level of '{factor.name}'. "
                "At least two such subjects are needed."
            )
    for factor in between:
        if (mixed := np.flatnonzero(_varies(factor.codes, subjects.codes))).size:
            raise DataError(
                f"'{subjects.name}' {listing(subjects.levels[i] for i in mixed)} is in more than "
                f"one '{factor.name}' group. Give different people different IDs, or give "
                f"'{factor.name}' as within."
            )
    if between and cell_count(between) >= subjects.size:
        raise DataError(
            f"{listing(factor.name for factor in between)} makes {cell_count(between):,} groups "
            f"of {subjects.size:,} subjects, so groups cannot be told from people. "
            "A measurement belongs in covariates."
        )


def _check_cells(factors: Sequence[Factor], subjects: Factor) -> None:
    advice = "A measurement belongs in covariates, and stimuli in item."
    limits.check(cell_count(factors), limits.POPULATION_PARAMETERS, "conditions", advice)
    filled = np.bincount(cells_of(factors, len(subjects.codes)), minlength=cell_count(factors))
    if not filled.all():
        cells = itertools.product(*(factor.levels for factor in factors))
        empty = [" / ".join(map(str, cell)) for cell in itertools.compress(cells, filled == 0)]
        raise DataError(
            f"No row has {' / '.join(factor.name for factor in factors)} = {listing(empty)}. "
            "Factors must be fully crossed: join them into one factor, or leave out a level."
        )


def _standardised(frame: pd.DataFrame, name: str) -> Floats:
    values = frame[name].to_numpy(float)
    if np.ptp(values) == 0:
        raise DataError(f"The covariate '{name}' is {values[0]:g} in every row. Leave it out.")
    return (values - values.mean()) / values.std()


def _check_covariates(design: Design) -> None:
    cells = cells_of(design.factors, len(design.y))
    earlier: list[Floats] = []
    for name, values in design.covariates.items():
        rest = values - (np.bincount(cells, values) / np.bincount(cells))[cells]
        for direction in earlier:
            rest = rest - direction * (direction @ rest)
        if rest.std() < 1e-6:
            others = [factor.name for factor in design.factors] + list(design.covariates)
            raise DataError(
                f"The covariate '{name}' is collinear with {listing(others[: others.index(name)])}"
                ": it follows exactly from them, so their effects cannot be told apart. "
                "Leave it out."
            )
        earlier.append(rest / np.linalg.norm(rest))


def _identified_terms(
    units: Factor, factors: Sequence[Factor], covariates: dict[str, Floats], rows_are_counts: bool
) -> tuple[Term, ...]:
    """The maximal set (van den Bergh et al., 2023): a slope for all that varies within a unit.

    With one row per cell, the highest-order slope is the noise itself, and is left out.
    """
    varying = [factor for factor in factors if _varies(factor.codes, units.codes).sum() > 1]
    advice = "A measurement belongs in covariates, and stimuli in item."
    limits.check(
        cell_count(varying), limits.EFFECTS_PER_LEVEL, f"conditions per '{units.name}'", advice
    )
    terms = crossings([factor.name for factor in varying])
    cells = cells_of([units, *varying], len(units.codes))
    if np.bincount(cells).max() == 1 and not rows_are_counts:
        return terms[:-1]
    slopes = [
        (name,)
        for name, values in covariates.items()
        if np.unique(units.codes[_varies(values, cells)[cells]]).size > 1
    ]
    return (*terms, *slopes)
