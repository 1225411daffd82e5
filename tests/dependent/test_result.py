"""`dependent_test` from end to end, with real Stan fits."""

import json
import pickle

import numpy as np
import pytest
from scipy import integrate, stats

import stanwrap as sw
from stanwrap.evidence.verdict import in_words, verdict_of
from stanwrap.report.apa import bayes_factor, evidence

WEAPON = {"outcome": "Time", "subject": "Subject", "within": "Prime", "seed": 1}
ROLES = {"outcome": "y", "subject": "s", "seed": 1}


@pytest.fixture(scope="module")
def weapon():
    return sw.dependent_test(sw.example("weapon_prime"), **WEAPON)


@pytest.fixture(scope="module")
def puzzles():
    data = sw.example("puzzles")
    return sw.dependent_test(data, outcome="RT", subject="ID", within=["shape", "color"], seed=1)


def test_paired_answer(weapon):
    contrast = weapon.contrasts(rope=2).loc["Weapon - Neutral"]
    exact = stats.t(30, -7.156, 3.218 * (31 / 30) ** 0.5)  # under flat priors
    assert contrast["mean"] == pytest.approx(exact.mean(), abs=0.25)
    assert contrast["sd"] == pytest.approx(exact.std(), rel=0.05)
    assert contrast["p_in_rope"] == pytest.approx(exact.cdf(2) - exact.cdf(-2), abs=0.015)
    assert weapon.probability("Weapon > Neutral") == contrast["p_above_0"]
    assert weapon.bayes_factors().loc["Prime", "bf10"] == pytest.approx(1.6082, rel=1e-4)
    assert weapon.bayes_factors(alternative="less")["bf10"].item() == pytest.approx(3.1517, 1e-4)
    assert weapon.classical().loc["Prime", "p"] == pytest.approx(0.03358, rel=1e-3)
    assert weapon.problems == []


def test_print_fits_a_screen_and_does_not_overstate(weapon, puzzles):
    for result in (weapon, puzzles):
        lines = str(result).splitlines()
        assert len(lines) <= 30
        assert max(map(len, lines)) <= 100
    for part in ("32 subjects", "Weapon - Neutral", "inconclusive", "t(31) = -2.22", "synthetic"):
        assert part in str(weapon)
    assert str(pickle.loads(pickle.dumps(weapon))) == str(weapon)


def test_the_verdict_does_not_run_into_the_classical_test():
    result = sw.dependent_test(sw.example("sleep"), outcome="extra", subject="ID", within="group")
    assert "strong evidence for an effect  t(9) = 4.06" in str(result)


@pytest.mark.parametrize(
    ("bf10", "error", "words"),
    [
        (2.9, 0, "inconclusive"),
        (0.34, 0, "inconclusive"),
        (3.1, 0, "moderate evidence for an effect"),
        (0.09, 0, "strong evidence against an effect"),
        (400, 0.5, "very strong evidence for"),
        (30, 0.5, "could not be estimated well"),
    ],
)
def test_words_follow_the_numbers(bf10, error, words):
    assert in_words(verdict_of(np.log(bf10), error), np.log(bf10), error) == words.removesuffix(
        " an effect"
    )


def test_bayes_factors_print_at_any_size():
    logs = [*np.log([0.09, 99.99, 1234.5, 9.99e7, 2e-5]), 1000]
    texts = ["0.0900", "100", "1235", "1.0e+8", "2.0e-5", "2.0e+434"]
    assert [str(bayes_factor(value + 1e-9)) for value in logs] == texts


def test_sensitivity_moves_the_bayes_factor_and_the_estimate(weapon):
    table = weapon.sensitivity([0.25, 1, 2**0.5, 2])
    assert list(table["bf10"][1:]) == pytest.approx([1.6082, 1.2838, 0.97678], rel=1e-4)
    # The posterior mean under Cauchy(0.177), on a grid of the difference and its sd.
    mean, sd = np.meshgrid(np.linspace(-25, 10, 300), np.linspace(10, 35, 200))
    density = sd**-33.0 * np.exp(-(31 * 18.203**2 + 32 * (mean + 7.156) ** 2) / (2 * sd**2))
    density *= stats.cauchy.pdf(mean, scale=sd * 0.1768)
    assert table["mean"].iloc[0] == pytest.approx(np.average(mean, weights=density), abs=0.3)


def test_a_users_prior_decides_the_bayes_factor():
    result = sw.dependent_test(
        sw.example("weapon_prime"), **WEAPON, priors={"Prime": "dnorm(0, 500)"}
    )

    def likelihood(
        b,
    ):  # with the sd of the differences integrated out under a flat prior on its log
        return (1 + ((b + 7.156) / 3.218) ** 2 / 31) ** -16

    def exact(width):
        average, _ = integrate.quad(lambda b: likelihood(b) * stats.norm.pdf(b, 0, width), -60, 60)
        return average / likelihood(0)

    assert result.bayes_factors()["bf10"].item() == pytest.approx(exact(500), rel=0.03)
    assert "0.069" in str(result)
    found = result.sensitivity([0.002, 0.02, 1])["bf10"]
    assert list(found) == pytest.approx([exact(1), exact(10), exact(500), 1.6082], rel=0.05)
    with pytest.raises(sw.StanwrapError, match="priors has replaced it"):
        result.bayes_factors(scale=1)


def test_means_and_contrasts_of_a_factorial(puzzles):
    observed = sw.example("puzzles").groupby(["shape", "color"])["RT"].mean()
    np.testing.assert_allclose(puzzles.means()["mean"], observed, atol=0.08)
    assert len(puzzles.contrasts()) == 6
    simple = puzzles.contrasts("shape", within="color")
    np.testing.assert_allclose(simple["mean"], [-1, -1], atol=0.06)
    assert puzzles.contrasts(weights=[1, -1, -1, 1])["mean"].item() == pytest.approx(0, abs=0.06)
    assert puzzles.probability("square > round") == puzzles.contrasts("shape")["p_above_0"].item()


