"""Questions about the means: intervals that follow each contrast's own error, sizes, and tests."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import stanwrap as sw

ROLES = {"outcome": "y", "subject": "s", "seed": 1}


def whitened(rows, columns, seed=0):
    """Noise whose sample mean is zero and whose sample covariance is the identity."""
    noise = np.random.default_rng(seed).normal(size=(rows, columns))
    noise -= noise.mean(axis=0)
    return noise @ np.linalg.inv(np.linalg.cholesky(np.atleast_2d(np.cov(noise.T)))).T


@pytest.fixture(scope="module")
def sleepstudy():
    data = sw.example("sleepstudy")
    result = sw.dependent_test(data, outcome="Reaction", subject="Subject", within="Days", seed=1)
    return data.pivot(index="Subject", columns="Days", values="Reaction"), result


@pytest.fixture(scope="module")
def obk():
    roles = {"outcome": "value", "subject": "id", "within": "phase", "between": "treatment"}
    order = {"phase": ["pre", "post", "fup"]}
    return sw.dependent_test(sw.example("obk_long"), **roles, levels=order, prob=0.95, seed=1)


def test_a_noisy_visit_widens_only_its_own_pairs():
    table = pd.DataFrame(whitened(60, 4) * [1, 1, 1, 5], columns=list("abcd"))
    sds = sw.dependent_test(table, outcome="y", within="t", cells=[*table], seed=1).contrasts()[
        "sd"
    ]
    assert sds["b - a"] == pytest.approx((2 / 60) ** 0.5, rel=0.12)
    assert sds["d - a"] == pytest.approx((26 / 60) ** 0.5, rel=0.08)


def test_a_noisy_group_widens_only_its_own_change():
    table = pd.DataFrame(
        np.vstack([whitened(45, 2), whitened(15, 2) * [1, 5]]), columns=["t0", "t1"]
    )
    table["g"] = ["control"] * 45 + ["patient"] * 15
    result = sw.dependent_test(
        table, outcome="y", within="t", between="g", cells=["t0", "t1"], seed=1
    )
    sds = result.contrasts("t", within="g")["sd"].to_numpy()
    assert sds == pytest.approx([(2 / 45) ** 0.5, (26 / 15) ** 0.5], rel=0.1)


def test_a_trend_has_the_error_of_subjects_own_slopes(sleepstudy):
    table, result = sleepstudy
    slopes = np.polyfit(table.columns, table.T, 1)[0]
    trend = result.contrasts(weights="poly").loc["linear"]
    assert trend["mean"] == pytest.approx(slopes.mean(), rel=0.02)
    assert trend["sd"] == pytest.approx(stats.sem(slopes), rel=0.1)
    t = stats.ttest_1samp(slopes, 0).statistic
    assert trend["bf10"] == pytest.approx(sw.jzs_bayes_factor(t, 18).bf10, rel=1e-3)


def test_a_pair_has_its_own_d_z_and_tests(sleepstudy):
    table, result = sleepstudy
    change = table[3] - table[2]
    t, d_z = stats.ttest_1samp(change, 0).statistic, change.mean() / change.std()
    pair = result.contrasts().loc["3 - 2"]
    assert pair["d"] == pytest.approx(d_z, abs=0.04)
    assert result.contrasts(standardize="differences").loc["3 - 2", "mean"] == pair["d"]
    assert pair["d_lower"] < d_z - 0.3 < d_z + 0.3 < pair["d_upper"]
    assert pair["bf10"] == pytest.approx(sw.jzs_bayes_factor(t, 18).bf10, rel=1e-3)
    assert pair["posterior_odds"] / pair["bf10"] == pytest.approx(2**0.2 - 1)  # Westfall's, of ten
    interval = result.contrasts(weights={3: 1, 2: -1}, null=(-0.2, 0.2))["bf10"].item()
    assert interval == pytest.approx(sw.jzs_bayes_factor(t, 18, null=(-0.2, 0.2)).bf10, rel=1e-3)


def test_weights_that_compare_nothing_have_no_bayes_factor(sleepstudy):
    assert np.isnan(sleepstudy[1].contrasts(weights={3: 1})["bf10"].item())


def test_a_mixed_design_agrees_with_emmeans(obk):
    pair = obk.contrasts("phase").loc["post - pre"]
    assert (pair["mean"], pair["sd"]) == pytest.approx((1.243, 0.360), abs=0.05)
    assert pair["p_holm"] == pytest.approx(0.0085, abs=5e-5)
    assert pair["upper"] - pair["lower"] == pytest.approx(4 * pair["sd"], rel=0.05)  # prob=0.95
    assert obk.contrasts("phase", weights="poly").loc["linear", "mean"] == pytest.approx(
        1.864, 0.02
    )


def test_each_simple_effect_is_tested_by_its_own_estimate(obk):
    table = obk.contrasts("phase", within="treatment", weights="poly")
    t = (table["mean"] / table["sd"]).abs()
    assert ((t > 3) == (table["bf10"] > 3)).all()
    assert (table["bf10"][t < 1] < 1).all()
    assert 0 < (t > 3).sum() < len(t)


def test_a_contrast_of_two_levels_is_the_effect(study):
    result = sw.dependent_test(study(subjects=21), **ROLES, within=["a", "b"], between="g")
    effects = result.bayes_factors()["log_bf10"]
    for name, options in {"b": {}, "g": {}, "b:g": {"weights": "interaction"}}.items():
        contrast = result.contrasts(name.split(":"), **options)["log_bf10"].item()
        assert contrast == pytest.approx(effects[name], abs=1e-6)


def test_btheb_agrees_with_an_unstructured_covariance():
    visits = ["bdi.2m", "bdi.3m", "bdi.5m", "bdi.8m"]
    roles = {"outcome": "bdi", "within": "visit", "between": "treatment", "covariates": "bdi.pre"}
    with pytest.warns(sw.StanwrapWarning, match="dropout"):
        result = sw.dependent_test(sw.example("btheb"), **roles, cells=visits, seed=1)
    overall = result.contrasts("treatment").loc["TAU - BtheB"]
    assert (overall["mean"], overall["sd"]) == pytest.approx((2.78, 1.70), abs=0.15)
    # The reference has one slope of bdi.pre for all visits. Here each visit has its own.
    by_visit = result.contrasts("treatment", within="visit")
    assert list(by_visit["mean"]) == pytest.approx([3.96, 3.50, 2.61, 1.05], abs=0.7)  # SE / 3
    assert list(by_visit["sd"]) == pytest.approx([1.71, 2.08, 2.18, 2.13], rel=0.07)


def test_a_covariate_has_one_slope_within_people_and_one_between(study):
    data, rng = study(subjects=30, a=2, b=1, trials=6), np.random.default_rng(4)
    data["x"] = 2 * data.age + rng.normal(size=len(data))
    data["y"] = 3 * data.age + rng.normal(size=len(data))
    result = sw.dependent_test(data, **ROLES, within="a", covariates="x")
    slopes, evidence = result.fit.summary()["mean"], result.bayes_factors()["bf10"]
    within, between = (data.groupby("s")[["x", "y"]].transform("mean") for _ in range(2))
    within = data[["x", "y"]] - within
    assert slopes["x"] == pytest.approx(np.polyfit(within.x, within.y, 1)[0], abs=0.02)
    assert slopes["x (between subjects)"] == pytest.approx(
        np.polyfit(between.x, between.y, 1)[0], abs=0.02
    )
    assert evidence["x"] < 1 < 100 < evidence["x (between subjects)"]


def test_a_baseline_and_a_site_adjust_as_least_squares_does():
    rng = np.random.default_rng(5)
    data = pd.DataFrame({"g": [0, 1] * 40, "site": rng.choice(["north", "south", "west"], 80)})
    data["pre"] = rng.normal(size=80) + data.g / 2
    data["y"] = data.pre + data.g + 2 * (data.site == "west") + rng.normal(size=80)
    x = np.column_stack([data.g, data.pre, pd.get_dummies(data.site)]).astype(float)
    coefficients, [squares], *_ = np.linalg.lstsq(x, data.y)
    error = (squares / 75 * np.linalg.inv(x.T @ x)[0, 0]) ** 0.5
    result = sw.dependent_test(data, outcome="y", between="g", covariates=["pre", "site"], seed=1)
    [(mean, sd)] = result.contrasts()[["mean", "sd"]].to_numpy()
    assert (mean, sd) == pytest.approx((coefficients[0], error), abs=0.03)
    assert result.bayes_factors().loc["site", "bf10"] > 100


def test_a_test_against_a_value_is_the_one_sample_t_test():
    scores = 0.58 + 0.15 * whitened(32, 1)[:, 0]
    result = sw.dependent_test({"gaze": scores}, outcome="gaze", against=0.5, seed=1)
    expected = sw.jzs_bayes_factor(0.08 / 0.15 * 32**0.5, 32).bf10
    assert result.bayes_factors().loc["gaze", "bf10"] == pytest.approx(expected, rel=1e-4)
    assert result.means()["mean"].item() == pytest.approx(0.58, abs=0.002)
    row = result.contrasts().loc["gaze - 0.5"]
    assert (row["mean"], row["d"], row["bf10"]) == pytest.approx((0.08, 0.53, expected), rel=0.03)


def test_a_lognormal_difference_from_a_value_is_of_the_geometric_mean_that_is_tested():
    times = 200 * np.exp(whitened(60, 1)[:, 0])  # their arithmetic mean is near 330
    result = sw.dependent_test({"rt": times}, outcome="rt", against=200, family="lognormal", seed=1)
    row = result.contrasts().loc["rt - 200"]
    assert row["bf10"] < 1 / 3
    assert row["p_above_0"] == pytest.approx(0.5, abs=0.05)
    assert "median tested against 200" in str(result)


def test_the_difference_from_a_value_is_averaged_over_the_factors():
    sleep = sw.example("sleep")
    roles = {"outcome": "extra", "subject": "ID", "within": "group"}
    row = sw.dependent_test(sleep, **roles, against=1, seed=1).contrasts([]).loc["extra - 1"]
    scores = sleep.groupby("ID")["extra"].mean() - 1
    assert row["mean"] == pytest.approx(scores.mean(), abs=0.05)
    assert row["bf10"] == pytest.approx(
        sw.jzs_bayes_factor(scores.mean() / scores.sem(), 10).bf10, rel=1e-4
    )


def test_an_ordering_has_its_factors_prior_when_other_groups_are_averaged_over():
    table = pd.DataFrame({"y": whitened(60, 1)[:, 0], "g": [*"ab"] * 30, "h": [*"pqr"] * 20})
    result = sw.dependent_test(table, outcome="y", between=["g", "h"], seed=1, draws=1000)
    ordering = result.bayes_factor("r > q > p")
    expected = result.bayes_factors().loc["h", "bf10"]
    assert ordering.bf10 / ordering.bf_unconstrained == pytest.approx(expected, rel=1e-3)


def test_an_ordering_of_two_is_the_one_sided_test():
    sleep = sw.example("sleep")
    result = sw.dependent_test(sleep, outcome="extra", subject="ID", within="group", seed=1)
    assert result.bayes_factor("group[2] > group[1]").bf10 == pytest.approx(34.417, rel=0.02)
    assert result.bayes_factor("`2` < `1`", by="group").bf10 == pytest.approx(0.10082, rel=0.06)


def test_the_orderings_of_three_average_to_the_unconstrained_model(obk):
    names = ["pre post fup", "pre fup post", "post pre fup", "post fup pre", "fup pre post"]
    statements = [" < ".join(order.split()) for order in (*names, "fup post pre")]
    table = pd.DataFrame([obk.bayes_factor(statement, by="phase") for statement in statements])
    assert table["bf10"] @ table["prior_probability"] == pytest.approx(
        obk.bayes_factors()["bf10"]["phase"], rel=0.02
    )
    assert table["probability"].iloc[0] == pytest.approx(obk.probability(statements[0]), abs=0.04)
    assert 0 < table["bf_unconstrained"].iloc[-1] < 0.01


@pytest.mark.parametrize(
    ("statement", "message"),
    [("post > 5", "two or more means"), ("post > pre > post", "next to no chance")],
)
def test_a_statement_that_cannot_be_tested_is_refused(obk, statement, message):
    with pytest.raises(sw.StanwrapError, match=message):
        obk.bayes_factor(statement)
