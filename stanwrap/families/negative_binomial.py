"""Counts with mean mu and variance mu + mu^2 / phi: a Poisson whose rate varies as a gamma."""

from dataclasses import replace

import numpy as np
from scipy import special

from stanwrap.families.family import Argument, Arguments, PlainStan, Spelling
from stanwrap.families.poisson import POISSON, draw_counts
from stanwrap.model.model import Outcome
from stanwrap.model.priors import Prior
from stanwrap.numerics.arrays import Floats

# The default spans counts that are wildly overdispersed (0.1) and all but Poisson (200).
_PHI = Argument(
    "phi",
    ("log", "identity"),
    lower=0.0,
    aliases=("scale", "shape"),
    default_prior=lambda y, scale: Prior("dlnorm", (1.5, 2), lower=0.0),
)


def _log_density(y: Floats, a: Arguments, outcome: Outcome) -> Floats:
    mu, phi = a["mu"].value, a["phi"].value
    ways = -np.log(y + phi) - special.betaln(y + 1, phi)
    return ways + y * np.log(mu / phi) - (y + phi) * np.log1p(mu / phi)


NEGATIVE_BINOMIAL = replace(
    POISSON,
    name="negative_binomial",
    title="negative binomial",
    spellings=(Spelling("dgampois", ("mu", "phi")),),
    arguments=(Argument("mu", ("log", "identity"), lower=0.0, aliases=("lambda",)), _PHI),
    log_density=_log_density,
    mean=lambda a, outcome: a["mu"].value,
    simulate=lambda a, outcome, shape, rng: draw_counts(
        rng.gamma(a["phi"].value, a["mu"].value / a["phi"].value, shape), shape, rng
    ),
    template="negative_binomial",
    plain=PlainStan("neg_binomial_2({{ mu }}, {{ phi }})"),
    other_names=("negbinomial",),
    spreads={"phi": -2},
    on_link_scale=lambda y, outcome: np.log(y + 0.5),
    rows_add_up=False,
    information=None,
)
