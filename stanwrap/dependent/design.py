"""What kind of experiment a table holds: its factors, its cells, and the slopes it can identify."""

import itertools
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np
import numpy.typing as npt
import pandas as pd

from stanwrap.base import limits
from stanwrap.base.errors import DataError, listing
from stanwrap.numerics.arrays import Floats, Ints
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


@dataclass(frozen=True, eq=False)
class Covariate:
    """A measurement, or a column of labels, that is adjusted for and crossed with nothing."""

    values: Floats  # (rows, coefficients), standardised or as orthonormal contrasts
    is_within: bool  # it differs among a subject's rows
    factor: Factor | None = None  # of labels
    subject_means: str | None = None  # the covariate of subjects' means, taken out of this one


@dataclass(frozen=True, eq=False)
class Design:
    outcome: str
    y: Floats
    subject: Grouping
    item: Grouping | None
    within: tuple[Factor, ...]
    between: tuple[Factor, ...]
    covariates: dict[str, Covariate]
    against: float | None = None  # the value that the overall mean is tested against, as y is
    stated_against: float | None = None  # the same in the units of the outcome

    @property
    def factors(self) -> tuple[Factor, ...]:
        return self.within + self.between

    @property
    def groupings(self) -> tuple[Grouping, ...]:
        return (self.subject,) if self.item is None else (self.subject, self.item)

    @property
    def level_term(self) -> Term:
        """The overall mean less `against`, as an effect. It is named after the outcome."""
        return (self.outcome,)

    @property
    def effects(self) -> tuple[Term, ...]:
        """Any test against a value, then main effects, then interactions."""
        level = () if self.against is None else (self.level_term,)
        return (*level, *crossings([factor.name for factor in self.factors])[1:])

    @property
    def covariate_terms(self) -> tuple[Term, ...]:
        return tuple((name,) for name in self.covariates)

    @property
    def terms(self) -> tuple[Term, ...]:
        """Those of the full model: covariates, then effects."""
        return (*self.covariate_terms, *self.effects)

    @property
    def is_paired(self) -> bool:
        """Two conditions, one row each, and nothing else: the design of a paired t-test."""
        plain = self.item is None and not self.covariates and not self.between
        return plain and self.has_two_conditions and self.counts().max() == 1

    @property
    def has_two_conditions(self) -> bool:
        return [factor.size for factor in self.factors] == [2]

    @property
    def error_df(self) -> int:
        return self.subject.size - cell_count(self.between)

    @property
    def has_trials(self) -> bool:
        """Whether subjects' own effects can be told from noise."""
        return tuple(factor.name for factor in self.within) in self.subject.terms

    @property
    def has_trial_covariates(self) -> bool:
        """Whether a covariate differs among a subject's rows in one condition."""
        cells = self.row_cells()
        columns = (column for c in self.covariates.values() if c.is_within for column in c.values.T)
        return any(_varies(column, cells).any() for column in columns)

    def factors_in(self, term: Term) -> list[Factor]:
        return [factor for factor in self.factors if factor.name in term]

    def columns(self, term: Term) -> Floats:
        """A term's orthonormal contrasts, one row for each row of the table."""
        if term in self.covariate_terms:
            return self.covariates[term[0]].values
        factors = self.factors_in(term)
        coding = reduce(np.kron, [orthonormal(factor.size) for factor in factors], np.ones((1, 1)))
        return coding[cells_of(factors, len(self.y))]

    def within_contrasts(self, term: Term) -> Floats:
        """The orthonormal scores, (within-subject cells, df), that hold a term's error."""
        parts = (
            orthonormal(f.size) if f.name in term else np.full((f.size, 1), f.size**-0.5)
            for f in self.within
        )
        return reduce(np.kron, parts, np.ones((1, 1)))

    def subject_groups(self) -> Ints:
        """Each subject's cell of the between factors."""
        groups = np.zeros(self.subject.size, np.intp)
        groups[self.subject.codes] = cells_of(self.between, len(self.y))
        return groups

    def row_cells(self) -> Ints:
        """Each row's place in the flattened `counts`."""
        return cells_of([self.subject, *self.within], len(self.y))

    def counts(self) -> Ints:
        """Rows for each subject (down) in each within-subject cell (across)."""
        return self._sum_by_cell(None).astype(np.intp)

    def cell_means(self, values: Floats | None = None) -> Floats:
        """Of the outcome, or of `values`, in the layout of `counts`; NaN where there is no row."""
        values, counts = self.y if values is None else values, self.counts()
        sums = self._sum_by_cell(values - values.mean())
        return values.mean() + sums / np.where(counts, counts, np.nan)

    def scatter(self) -> Floats:
        """Each row's distance from the mean of its subject's cell."""
        return self.y - self.cell_means().ravel()[self.row_cells()]

    def rounding(self) -> float:
        """Variation no larger than this is the arithmetic's, not the data's."""
        return float(1e-9 * self.y.std() + 4 * np.spacing(np.abs(self.y).max()))

    def _sum_by_cell(self, values: Floats | None) -> Floats:
        sums = np.bincount(self.row_cells(), values, self.subject.size * cell_count(self.within))
        return sums.astype(float).reshape(self.subject.size, -1)


