"""What every family of likelihoods provides."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from math import inf

import numpy as np

from stanwrap.arrays import Floats, Ints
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
    is_location: bool = False  # adding a number to it and to the outcome changes nothing
    noise_power: float = 0.0  # a row's information on the first argument goes as this one^-power
    is_below_outcome: bool = False  # a row's density is zero unless its outcome is larger


@dataclass(frozen=True)
class Spelling:
    """A name for the likelihood in equations, with its arguments in that function's order."""

    name: str
    arguments: tuple[str, ...]  # names of Arguments, and "thresholds"
    threshold_link: str = "logit"


@dataclass(frozen=True)
class Cutpoints:
    """How to make the model's Thresholds, for a family that has them."""

    levels: Callable[[Outcome], tuple[str, ...]]  # one label for each threshold
    links: tuple[str, ...]  # those allowed; a formula takes the first
    default_prior: Prior
    replace_intercept: bool  # whether they leave a formula's intercept nothing to do
    shares: Callable[[Floats, Outcome], Ints]  # given y, how many rows lie in each interval
    aliases: tuple[str, ...] = ("cutpoints",)


def _unchanged(y: Floats, outcome: Outcome) -> tuple[Floats, Floats]:
    return y, np.zeros(len(y))


@dataclass(frozen=True)
class Family:
    """A likelihood. `y` is always `Model.y`: labels are 0/1, or ranks from 1."""

    name: str
    spellings: tuple[Spelling, ...]
    arguments: tuple[Argument, ...]  # the first is the one that a formula describes
    is_discrete: bool
    allowed: str  # in words that complete "The outcome must be ..."
    is_allowed: Callable[[Floats, Arguments, Outcome], np.ndarray]  # gets the `is_data` arguments
    scale: Callable[[Floats, Arguments, Outcome], Scale]  # likewise
    log_density: Callable[[Floats, Arguments, Outcome], Floats]  # with every constant
    mean: Callable[[Arguments, Outcome], Floats]  # on the outcome's own scale
    simulate: Callable[[Arguments, Outcome, tuple[int, int], np.random.Generator], Floats]  # as y
    template: str  # in stan_templates/families/
    cutpoints: Cutpoints | None = None
    needs_bounds: bool = False  # Outcome.bounds; a row at either has a mass, any other a density
    # y as the template takes it, and what that takes out of each row's log density.
    for_stan: Callable[[Floats, Outcome], tuple[Floats, Floats]] = _unchanged
    # One row's Fisher information on each estimated argument, where they are orthogonal and it
    # has a closed form. It only sets the scale that Stan works on.
    information: Callable[[Arguments], tuple[Floats, ...]] | None = None
