from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import stanwrap as sw
from stanwrap.base.private import named
from stanwrap.engines.choose import engine_for
from stanwrap.engines.joint import JointEngine
from stanwrap.inference import laplace, mode, nuts
from stanwrap.inference.identification import confounded
from stanwrap.language.build import build_model
from stanwrap.stan import run

EXACT = ["WPmodel0", "WPmodel0c", "WPmodel2", "WPmodel3", "WPmodel4", "FFmodel1"]


@pytest.mark.parametrize("method", ["auto", "laplace", "nuts"])
@pytest.mark.parametrize("name", EXACT)
def test_the_posterior_matches_quadrature(name, method, lecture, lecture_fit):
    fit, exact = lecture_fit(name, method), lecture[name]["exact_on_standin"]
    assert fit.problems == []
    assert fit.method == method.replace("auto", "laplace")
    table = fit.summary()
    error = table["sd"] / np.sqrt(table["ess"])
    assert abs(table.loc["sigma", "mean"] - exact["sigma_mean"]) < 4 * error["sigma"]
    for label in exact.keys() & {"b", "b1", "b2"}:
        assert abs(table.loc[label, "mean"] - exact[label]["mean"]) < 4 * error[label]
        assert abs(table.loc[label, "sd"] - exact[label]["sd"]) < 4 * error[label]
        assert fit.probability(f"{label} < 0") == pytest.approx(exact[label]["p_below_0"], abs=0.02)


def test_laplace_gets_the_far_tails_of_a_small_sample():
    y = np.random.default_rng(0).normal(0, 3, 6)
    fit = sw.fit("y ~ dnorm(0, s); s ~ dunif(0, 1e4)", {"y": y}, draws=20_000, seed=1)
    levels = np.array([0.005, 0.05, 0.5, 0.95, 0.995])
    exact = np.sqrt(y @ y / stats.chi2.ppf(1 - levels, len(y) - 1))
    assert fit.method == "laplace"
    assert np.quantile(fit.draws("s"), levels) == pytest.approx(exact, rel=0.04)


def test_resampled_draws_report_the_importance_ess(lecture_fit):
    fit = lecture_fit("WPmodel2")
    distinct = len(np.unique(fit.draws("sigma")))
    assert 2000 < fit.summary().loc["b", "ess"] <= distinct


@pytest.mark.parametrize("method", ["auto", "nuts", "quap"])
def test_a_seed_repeats_a_fit_and_is_always_recorded(method, lecture):
    model, data = lecture["WPmodel0c"]["model"], lecture["WPmodel0c"]["data"]
    first = sw.fit(model, data, method=method, draws=200)
    again, other = (
        sw.fit(model, data, method=method, draws=200, seed=first.seed + k) for k in (0, 1)
    )
    assert first.draws("a").shape == (200,)
    assert np.array_equal(first.draws("a"), again.draws("a"))
    assert not np.array_equal(first.draws("a"), other.draws("a"))


@pytest.mark.parametrize("method", ["auto", "nuts", "quap"])
def test_a_parameter_against_its_bound(method, lecture):
    text = "Difference ~ dnorm(mu, sigma); mu ~ dnorm(0, 500); sigma ~ dunif(0, 10)"
    with pytest.warns(sw.StanwrapWarning, match="sigma is against its prior's bound of 10"):
        fit = sw.fit(text, lecture["WPmodel1b"]["data"], method=method, seed=1)
    assert fit.draws("sigma").max() <= 10


@pytest.mark.parametrize("method", ["auto", "quap"])
def test_a_redundant_parameter_is_explained(method, lecture_fit):
    problem = lecture_fit("WPmodel1", method).problems[0]
    assert "1 redundant parameter" in problem
    assert "a[Subject] and b[ConditionIndex]" in problem


def test_redundant_flat_priors_are_refused(lecture):
    text = "Time ~ dnorm(a + b, s); c(a, b) ~ dflat(); s ~ dexp(0.1)"
    with pytest.raises(sw.StanwrapError, match="cannot tell a, b apart"):
        sw.fit(text, lecture["WPmodel0"]["data"])


@pytest.mark.parametrize("method", ["auto", "quap"])
def test_identical_differences_are_refused(method, lecture):
    data = lecture["WPmodel2"]["data"]
    data = data.assign(Time=400.1 + 3.3 * data["Subject"].astype(int) + 0.7 * data["IsWeapon"])
    with pytest.raises(sw.StanwrapError, match="no noise"):
        sw.fit(lecture["WPmodel2"]["model"], data, method=method)


@pytest.mark.parametrize(
    ("option", "message"),
    [({"method": "nut"}, "Did you mean 'nuts'"), ({"draws": 0}, "draws"), ({"seed": -1}, "seed")],
)
def test_bad_options(option, message, lecture):
    with pytest.raises(sw.StanwrapError, match=message):
        sw.fit(lecture["WPmodel0"]["model"], lecture["WPmodel0"]["data"], **option)