def test_compare_leaves_out_subjects(puzzles):
    table = puzzles.compare()
    assert set(table.index) == {"full", "without shape", "without color", "without shape:color"}
    assert set(table["unit"]) == {"ID"}
    assert table.index[0] == "without shape:color"


def test_standardised_effects_match_their_sample_versions(study):
    data = study(subjects=300, a=3, b=2, trials=2)
    data["y"] -= data.groupby("i").y.transform("mean")  # this model has no items
    result = sw.dependent_test(data, **ROLES, within=["a", "b"])
    own = data.pivot_table("y", "s", "a")
    pairs = [own[1] - own[0], own[2] - own[0], own[2] - own[1]]
    sds = {
        "residual": data.groupby(["s", "a", "b"]).y.var().mean() ** 0.5,
        "total": data[data.a != 1].groupby(["a", "b"]).y.var().mean() ** 0.5,
        "differences": pairs[1].std(),
    }
    for name, sd in sds.items():
        found = result.contrasts("a", standardize=name).loc["2 - 0"]
        assert found["mean"] == pytest.approx(pairs[1].mean() / sd, rel=0.05)
        assert "sd" in found["denominator"]


def test_order_labels_and_units_change_no_conclusion(study):
    data = study(subjects=24, b=1, trials=3, keep=0.8)
    other = data[::-1].assign(a=lambda d: d.a.map({0: "z", 1: "x", 2: "y"}), y=lambda d: d.y * 1e3)
    other["y"] += 1e9
    roles = {**ROLES, "within": "a", "between": "g", "covariates": "age"}
    first, second = (sw.dependent_test(d, **roles) for d in (data, other))
    tables = first.bayes_factors(), second.bayes_factors()
    gaps = abs(tables[0]["log_bf10"] - tables[1]["log_bf10"])
    assert (gaps < 0.01 + 4 * np.hypot(tables[0]["error"], tables[1]["error"])).all()
    one, two = first.contrasts("a").loc["2 - 1"], second.contrasts("a").loc["y - x"]
    assert two["mean"] / 1e3 == pytest.approx(one["mean"], abs=0.1 * one["sd"])
    assert two["sd"] / 1e3 == pytest.approx(one["sd"], rel=0.07)


def test_no_complete_subject_stops_only_the_anova(study):
    data = study(subjects=18, b=1).assign(y=lambda d: d.y.mask(d.a == d.s % 3))
    with pytest.warns(sw.StanwrapWarning) as caught:
        result = sw.dependent_test(data, **ROLES, within="a")
    assert "18 rows left out: y is missing" in str(caught[-1].message)
    assert "18 of 54 cells are empty" in " ".join(str(result).split())
    assert np.isfinite(result.bayes_factors()["log_bf10"]).all()
    assert json.loads(result.to_json())["classical"] == []
    with pytest.raises(sw.StanwrapError, match="data in every condition"):
        result.classical()


def test_users_text_stays_text_in_html():
    data = sw.example("sleep").rename(columns={"extra": "<b>y", "group": "<i>g"})
    data["<i>g"] = "<script>" + data["<i>g"].astype(str)
    html = sw.dependent_test(data, outcome="<b>y", subject="ID", within="<i>g")._repr_html_()
    assert "&lt;script&gt;2" in html
    assert not any(tag in html for tag in ("<script>", "<b>y", "<i>g"))


def test_lognormal_tests_the_log_outcome():
    data = sw.example("weapon_prime")
    result = sw.dependent_test(data, **WEAPON, family="lognormal")
    logs = np.log(data.pivot(index="Subject", columns="Prime", values="Time"))
    t = stats.ttest_rel(logs.Weapon, logs.Neutral).statistic
    assert result.bayes_factors()["bf10"].item() == pytest.approx(sw.jzs_bayes_factor(t, 32).bf10)
    assert list(result.means(estimand="mean")["mean"]) == pytest.approx([416.3, 409.2], abs=2)


@pytest.mark.parametrize("slack", [0.0, 0.05])
def test_conditions_that_trade_off_get_the_paired_t_interval(slack):
    rng = np.random.default_rng(0)
    left = rng.normal(0.55, 0.15, 40)
    shares = {"left": left, "right": 1 - left + rng.normal(0, slack, 40)}
    result = sw.dependent_test(shares, outcome="share", within="side", cells=[*shares], seed=1)
    differences = shares["right"] - shares["left"]
    assert result.problems == []
    assert result.contrasts()["sd"].item() == pytest.approx(stats.sem(differences), rel=0.08)
    d_z = differences.mean() / differences.std(ddof=1)
    assert result.contrasts(standardize="differences")["mean"].item() == pytest.approx(
        d_z, abs=0.03
    )
    plan, stated = result.plan(subjects=[40], studies=200), 2 * 1.64 * stats.sem(differences)
    assert plan["median_width"].item() == pytest.approx(stated, rel=0.1)


def test_a_rough_but_huge_bayes_factor_is_quoted_as_a_bound():
    huge = 25.8 * np.log(10)
    assert str(evidence(huge, 0.05)).endswith("= 6.3e+25")
    assert str(evidence(huge, 4.9)).endswith("0 > 1e+19")
    assert str(bayes_factor(-huge, 4.9)) == "< 1e-19"
    assert str(bayes_factor(np.log(50), 4.9)) == "50.0"  # this one gets no verdict
