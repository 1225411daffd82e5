"""The numbers that give an effect its size: differences, slopes, and differences of those."""

import itertools
import math
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from stanwrap.dependent.analysis import Analysis
from stanwrap.dependent.design import Factor, Term
from stanwrap.dependent.question import Contrast, Question
from stanwrap.dependent.terms import factor_named
from stanwrap.numerics.arrays import Floats
from stanwrap.tables.levels import Level

type Pair = tuple[str, Level, Level]  # a factor, and its earlier and later level


@dataclass(frozen=True, eq=False)
class Size:
    """With neither pairs nor slopes, it is the overall level less the design's `against`."""

    question: Question
    pairs: tuple[Pair, ...]
    slopes: tuple[str, ...]
    largest_of: int | None = None  # where it stands for too many to give
    at: tuple[str, Level] | None = None  # of a simple effect


def count_sizes(analysis: Analysis, term: Term) -> int:
    factors = (factor_named(analysis.study.design, name) for name in term)
    return math.prod(math.comb(factor.size, 2) for factor in factors if factor)


def sizes_of(analysis: Analysis, effect: Question, most: int) -> list[Size]:
    """One for each choice of a pair of levels in every factor; past `most`, only the largest."""
    contrast = effect.contrast
    steps = [_steps(analysis, contrast, name) for name in contrast.by]
    shape = [len(weights) for _, weights in steps]
    if (count := math.prod(shape)) <= most:
        return [_size(effect, steps, choice) for choice in np.ndindex(*shape)]
    means = analysis.likelihoods.draws(contrast, effect.estimand, analysis.posterior).mean(axis=0)
    values = (contrast.weights @ means).reshape([weights.shape[1] for _, weights in steps])
    for _, weights in steps:
        values = np.tensordot(values, weights, (0, 1))
    choice = np.unravel_index(np.abs(values).argmax(), shape)
    return [replace(_size(effect, steps, tuple(map(int, choice))), largest_of=count)]


def simple_sizes(analysis: Analysis, effect: Question, compared: str, other: Factor) -> list[Size]:
    """The differences or the slope of one variable, at each level of another."""
    contrast = Contrast.of_term(analysis.study.design, (other.name, compared))
    step, sizes = _steps(analysis, contrast, compared), []
    for level, row in zip(other.levels, np.eye(other.size), strict=True):
        for k, weights in enumerate(step[1]):
            there = replace(contrast, weights=np.kron(row, weights)[:, None])
            size = _size(effect, [step], (k,))
            sizes.append(
                replace(size, question=replace(effect, contrast=there), at=(other.name, level))
            )
    return sizes


type _Steps = tuple[list[Pair] | list[str], Floats]  # each one's name, and (steps, levels)


def _steps(analysis: Analysis, contrast: Contrast, name: str) -> _Steps:
    if not (factor := factor_named(analysis.study.design, name)):
        low, high = contrast.at[name]
        return [name], np.array([[-1.0, 1.0]]) / (high - low)
    earlier, later = np.triu_indices(factor.size, 1)
    pairs = [(name, a, b) for a, b in itertools.combinations(factor.levels, 2)]
    return pairs, np.eye(factor.size)[later] - np.eye(factor.size)[earlier]


def _size(effect: Question, steps: list[_Steps], choice: tuple[int, ...]) -> Size:
    chosen = [(names[k], weights[k]) for (names, weights), k in zip(steps, choice, strict=True)]
    weights = reduce(np.kron, [row for _, row in chosen], np.ones(1))
    return Size(
        replace(effect, contrast=replace(effect.contrast, weights=weights[:, None])),
        tuple(name for name, _ in chosen if not isinstance(name, str)),
        tuple(name for name, _ in chosen if isinstance(name, str)),
    )
