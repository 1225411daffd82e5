"""The lognormal: a normal likelihood on the log of the outcome."""

from dataclasses import replace

import numpy as np
from scipy import special

from stanwrap.families.family import Arguments, Family, PlainStan, Spelling, Support
from stanwrap.families.gaussian import GAUSSIAN, MU, SIGMA, outcome_scale
from stanwrap.model.model import Outcome
from stanwrap.model.priors import normal_log_density
from stanwrap.numerics.arrays import Floats


def _log_density(y: Floats, a: Arguments, outcome: Outcome) -> Floats:
    log_y = np.log(y)
    return normal_log_density(log_y, a["mu"].value, a["sigma"].value) - log_y


def log_survival(y: Floats, a: Arguments, outcome: Outcome) -> Floats:
    return special.log_ndtr((a["mu"].value - np.log(y)) / a["sigma"].value)


LOGNORMAL = Family(
    name="lognormal",
    title="lognormal",
    spellings=(Spelling("dlnorm", ("mu", "sigma")),),
    arguments=(
        replace(MU, links=("identity",), aliases=("meanlog",)),
        replace(SIGMA, aliases=("sdlog",)),
    ),
    support=Support.POSITIVE,
    allowed="above zero",
    is_allowed=lambda y, given, outcome: np.isfinite(y) & (y > 0),
    scale=lambda y, given, outcome: outcome_scale(np.log(y)),
    log_density=_log_density,
    mean=lambda a, outcome: np.exp(a["mu"].value + a["sigma"].value ** 2 / 2),
    simulate=lambda a, outcome, shape, rng: rng.lognormal(a["mu"].value, a["sigma"].value, shape),
    template="gaussian",
    plain=PlainStan("lognormal({{ mu }}, {{ sigma }})"),
    is_log_scale=True,
    noise=("sigma",),
    spreads=GAUSSIAN.spreads,
    on_link_scale=lambda y, outcome: np.log(y),
    has_normal_noise=True,
    log_survival=log_survival,
    for_stan=lambda y, outcome: (np.log(y), -np.log(y)),
    information=GAUSSIAN.information,
)
