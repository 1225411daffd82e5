"""Each family's density, mean and simulation, against scipy and against one another."""

import numpy as np
import pytest
from scipy import integrate, special, stats

from stanwrap.families import FAMILIES
from stanwrap.model.expression import Coding, Column
from stanwrap.model.links import LINKS, Linked
from stanwrap.model.model import Outcome

CUTS = np.array([-1.0, 0.2, 1.5])
NUMBERS = Outcome("y", Column("y"))
RATINGS = Outcome("y", Coding("y", (1, 2, 3, 4), (1.0, 2.0, 3.0, 4.0)))
SLIDER = Outcome("y", Column("y"), bounds=(-50.0, 150.0))


def linked(value, link="identity"):
    return Linked(link, LINKS[link].apply(np.atleast_2d(np.array(value, dtype=float))))


def ratings(noise):
    chances = np.diff([0, *noise.cdf(CUTS - 0.4), 1])
    return stats.rv_discrete(values=([1, 2, 3, 4], chances))


def thresholds(link, cuts=CUTS):
    return Linked(link, np.atleast_2d(cuts))


CASES = [
    ("gaussian", dict(mu=linked(3), sigma=linked(2, "log")), stats.norm(3, 2)),
    ("student_t", dict(mu=linked(3), sigma=linked(2), nu=linked(5, "log")), stats.t(5, 3, 2)),
    ("lognormal", dict(mu=linked(1), sigma=linked(0.4)), stats.lognorm(0.4, 0, np.e)),
    (
        "shifted_lognormal",
        dict(mu=linked(1), sigma=linked(0.4), shift=linked(7, "log")),
        stats.lognorm(0.4, 7, np.e),
    ),
    (
        "exgaussian",
        dict(mu=linked(400), sigma=linked(40), tau=linked(100, "log")),
        stats.exponnorm(2.5, 400, 40),
    ),
    (
        "exgaussian",
        dict(mu=linked(400), sigma=linked(40), tau=linked(0.4)),
        stats.exponnorm(0.01, 400, 40),
    ),
    ("bernoulli", dict(p=linked(0.8, "logit")), stats.bernoulli(0.8)),
    ("bernoulli", dict(p=linked(0.8, "probit")), stats.bernoulli(0.8)),
    ("binomial", dict(p=linked(0.3), size=linked(9)), stats.binom(9, 0.3)),
    (
        "signal_detection",
        dict(d_prime=linked(2), criterion=linked(0.3), signal=linked(0), trials=linked(40)),
        stats.binom(40, stats.norm(-1).sf(0.3)),
    ),
    (
        "ordinal",
        dict(phi=linked(0.4), disc=linked(1), thresholds=thresholds("logit")),
        ratings(stats.logistic),
    ),
    (
        "ordinal",
        dict(phi=linked(0.4), disc=linked(0.5, "log"), thresholds=thresholds("probit")),
        ratings(stats.norm(0, 2)),
    ),
    ("poisson", {"lambda": linked(3.5, "log")}, stats.poisson(3.5)),
    ("negative_binomial", dict(mu=linked(6), phi=linked(2, "log")), stats.nbinom(2, 0.25)),
]
each_case = pytest.mark.parametrize("name, arguments, peer", CASES, ids=[c[0] for c in CASES])


def outcome_for(name):
    return RATINGS if name == "ordinal" else NUMBERS


def test_every_family_is_covered():
    assert {name for name, *_ in CASES} | {"ordered_beta", "wiener"} == set(FAMILIES)


@each_case
def test_density_and_mean_match_scipy(name, arguments, peer):
    family = FAMILIES[name]
    y = peer.ppf([1e-6, 0.1, 0.3, 0.5, 0.7, 0.9, 1 - 1e-6]).astype(float)
    expected = peer.logpmf(y) if family.is_discrete else peer.logpdf(y)
    assert family.log_density(y, arguments, outcome_for(name))[0] == pytest.approx(expected)
    assert family.mean(arguments, outcome_for(name)).item() == pytest.approx(peer.mean())


@each_case
def test_simulation_follows_the_distribution(name, arguments, peer):
    family, outcome = FAMILIES[name], outcome_for(name)
    y = family.simulate(arguments, outcome, (1, 40_000), np.random.default_rng(1))[0]
    points = peer.ppf(np.linspace(0.02, 0.98, 25))
    assert (y[:, None] <= points).mean(axis=0) == pytest.approx(peer.cdf(points), abs=0.01)
    assert family.is_allowed(y, arguments, outcome).all()


