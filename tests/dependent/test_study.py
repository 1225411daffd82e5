import numpy as np
import pandas as pd
import pytest

import stanwrap as sw
from stanwrap.base.private import named
from stanwrap.dependent.classical import anova
from stanwrap.dependent.prepare import prepare

ROLES = {"outcome": "y", "subject": "s", "within": ["a", "b"]}


def test_every_exclusion_is_counted_by_its_reason(study):
    data = study(trials=3)
    data.loc[[0, 3], "y"] = np.nan
    before = data.copy()
    found = prepare(data, **ROLES, where="i < 2").study
    reasons = [(own.reason, own.count) for own in found.model.table.exclusions]
    assert reasons == [("did not meet i < 2", 72), ("y is missing", 2)]
    assert found.warnings == ("2 rows left out: y is missing.",)
    assert data.equals(before)


def test_a_family_is_the_same_in_any_spelling(study):
    data = study().assign(y=lambda d: np.exp(d.y))
    roles = {"outcome": "y", "subject": "s", "within": "a"}
    logged = prepare(data, **roles, family="LogNormal").study
    assert logged.design.y == pytest.approx(np.log(data.y))
    assert prepare(data, **roles, family=None).study.model.family == "gaussian"


def test_a_wide_table_gives_the_same_design_as_the_long_one(study):
    data = study(b=1)
    wide = data.pivot(index="s", columns="a", values="y").reset_index(drop=True).add_prefix("t")
    found = prepare(wide, outcome="y", within="a", cells=["t0", "t1", "t2"]).study
    long = prepare(data, outcome="y", subject="s", within="a").study
    np.testing.assert_allclose(found.design.cell_means(), long.design.cell_means())


def test_a_prior_that_favours_an_order_of_levels_is_pointed_out(study):
    assert not prepare(study(), **ROLES, priors={"a": "dnorm(0, 1)"}).study.warnings
    [warning] = prepare(study(), **ROLES, priors={"a": "dnorm(1, 1)"}).study.warnings
    assert "depends on the order" in warning


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"outcome": "heigth"}, "Did you mean 'height'"),
        ({"subject": None}, "Name the subject"),
        ({"within": []}, "nothing to test"),
        ({"between": "a"}, "'a' is named twice"),
        ({"family": "lognormal"}, "above zero"),
        ({"family": "binomial", "outcome": "count"}, "needs trials"),
        ({"family": "binomial", "outcome": "count", "trials": 2}, "from 0 to the number"),
        ({"trials": 5, "family": "gaussian"}, "does not use it"),
        ({"outcome": "endless"}, "infinite"),
        ({"priors": {"a": "dflat()"}}, "needs proper priors"),
        ({"alternative": "less"}, "two conditions"),
        ({"null": (-0.1, 0.1)}, "for one difference"),
        ({"scale": -1}, "scale must be"),
        ({"alternative": "2 > 0"}, "two levels of one factor"),
        ({"evidence": "jsap"}, "Did you mean 'jasp'"),
        ({"evidence": "jasp", "priors": {"a": "dnorm(0, 1)"}}, "ANOVA of cell means"),
        ({"evidence": "jasp", "alternative": "b[1] > b[0]"}, "JASP's ANOVA has no"),
        ({"against": "chance"}, "against must be a number"),
        ({"against": -1, "family": "poisson", "outcome": "count"}, "not a mean that"),
        ({"against": 2, "family": "ordinal", "outcome": "count"}, "cannot be tested against"),
        ({"vary": "tau"}, "has no 'tau'"),
        ({"prob": 95}, "between 0 and 1"),
        ({"outcome": "exact"}, "follows exactly from the design"),
    ],
)
def test_bad_input_is_refused_before_any_fit(study, monkeypatch, options, message):
    monkeypatch.delattr("stanwrap.dependent.fits.infer")
    data = study().assign(count=lambda d: d.s % 5, endless=lambda d: 1 / (d.s - 3))
    data["exact"] = data.age + data.a
    with pytest.raises(sw.StanwrapError, match=message):
        sw.dependent_test(data, **{**ROLES, **options})


