from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import stanwrap as sw
from stanwrap.stan import run

SLEEP = "Reaction ~ Days + (Days|Subject)"
# Posterior means and sds from brms 2.23, whose default priors differ a little from ours.
BRMS_SLEEP = {
    "Intercept": (251.35, 7.41),
    "Days": (10.41, 1.73),
    "sd(Intercept|Subject)": (26.94, 6.88),
    "sd(Days|Subject)": (6.58, 1.54),
    "cor(Intercept,Days|Subject)": (0.09, 0.30),
    "sigma": (25.90, 1.55),
}


def simulate(subjects, slope_sd, seed=0, trials=12):
    """Synthetic and unbalanced: a fifth of the rows are gone."""
    rng = np.random.default_rng(seed)
    subject, x = np.repeat(np.arange(subjects), trials), rng.normal(size=subjects * trials)
    slopes = rng.normal(0.5, slope_sd, subjects)
    y = rng.normal(size=subjects)[subject] + slopes[subject] * x + rng.normal(size=len(x))
    return pd.DataFrame({"S": subject, "x": x, "y": y}).sample(frac=0.8, random_state=seed)


@pytest.mark.parametrize("method", ["auto", "nuts"])
def test_sleepstudy_agrees_with_brms(method):
    fit = sw.fit(SLEEP, sw.example("sleepstudy"), method=method, seed=1)
    assert fit.problems == []
    for label, (mean, sd) in BRMS_SLEEP.items():
        row = fit.summary().loc[label]
        assert row["mean"] == pytest.approx(mean, abs=0.2 * sd), label
        assert row["sd"] == pytest.approx(sd, rel=0.15), label
    loo = sw.compare(fit).iloc[0]
    assert loo["elpd"] == pytest.approx(-861.3, abs=1.5)
    assert loo["unreliable"] < 3  # brms, which integrates nothing out, has 3


def test_all_of_stroop_agrees_with_lme4():
    data = sw.example("stroop").query("acc == 1").dropna()
    fit = sw.fit("rt ~ congruency + (congruency|pno)", data, seed=1)
    table, slope = fit.summary(), "congruency[incongruent]"
    assert (len(data), fit.method) == (80_337, "laplace")
    assert list(table.loc[["Intercept", slope], "sd"]) == pytest.approx([0.0050, 0.0042], rel=0.06)
    labels = ["Intercept", slope, "sd(Intercept|pno)", f"sd({slope}|pno)", "sigma"]
    expected = [0.6132, 0.1045, 0.0791, 0.0647, 0.15525]
    assert list(table.loc[labels, "mean"]) == pytest.approx(expected, abs=0.001)
    assert table.loc[f"cor(Intercept,{slope}|pno)", "mean"] == pytest.approx(0.62, abs=0.02)


@pytest.mark.parametrize(("subjects", "method"), [(8, "nuts"), (30, "laplace")])
def test_it_agrees_with_a_plain_stan_model_into_the_tails(subjects, method):
    data = simulate(subjects, slope_sd=0.8)
    priors = {"Intercept": "dnorm(0, 5)", "x": "dnorm(0, 5)", "sd": "dexp(1)", "sigma": "dexp(1)"}
    fit = sw.fit("y ~ x + (x|S)", data, priors=priors | {"cor": "dlkjcorr(2)"}, draws=12000, seed=1)
    assert fit.method == method

    source = Path(__file__).with_name("plain_multilevel.stan").read_text()
    given = {"y": data["y"].to_numpy(), "x": data["x"].to_numpy(), "N": len(data), "J": subjects}
    program = run.Program(source, given | {"subject": data["S"].to_numpy() + 1})
    starts = np.zeros((2, 6 + 2 * subjects))
    chains = run.sample(program, starts, warmup=500, draws=3000, seed=1, adapt_delta=0.9)
    raw = np.vstack(chains.positions).T
    plain = {
        "Intercept": raw[0],
        "x": raw[1],
        "sigma": np.exp(raw[2]),
        "sd(Intercept|S)": np.exp(raw[3]),
        "sd(x|S)": np.exp(raw[4]),
        "cor(Intercept,x|S)": np.tanh(raw[5]),
        "Intercept|S[0]": np.exp(raw[3]) * raw[6],
    }
    levels = np.array([0.01, 0.1, 0.5, 0.9, 0.99])
    for label, draws in plain.items():
        shares = np.mean(draws[:, None] < np.quantile(fit.draws(label), levels), axis=0)
        assert (np.abs(shares - levels) < 4 * np.sqrt(levels * (1 - levels) / 1500)).all(), label


def test_an_sd_near_zero_goes_to_nuts_and_does_not_diverge():
    fit = sw.fit("y ~ x + (x|S)", simulate(30, slope_sd=0.0), seed=1)
    assert (fit.method, fit.problems) == ("nuts", [])
    assert np.quantile(fit.draws("sd(x|S)"), 0.05) < 0.05


@pytest.mark.parametrize(("scale", "shift"), [(1e-6, 0), (1e6, 0), (1, 1e9)])
def test_units_and_origin_change_nothing(scale, shift):
    data = sw.example("sleepstudy")
    moved = data.assign(Reaction=data["Reaction"] * scale + shift)
    before, after = (sw.fit(SLEEP, d, seed=1).summary() for d in (data, moved))
    for label in ["Days", "sigma", "sd(Days|Subject)"]:
        expected = before.loc[label, ["mean", "sd"]].to_numpy(float)
        ours = after.loc[label, ["mean", "sd"]].to_numpy(float) / scale
        assert ours == pytest.approx(expected, abs=0.08 * expected[1])


def test_an_adaptive_prior_is_the_formula_by_another_name():
    data = sw.example("sleepstudy")
    priors = {"Intercept": "dnorm(250, 100)", "Days": "dnorm(0, 20)", "sd": "dexp(0.02)"}
    formula = sw.fit(
        "Reaction ~ Days + (1|Subject)", data, priors=priors | {"sigma": "dexp(0.02)"}, seed=1
    )
    equations = sw.fit(
        """Reaction ~ dnorm(a[Subject] + b*Days, sigma); a[Subject] ~ dnorm(a_bar, tau)
        a_bar ~ dnorm(250, 100); b ~ dnorm(0, 20); c(tau, sigma) ~ dexp(0.02)""",
        data,
        seed=2,
    )
    assert formula.posterior.stan_code == equations.posterior.stan_code
    of_subject = formula.draws("Intercept") + formula.draws("Intercept|Subject[308]")
    assert float(of_subject.mean()) == pytest.approx(float(equations.draws("a[308]").mean()), abs=1)
    assert float(sw.bayes_factor(formula, equations)) == pytest.approx(1, abs=0.03)
