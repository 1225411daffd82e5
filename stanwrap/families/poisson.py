"""Counts whose variance equals their mean."""

import numpy as np
from scipy import special

from stanwrap.families.family import (
    Argument,
    Arguments,
    Family,
    PlainStan,
    Scale,
    Spelling,
    Support,
)
from stanwrap.model.model import Outcome
from stanwrap.numerics.arrays import Floats

# NumPy refuses rates near 2**63, which a wide prior can give. No count is exact beyond this one.
_LARGEST_RATE = 2.0**53


def is_count(y: Floats) -> np.ndarray:
    return np.isfinite(y) & (y >= 0) & (y == np.floor(y))


def draw_counts(rate: Floats, shape: tuple[int, int], rng: np.random.Generator) -> Floats:
    return np.where(rate > _LARGEST_RATE, rate, rng.poisson(np.fmin(rate, _LARGEST_RATE), shape))


def _log_density(y: Floats, a: Arguments, outcome: Outcome) -> Floats:
    rate = a["lambda"].value
    return np.where(rate >= 0, special.xlogy(y, rate) - rate - special.gammaln(y + 1), -np.inf)


POISSON = Family(
    name="poisson",
    title="Poisson",
    spellings=(Spelling("dpois", ("lambda",)),),
    arguments=(Argument("lambda", ("log", "identity"), lower=0.0, aliases=("mu",)),),
    support=Support.COUNT,
    allowed="a whole number, 0 or more",
    is_allowed=lambda y, given, outcome: is_count(y),
    scale=lambda y, given, outcome: Scale(float(np.log((np.sum(y) + 0.5) / len(y))), 1.0),
    log_density=_log_density,
    mean=lambda a, outcome: a["lambda"].value,
    simulate=lambda a, outcome, shape, rng: draw_counts(a["lambda"].value, shape, rng),
    template="poisson",
    plain=PlainStan("poisson({{ lambda }})"),
    rows_add_up=True,
    information=lambda a: (1 / a["lambda"].value,),
)
