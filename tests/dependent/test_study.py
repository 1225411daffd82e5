import numpy as np
import pytest

import stanwrap as sw
from stanwrap.dependent.classical import anova, paired_t
from stanwrap.dependent.default_evidence import Hypothesis, default_evidence
from stanwrap.dependent.inclusion import inclusion_table
from stanwrap.dependent.study import read_study

ROLES = {"outcome": "y", "subject": "s", "within": ["a", "b"]}


def test_every_exclusion_is_counted_by_its_reason(study):
    data = study(trials=3)
    data.loc[[0, 3], "y"] = np.nan
    before = data.copy()
    found = read_study(data, **ROLES, where="i < 2")
    reasons = [(own.reason, own.count) for own in found.model.table.exclusions]
    assert reasons == [("did not meet i < 2", 72), ("y is missing", 2)]
    assert found.warnings == ("2 rows left out: y is missing.",)
    assert data.equals(before)


def test_a_family_is_the_same_in_any_spelling(study):
    data = study().assign(y=lambda d: np.exp(d.y))
    roles = {"outcome": "y", "subject": "s", "within": "a"}
    logged = read_study(data, **roles, family="LogNormal")
    assert logged.design.y == pytest.approx(np.log(data.y))
    assert read_study(data, **roles, family=None).model.family == "gaussian"


def test_a_wide_table_gives_the_same_design_as_the_long_one(study):
    data = study(b=1)
    wide = data.pivot(index="s", columns="a", values="y").reset_index(drop=True).add_prefix("t")
    found = read_study(wide, outcome="y", within="a", cells=["t0", "t1", "t2"])
    long = read_study(data, outcome="y", subject="s", within="a")
    np.testing.assert_allclose(found.design.cell_means(), long.design.cell_means())


def test_a_prior_that_favours_an_order_of_levels_is_pointed_out(study):
    assert not read_study(study(), **ROLES, priors={"a": "dnorm(0, 1)"}).warnings
    [warning] = read_study(study(), **ROLES, priors={"a": "dnorm(1, 1)"}).warnings
    assert "depends on the order" in warning


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"outcome": "heigth"}, "Did you mean 'height'"),
        ({"subject": None}, "Name the subject"),
        ({"within": []}, "at least one within"),
        ({"between": "a"}, "'a' is named twice"),
        ({"family": "lognormal"}, "above zero"),
        ({"family": "binomial", "outcome": "count"}, "needs trials"),
        ({"family": "binomial", "outcome": "count", "trials": 2}, "from 0 to the number"),
        ({"trials": 5}, "does not use it"),
        ({"outcome": "endless"}, "infinite"),
        ({"priors": {"a": "dflat()"}}, "needs proper priors"),
        ({"alternative": "less"}, "two conditions"),
        ({"null": (-0.1, 0.1)}, "default paired test"),
        ({"scale": -1}, "scale must be"),
    ],
)
def test_bad_input_is_refused_before_any_fit(study, monkeypatch, options, message):
    monkeypatch.delattr("stanwrap.dependent.analysis.infer")
    data = study().assign(count=lambda d: d.s % 5, endless=lambda d: 1 / (d.s - 3))
    with pytest.raises(sw.StanwrapError, match=message):
        sw.dependent_test(data, **{**ROLES, **options})


def test_stroop_accuracy_agrees_with_afex():
    found = read_study(
        sw.example("stroop"),
        outcome="acc",
        subject="pno",
        within=["congruency", "condition"],
        family="bernoulli",
    )
    assert list(anova(found.design)["F"]) == pytest.approx([242.95, 5.43, 0.10], abs=0.005)


def test_published_wide_tables(outside):
    cells = {
        f"{words}_{posture}": (words, posture)
        for words in ("congruent", "incongruent")
        for posture in ("stand", "sit")
    }
    path = outside / "exports" / "stroop_stand.csv"
    design = read_study(path, outcome="rt", within=["congruency", "posture"], cells=cells).design
    assert list(anova(design)["F"]) == pytest.approx([342.45, 7.33, 8.96], abs=0.005)
    path = outside / "exports" / "adhd.xls"
    design = read_study(path, outcome="score", within="dose", cells=["D0", "D60"]).design
    assert paired_t(design).t == pytest.approx(3.222, abs=5e-4)


def test_published_pairs_with_missing_cells(outside):
    design = read_study(
        outside / "exports" / "bugs_long.csv",
        outcome="desire",
        subject="subject",
        within="condition",
        where="condition in ['HDHF', 'HDLF']",
    ).design
    assert paired_t(design).n == 90
    table = inclusion_table(design, default_evidence(design, Hypothesis(scale=0.8), 1))
    assert table["bf10"].item() == pytest.approx(40.361, rel=1e-4)
