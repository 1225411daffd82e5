"""Bayes factors from one fit, against closed forms, quadrature and refits."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

from stanwrap.inference.infer import infer
from stanwrap.language.build import build_model
from stanwrap.posterior import savage_dickey
from stanwrap.posterior.bridge_sampling import marginal_likelihood
from stanwrap.posterior.savage_dickey import log_null_ratios, null_model

THREE_SLOPES = """
    y ~ dnorm(a[s] + b1*x1 + b2*x2 + b3*x3, 1)
    a[s] ~ dnorm(0, 2); b1 ~ dnorm(0, 1); b2 ~ dnorm(0.2, 2); b3 ~ {}
"""
SLOPES = ["b1", "b2", "b3"]
RATES = """
    y ~ dbern(p); logit(p) <- a + (b + u[s])*x
    u[s] ~ dnorm(0, tau); a ~ dnorm(0, 0.001); b ~ dnorm(0, 5); tau ~ dstudent(3, 0, 2.5)
"""


def fitted(text, data, **options):
    return infer(build_model(text.replace(";", "\n"), data, **options), seed=1)


@pytest.fixture
def no_refits(monkeypatch):
    monkeypatch.delattr(savage_dickey, "infer")


@pytest.fixture(scope="module")
def rows():
    rng = np.random.default_rng(1)
    x, s = rng.normal(size=(60, 3)), np.repeat(np.arange(10), 6)
    y = x @ [0.5, 0.3, 3.0] + rng.normal(0, 2, 10)[s] + rng.normal(size=60)
    return pd.DataFrame({"s": s, "y": y, "x1": x[:, 0], "x2": x[:, 1], "x3": x[:, 2]})


def exact_log_ratio(rows, matrix):
    x, same = rows[["x1", "x2", "x3"]].to_numpy(), rows.s.to_numpy()
    noise = np.eye(len(x)) + 4 * (same == same[:, None])
    mean, prior = np.array([0, 0.2, 0]), np.diag([1.0, 4, 9])
    after = np.linalg.inv(np.linalg.inv(prior) + x.T @ np.linalg.solve(noise, x))
    centre = after @ (np.linalg.solve(prior, mean) + x.T @ np.linalg.solve(noise, rows.y))
    posterior, before = (
        stats.multivariate_normal(matrix @ m, matrix @ c @ matrix.T).logpdf(np.zeros(len(matrix)))
        for m, c in ((centre, after), (mean, prior))
    )
    return posterior - before


@pytest.mark.parametrize(
    "matrix",
    [[[1, 0, 0]], [[0, 0, 1]], [[1, -1, 0]], [[2, 3, -0.5], [1, -1, 0]], np.eye(3)],
    ids=["coefficient", "twenty sds out", "contrast", "two contrasts", "all"],
)
def test_any_constraint_has_its_closed_form(rows, matrix, no_refits):
    null = [dict(zip(SLOPES, row, strict=True)) for row in matrix]
    [estimate] = log_null_ratios(fitted(THREE_SLOPES.format("dnorm(0, 3)"), rows), [null])
    expected = exact_log_ratio(rows, np.array(matrix, dtype=float))
    assert estimate.value == pytest.approx(expected, abs=3 * estimate.error)
    assert estimate.error < max(0.08, 0.01 * abs(expected))


def test_a_constraint_that_follows_from_others_changes_nothing(rows):
    fit = fitted(THREE_SLOPES.format("dnorm(0, 3)"), rows)
    plain, repeated = log_null_ratios(fit, [["b1", "b2"], ["b1", "b2", {"b1": 1, "b2": -3}]])
    assert repeated.value == pytest.approx(plain.value, abs=0.1)


def test_a_bounded_coefficient_is_refitted(rows):
    """A uniform prior this wide differs from the normal one by its height alone."""
    fit = fitted(THREE_SLOPES.format("dunif(-50, 50)"), rows)
    [estimate] = log_null_ratios(fit, [[{"b1": 6, "b3": -1}]])
    flat = fitted(THREE_SLOPES.format("dnorm(0, 40)"), rows)
    [expected] = log_null_ratios(flat, [[{"b1": 6, "b3": -1}]])
    assert estimate.value == pytest.approx(expected.value, abs=0.12)


@pytest.mark.parametrize("groups, effect", [("(x|s)", 0.7), ("(x|s)", 3.0)])
def test_sds_that_grow_under_the_null_agree_with_a_refit(groups, effect, no_refits):
    rng = np.random.default_rng(2)
    s, item = (axis.ravel() for axis in np.indices((14, 20)))
    x = (s + item) % 2 - 0.5
    slope = effect + rng.normal(0, 0.4, 14)[s] + rng.normal(0, 0.2, 20)[item]
    y = rng.normal(size=14)[s] + slope * x + rng.normal(size=len(s))
    fit = fitted(f"y ~ x + {groups}", pd.DataFrame({"s": s, "item": item, "x": x, "y": y}))
    [estimate] = log_null_ratios(fit, [["x"]])
    null, full = map(marginal_likelihood, (infer(null_model(fit.model, ["x"]), seed=2), fit))
    expected = null.log_likelihood - full.log_likelihood
    assert estimate.value == pytest.approx(expected, abs=3 * estimate.error + 0.03)


def by_quadrature(successes, subjects):
    """Every subject has this many of 20 right in one condition, and wrong in the other."""
    b, tau = np.linspace(-25, 25, 201), np.exp(np.linspace(-4, 6, 101))
    edges = 8 * np.sinh(np.linspace(-7, 7, 1401))
    half = (edges[1:] + edges[:-1]) / 4
    likelihood = np.exp(
        2 * successes * special.log_expit(half) + 2 * (20 - successes) * special.log_expit(-half)
    )
    of_one = [np.diff(special.ndtr((edges - b[:, None]) / t)) @ likelihood for t in tau]
    given_b = (tau * stats.t.pdf(tau, 3, 0, 2.5)) @ (of_one / np.max(of_one)) ** subjects
    return np.log(given_b[100] / np.trapezoid(given_b * stats.norm.pdf(b, 0, 5), b))


def test_evidence_holds_up_to_perfect_separation(no_refits):
    s, x, trial = (axis.ravel() for axis in np.indices((12, 2, 20)))
    for successes in (12, 16, 19, 20):
        data = pd.DataFrame({"s": s, "x": x - 0.5, "y": 1 * ((trial < successes) == x)})
        [estimate] = log_null_ratios(fitted(RATES, data), [["b"]])
        expected = by_quadrature(successes, 12)
        assert estimate.value == pytest.approx(expected, abs=3 * estimate.error + 0.03)
        assert estimate.error < (0.1 if successes == 12 else 2)
        assert successes == 12 or estimate.value < -np.log(1000)
