"""What a family of likelihoods declares.

Nothing outside this package tests a family's name or an argument's: it asks for a trait. A new
family is a module here, named in `FAMILIES`, and a template in stan_templates/families/.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from enum import Enum, auto
from math import inf

import numpy as np

from stanwrap.model.links import Linked
from stanwrap.model.model import CENSORED, Outcome
from stanwrap.model.priors import Prior
from stanwrap.numerics.arrays import Floats, Ints

type Arguments = Mapping[str, Linked]  # by name, with any of Outcome.further


@dataclass(frozen=True)
class Scale:
    """Where the first argument lies on its link's scale, and how widely. Sets default priors."""

    centre: float
    spread: float


class Support(Enum):
    """The values that an outcome can take."""

    REAL = auto()
    POSITIVE = auto()
    BOUNDED = auto()  # within Outcome.bounds; a row at either end has a mass, any other a density
    BINARY = auto()  # one trial a row, as 0 or 1
    SUCCESSES = auto()  # out of a known number of trials
    COUNT = auto()
    ORDERED = auto()  # categories, as ranks from 1

    @property
    def is_yes_or_no(self) -> bool:
        """Each trial is, whether rows are single trials or counts of them."""
        return self in (Support.BINARY, Support.SUCCESSES)


class Given(Enum):
    """What a column of the data gives a likelihood. A formula says `y | trials(n)`."""

    TRIALS = "trials"
    SIGNAL = "signal"  # two levels, as 0 and 1


@dataclass(frozen=True)
class Argument:
    name: str
    links: tuple[str, ...]  # those allowed; a formula takes the first
    lower: float = -inf
    upper: float = inf
    may_be_zero: bool = False  # it can be fixed there, at the end of its range
    aliases: tuple[str, ...] = ()  # other names in equations, such as `sd` for sigma
    default_prior: Callable[[Floats, Scale], Prior] | None = None  # given y, where it is one number
    spread: float = 1.0  # with a formula: its Scale's spread, around that prior's median
    fixed: float | None = None  # its value in a formula that gives it neither formula nor prior
    # Only its ratios can be learnt, since thresholds take up its level. So its formula has no
    # intercept, and `fixed` is a unit, which goes without saying.
    is_relative: bool = False
    shares_formula: bool = False  # without a formula, it takes that of the first argument
    given: Given | None = None
    from_outcome: Callable[[Floats], float] | None = None  # a constant, such as the unit of time
    in_words: str = ""  # how that constant is printed, with {} for its value
    is_location: bool = False  # adding a number to it and to the outcome changes nothing
    noise_power: float = 0.0  # a row's information on the first argument goes as this one^-power
    is_below_outcome: bool = False  # a row's density is zero unless its outcome is larger
    is_onset: bool = False  # a row's density has a corner where this passes its outcome

    @property
    def is_data(self) -> bool:
        """Known, and not estimated."""
        return self.given is not None or self.from_outcome is not None

    def allows(self, values: Floats | float) -> bool:
        inside = np.greater(values, self.lower) & np.less(values, self.upper)
        return bool(np.all(inside | (self.may_be_zero & np.equal(values, 0))))


@dataclass(frozen=True)
class Spelling:
    """A name for the likelihood in equations, with its arguments in that function's order."""

    name: str
    arguments: tuple[str, ...]  # names of Arguments, and "thresholds"
    threshold_link: str = "logit"
    optional: tuple[str, ...] = ()  # given by name, or else as a formula would have them


@dataclass(frozen=True)
class Cutpoints:
    """How to make the model's Thresholds, for a family that has them."""

    levels: Callable[[Outcome], tuple[str, ...]]  # one label for each threshold
    links: tuple[str, ...]  # those allowed; a formula takes the first
    default_prior: Prior
    shares: Callable[[Floats, Outcome], Ints]  # given y, how many rows lie in each interval
    aliases: tuple[str, ...] = ("cutpoints",)


@dataclass(frozen=True)
class PlainStan:
    """The likelihood as the plain Stan program states it, after `y ~`."""

    # Jinja. `{{ p }}` is an argument's value, and `{{ p.eta }}` that on the scale of `p.link`.
    distribution: str
    functions: str = ""  # Stan source that defines it for one row, where Stan does not
    scalars: tuple[str, ...] = ()  # arguments that it cannot take for all rows at once


