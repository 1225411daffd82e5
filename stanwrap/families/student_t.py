"""Student's t: a normal with heavy tails, which outliers pull on less."""

from dataclasses import replace

import numpy as np
from scipy import special

from stanwrap.families.family import Argument, Arguments, PlainStan, Spelling
from stanwrap.families.gaussian import GAUSSIAN, MU, SIGMA
from stanwrap.model.model import Outcome
from stanwrap.model.priors import Prior, student_log_density
from stanwrap.numerics.arrays import Floats

# The default keeps nu above one, so that the outcome has a mean.
_NU = Argument(
    "nu",
    ("log", "identity"),
    lower=0.0,
    aliases=("df",),
    default_prior=lambda y, scale: Prior("dgamma", (2, 0.1), lower=1.0),
)


def _values(a: Arguments) -> tuple[Floats, Floats, Floats]:
    return a["nu"].value, a["mu"].value, a["sigma"].value


def _log_survival(y: Floats, a: Arguments, outcome: Outcome) -> Floats:
    nu, mu, sigma = _values(a)
    return np.log(special.stdtr(nu, (mu - y) / sigma))


STUDENT_T = replace(
    GAUSSIAN,
    name="student_t",
    title="Student's t",
    spellings=(Spelling("dstudent", ("nu", "mu", "sigma")),),
    arguments=(MU, SIGMA, _NU),
    log_density=lambda y, a, outcome: student_log_density(y, *_values(a)),
    simulate=lambda a, outcome, shape, rng: (
        a["mu"].value + a["sigma"].value * rng.standard_t(a["nu"].value, shape)
    ),
    template="student_t",
    plain=PlainStan("student_t({{ nu }}, {{ mu }}, {{ sigma }})"),
    other_names=("student",),
    has_normal_noise=False,
    log_survival=_log_survival,
    information=None,
)
