"""The sparse algebra against the dense one, which test_engine.py holds to the plain normal."""

import numpy as np
import pandas as pd
import pytest

from stanwrap.engines.integrated.crossed import CrossedModel
from stanwrap.engines.integrated.engine import IntegratedEngine
from stanwrap.engines.integrated.pooled import PooledEngine
from stanwrap.language.build import build_model
from stanwrap.stan import run

MODELS = {
    "correlated": "y ~ x + (x|S) + (w|I)",
    "independent": "y ~ x + (x||S) + (w||I)",
    "three groupings, one nested": "y ~ x + (1|G/S) + (1|I)",
    "sigma by condition": "y ~ x + C + (C|S) + (1|I); sigma ~ C",
    "slopes that some levels never show": "y ~ x + (1|S) + (0 + early|S) + (1|I)",
    "lognormal, with a learnt mean": """y ~ dlnorm(a[S] + b[I], s); a[S] ~ dnorm(m, t)
        b[I] ~ dnorm(0, u); m ~ dnorm(1, 5); c(s, t, u) ~ dexp(1)""",
}


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    subject, item = np.r_[rng.integers(0, 11, 149), 11], rng.integers(0, 6, 150)
    frame = pd.DataFrame({"S": subject, "G": subject // 3, "I": item, "w": rng.random(150)})
    frame = frame.assign(C=rng.choice(list("abc"), 150), x=rng.normal(3, 1, 150))
    y = 9 + frame.x + rng.normal(size=12)[subject] + rng.normal(size=6)[item] + rng.normal(size=150)
    return frame.assign(y=y, early=frame.w * (subject < 5))


@pytest.fixture(params=MODELS, scope="module")
def crossed(request, data):
    return CrossedModel(build_model(MODELS[request.param], data))


@pytest.fixture(scope="module")
def positions(crossed):
    return np.random.default_rng(1).normal(0, 0.5, (3, crossed.sampled.size))


def exact(crossed, positions):
    return crossed.weigh(positions, np.zeros((len(positions), 1, crossed.layout.n_shared - 1)))[0]


def test_the_likelihood_is_the_dense_one(crossed, positions):
    dense = IntegratedEngine(crossed.model)
    there = dense.positions(crossed.sampled.values(positions))
    expected = dense.log_density(there) - dense._sampled.log_prior(there)
    found = exact(crossed, positions) - crossed.sampled.log_prior(positions)
    assert found == pytest.approx(expected, abs=1e-7)


def test_what_is_drawn_back_has_the_same_distribution(crossed, positions):
    rng, dense, count = np.random.default_rng(2), IntegratedEngine(crossed.model), 20_000
    noise = rng.standard_normal((1, count, crossed.layout.n_shared - 1))
    [shared] = crossed.weigh(positions[:1], noise)[1]
    found = crossed.values(np.tile(positions[0], (count, 1)), shared, rng)
    expected = dense.values(dense.positions(found), rng)
    sd = expected.std(axis=0) + 1e-6
    assert abs((found - expected).mean(axis=0) / sd).max() < 0.05
    assert abs((np.cov(found.T) - np.cov(expected.T)) / np.outer(sd, sd)).max() < 0.07


def test_the_coefficients_have_the_dense_mean_and_covariance(crossed, positions):
    values, names = crossed.sampled.values(positions), [crossed.model.parameters[0].name]
    expected = IntegratedEngine(crossed.model).coefficient_likelihood(values, names)
    for found, dense in zip(crossed.coefficient_likelihood(values, names), expected, strict=True):
        assert found == pytest.approx(dense, abs=1e-7)


def test_stan_has_the_pooled_density(crossed, positions):
    pooled = PooledEngine(crossed, positions[0])
    in_stan = run.log_density(pooled.program, positions[1], jacobian=True)
    assert in_stan == pytest.approx(pooled.log_density(positions[1:2])[0], abs=1e-7)


def test_the_pooled_gradient_is_exact_where_it_was_made(crossed, positions):
    steps = 1e-4 * np.eye(positions.shape[1])
    around = positions[0] + np.vstack([steps, -steps])
    error = exact(crossed, around) - PooledEngine(crossed, positions[0]).log_density(around)
    assert abs(np.subtract(*np.split(error, 2)) / 2e-4).max() < 1e-3


def test_a_huge_outcome_does_not_cancel(data):
    text = """y ~ dnorm(m + a[S] + b[I], s); m ~ dnorm(0, 1e12); a[S] ~ dnorm(0, t)
        b[I] ~ dnorm(0, u); c(s, t, u) ~ dexp(1)"""
    small, huge = (
        exact(CrossedModel(build_model(text, data.assign(y=data.y + shift))), np.zeros((1, 3)))
        for shift in (0, 1e9)
    )
    assert huge == pytest.approx(small, abs=1e-3)
