"""The Stan program, the NumPy density and the model's own density are one and the same."""

import numpy as np
import pytest

from stanwrap.families import FAMILIES
from stanwrap.families.likelihood import log_likelihood
from stanwrap.model.prior_density import log_prior
from stanwrap.stan import run

CROSSED = "x + (x + trial|subject) + (1|item)"
NESTED = "x + (x||subject) + (1|subject:trials)"
SLIDER = dict(family="ordered_beta", bounds=(0, 100))
CURVE = """
    score ~ dnorm(top[subject] - gap*exp(-rate[x]*trial), sigma)
    top[subject] ~ dnorm(top_bar, tau)
    top_bar ~ dnorm(60, 20); gap ~ dnorm(10, 5); rate[x] ~ dexp(1)
    c(tau, sigma) ~ dexp(0.1)
"""
EVERY_PRIOR = """
    score ~ dnorm(mu, sigma)
    log(mu) <- a[subject] + (b + d + e + f + g + h + k)*x/100
    sigma <- s[x]
    a[subject] ~ dnorm(4 + m/10, 0.5); m ~ dflat(); s[x] ~ dnorm(0, 20)
    b ~ dunif(-3, 9); d ~ dcauchy(0, 2); e ~ dstudent(4, 1, 2); f ~ dlnorm(0, 1)
    g ~ dgamma(2, 3); h ~ dbeta(2, 5); k ~ dlaplace(0, 2)
"""
MODELS = [
    (f"score ~ {CROSSED}", dict(family="gaussian")),
    (f"score ~ {NESTED}; sigma ~ x + (1|subject)", {}),
    ("score ~ dnorm(50, sigma); sigma ~ dunif(0, 100)", {}),
    ("score ~ dnorm(mu, 10); mu ~ dnorm(0, 100)", {}),
    (EVERY_PRIOR, {}),
    (CURVE, {}),
    (f"score ~ {NESTED}", dict(family="student_t")),
    (f"time ~ {CROSSED}", dict(family="lognormal")),
    (f"time ~ {NESTED}", dict(family="shifted_lognormal")),
    (
        "time ~ dshifted_lnorm(mu, sigma, shift[subject]);"
        "mu ~ dnorm(5, 2); sigma ~ dexp(1); shift[subject] ~ dnorm(200, 100)",
        {},
    ),
    (f"time ~ {CROSSED}; tau ~ x", dict(family="exgaussian")),
    ("time ~ dexgauss(mu, 150, tau); mu ~ dnorm(500, 100); tau ~ dunif(1, 2)", {}),
    (
        "time | dec(correct) + cens(late) ~ x + (1|p|subject); boundary ~ (1|p|subject); bias ~ x",
        dict(family="wiener"),
    ),
    ("time | dec(correct) ~ x; ndt ~ x; lapse = 0", dict(family="wiener")),
    (f"hits | signal(old) + trials(trials) ~ {NESTED}", dict(family="signal_detection")),
    *(
        ("time | cens(late) ~ x + (1|subject)", dict(family=family))
        for family in ("gaussian", "student_t", "lognormal", "shifted_lognormal", "exgaussian")
    ),
    (f"correct ~ {CROSSED}", dict(family="bernoulli")),
    (f"correct ~ {NESTED}", dict(family="bernoulli", link="probit")),
    (f"hits | trials(trials) ~ {NESTED}", dict(family="binomial")),
    ("hits ~ dbinom(trials, p[subject]); p[subject] ~ dbeta(2, 2)", {}),
    (f"rating ~ {CROSSED}", dict(family="ordinal")),
    ("rating ~ x + (1|subject); disc ~ x", dict(family="ordinal")),
    (f"rating ~ {NESTED}; disc ~ x", dict(family="ordinal", link="probit")),
    (f"slider ~ {CROSSED}; phi ~ x; disc ~ x", SLIDER),
    (f"errors ~ {CROSSED}", dict(family="poisson")),
    ("errors ~ dpois(rate[x]); rate[x] ~ dexp(0.1)", {}),
    (f"errors ~ {CROSSED}", dict(family="negative_binomial")),
]


@pytest.fixture(scope="module", params=MODELS, ids=[" ".join(t.split())[:40] for t, _ in MODELS])
def engine(request, engine_of):
    text, options = request.param
    return engine_of(text, **options)


@pytest.fixture
def positions(engine):
    return np.random.default_rng(2).standard_normal((2, engine.size))


def joint_density(engine, positions):
    values = engine.values(positions, None)
    return log_prior(engine.model, values) + log_likelihood(engine.model, values)


def test_every_family_is_covered():
    assert {options.get("family") for _, options in MODELS} >= set(FAMILIES)


def test_numpy_matches_stan(engine, positions):
    in_stan = run.log_density(engine.program, positions[0], jacobian=True)
    assert engine.log_density(positions)[0] == pytest.approx(in_stan, abs=1e-6)


def test_density_is_the_models_times_the_jacobian(engine, positions):
    steps = 1e-5 * np.eye(engine.size)
    up, down = (engine.values(positions[0] + step, None) for step in (steps, -steps))
    expected = joint_density(engine, positions)[0] + np.linalg.slogdet((up - down) / 2e-5)[1]
    assert engine.log_density(positions)[0] == pytest.approx(expected, abs=1e-4)


def test_without_jacobians_stan_has_the_density_of_the_values(engine, positions):
    data = engine.program.data
    positions[:, data["n_theta"] :][:, : data["n_correlations"]] = 0  # quap learns none
    in_stan = [run.log_density(engine.program, position, jacobian=False) for position in positions]
    assert np.diff(in_stan) == pytest.approx(np.diff(joint_density(engine, positions)), abs=1e-6)


def test_positions_invert_values(engine, positions):
    assert engine.positions(engine.values(positions, None)) == pytest.approx(positions, abs=1e-6)


def test_linear_models_of_a_family_share_one_program(engine_of, study):
    renamed = study.rename(columns={"score": "target", "x": "secret_name"})
    gaussian = [
        engine_of(f"score ~ {CROSSED}"),
        engine_of(EVERY_PRIOR),
        engine_of("time ~ x", family="lognormal"),
        engine_of("target ~ secret_name", renamed),
    ]
    assert len({engine.program.source for engine in gaussian}) == 1
    counted = engine_of("hits | trials(trials) ~ x", family="binomial")
    assert counted.program.source == engine_of("correct ~ 1", family="bernoulli").program.source


def test_curves_of_one_shape_share_one_program(engine_of):
    other = """
        time ~ dnorm(mu, sigma)
        mu <- 2*span*exp(-item*speed/3 + 1) + floor + b*x
        c(span, floor, b) ~ dnorm(300, 200); speed ~ dexp(1); sigma ~ dexp(0.01)
    """
    assert engine_of(other).program.source == engine_of(CURVE).program.source


def test_identical_trials_are_merged(engine_of):
    data = engine_of("correct ~ x + (x|subject)", family="bernoulli").program.data
    assert data["n_cells"] == 16
    assert data["n_y"] <= 32
    assert data["weight"].sum() == 96
