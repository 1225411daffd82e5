"""Slopes, baselines, clusters, crossovers and thresholds, against closed forms and references."""

import itertools

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import stanwrap as sw
from stanwrap.dependent.prepare import prepare

pytestmark = pytest.mark.filterwarnings("ignore::stanwrap.base.errors.StanwrapWarning")

VISITS = ["bdi.2m", "bdi.3m", "bdi.5m", "bdi.8m"]


def agrees(table, estimates, errors):
    """Within a third of a standard error, and with an sd of 0.85 to 1.3 of it."""
    assert (np.abs(table["mean"].to_numpy() - estimates) < np.divide(errors, 3)).all(), table
    assert table["sd"].div(errors).between(0.85, 1.3).all(), table


def test_a_slope_is_that_of_the_subjects_own_lines(tmp_path):
    data = sw.example("sleepstudy")
    result = sw.dependent_test(
        data, outcome="Reaction", subject="Subject", continuous="Days", seed=1
    )
    wide = data.pivot(index="Days", columns="Subject", values="Reaction")
    slopes, starts = np.polyfit(wide.index, wide, 1)
    agrees(table := result.slopes(), slopes.mean(), stats.sem(slopes))
    exact = sw.jzs_bayes_factor(slopes.mean() / stats.sem(slopes), 18).log_bf10
    assert table["log_bf10"].item() == pytest.approx(exact, rel=0.05)
    assert table["log_bf10"].item() == result.bayes_factors().loc["Days", "log_bf10"]
    assert table["d"].item() == pytest.approx(slopes.mean() / slopes.std(ddof=1), rel=0.06)
    ends = np.array([starts, starts + 7 * slopes])
    agrees(result.means(at={"Days": [0, 7]}), ends.mean(axis=1), stats.sem(ends, axis=1))
    assert result.plan([10, 30], progress=False)["compelling"].is_monotonic_increasing
    paths = result.multiverse([None, "Days > 1"], workers=1, progress=False)
    assert paths["mean"].iloc[0] == pytest.approx(table["mean"].item())
    result.save(tmp_path / "slope.nc")
    pd.testing.assert_frame_equal(sw.load(tmp_path / "slope.nc").slopes(), table)


def test_a_slope_within_people_is_not_that_between_them():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(itertools.product(range(30), range(4)), columns=["s", "i"])
    usual, today = rng.normal(size=30)[data.s], rng.normal(size=len(data))
    data = data.assign(x=usual + today, y=3 * usual + rng.normal(0, 3, len(data)))
    result = sw.dependent_test(data, outcome="y", subject="s", continuous="x", seed=1, draws=1000)
    own = data[["x", "y"]] - data.groupby("s")[["x", "y"]].transform("mean")
    line = stats.linregress(own.x, own.y)
    assert result.slopes()["mean"].item() == pytest.approx(line.slope, abs=line.stderr / 2)


def test_a_slope_between_people_is_the_regression():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.normal(50, 9, 60)}).assign(y=lambda d: rng.normal(d.x / 20))
    result, line = (
        sw.dependent_test(data, outcome="y", continuous="x", seed=1),
        stats.linregress(data.x, data.y),
    )
    agrees(result.slopes(), line.slope, line.stderr)
    assert result.classical()["p"].item() == pytest.approx(line.pvalue)


def test_a_trial_is_adjusted_for_its_baseline(tmp_path):
    """mmrm's estimates, which have one slope of the baseline for all visits."""
    roles = {"outcome": "bdi", "within": "visit", "between": "treatment", "baseline": "bdi.pre"}
    result = sw.dependent_test(sw.example("btheb"), **roles, cells=["bdi.pre", *VISITS], seed=1)
    table = result.contrasts("treatment", within="visit")
    agrees(table, [3.96, 3.50, 2.61, 1.05], [1.71, 2.08, 2.18, 2.13])
    agrees(result.contrasts("treatment"), 2.78, 1.70)
    result.save(tmp_path / "trial.nc")
    assert str(sw.load(tmp_path / "trial.nc")) == str(result)


