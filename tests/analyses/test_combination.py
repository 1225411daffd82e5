import numpy as np
import pytest
from scipy import special, stats

import stanwrap as sw

COLUMNS = {"estimate": "d", "se": "se"}


def test_against_weighted_draws_from_the_priors(studies):
    rng, count = np.random.default_rng(1), 1_000_000
    mu = rng.normal(0.2, 0.5, count)
    tau = stats.invgamma(2, scale=0.4).rvs(count, rng) * (np.arange(count) % 2)
    y, se = studies.d.to_numpy(), studies.se.to_numpy()
    sd = np.hypot(se, tau[:, None])
    effect, null = (stats.norm.pdf(y, centre, sd).prod(axis=1) for centre in (mu[:, None], 0))
    (f1, r1), (f0, r0) = effect.reshape(-1, 2).mean(axis=0), null.reshape(-1, 2).mean(axis=0)
    priors = {"effect": "dnorm(0.2, 0.5)", "tau": "dinvgamma(2, 0.4)"}
    result = sw.combine(studies, **COLUMNS, study="lab", priors=priors)
    expected = [f1 / f0, r1 / r0, (f1 + r1) / (f0 + r0), (r0 + r1) / (f0 + f1)]
    assert result.bayes_factors()["bf10"].tolist() == pytest.approx(expected, rel=0.02)

    def moments(mean, variance, weights=effect * (tau > 0)):
        centre = np.average(mean, weights=weights)
        return centre, np.sqrt(np.average((mean - centre) ** 2 + variance, weights=weights))

    own = tau**2 / sd[:, 2] ** 2
    table = result.summary()[["mean", "sd"]]
    averaged = result.bayes_factors().loc["inclusion", ["mean", "sd"]].tolist()
    assert averaged == pytest.approx(moments(mu, 0, effect), abs=3e-3)
    assert table.loc["effect"].tolist() == pytest.approx(moments(mu, 0), abs=3e-3)
    assert table.loc["new study"].tolist() == pytest.approx(moments(mu, tau**2), abs=6e-3)
    shrunken = moments(mu + own * (y[2] - mu), own * se[2] ** 2)
    assert result.studies().loc["C", ["mean", "sd"]].tolist() == pytest.approx(shrunken, abs=3e-3)


@pytest.mark.parametrize("count, se, mean", [(2, 0.3, 0), (500, 0.02, 0.4), (5, 1e-4, 3)])
def test_the_fixed_effect_has_a_closed_form(count, se, mean):
    y = mean + se * special.ndtri((np.arange(count) + 0.5) / count)
    priors = {"effect": "dnorm(0, 1)", "tau": "dunif(0, 1)"}
    found = sw.combine({"d": y, "se": [se] * count}, **COLUMNS, priors=priors).bayes_factors()
    under = stats.norm.logpdf(mean, 0, np.sqrt(se**2 / count + np.array([1, 0])))
    assert found.loc["fixed", "log_bf10"] == pytest.approx(under[0] - under[1], abs=5e-3)
    variance = 1 / (1 + count / se**2)
    ends = stats.norm.interval(0.89, mean * (1 - variance), sd := np.sqrt(variance))
    assert found.loc["fixed", ["lower", "upper"]].tolist() == pytest.approx(ends, abs=0.02 * sd)


def test_the_studies_of_expectancy():
    found = sw.combine(sw.example("expectancy"), **COLUMNS).bayes_factors()["bf10"]
    assert found.tolist() == pytest.approx([0.1605, 0.2042, 0.1786, 0.736], rel=1e-3)


def test_the_published_bayes_factors(outside):
    labs = sw.combine(outside / "studies/facial_feedback_rrr.csv", **COLUMNS, study="lab")
    expected = [0.0543, 0.0583, 0.0549, 0.169]
    assert labs.bayes_factors()["bf10"].tolist() == pytest.approx(expected, rel=3e-3)
    priors = {"effect": "dnorm(0, 0.3)", "tau": "dcauchy(0, 0.3)"}
    options = {"estimate": "log_or", "se": "se", "priors": priors, "alternative": "greater"}
    towels = sw.combine(outside / "studies/towels.csv", **options).bayes_factors()
    assert towels["bf10"][:3].tolist() == pytest.approx([23.867, 3.784, 9.851], rel=1e-3)


@pytest.mark.filterwarnings("ignore:Under random effects alone")
def test_t_becomes_cohens_d():
    table = {"t": [2, 3], "n": [16, 36], "other": [48, 36]}
    assert sw.combine(table, t="t", n="n").studies()["estimate"].tolist() == [0.5, 0.5]
    assert len(sw.combine({"t": [2, 3, 1], "n": [30, 31, 99]}, t="t", n="n").studies()) == 3
    first = sw.combine(table, t="t", n="n", n2="other").studies().iloc[0]
    assert first[["estimate", "se"]].tolist() == pytest.approx([0.577, 0.293], abs=1e-3)


@pytest.mark.parametrize(
    "change, message",
    [
        (lambda d: d[:1], "at least 2 studies"),
        (lambda d: d.assign(se=[0.1, 0, 0.1, 0.1]), "'se' must be above 0, and is not in row 1"),
        (lambda d: d.assign(d=100 * d.d, se=100 * d.se), "State both priors"),
        (lambda d: d.assign(lab=[*"ABBC"]), "repeats a study"),
    ],
)
def test_what_cannot_be_combined(studies, change, message):
    with pytest.raises(sw.StanwrapError, match=message):
        sw.combine(change(studies), **COLUMNS, study="lab")