def find_design(
    frame: pd.DataFrame,
    *,
    outcome: str,
    subject: str,
    within: Sequence[str] = (),
    between: Sequence[str] = (),
    covariates: Sequence[str] = (),
    item: str | None = None,
    against: float | None = None,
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
    _check_cells(inside, across, len(y))
    adjusted = _covariates(frame, covariates, subjects, inside + across)

    def grouping(units: Factor) -> Grouping:
        terms = _identified_terms(units, inside + across, adjusted, rows_are_counts)
        return Grouping(units.name, units.levels, units.codes, terms)

    items = None if item is None else _factor(frame, item, "item")
    if items is not None and items.size == len(y):
        raise DataError(
            f"Every '{item}' occurs once, so items cannot be told from noise. Leave out item."
        )
    by_item = None if items is None else grouping(items)
    design = Design(
        outcome, y, grouping(subjects), by_item, inside, across, adjusted, against, against
    )
    [(name, count)] = Counter(map(label, design.terms)).most_common(1)
    if count > 1:
        raise DataError(f"'{name}' names both a column and an interaction. Rename the column.")
    return design


def subject_means(values: Floats, subjects: Factor) -> Floats:
    """For each row, the mean of its subject's."""
    sums = np.bincount(subjects.codes, values - values.mean())
    return values.mean() + (sums / np.bincount(subjects.codes))[subjects.codes]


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
        there_is = f"only one {kind} ({levels[0]})" if levels else "no rows"
        raise DataError(f"'{name}' has {there_is}. At least two {kind}s are needed.")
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


def _check_cells(within: Sequence[Factor], between: Sequence[Factor], rows: int) -> None:
    factors, advice = (
        [*within, *between],
        "A measurement belongs in covariates, and stimuli in item.",
    )
    limits.check(cell_count(between), limits.GROUPS, "between-subject groups", advice)
    limits.check(cell_count(factors), limits.CONDITIONS, "conditions", advice)
    filled = np.bincount(cells_of(factors, rows), minlength=cell_count(factors))
    if not filled.all():
        cells = itertools.product(*(factor.levels for factor in factors))
        empty = [" / ".join(map(str, cell)) for cell in itertools.compress(cells, filled == 0)]
        raise DataError(
            f"No row has {' / '.join(factor.name for factor in factors)} = {listing(empty)}. "
            "Factors must be fully crossed: join them into one factor, or leave out a level."
        )


def _covariates(
    frame: pd.DataFrame, names: Sequence[str], subjects: Factor, factors: Sequence[Factor]
) -> dict[str, Covariate]:
    """A measurement that varies within subjects becomes two, which can have different slopes."""
    cells, basis = cells_of(factors, len(frame)), list[Floats]()

    def is_new(values: Floats) -> bool:
        """Whether the factors and the covariates so far leave something of it, which is kept."""
        rest = values - (np.bincount(cells, values) / np.bincount(cells))[cells]
        for direction in basis:
            rest = rest - direction * (direction @ rest)
        if is_left := rest.std() > 1e-6 * values.std():
            basis.append(rest / np.linalg.norm(rest))
        return bool(is_left)

    covariates: dict[str, Covariate] = {}
    for name in names:
        parts = _covariate_parts(frame, name, subjects)
        whole, *between = parts.values()
        if not all(map(is_new, whole.values.T)):
            others = [factor.name for factor in factors] + list(covariates)
            raise DataError(
                f"The covariate '{name}' is collinear with {listing(others)}: it follows exactly "
                "from them, so their effects cannot be told apart. Leave it out."
            )
        if between and not is_new(between[0].values[:, 0]):  # the groups stand in for the means
            parts = {name: replace(whole, values=_standardised(frame[name]), subject_means=None)}
        covariates |= parts
    return covariates


def _covariate_parts(frame: pd.DataFrame, name: str, subjects: Factor) -> dict[str, Covariate]:
    if isinstance(frame[name].dtype, pd.CategoricalDtype):
        factor = _factor(frame, name, "level")
        advice = "Give stimuli as item, or make the column numeric."
        limits.check(factor.size, limits.GROUPS, f"levels of the covariate '{name}'", advice)
        is_within = bool(_varies(factor.codes, subjects.codes).any())
        return {name: Covariate(orthonormal(factor.size)[factor.codes], is_within, factor)}
    values = frame[name].to_numpy(float)
    if np.ptp(values) == 0:
        raise DataError(f"The covariate '{name}' is {values[0]:g} in every row. Leave it out.")
    is_within = bool(_varies(values, subjects.codes).sum() > 1)
    means = subject_means(values, subjects)
    if not is_within or means.std() < 1e-6 * values.std():
        return {name: Covariate(_standardised(values), is_within)}
    between = f"{name} (between subjects)"
    return {
        name: Covariate(_standardised(values - means), True, subject_means=between),
        between: Covariate(_standardised(means), False),
    }


def _standardised(values: Floats | pd.Series) -> Floats:
    column = np.asarray(values, float)[:, None]
    return (column - column.mean()) / column.std()


def _identified_terms(
    units: Factor,
    factors: Sequence[Factor],
    covariates: dict[str, Covariate],
    rows_are_counts: bool,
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
        for name, covariate in covariates.items()
        if np.unique(units.codes[_varies(covariate.values[:, 0], cells)[cells]]).size > 1
    ]
    return (*terms, *slopes)
