"""From text and data to answers, through Stan."""

import numpy as np
import pytest
from scipy import stats

import stanwrap as sw
from stanwrap.api.fitting import fit
from stanwrap.api.loading import load
from stanwrap.base.errors import StanwrapWarning
from stanwrap.posterior.intervals import hpdi
from stanwrap.tables.examples import example

PRIME = """
    Time ~ dnorm(mu, sigma)
    mu <- a[Subject] + b*IsWeapon
    a[Subject] ~ dnorm(500, 500)
    b ~ dnorm(0, 100)
    sigma ~ dunif(0, 1000)
"""


@pytest.mark.filterwarnings("error")
def test_a_paired_contrast_agrees_with_the_t_test():
    data = example("weapon_prime")
    result = fit(PRIME, data, seed=1, name="prime")
    times = data.pivot(index="Subject", columns="Prime", values="Time")
    test = stats.ttest_rel(times.Weapon, times.Neutral, alternative="greater")
    row = result.contrasts("Prime").loc["Weapon - Neutral"]
    assert row["mean"] == pytest.approx((times.Weapon - times.Neutral).mean(), abs=0.25)
    assert row.p_above_0 == pytest.approx(1 - test.pvalue, abs=0.008)
    assert list(result.means("Prime")["mean"]) == pytest.approx(list(times.mean()), abs=0.3)
    assert (result.name, result.seed, result.problems) == ("prime", 1, [])
    assert result.excluded.empty


@pytest.mark.filterwarnings("ignore::stanwrap.base.errors.StanwrapWarning")
def test_the_lectures_condition_means():
    """The slides' figures came from 1,000 draws, which the tolerances allow for."""
    text = """
        HappinessRating ~ dnorm(mu, sigma)
        mu <- a[Participant] + b1*PenInTeeth + b2*PenInLips
        a[Participant] ~ dnorm(50, 50)
        c(b1, b2) ~ dnorm(0, 20)
        sigma ~ dunif(0, 100)
    """
    result = fit(text, example("facial_feedback"), method="quap", seed=1)
    assert list(result.means("Condition")["mean"]) == pytest.approx([43.79, 45.90, 47.36], abs=0.15)
    assert hpdi(result.draws("a").mean("Participant")) == pytest.approx((41.69, 45.70), abs=0.3)
    teeth_wins = result.probability("PenInTeeth > PenInLips", by="Condition")
    assert teeth_wins == pytest.approx(0.783, abs=0.04)
    assert result.mode["b1"] == pytest.approx(3.650, abs=0.01)


def test_each_problem_and_the_dropped_rows_are_warned_of_once():
    data = example("weapon_prime")
    data = data.assign(Time=data.Time.mask(data.index.isin([10, 21])))
    with pytest.warns(StanwrapWarning) as caught:
        result = fit(PRIME, data, method="quap", seed=1, where="Subject != 1")
    dropped, *problems = [str(warning.message) for warning in caught]
    assert dropped.startswith("2 rows left out: Time is missing")
    assert problems == result.problems != []
    assert {warning.filename for warning in caught} == {__file__}
    assert list(result.excluded.index) == [0, 1, 10, 21]
    assert result.excluded.reason[0] == "1 person, picked out by ID"
    assert "Time is missing" in str(result)


@pytest.mark.parametrize("method", ["laplace", "nuts"])
@pytest.mark.filterwarnings("ignore::stanwrap.base.errors.StanwrapWarning")
def test_a_multilevel_fit_survives_saving(method, tmp_path):
    data = example("sleepstudy")
    result = fit("Reaction ~ Days + (Days|Subject)", data, method=method, draws=1000, seed=1)
    result.save(tmp_path / "fit.nc")
    loaded = load(tmp_path / "fit.nc")
    assert loaded.summary().equals(result.summary())
    assert loaded.simulate(draws=5).equals(result.simulate(draws=5))
    line = np.polyval(np.polyfit(data.Days, data.Reaction, 1), range(10))
    assert list(loaded.means("Days")["mean"]) == pytest.approx(line, abs=3)


def test_slips_of_r_users():
    data = sw.example("sleepstudy")
    with pytest.raises(sw.StanwrapError, match="model comes first"):
        sw.fit(data, "Reaction ~ Days")
    fits = [
        sw.fit("Reaction ~ Days", data, family=family, draws=1e3, seed=1)
        for family in ("normal", "lognormal")
    ]
    assert len(fits[0].draws("Days")) == 1000
    names = {"Reaction ~ Days (gaussian)", "Reaction ~ Days (lognormal)"}
    assert set(sw.compare(*fits).index) == names
