"""What every family of likelihoods provides."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from math import inf

import numpy as np

from stanwrap.arrays import Floats
from stanwrap.model.links import Linked
from stanwrap.model.model import Outcome
from stanwrap.model.priors import Prior

type Arguments = Mapping[str, Linked]  # as made by model.predictors.arguments_of


@dataclass(frozen=True)
class Scale:
    """Where the first argument lies on its link's scale, and how widely. Sets default priors."""

    centre: float
    spread: float


@dataclass(frozen=True)
class Argument:
    name: str
    links: tuple[str, ...]  # those allowed; a formula takes the first
    lower: float = -inf
    upper: float = inf
    aliases: tuple[str, ...] = ()  # other names in equations, such as `sd` for sigma
    default_prior: Callable[[Floats, Scale], Prior] | None = None  # given y, where it is one number
    is_data: bool = False  # known, not estimated: a binomial's number of trials


@dataclass(frozen=True)
class Spelling:
    """A name for the likelihood in equations, with its arguments in that function's order."""

    name: str
    arguments: tuple[str, ...]


@dataclass(frozen=True)
class Family:
    name: str
    spellings: tuple[Spelling, ...]
    arguments: tuple[Argument, ...]  # the first is the one that a formula describes
    is_discrete: bool
    allowed: str  # in words that complete "The outcome must be ..."
    is_allowed: Callable[[Floats, Arguments, Outcome], np.ndarray]  # gets the `is_data` arguments
    scale: Callable[[Floats, Arguments, Outcome], Scale]  # likewise
    log_density: Callable[[Floats, Arguments, Outcome], Floats]  # with every constant
    mean: Callable[[Arguments, Outcome], Floats]  # on the outcome's own scale
    simulate: Callable[[Arguments, Outcome, tuple[int, int], np.random.Generator], Floats]
