"""One trial a row: right or wrong, yes or no."""

import numpy as np

from stanwrap.families.binomial import LOG_ODDS, P, log_chances
from stanwrap.families.family import Arguments, Family, PlainStan, Spelling, Support
from stanwrap.model.model import Outcome
from stanwrap.numerics.arrays import Floats


def _log_density(y: Floats, a: Arguments, outcome: Outcome) -> Floats:
    log_p, log_q = log_chances(a["p"])
    return np.where(np.isnan(log_p + log_q), -np.inf, np.where(y == 1, log_p, log_q))


BERNOULLI = Family(
    name="bernoulli",
    title="Bernoulli",
    spellings=(Spelling("dbern", ("p",)), Spelling("bernoulli", ("p",))),
    arguments=(P,),
    support=Support.BINARY,
    allowed="0 or 1",
    is_allowed=lambda y, given, outcome: (y == 0) | (y == 1),
    scale=lambda y, given, outcome: LOG_ODDS,
    log_density=_log_density,
    mean=lambda a, outcome: a["p"].value,
    simulate=lambda a, outcome, shape, rng: (rng.random(shape) < a["p"].value).astype(float),
    template="binomial",
    plain=PlainStan(
        "{% if p.link == 'logit' %}bernoulli_logit({{ p.eta }})"
        "{% else %}bernoulli({{ p }}){% endif %}"
    ),
    other_names=("logistic",),
    information=lambda a: (np.exp(-np.add(*log_chances(a["p"]))),),
)