def test_stroop_accuracy_agrees_with_afex():
    found = prepare(
        sw.example("stroop"),
        outcome="acc",
        subject="pno",
        within=["congruency", "condition"],
        family="bernoulli",
    ).study
    assert list(anova(found.design)["F"]) == pytest.approx([242.95, 5.43, 0.10], abs=0.005)


def test_published_wide_tables(outside):
    cells = {
        f"{words}_{posture}": (words, posture)
        for words in ("congruent", "incongruent")
        for posture in ("stand", "sit")
    }
    path = outside / "exports" / "stroop_stand.csv"
    design = prepare(path, outcome="rt", within=["congruency", "posture"], cells=cells).study.design
    assert list(anova(design)["F"]) == pytest.approx([342.45, 7.33, 8.96], abs=0.005)
    path = outside / "exports" / "adhd.xls"
    design = prepare(path, outcome="score", within="dose", cells=["D0", "D60"]).study.design
    assert anova(design)["t"].item() == pytest.approx(3.222, abs=5e-4)


def test_published_pairs_with_missing_cells(outside):
    analysis = prepare(
        outside / "exports" / "bugs_long.csv",
        outcome="desire",
        subject="subject",
        within="condition",
        where="condition in ['HDHF', 'HDLF']",
        scale=0.8,
        seed=1,
    )
    [test] = map(analysis.evidence, analysis.effects().values())
    assert test.bf10 == pytest.approx(40.361, rel=1e-4)


def test_published_test_against_chance(outside):
    path = outside / "exports" / "mehr2016_exp1.csv"
    analysis = prepare(path, outcome="Test_Proportion_Gaze_to_Singer", against=0.5)
    assert sw.Result(analysis).bayes_factors()["bf10"].item() == pytest.approx(6.959, rel=1e-3)
    assert sw.Result(analysis).classical()["t"].item() == pytest.approx(2.960, abs=5e-4)


@pytest.mark.parametrize("values", [(0, 1), (1, 2), ("no", "yes"), (False, True)])
def test_two_values_are_bernoulli_whatever_they_are_called(study, values):
    data = study(trials=3)
    is_high = (data.y > 0).to_numpy()
    data["y"] = np.array(values)[is_high.astype(int)]
    chosen = prepare(data, **ROLES).study
    assert (chosen.model.family, chosen.is_family_chosen) == ("bernoulli", True)
    np.testing.assert_array_equal(chosen.model.y, is_high)


def test_a_code_for_missing_stops_the_analysis_until_it_is_settled(study):
    data = study().assign(y=lambda d: (500 + 10 * d.y).mask(d.index.isin([3, 8]), -99))
    with pytest.raises(sw.StanwrapError, match=r"-99 in row 3 .* missing=\[-99\]"):
        prepare(data, **ROLES)
    assert len(prepare(data, **ROLES, missing=[-99]).study.observed) == len(data) - 2
    assert len(prepare(data, **ROLES, missing=[]).study.observed) == len(data)


def test_people_with_too_many_or_too_few_rows_are_named(study):
    data, roles = study(subjects=5, a=2, b=1), {**ROLES, "within": "a"}
    [warning] = prepare(pd.concat([data, data[data.s == 1]]), **roles).study.warnings
    assert named(warning).startswith("s 1 has more than the 1 row in a condition")
    [warning] = prepare(pd.concat([data, data]), **roles).study.warnings
    assert "entered twice" in named(warning)
    [warning] = prepare(data.drop(index=7), **roles).study.warnings
    assert named(warning).startswith("s 3 has no row in at least one condition")


def test_levels_set_the_direction_and_a_named_one_does_not_depend_on_them():
    data = sw.example("sleep").assign(
        group=lambda d: d.group.astype(int).map({1: "pre", 2: "post"})
    )
    roles = {"outcome": "extra", "subject": "ID", "within": "group"}
    in_order = {"levels": {"group": ["pre", "post"]}}
    for options in (
        {"alternative": "post > pre"},
        {"alternative": "pre < post", **in_order},
        {"alternative": "greater", **in_order},
        {"alternative": "less"},
    ):
        row = sw.Result(prepare(data, **roles, **options)).bayes_factors().loc["group"]
        assert row["bf10"] == pytest.approx(34.417, rel=1e-4)
        assert row["alternative"] in ("post > pre", "pre < post")