def test_a_baseline_and_one_visit_are_the_ancova():
    data = sw.example("btheb").dropna(subset="bdi.2m")
    roles = {"outcome": "bdi", "within": "visit", "between": "treatment", "baseline": "bdi.pre"}
    result = sw.dependent_test(data, **roles, cells=["bdi.pre", "bdi.2m"], seed=1, draws=1000)
    x = np.column_stack([data.treatment == "TAU", data["bdi.pre"], np.ones(len(data))])
    coefficients, [squares], *_ = np.linalg.lstsq(x, data["bdi.2m"])
    error = (squares / (len(x) - 3) * np.linalg.inv(x.T @ x)[0, 0]) ** 0.5
    agrees(result.contrasts(), coefficients[0], error)
    assert result.classical().loc["treatment", "t"] == pytest.approx(coefficients[0] / error)


def test_a_crossover_is_the_test_of_period_differences():
    rng, first = np.random.default_rng(0), np.arange(13) < 8
    data = pd.DataFrame(itertools.product(range(13), (1, 2)), columns=["s", "when"])
    data["drug"] = 1 * (first[data.s] == (data["when"] == 1))
    data["y"] = rng.normal(0, 3, 13)[data.s] + rng.normal(data.drug + 4 * data["when"])
    roles = {"outcome": "y", "subject": "s", "within": "drug", "period": "when", "seed": 1}
    result = sw.dependent_test(data, **roles, draws=2000)
    row = result.classical().loc["drug"]
    changes = data.pivot_table("y", "s", "when").diff(axis=1)[2]
    expected = stats.ttest_ind(changes[~first], changes[first])
    assert (row["t"], row["df2"]) == pytest.approx((expected.statistic, 11), rel=1e-3)
    agrees(result.contrasts(), row["difference"], row["difference"] / row["t"])


def test_groups_of_schools_are_tested_by_their_schools():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"school": np.arange(1200) // 50}).assign(g=lambda d: d.school % 2)
    data["y"] = rng.normal(rng.normal(0, 0.5, 24)[data.school] + 0.3 * data.g)
    result = sw.dependent_test(data, outcome="y", between="g", cluster="school", seed=1)
    schools = sw.dependent_test(data.groupby("school").mean(), outcome="y", between="g", seed=1)
    ours, theirs = (r.contrasts().iloc[0] for r in (result, schools))
    assert ours[["mean", "sd", "bf10"]].tolist() == pytest.approx(
        theirs[["mean", "sd", "bf10"]].tolist(), rel=0.15
    )
    assert ours["d"] == pytest.approx(ours["mean"] / data.y.std(), rel=0.15)


def test_a_threshold_is_where_the_curve_passes():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(itertools.product(range(10), (0, 1), range(1, 8)), columns=["s", "a", "x"])
    middles = 4 + data.a + np.linspace(-0.4, 0.4, 10)[data.s]
    data["y"] = rng.binomial(60, special.ndtr(0.8 * (data.x - middles)))
    roles = {"outcome": "y", "subject": "s", "within": "a", "continuous": "x", "link": "probit"}
    result = sw.dependent_test(data, **roles, trials=60, seed=1, draws=1000)
    table = result.threshold("x", p=0.75, within="a")
    expected = np.array([4, 5, 1]) + np.array([1, 1, 0]) * special.ndtri(0.75) / 0.8
    assert table["mean"].to_numpy() == pytest.approx(expected, abs=0.15)
    assert table.loc["1 - 0", "bf10"] > 100
    assert result.slopes(estimand="link")["mean"].item() == pytest.approx(0.8, abs=0.06)


