import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import stanwrap as sw
from stanwrap.numerics import arviz_calls

EXACT = ["WPmodel0", "WPmodel0c", "WPmodel2", "WPmodel3", "WPmodel4"]


@pytest.mark.parametrize("method", ["auto", "nuts", "quap"])
@pytest.mark.parametrize(("unit", "key"), [(None, "elpd_loo_row"), ("Subject", "elpd_loo_subject")])
def test_loo_matches_the_exact_elpds_with_no_refit(method, unit, key, lecture, lecture_fit):
    table = sw.compare(*(lecture_fit(name, method) for name in EXACT), unit=unit)
    exact = {name: lecture[name]["exact_on_standin"][key] for name in EXACT}
    assert dict(table["elpd"]) == pytest.approx(exact, abs=0.3)
    assert table["elpd"].is_monotonic_decreasing
    assert not table[["refitted", "unreliable"]].to_numpy().any()
    assert set(table["unit"]) == {unit or "row"}


def test_the_table_says_what_it_shows(lecture_fit):
    fits = [lecture_fit(name) for name in ("WPmodel0c", "WPmodel2", "WPmodel3")]
    table = sw.compare(*fits)
    assert "higher elpd is better" in str(table)
    assert list(table["verdict"]) == ["best, but not clearly", "cannot be told apart", "worse"]
    pd.testing.assert_frame_equal(table, sw.compare(*fits))


def test_waic_is_rethinkings_table(lecture, lecture_fit):
    fits = [lecture_fit(name, "quap") for name in ("WPmodel0", "WPmodel2")]
    with pytest.warns(sw.StanwrapWarning, match="WAIC is unreliable"):
        table = sw.compare(*fits, criterion="waic")
    data, pointwise = lecture["WPmodel0"]["data"], {}
    for fit in fits:
        mu = fit.draws("a").sel(Subject=data["Subject"].to_numpy()).to_numpy()
        if fit.name == "WPmodel2":
            mu = mu + np.outer(fit.draws("b"), data["IsWeapon"])
        scores = stats.norm.logpdf(data["Time"], mu, fit.draws("sigma").to_numpy()[:, None])
        lppd = special.logsumexp(scores, axis=0, b=1 / len(scores))
        pointwise[fit.name] = -2 * (lppd - scores.var(axis=0, ddof=1))
    gap = pointwise["WPmodel0"] - pointwise["WPmodel2"]
    worse = table.loc["WPmodel0"]
    assert worse["WAIC"] == pytest.approx(pointwise["WPmodel0"].sum())
    assert worse["SE"] == pytest.approx(8 * pointwise["WPmodel0"].std())
    assert (worse["dWAIC"], worse["dSE"]) == pytest.approx((gap.sum(), 8 * gap.std(ddof=1)))
    assert worse["weight"] == pytest.approx(special.expit(-gap.sum() / 2))


@pytest.mark.filterwarnings("ignore::stanwrap.StanwrapWarning")
@pytest.mark.parametrize(
    ("method", "criterion", "column"), [("quap", "waic", "WAIC"), ("nuts", "loo", "elpd")]
)
def test_the_monte_carlo_error_is_the_spread_over_seeds(method, criterion, column, lecture):
    model, data = lecture["WPmodel2"]["model"], lecture["WPmodel2"]["data"]
    fits = (sw.fit(model, data, method=method, draws=2000, seed=seed) for seed in range(12))
    rows = pd.concat([sw.compare(fit, criterion=criterion) for fit in fits])
    assert 0.5 < rows[column].std() / rows["mcse"].mean() < 2