@pytest.mark.parametrize(
    "name, arguments, peer", [case for case in CASES if FAMILIES[case[0]].log_survival]
)
def test_a_censored_row_has_the_chance_of_anything_later(name, arguments, peer):
    y, late = peer.ppf([0.1, 0.5, 0.9, 1 - 1e-9]), [1, 0, 1, 1]
    found = FAMILIES[name].log_likelihood(y, arguments | {"censored": linked(late)}, NUMBERS)
    assert found[0] == pytest.approx(np.where(late, peer.logsf(y), peer.logpdf(y)))


def test_ordered_beta_is_two_masses_and_a_beta():
    family = FAMILIES["ordered_beta"]
    arguments = dict(
        mu=linked(0.6, "logit"),
        phi=linked(7),
        disc=linked(0.8),
        thresholds=thresholds("logit", [-1.0, 2.0]),
    )

    def density(y):
        return np.exp(family.log_density(np.array([y]), arguments, SLIDER)).item()

    bottom, top = special.expit(0.8 * np.array([-1 - special.logit(0.6), special.logit(0.6) - 2]))
    assert (density(-50.0), density(150.0)) == pytest.approx((bottom, top))
    assert density(20.0) == pytest.approx(
        (1 - bottom - top) * stats.beta(4.2, 2.8, -50, 200).pdf(20)
    )
    mean = -50 * bottom + 150 * top + integrate.quad(lambda y: y * density(y), -50, 150)[0]
    assert family.mean(arguments, SLIDER).item() == pytest.approx(mean)

    y = family.simulate(arguments, SLIDER, (1, 40_000), np.random.default_rng(1))[0]
    below_20 = bottom + integrate.quad(density, -50, 20)[0]
    shares = [np.mean(y == -50), np.mean(y == 150), np.mean(y < 20)]
    assert shares == pytest.approx([bottom, top, below_20], abs=0.01)


def test_mean_rating_is_of_the_categories_own_numbers():
    arguments = dict(phi=linked(0.4), disc=linked(1), thresholds=thresholds("logit"))
    chances = ratings(stats.logistic).pmf([1, 2, 3, 4])
    uneven = Outcome("y", Coding("y", (0, 10, 20, 50), (1.0, 2.0, 3.0, 4.0)))
    words = Outcome("y", Coding("y", ("no", "a bit", "much", "all"), (1.0, 2.0, 3.0, 4.0)))
    mean = FAMILIES["ordinal"].mean
    assert mean(arguments, uneven).item() == pytest.approx(chances @ [0, 10, 20, 50])
    assert mean(arguments, words).item() == pytest.approx(chances @ [1, 2, 3, 4])


def test_far_tails_keep_their_digits():
    wrong = FAMILIES["bernoulli"].log_density(np.zeros(1), dict(p=Linked("logit", 50.0)), NUMBERS)
    assert wrong.item() == pytest.approx(-50)
    arguments = dict(phi=linked(-30), disc=linked(1), thresholds=thresholds("probit"))
    second = FAMILIES["ordinal"].log_density(np.array([2.0]), arguments, RATINGS)
    assert second.item() == pytest.approx(stats.norm.logsf(29))


@pytest.mark.parametrize(
    "name, outcome, refused",
    [
        ("gaussian", NUMBERS, [np.inf]),
        ("lognormal", NUMBERS, [0, -1]),
        ("shifted_lognormal", NUMBERS, [0]),
        ("bernoulli", NUMBERS, [2, 0.5, -1]),
        ("binomial", NUMBERS, [10, 2.5, -1]),
        ("ordinal", RATINGS, [0, 5]),
        ("ordered_beta", SLIDER, [-50.1, 151]),
        ("poisson", NUMBERS, [-1, 0.5, np.inf]),
    ],
)
def test_outcomes_outside_the_range_are_not_allowed(name, outcome, refused):
    y = np.array(refused, dtype=float)
    assert not FAMILIES[name].is_allowed(y, dict(size=linked(9)), outcome).any()


def test_counts_can_be_simulated_under_an_absurd_prior():
    arguments = {"lambda": Linked("log", np.array([[1.0], [60.0]]))}
    y = FAMILIES["poisson"].simulate(arguments, NUMBERS, (2, 3), np.random.default_rng(1))
    assert y[1] == pytest.approx(np.exp(60))
