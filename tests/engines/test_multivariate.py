"""The learnt covariance: Stan's density is NumPy's, and that is the model's."""

import itertools

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

from stanwrap.dependent.prepare import prepare
from stanwrap.engines.choose import engine_for
from stanwrap.families.likelihood import log_likelihood
from stanwrap.stan import run


def model_of(subjects, levels, trials=1, keep=1.0, dropout=0, **roles):
    rng = np.random.default_rng(0)
    rows = itertools.product(range(subjects), range(levels), range(trials))
    data = pd.DataFrame(rows, columns=["s", "a", "i"])
    data = data.assign(g=data.s % 2, x=rng.normal(size=subjects)[data.s])
    data["y"] = np.exp(data.x / 2 + rng.normal(0, 0.3 + 0.2 * data.a))
    data = data[(rng.random(len(data)) < keep) & ((data.s >= dropout) | (data.a == 0))]
    return prepare(data, outcome="y", subject="s", within="a", **roles).study.model


CASES = {
    "complete": lambda: model_of(8, 3),
    "groups and a covariate": lambda: model_of(10, 3, between="g", covariates="x"),
    "empty and thin cells": lambda: model_of(9, 2, trials=12, keep=0.2, family="lognormal"),
    "many drop out": lambda: model_of(40, 3, dropout=20),
}


@pytest.mark.parametrize("case", CASES)
def test_stan_has_the_same_density(case):
    engine = engine_for(CASES[case]())
    positions = np.random.default_rng(1).normal(size=(3, engine.size))
    in_stan = [run.log_density(engine.program, position, jacobian=True) for position in positions]
    np.testing.assert_allclose(in_stan, engine.log_density(positions), rtol=1e-7)


@pytest.mark.parametrize(
    "model",
    [
        lambda: model_of(4, 2, between="g"),
        lambda: model_of(4, 2, trials=2),
        lambda: model_of(5, 2, dropout=1),
    ],
    ids=["groups", "trials", "a gap"],
)
def test_the_covariance_is_integrated_as_draws_from_its_prior_do(model):
    model = model()
    engine, rng = engine_for(model), np.random.default_rng(2)
    head = np.zeros((1, len(model.parameters)))
    grid = np.linspace(-30, 30, 601)[:, None] if engine.has_gaps else np.empty((1, 0))
    densities = engine.log_density(np.hstack([head.repeat(len(grid), axis=0), grid]))
    integrated = special.logsumexp(densities) + np.log(0.1) * engine.has_gaps
    values, log_prior = engine._parameters(np.hstack([head, grid[:1]]))
    values = values.repeat(200_000, axis=0)
    model.covariance.draw_prior(values, model.slices, rng)
    sampled = special.logsumexp(log_likelihood(model, values), b=1 / len(values))
    log_prior += np.linalg.slogdet(engine._mixing)[1]
    assert integrated - log_prior[0] == pytest.approx(sampled, abs=0.05)


def test_the_likelihood_is_a_normal_density_of_all_a_subjects_rows():
    model = model_of(5, 2, trials=3)
    engine, covariance = engine_for(model), model.covariance
    values = engine.values(np.zeros((1, engine.size)), np.random.default_rng(3))
    [[matrix]] = covariance.matrices(values, model.slices)
    [[noise]] = covariance.noise_variances(values, model.slices)
    rows = np.kron(matrix - np.diag(noise) / 3, np.ones((3, 3))) + np.diag(noise.repeat(3))
    level, effect = values[0, :2]
    normal = stats.multivariate_normal(level + effect * np.repeat([-0.5, 0.5], 3), rows)
    expected = normal.logpdf(model.y.reshape(5, 6)).sum()
    assert log_likelihood(model, values)[0] == pytest.approx(expected)
