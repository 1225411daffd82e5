"""A lognormal that starts after a shift: the time in which no response can be made."""

from dataclasses import replace

import numpy as np

from stanwrap.families.family import Argument, Arguments, Family, PlainStan, Spelling, Support
from stanwrap.families.gaussian import outcome_scale
from stanwrap.families.lognormal import LOGNORMAL, log_survival
from stanwrap.model.model import Outcome
from stanwrap.model.priors import Prior
from stanwrap.numerics.arrays import Floats

_MU, _SIGMA = LOGNORMAL.arguments
_SHIFT = Argument(
    "shift",
    ("log", "identity"),
    lower=0.0,
    aliases=("ndt",),
    default_prior=lambda y, scale: Prior("dunif", (0.0, float(np.min(y))), lower=0.0),
    is_below_outcome=True,
)
_STAN_FUNCTIONS = """
real shifted_lognormal_lpdf(real y, real mu, real sigma, real shift) {
  return lognormal_lpdf(y - shift | mu, sigma);
}
real shifted_lognormal_lccdf(real y, real mu, real sigma, real shift) {
  return y > shift ? lognormal_lccdf(y - shift | mu, sigma) : 0;
}
"""


def _log_density(y: Floats, a: Arguments, outcome: Outcome) -> Floats:
    after = y - a["shift"].value
    density = LOGNORMAL.log_density(np.where(after > 0, after, 1.0), a, outcome)
    return np.where(after > 0, density, -np.inf)


SHIFTED_LOGNORMAL = Family(
    name="shifted_lognormal",
    title="shifted lognormal",
    spellings=(Spelling("dshifted_lnorm", ("mu", "sigma", "shift")),),
    arguments=(replace(_MU, is_location=False), _SIGMA, _SHIFT),
    support=Support.POSITIVE,
    allowed=LOGNORMAL.allowed,
    is_allowed=LOGNORMAL.is_allowed,
    scale=lambda y, given, outcome: outcome_scale(np.log(y - np.min(y) / 2)),
    log_density=_log_density,
    mean=lambda a, outcome: a["shift"].value + LOGNORMAL.mean(a, outcome),
    simulate=lambda a, outcome, shape, rng: (
        a["shift"].value + LOGNORMAL.simulate(a, outcome, shape, rng)
    ),
    template="shifted_lognormal",
    plain=PlainStan("shifted_lognormal({{ mu }}, {{ sigma }}, {{ shift }})", _STAN_FUNCTIONS),
    is_log_scale=True,
    noise=("sigma",),
    spreads=LOGNORMAL.spreads,
    on_link_scale=LOGNORMAL.on_link_scale,
    log_survival=lambda y, a, outcome: log_survival(
        np.maximum(y - a["shift"].value, 0), a, outcome
    ),
)
