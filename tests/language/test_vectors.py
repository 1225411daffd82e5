"""Correlated effects in rethinking's notation."""

import numpy as np
import pytest
from scipy import stats

from stanwrap.base.errors import StanwrapError
from stanwrap.language.build import build_model
from stanwrap.model.prior_density import log_prior

LINES = [
    "y ~ normal(a[id] + b[id]*x, 1)",
    "c(a, b)[id] ~ multi_normal(c(a_bar, b_bar), Rho, tau)",
    "c(a_bar, b_bar) ~ normal(0, 5)",
    "tau ~ exponential(1)",
    "Rho ~ lkj_corr(2)",
]


def changed(place, line):
    return [*LINES[:place], line, *LINES[place + 1 :]]


@pytest.mark.parametrize(
    "line",
    [
        LINES[1],
        "c(a, b)[id] ~ dmvnorm2(c(a_bar, b_bar), tau, Rho)",
        "c(a[id], b[id]) ~ multi_normal(c(a_bar, b_bar), tau, Rho)",
        "c(a, b)[id] ~ dmvnorm2(Rho=Rho, sigma=tau, Mu=c(a_bar, b_bar))",
    ],
)
def test_the_prior_is_the_multivariate_normal_that_was_written(data, line):
    model = build_model(changed(1, line), data)
    assert model.labels[:6] == ("a_bar", "b_bar", "tau[1]", "tau[2]", "Rho[1,2]", "a[s1]")
    effects, means, sds, rho = np.random.default_rng(1).normal(size=(2, 6)), [1, -2], [0.5, 3], 0.6
    covariance = np.outer(sds, sds) * [[1, rho], [rho, 1]]
    expected = (
        stats.multivariate_normal(means, covariance).logpdf(effects.T).sum()
        + stats.norm(0, 5).logpdf(means).sum()
        + stats.expon.logpdf(sds).sum()
        + stats.beta(2, 2, -1, 2).logpdf(rho)
    )
    values = np.array([[*means, *sds, rho, *effects.ravel()]])
    assert log_prior(model, values)[0] == pytest.approx(expected)


def test_effects_may_serve_different_arguments(data):
    text = """y ~ dnorm(a[id] + d[id]*x, sigma); log(sigma) <- s[id]
        c(a, s)[id] ~ dmvnormNC(c(1, tau), Rho); d[id] ~ dnorm(0, tau)
        tau ~ dexp(1); Rho ~ dlkjcorr(2)"""
    correlated, apart = build_model(text, data, priors={"Rho": "lkj_corr(4)"}).groups
    assert [(e.name, e.argument) for e in correlated.effects] == [("a", "mu"), ("s", "sigma")]
    assert (correlated.correlation.eta, apart.correlation) == (4, None)


def test_a_vector_of_effects_is_indexed_by_condition_or_by_number(data, value_at):
    text = """y ~ dnorm(v[id, g] + v[id, 2]*x, 1)
        vector[3]:v[id] ~ multi_normal(m, Rho, tau)
        c(m, tau) ~ dnorm(0, 1); Rho ~ lkj_corr(2); gq> gap <- m[3] - m[1]"""
    model = build_model(text, data, priors={"m": "dnorm(0, 9)", "m[2]": "dnorm(0, 7)"})
    assert model.groups[0].correlation.names == ("Rho[1,2]", "Rho[1,3]", "Rho[2,3]")
    assert [model.priors[f"m[{k}]"].arguments[1] for k in (1, 2, 3)] == [9, 7, 9]
    assert [derived.name for derived in model.derived] == ["gap"]
    expected = (data["id"] == "s4") * (10 * (data["g"] == "r") + (data["g"] == "q") + data["x"])
    np.testing.assert_allclose(value_at(model, "mu", {"v_2[s4]": 1, "v_3[s4]": 10}), expected)


@pytest.mark.parametrize(
    ("place", "line", "message"),
    [
        (0, "y ~ normal(a[id] + b[id]*x, tau)", r"Name an element: tau\[1\]"),
        (0, "y ~ normal(a[id] + b[id]*x, tau[3])", "are 1 to 2"),
        (0, "y ~ normal(a[id] + b[id]*x, tau[g])", "'g' has 3 levels"),
        (0, "c(y, z) ~ multi_normal(0, Rho, tau)", "one outcome"),
        (1, "c(a[id], b[g]) ~ multi_normal(0, Rho, tau)", "same index"),
        (1, "c(a, b)[id] ~ multi_normal(c(a_bar, b_bar, 0), Rho, tau)", "2 values are needed"),
        (1, "c(a, b)[id] ~ multi_normal(0, Sigma)", "needs a value for 'sigma'"),
        (1, "c(a, b)[id] ~ dnorm(a_bar + b_bar, tau)", "'Rho' is not used"),
        (1, "transpars> matrix[id, 2]:v <- compose_noncentered(tau, L, z)", "chosen for you"),
        (3, "vector[3]:tau ~ dexp(1)", "has 3 elements, but 2"),
        (3, "vector[N]:tau ~ dexp(1)", "whole number"),
        (3, "", "'tau' is not a column of the data, and has no prior"),
        (4, "Rho ~ dunif(-1, 1)", "Rho ~ lkj_corr"),
    ],
)
def test_mistakes_are_explained(data, place, line, message):
    with pytest.raises(StanwrapError, match=message):
        build_model(changed(place, line), data)