@pytest.mark.parametrize(
    ("file", "roles", "ask", "estimates", "errors"),
    [
        (
            "medication",
            {"outcome": "pos", "subject": "id", "between": "treat", "continuous": "time"},
            lambda r: pd.concat([r.slopes(within="treat").head(1), r.slopes(by="treat")]),
            [-2.42, 5.54],
            [1.76, 2.32],
        ),
        (
            "antidepressant",
            {"outcome": "hamd17", "subject": "patient", "within": "week", "between": "treatment"}
            | {"covariates": "baseline"},
            lambda r: r.contrasts("treatment", within="week"),
            [-0.09, 1.40, 2.23, 2.80],
            [0.68, 0.92, 1.00, 1.11],
        ),
        (
            "asthma_crossover",
            {"outcome": "pef", "subject": "subject", "within": "treatment", "period": "period"},
            lambda r: r.contrasts(),
            -46.61,
            10.78,
        ),
    ],
)
def test_published_studies_agree_with_lme4_and_mmrm(outside, file, roles, ask, estimates, errors):
    result = sw.dependent_test(outside / "studies" / f"{file}.csv", **roles, seed=1)
    agrees(ask(result), estimates, errors)


def growth(subjects=24):
    rng = np.random.default_rng(0)
    data = pd.DataFrame(itertools.product(range(subjects), range(3)), columns=["s", "t"])
    data = data.assign(
        g=data.s % 2, x=rng.normal(size=subjects)[data.s], z=rng.normal(size=subjects)[data.s]
    )
    return data.assign(y=10 + 2 * data.x + rng.normal(data.g * (data.t > 0), 0.4))


def lazily(data, **roles):
    return sw.Result(prepare(data, outcome="y", subject="s", seed=1, draws=1000, **roles))


@pytest.mark.parametrize("roles", [{"between": "g", "continuous": "x"}, {"continuous": ["z", "x"]}])
def test_an_interaction_of_slopes_is_not_taken_for_noise(roles):
    data = growth().query("t == 1")
    a, x = (c - c.mean() for c in (data.g if "between" in roles else data.z, data.x))
    result, columns = (
        lazily(data.assign(y=(y := data.y + 6 * a * x)), **roles),
        [a, x, a * x, 1 + 0 * a],
    )
    design = np.column_stack(columns)
    coefficients, [squares], *_ = np.linalg.lstsq(design, y)
    error = (squares / 20 * np.linalg.inv(design.T @ design)[0, 0]) ** 0.5
    agrees(result.contrasts() if "between" in roles else result.slopes("z"), coefficients[0], error)
    if "between" not in roles:  # or else they are Welch's
        assert result.classical()["df2"].iloc[0] == pytest.approx(20)


def test_every_step_of_a_measurement_has_its_slopes_test():
    result = lazily(growth().eval("t = t + 20240100"), continuous="t", alternative="t > 0")
    steps = result.contrasts("t", at={"t": [20240100, 20240101, 20240102]})
    assert steps["bf10"].tolist() == pytest.approx([result.slopes()["bf10"].item()] * 3, rel=1e-4)
    first, last = (result.means(at={"t": day})["mean"].item() for day in (20240100, 20240102))
    assert last - first == pytest.approx(steps["mean"].iloc[1])


def test_a_mistyped_baseline_is_named():
    data = growth()
    data.loc[3, "y"] *= 100
    result = lazily(data, within="t", between="g", baseline=0)
    row = result.bayes_factors().loc["g"]
    assert row["bf10_without_wild_rows"] > 100 * row["bf10"]
    assert "s 1, perhaps mistyped or in other units: y at baseline is" in result.problems[-1]


def test_what_the_model_does_not_hold_is_refused():
    with pytest.raises(sw.StanwrapError, match="t 0 comes before the baseline"):
        lazily(growth(), within="t", between="g", baseline=1)
    sites = lazily(
        growth().query("t == 1").assign(site=lambda d: np.where(d.z > 0, "north", "south")),
        between="g",
        covariates="site",
    )
    with pytest.raises(sw.StanwrapError, match="only adjusts for site"):
        sites.contrasts(within="site")
