"""Successes out of a known number of trials."""

import numpy as np
from scipy import special

from stanwrap.families.family import (
    Argument,
    Arguments,
    Family,
    Given,
    PlainStan,
    Scale,
    Spelling,
    Support,
)
from stanwrap.families.poisson import is_count
from stanwrap.model.links import Linked
from stanwrap.model.model import Outcome
from stanwrap.numerics.arrays import Floats

P = Argument("p", ("logit", "probit", "identity"), lower=0.0, upper=1.0, aliases=("prob",))
LOG_ODDS = Scale(0.0, 1.0)


def log_chances(p: Linked) -> tuple[Floats, Floats]:
    """log(p) and log(1 - p), which stay precise where p itself would round to 0 or 1."""
    if p.link == "identity":
        return np.log(p.eta), np.log1p(-p.eta)
    log_cdf = special.log_expit if p.link == "logit" else special.log_ndtr
    return log_cdf(p.eta), log_cdf(-p.eta)


def _log_density(y: Floats, a: Arguments, outcome: Outcome) -> Floats:
    size = a["size"].value
    log_p, log_q = log_chances(a["p"])
    ways = -np.log1p(size) - special.betaln(y + 1, size - y + 1)
    chance = np.where(y > 0, y * log_p, 0.0) + np.where(y < size, (size - y) * log_q, 0.0)
    return np.where(np.isnan(log_p + log_q), -np.inf, ways + chance)


def _is_allowed(y: Floats, given: Arguments, outcome: Outcome) -> np.ndarray:
    size = np.ravel(given["size"].value)
    return is_count(y) & is_count(size) & (y <= size)


BINOMIAL = Family(
    name="binomial",
    title="binomial",
    spellings=(Spelling("dbinom", ("size", "p")),),
    arguments=(
        P,
        Argument("size", ("identity",), lower=0.0, aliases=("trials",), given=Given.TRIALS),
    ),
    support=Support.SUCCESSES,
    allowed="a whole number from 0 to the number of trials",
    is_allowed=_is_allowed,
    scale=lambda y, given, outcome: LOG_ODDS,
    log_density=_log_density,
    mean=lambda a, outcome: a["size"].value * a["p"].value,
    simulate=lambda a, outcome, shape, rng: rng.binomial(
        a["size"].value.astype(np.int64), a["p"].value, shape
    ).astype(float),
    template="binomial",
    plain=PlainStan(
        "{% if p.link == 'logit' %}binomial_logit({{ size }}, {{ p.eta }})"
        "{% else %}binomial({{ size }}, {{ p }}){% endif %}"
    ),
    information=lambda a: (a["size"].value * np.exp(-np.add(*log_chances(a["p"]))),),
)
