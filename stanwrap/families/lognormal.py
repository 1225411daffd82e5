"""The lognormal: a normal likelihood on the log of the outcome."""

from dataclasses import replace

import numpy as np

from stanwrap.arrays import Floats
from stanwrap.families.family import Arguments, Family, Spelling
from stanwrap.families.gaussian import GAUSSIAN, MU, SIGMA, outcome_scale
from stanwrap.model.model import Outcome
from stanwrap.model.priors import normal_log_density


def _log_density(y: Floats, a: Arguments, outcome: Outcome) -> Floats:
    log_y = np.log(y)
    return normal_log_density(log_y, a["mu"].value, a["sigma"].value) - log_y


LOGNORMAL = Family(
    name="lognormal",
    spellings=(Spelling("dlnorm", ("mu", "sigma")),),
    arguments=(
        replace(MU, links=("identity",), aliases=("meanlog",)),
        replace(SIGMA, aliases=("sdlog",)),
    ),
    is_discrete=False,
    allowed="above zero",
    is_allowed=lambda y, given, outcome: np.isfinite(y) & (y > 0),
    scale=lambda y, given, outcome: outcome_scale(np.log(y)),
    log_density=_log_density,
    mean=lambda a, outcome: np.exp(a["mu"].value + a["sigma"].value ** 2 / 2),
    simulate=lambda a, outcome, shape, rng: rng.lognormal(a["mu"].value, a["sigma"].value, shape),
    template="gaussian",
    for_stan=lambda y, outcome: (np.log(y), -np.log(y)),
    information=GAUSSIAN.information,
)