def _unchanged(y: Floats, outcome: Outcome) -> tuple[Floats, Floats]:
    return y, np.zeros(len(y))


@dataclass(frozen=True)
class Family:
    """A likelihood. `y` is always `Model.y`: labels are 0/1, or ranks from 1."""

    name: str
    title: str  # in a sentence: "a Gaussian likelihood"
    spellings: tuple[Spelling, ...]
    arguments: tuple[Argument, ...]  # the first is the one that a formula describes
    support: Support
    allowed: str  # in words that complete "The outcome must be ..."
    is_allowed: Callable[[Floats, Arguments, Outcome], np.ndarray]  # gets the `is_data` arguments
    scale: Callable[[Floats, Arguments, Outcome], Scale]  # likewise
    log_density: Callable[[Floats, Arguments, Outcome], Floats]  # with every constant
    mean: Callable[[Arguments, Outcome], Floats]  # on the outcome's own scale
    simulate: Callable[[Arguments, Outcome, tuple[int, int], np.random.Generator], Floats]  # as y
    template: str  # in stan_templates/families/
    plain: PlainStan
    cutpoints: Cutpoints | None = None
    other_names: tuple[str, ...] = ()  # mostly brms's
    is_log_scale: bool = False  # the first argument is a mean of logs, without a link that says so
    noise: tuple[str, ...] = ()  # the arguments whose squares add up to the noise's variance
    # The arguments that say how widely rows scatter, each with the power of that sd which it is.
    spreads: Mapping[str, float] = field(default_factory=dict, hash=False)
    # y roughly on the scale of the first argument's link, where that sd can be read off the data.
    on_link_scale: Callable[[Floats, Outcome], Floats] | None = None
    has_normal_noise: bool = False  # y as `for_stan` gives it is normal(first argument, noise)
    rows_add_up: bool = False  # a sum of rows is in the family too, so a row may be many trials
    also_varied: tuple[str, ...] = ()  # see `varied`
    # The log probability of an outcome above y. A family that has it can be censored.
    log_survival: Callable[[Floats, Arguments, Outcome], Floats] | None = None
    # For a time and a choice: the chance that Outcome.response is 1. Then `log_density` is of
    # both, `simulate` gives the time for a known response, and `mean` is of the time.
    response_chance: Callable[[Arguments], Floats] | None = None
    # y as the template takes it, and what that takes out of each row's log density.
    for_stan: Callable[[Floats, Outcome], tuple[Floats, Floats]] = _unchanged
    # One row's Fisher information on each estimated argument, where they are orthogonal and it
    # has a closed form. It only sets the scale that Stan works on.
    information: Callable[[Arguments], tuple[Floats, ...]] | None = None

    @property
    def is_discrete(self) -> bool:
        return self.support not in (Support.REAL, Support.POSITIVE, Support.BOUNDED)

    @property
    def estimated(self) -> tuple[Argument, ...]:
        return tuple(argument for argument in self.arguments if not argument.is_data)

    @property
    def varied(self) -> tuple[str, ...]:
        """The arguments that a researcher would expect to differ by subject and condition."""
        return (self.arguments[0].name, *self.also_varied)

    def argument_for(self, given: Given) -> Argument | None:
        return next((argument for argument in self.arguments if argument.given is given), None)

    def log_likelihood(self, y: Floats, arguments: Arguments, outcome: Outcome) -> Floats:
        """The log density, or in a censored row the log probability of anything later."""
        density = self.log_density(y, arguments, outcome)
        if CENSORED not in arguments:
            return density
        assert self.log_survival is not None
        late = np.broadcast_to(np.ravel(arguments[CENSORED].eta), y.shape) == 1
        of_late = {
            name: Linked(a.link, a.eta[..., late]) if a.eta.shape[-1] == len(y) else a
            for name, a in arguments.items()
        }
        density = density.copy()
        density[..., late] = self.log_survival(y[late], of_late, outcome)
        return density