def test_leaving_out_a_subject_matches_brute_force_refits():
    """One subject is so much noisier than the rest that importance weights fail for them."""
    rng = np.random.default_rng(3)
    data = pd.DataFrame({"S": np.repeat(np.arange(6), 15), "x": rng.normal(size=90)})
    data["y"] = (
        rng.normal(size=6)[data["S"]] + data["x"] + rng.normal(0, 1 + 1.5 * (data["S"] == 0))
    )
    text = """y ~ dnorm(a[S] + b*x, s); a[S] ~ dnorm(m, t)
        c(m, b) ~ dnorm(0, 3); c(s, t) ~ dexp(1)"""
    row = sw.compare(sw.fit(text, data, seed=1), unit="S").iloc[0]

    total = 0.0
    for subject, own in data.groupby("S"):
        draws = 40_000 if subject == 0 else 2000  # the noisy subject's score rests on rare draws
        refit = sw.fit(text, data[data["S"] != subject], draws=draws, seed=2)
        m, b, s, t = (refit.draws(name).to_numpy() for name in "mbst")
        r = own["y"].to_numpy() - m[:, None] - np.outer(b, own["x"])
        between = s**2 + 15 * t**2
        squares = (15 * r.var(axis=1)) / s**2 + 15 * r.mean(axis=1) ** 2 / between
        scores = -(15 * np.log(2 * np.pi) + 14 * np.log(s**2) + np.log(between) + squares) / 2
        total += special.logsumexp(scores, b=1 / len(scores))
    assert row["refitted"] >= 1
    assert row["elpd"] == pytest.approx(total, abs=max(0.5, 3 * row["mcse"]))


def test_a_log_outcome_is_put_on_the_outcomes_scale():
    data = sw.example("sleepstudy")
    logged = sw.fit("log(Reaction) ~ Days + (1|Subject)", data, seed=1, name="log")
    family = sw.fit(
        "Reaction ~ Days + (1|Subject)", data, family="lognormal", seed=1, name="family"
    )
    assert np.ptp(sw.compare(logged, family)["elpd"]) < 0.3
    assert float(sw.bayes_factor(logged, family)) == pytest.approx(1, abs=0.03)
    by_hand = sw.fit("L ~ Days + (1|Subject)", data.assign(L=np.log(data["Reaction"])), seed=1)
    with pytest.raises(sw.StanwrapError, match="different values"):
        sw.compare(by_hand, family)


@pytest.mark.filterwarnings("ignore::stanwrap.StanwrapWarning")
def test_different_rows_are_refused_even_in_equal_number():
    data = sw.example("sleepstudy").assign(u=np.arange(180.0) % 7, v=np.arange(180.0) % 11)
    data.loc[0, "u"] = data.loc[1, "v"] = np.nan
    with_u, with_v = (sw.fit(f"Reaction ~ {x}", data, seed=1) for x in "uv")
    with pytest.raises(sw.StanwrapError, match=r"different rows.*dropna"):
        sw.compare(with_u, with_v)
    mended = sw.fit("Reaction ~ 1", data.dropna(subset=["u"]), seed=1)
    assert len(sw.compare(with_u, mended)) == 2


def test_a_mass_is_not_compared_with_a_density():
    data = {"k": np.random.default_rng(0).poisson(6, 40)}
    counts, normal = (sw.fit("k ~ 1", data, family=f, seed=1) for f in ("poisson", "gaussian"))
    with pytest.raises(sw.StanwrapError, match=r"probability mass.*density"):
        sw.compare(counts, normal)


def test_counts_are_not_compared_with_their_own_trials():
    counts = sw.fit("k | trials(n) ~ 1", {"k": [3, 1], "n": [4, 4]}, family="binomial", seed=1)
    trials = sw.fit("k ~ 1", {"k": [1, 1, 1, 0, 1, 0, 0, 0]}, family="bernoulli", seed=1)
    with pytest.raises(sw.StanwrapError, match="units differ"):
        sw.compare(counts, trials)


def test_stacking_does_not_underflow_on_subject_sums():
    good = -1000 + np.random.default_rng(0).normal(size=20)
    table = arviz_calls.comparison_table({"bad": good - 5, "good": good}, {"bad": 1, "good": 1})
    assert table.loc["good", "weight"] > 0.99
    assert table.loc["good", "elpd"] == good.sum()
    assert table.loc["bad", "elpd_diff"] == pytest.approx(-100)
