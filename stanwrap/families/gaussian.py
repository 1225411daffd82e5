"""The normal likelihood."""

import numpy as np
from scipy import special

from stanwrap.families.family import Argument, Family, PlainStan, Scale, Spelling, Support
from stanwrap.model.priors import Prior, normal_log_density
from stanwrap.numerics.arrays import Floats


def outcome_scale(y: Floats) -> Scale:
    return Scale(float(np.mean(y)), float(np.std(y)))


MU = Argument("mu", ("identity", "log"), aliases=("mean",), is_location=True)
SIGMA = Argument(
    "sigma",
    ("log", "identity"),
    lower=0.0,
    aliases=("sd",),
    noise_power=2.0,
    default_prior=lambda y, scale: Prior("dstudent", (3, 0, scale.spread), lower=0.0),
)

GAUSSIAN = Family(
    name="gaussian",
    title="Gaussian",
    spellings=(Spelling("dnorm", ("mu", "sigma")),),
    arguments=(MU, SIGMA),
    support=Support.REAL,
    allowed="a finite number",
    is_allowed=lambda y, given, outcome: np.isfinite(y),
    scale=lambda y, given, outcome: outcome_scale(y),
    log_density=lambda y, a, outcome: normal_log_density(y, a["mu"].value, a["sigma"].value),
    mean=lambda a, outcome: a["mu"].value,
    simulate=lambda a, outcome, shape, rng: rng.normal(a["mu"].value, a["sigma"].value, shape),
    template="gaussian",
    plain=PlainStan("normal({{ mu }}, {{ sigma }})"),
    other_names=("normal",),
    noise=("sigma",),
    spreads={"sigma": 1},
    on_link_scale=lambda y, outcome: y,
    has_normal_noise=True,
    log_survival=lambda y, a, outcome: special.log_ndtr((a["mu"].value - y) / a["sigma"].value),
    information=lambda a: (a["sigma"].value ** -2, 2 * a["sigma"].value ** -2),
)
