"""Means, simulation and saving for a model whose conditions have a covariance of their own."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import stanwrap as sw
from stanwrap.model.covariance import Covariance
from stanwrap.model.factor import NO_INDEX, Factor
from stanwrap.model.prior_density import draw_prior

MATRIX = np.array([[0.04, 0.03], [0.03, 0.09]])


def learnt(made_up, family, subjects=40):
    """Its draws of the covariance are all MATRIX."""
    person, late = (axis.ravel() for axis in np.indices((subjects, 2)))
    y = np.random.default_rng(0).lognormal(size=len(person))
    data = pd.DataFrame({"id": person, "visit": np.where(late, "b", "a"), "y": y, "note": person})
    priors = {"Intercept": "dnorm(1, 0.001)", "visit": "dnorm(0.5, 0.001)"}
    fit = made_up("y ~ visit", data, family=family, priors=priors)
    model = fit.posterior.model
    covariance = Covariance(
        subject=Factor.of(data, "id"),
        between=NO_INDEX,
        within=Factor.of(data, "visit"),
        prior_subjects=(200.0,),
        prior_covariances=((0.09, 0.0, 0.0, 0.09),),
        trials=(1.0, 1.0),
        noise_scale=None,
    )
    parameters = tuple(p for p in model.parameters if p.name != "sigma")
    model = replace(model, parameters=parameters, covariance=covariance, sampled=("id",))
    values = draw_prior(model, 1000, np.random.default_rng(0))
    covariance.store(values, model.slices, np.tile(MATRIX, (1000, 1, 1, 1)), np.zeros((1000, 1, 2)))
    return sw.Fit(replace(fit.posterior, model=model, values=values))


@pytest.mark.parametrize(("family", "scale"), [("gaussian", np.asarray), ("lognormal", np.log)])
def test_simulations_have_the_posteriors_covariance_or_the_priors(made_up, family, scale):
    fit = learnt(made_up, family)
    pairs = scale(fit.simulate().to_numpy()).reshape(-1, 2)
    assert_allclose(pairs.mean(axis=0), [1, 1.5], atol=0.01)
    assert_allclose(np.cov(pairs.T), MATRIX, atol=0.003)
    before = scale(fit.simulate(prior=True).to_numpy()).reshape(-1, 2)
    assert_allclose(np.cov(before.T), 0.09 * np.eye(2), atol=0.004)


def test_a_lognormal_mean_has_each_conditions_variance(made_up):
    table = learnt(made_up, "lognormal").means("visit")
    assert_allclose(table["mean"], np.exp([1, 1.5] + np.diag(MATRIX) / 2), rtol=1e-3)
    assert set(table.describes) == {"population"}


def test_it_is_saved_with_its_subjects(made_up, tmp_path):
    fit = learnt(made_up, "gaussian")
    fit.save(tmp_path / "fit.nc")
    loaded = sw.load(tmp_path / "fit.nc")
    assert set(loaded.posterior.model.data) == {"id", "visit", "y"}
    assert loaded.summary().equals(fit.summary())
    assert loaded.simulate(draws=3).equals(fit.simulate(draws=3))
    assert loaded.predict({"visit": ["b"]})["mean"].item() == pytest.approx(1.5, abs=0.001)
