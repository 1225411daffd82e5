from dataclasses import replace

import arviz as az
import matplotlib.pyplot as plt
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from stanwrap.errors import StanwrapWarning
from stanwrap.fitting import Fit
from stanwrap.posterior import arviz_export

Y = np.array([1.0, 2.5, 0.3, 1.9, 3.1, 2.2, 1.4, 0.8])


def conjugate(made_up, prior_mean, prior_sd):
    """Exact draws of a normal mean, as four chains."""
    fit = made_up(f"y ~ dnorm(a, 1)\na ~ dnorm({prior_mean}, {prior_sd})", {"y": Y})
    precision = len(Y) + prior_sd**-2
    centre = (Y.sum() + prior_mean / prior_sd**2) / precision
    values = np.random.default_rng(0).normal(centre, precision**-0.5, (4000, 1))
    sampler = {"divergent__": np.zeros((4, 1000)), "energy__": np.ones((4, 1000))}
    return Fit(replace(fit.posterior, values=values, method="nuts", chains=4, sampler=sampler))


def test_arviz_accepts_the_tree(made_up):
    fit = conjugate(made_up, 0, 100)
    tree = fit.to_arviz()
    assert set(tree.sample_stats.data_vars) == {"diverging", "energy"}
    assert_allclose(tree.log_prior.priors, stats.norm.logpdf(tree.posterior.a, 0, 100))
    assert az.summary(tree, round_to="none").ess_bulk.item() == pytest.approx(
        fit.summary().ess.item()
    )
    others = (Y.sum() - Y) / 7
    exact = stats.norm.logpdf(Y, others, np.sqrt(1 + 1 / 7)).sum()
    assert az.loo(tree).elpd == pytest.approx(exact, abs=0.1)
    theirs = az.psense_summary(tree, round_to=9)
    assert_allclose(fit.power_scaling().likelihood, theirs.likelihood, atol=1e-8)
    assert az.plot_trace(tree, backend="matplotlib").viz["figure"].item().axes
    plt.close("all")


def test_power_scaling_finds_a_prior_that_fights_the_data(made_up):
    assert conjugate(made_up, 0, 100).power_scaling().prior["a"] < 0.01
    assert "conflict" in conjugate(made_up, -3, 0.4).power_scaling().diagnosis["a"]


def test_awkward_names_keep_their_draws(made_up, study):
    data = study.rename(columns={"x": "draw", "Age": "m/s", "y": "row", "Subject": "chain"})
    fit = made_up("row ~ draw + `m/s` + (1|chain)", data)
    tree = fit.to_arviz()
    assert np.array_equal(tree.posterior["draw_"][0], fit.draws("draw"))
    assert np.array_equal(
        tree.posterior["Intercept|chain"].sel(chain_=3)[0], fit.draws("Intercept|chain[3]")
    )
    assert len(az.summary(tree, kind="stats")) == len(fit.summary())


def test_a_huge_log_likelihood_is_left_out(pen_fit, monkeypatch):
    monkeypatch.setattr(arviz_export, "POINTWISE_VALUES", 1000)
    with pytest.warns(StanwrapWarning, match="log_likelihood group was left out"):
        assert "log_likelihood" not in pen_fit.to_arviz().children