@pytest.fixture
def engine(lecture):
    return engine_for(build_model(lecture["WPmodel2"]["model"], lecture["WPmodel2"]["data"]))


def test_a_saddle_or_a_slope_is_not_taken_for_a_maximum(engine, monkeypatch):
    optimum = run.laplace(engine.program, np.zeros(1), jacobian=True, seed=1)
    cases = [
        optimum,
        replace(optimum, hessian=-optimum.hessian),
        replace(optimum, gradient=np.ones(1)),
    ]
    verdicts = []
    for case in cases:
        monkeypatch.setattr(run, "laplace", lambda *_, case=case, **__: case)
        verdicts.append(mode.find_mode(engine, jacobian=True, seed=1).is_maximum)
    assert verdicts == [True, False, False]


def test_a_misplaced_laplace_approximation_fails_its_check(engine):
    good = mode.find_mode(engine, jacobian=True, seed=1)
    away = replace(
        good, position=good.position + 0.5, covariance_factor=good.covariance_factor / 30
    )
    rng = np.random.default_rng(0)
    weighted = laplace.weigh(engine, away, 2000, rng)
    assert not laplace.is_as_good_as_nuts(weighted, 2000)
    assert "Pareto k" in laplace.resample(engine, weighted, 2000, rng).problems[0]


def spoil(monkeypatch, runs):
    """Make the first runs of NUTS diverge and disagree, and record each run's settings."""
    real, calls = run.sample, []

    def sample(*arguments, **settings):
        calls.append(settings)
        chains = real(*arguments, **settings)
        if len(calls) <= runs:
            chains.stats["diverging"][0, :3] = True
            chains.positions[0] += 1
        return chains

    monkeypatch.setattr(run, "sample", sample)
    return calls


def test_divergences_are_repaired_before_they_are_reported(engine, monkeypatch):
    calls = spoil(monkeypatch, runs=1)
    assert nuts.sample_nuts(engine, None, 2000, seed=1).problems == ()
    assert calls[1]["adapt_delta"] > calls[0]["adapt_delta"]
    assert calls[1]["warmup"] > calls[0]["warmup"]


def test_what_cannot_be_repaired_is_reported(engine, monkeypatch):
    spoil(monkeypatch, runs=10)
    diverged, disagree, few = nuts.sample_nuts(engine, None, 2000, seed=1).problems
    assert diverged.startswith("3 of")
    assert "sigma (R-hat" in disagree
    assert "worth only" in few


def test_one_slow_effect_is_named_and_causes_no_second_run(monkeypatch):
    engine = engine_for(build_model("extra ~ group + (1|ID)", sw.example("sleep")))
    values, calls = engine.values, spoil(monkeypatch, runs=0)

    def with_one_chain_apart(positions, rng):
        draws = values(positions, rng)
        draws[: len(draws) // 4, -1] += 3
        return draws

    monkeypatch.setattr(engine, "values", with_one_chain_apart)
    guide = mode.find_mode(engine, jacobian=True, seed=1)
    [problem] = nuts.sample_nuts(engine, guide, 4000, seed=1).problems
    assert "moved slowly through Intercept|ID[10]" in named(problem)
    assert len(calls) == 1


def test_a_known_sigma_gives_the_conjugate_normal():
    y = pd.Series([1.0, 3.0, 2.0, 6.0])
    row = sw.fit("y ~ dnorm(m, 2); m ~ dnorm(0, 1)", {"y": y}, seed=1).summary().loc["m"]
    assert (row["mean"], row["sd"]) == pytest.approx((1.5, 0.5**0.5), abs=0.04)


def test_a_model_that_the_design_cannot_identify_stays_within_its_budget(monkeypatch):
    monkeypatch.setattr(nuts, "_WORK", 0)
    monkeypatch.setattr(nuts, "_MIN_GRADIENTS", 40_000)
    real, gradients = run.sample, []

    def sample(*arguments, **settings):
        gradients.append((chains := real(*arguments, **settings)).gradients)
        return chains

    monkeypatch.setattr(run, "sample", sample)
    model = build_model("extra ~ group + (group|ID)", sw.example("sleep"))
    problems = nuts.sample_nuts(JointEngine(model), None, 4000, seed=1).problems
    assert sum(gradients) <= 40_000
    assert "cannot tell the effects of each ID apart from the noise, sigma" in problems[-1]


def test_two_parameters_that_move_together_are_named():
    model = build_model("extra ~ group", sw.example("sleep"))
    values = np.random.default_rng(0).normal(size=(500, len(model.labels)))
    assert confounded(model, values, 1) is None
    values[:, 2] -= 3 * values[:, 1]
    assert f"{model.labels[1]} apart from {model.labels[2]}" in confounded(model, values, 1)
