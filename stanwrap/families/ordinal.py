"""Ordered categories: a latent phi plus noise, cut at thresholds. y is a rank, from 1."""

from itertools import pairwise
from numbers import Real

import numpy as np

from stanwrap.families.binomial import LOG_ODDS, log_chances
from stanwrap.families.family import (
    Argument,
    Arguments,
    Cutpoints,
    Family,
    PlainStan,
    Spelling,
    Support,
)
from stanwrap.model.links import LINKS, Linked
from stanwrap.model.model import Outcome
from stanwrap.model.predictors import THRESHOLDS
from stanwrap.model.priors import Prior
from stanwrap.numerics.arrays import Floats

THRESHOLD_PRIOR = Prior("dstudent", (3, 0, 2.5))


def log_interval_chance(interval: np.ndarray, latent: Floats, thresholds: Linked) -> Floats:
    """That `latent` plus noise lies in an interval, numbered from 0 for below every threshold."""
    edges = np.pad(thresholds.eta, ((0, 0), (1, 1)), constant_values=(-np.inf, np.inf))
    low, high = edges[:, interval] - latent, edges[:, interval + 1] - latent
    # The noise is symmetric, and its lower tail is the precise one.
    low, high = np.minimum(low, -high), np.minimum(high, -low)
    log_low, log_high = (log_chances(Linked(thresholds.link, edge))[0] for edge in (low, high))
    return log_high + np.log(-np.expm1(log_low - log_high))


def chance_above(threshold: int, latent: Floats, thresholds: Linked) -> Floats:
    return LINKS[thresholds.link].invert(latent - thresholds.eta[:, [threshold]])


def draw_intervals(
    latent: Floats, thresholds: Linked, shape: tuple[int, int], rng: np.random.Generator
) -> Floats:
    noisy = latent + LINKS[thresholds.link].apply(rng.random(shape))
    return sum((noisy > cut[:, None] for cut in thresholds.eta.T), np.zeros(shape))


def _mean(a: Arguments, outcome: Outcome) -> Floats:
    """Of the categories' own numbers, or of their ranks if they are words."""
    is_numeric = all(isinstance(level, Real) for level in outcome.levels)
    scores = np.array(outcome.levels if is_numeric else range(1, len(outcome.levels) + 1), float)
    steps = enumerate(np.diff(scores))
    return sum((s * chance_above(k, a["phi"].value, a[THRESHOLDS]) for k, s in steps), scores[0])


ORDINAL = Family(
    name="ordinal",
    title="ordinal",
    spellings=(
        Spelling("dordlogit", ("phi", THRESHOLDS)),
        Spelling("dordprobit", ("phi", THRESHOLDS), threshold_link="probit"),
    ),
    arguments=(Argument("phi", ("identity",), aliases=("mu", "eta")),),
    support=Support.ORDERED,
    allowed="one of the ordered categories",
    is_allowed=lambda y, given, outcome: np.isin(y, np.arange(len(outcome.levels)) + 1),
    scale=lambda y, given, outcome: LOG_ODDS,
    log_density=lambda y, a, outcome: log_interval_chance(
        y.astype(int) - 1, a["phi"].value, a[THRESHOLDS]
    ),
    mean=_mean,
    simulate=lambda a, outcome, shape, rng: (
        1 + draw_intervals(a["phi"].value, a[THRESHOLDS], shape, rng)
    ),
    template="ordinal",
    plain=PlainStan(
        "ordered_{{ 'logistic' if thresholds.link == 'logit' else 'probit' }}"
        "({{ phi }}, {{ thresholds }})"
    ),
    other_names=("cumulative",),
    cutpoints=Cutpoints(
        levels=lambda outcome: tuple(f"{low}|{high}" for low, high in pairwise(outcome.levels)),
        links=("logit", "probit"),
        default_prior=THRESHOLD_PRIOR,
        shares=lambda y, outcome: np.bincount(y.astype(int) - 1, minlength=len(outcome.levels)),
        aliases=("cutpoints", "a"),
    ),
)
