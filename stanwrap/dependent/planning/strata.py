"""A balanced study with normal noise, reduced to the sums of squares of its ANOVA.

They are sufficient, independent and chi-squared, so a study of any size is simulated exactly from a
handful of random numbers. Each within-subject term has a stratum, which holds the subjects' scatter
in that term and the population's effects that are measured against it.
"""

import math
from dataclasses import dataclass

import numpy as np

from stanwrap.arrays import Floats, Ints
from stanwrap.dependent.design import Term, crossings


@dataclass(frozen=True)
class Layout:
    """The factors, each with its number of levels."""

    within: dict[str, int]
    between: dict[str, int]

    @property
    def conditions(self) -> int:
        return math.prod(self.within.values())

    @property
    def groups(self) -> int:
        return math.prod(self.between.values())

    def cells(self, term: Term) -> int:
        return math.prod((self.within | self.between)[name] for name in term)

    def columns(self, term: Term) -> int:
        return math.prod((self.within | self.between)[name] - 1 for name in term)

    def is_paired(self, trials: int) -> bool:
        return (trials, self.conditions, self.groups) == (1, 2, 1)


@dataclass(frozen=True, eq=False)
class Truth:
    """Populations to simulate from, one an entry, in the units of the model's coefficients."""

    noise_sd: Floats
    subject_sds: dict[Term, Floats]
    effects: dict[Term, Floats]  # the coefficient, or the length of a term's several

    def take(self, chosen: Ints) -> "Truth":
        return Truth(
            self.noise_sd[chosen],
            {term: values[chosen] for term, values in self.subject_sds.items()},
            {term: values[chosen] for term, values in self.effects.items()},
        )


@dataclass(frozen=True, eq=False)
class Stratum:
    """Arrays have one entry for each study. A score has the length of one row's noise."""

    weight: float  # what a variance of 1 in subjects' orthonormal slopes adds to a score's
    residual: Floats
    df: Floats
    explained: dict[Term, Floats]  # the root of each effect's sum of squares, signed if it has 1 df


@dataclass(frozen=True, eq=False)
class Studies:
    layout: Layout
    trials: int
    subjects: Floats
    strata: tuple[Stratum, ...]  # the first is the noise alone

    @property
    def rows(self) -> Floats:
        return self.subjects * self.layout.conditions * self.trials

    @property
    def total_squares(self) -> Floats:
        parts = [stratum.residual for stratum in self.strata]
        parts += [root**2 for stratum in self.strata for root in stratum.explained.values()]
        return np.sum(parts, axis=0)


def simulate(
    layout: Layout, truth: Truth, subjects: Floats, trials: int, rng: np.random.Generator
) -> Studies:
    """One study from each of the truth's populations, with equal groups."""
    per_subject = layout.conditions * trials
    strata = []
    for inside in crossings(list(layout.within)):
        weight = per_subject / layout.cells(inside)
        slopes = truth.subject_sds.get(inside, 0.0) ** 2 / 2 ** len(inside)
        variance = truth.noise_sd**2 + weight * slopes
        explained = {}
        for across in crossings(list(layout.between)):
            if term := inside + across:
                reach = np.sqrt(subjects * per_subject / layout.cells(term) / 2 ** len(term))
                score = rng.normal(reach * truth.effects[term], np.sqrt(variance))
                if others := layout.columns(term) - 1:
                    score = np.sqrt(score**2 + variance * rng.chisquare(others, len(score)))
                explained[term] = score
        df = (subjects - layout.groups) * layout.columns(inside)
        strata.append(Stratum(weight, variance * rng.chisquare(df), df, explained))
    if trials > 1:
        df = subjects * layout.conditions * (trials - 1)
        strata.append(Stratum(0.0, truth.noise_sd**2 * rng.chisquare(df), df, {}))
    # With one row per cell, the highest-order stratum is what the analysis takes for noise.
    return Studies(layout, trials, subjects, (strata[-1], *strata[:-1]))
