import numpy as np
import pytest
from scipy import stats

import stanwrap as sw
from stanwrap.dependent.descriptives import descriptives
from stanwrap.dependent.prepare import prepare

ROLES = {"outcome": "y", "subject": "s"}


def test_phases_are_described_over_people_as_in_r():
    roles = {"within": ["phase", "hour"], "between": "treatment"}
    study = prepare(sw.example("obk_long"), outcome="value", subject="id", **roles).study
    table = descriptives(study, "phase", 0.95).loc[["pre", "post", "fup"]]
    assert list(table["n"]) == [16] * 3
    assert list(table["mean"]) == pytest.approx([4.375, 5.750, 6.375])
    assert list(table["sd"]) == pytest.approx([1.628, 1.983, 1.928], abs=0.0005)


def test_intervals_are_cousineau_and_moreys_in_each_group(study):
    data = study(trials=3).assign(y=lambda d: np.exp(d.y))
    lognormal = prepare(data, **ROLES, within=["a", "b"], between="g", family="lognormal").study
    table = descriptives(lognormal, ["b", "g", "a"], 0.9)
    means = data.groupby(["b", "g", "a", "s"])["y"].mean()
    by_cell = (means - means.groupby("s").transform("mean")).groupby(["b", "g", "a"])
    margin = by_cell.sem() * (6 / 5) ** 0.5 * stats.t.ppf(0.95, by_cell.count() - 1)
    assert list(table.index) == list(margin.index)
    assert list(table["mean"]) == pytest.approx(list(means.groupby(["b", "g", "a"]).mean()))
    assert list(table["upper"] - table["mean"]) == pytest.approx(list(margin))

    groups = descriptives(lognormal, "g", 0.9)
    expected = stats.ttest_1samp(means.xs(1, level="g").groupby("s").mean(), 0)
    assert list(groups.loc[1, ["lower", "upper"]]) == pytest.approx(
        expected.confidence_interval(0.9)
    )
    with pytest.raises(sw.StanwrapError, match="no factor 's'"):
        descriptives(lognormal, "s", 0.9)


def test_with_empty_cells_a_large_effect_does_not_widen_the_interval(study):
    data = study(subjects=20, b=1, keep=0.7)
    small, large = (
        descriptives(
            prepare(data.assign(y=data.y + step * data.a), **ROLES, within="a").study, None, 0.9
        )
        for step in (0, 100)
    )
    assert list(small["n"]) == list(data.groupby("a").size())
    assert list(large["se"]) == pytest.approx(list(small["se"]))


def test_the_interval_of_a_proportion_ends_at_one():
    subject, condition, trial = (axis.ravel() for axis in np.indices((6, 2, 10)))
    is_wrong = (subject == condition) & (trial < 3)
    data = {"s": subject, "a": condition, "y": 1 - is_wrong}
    table = descriptives(prepare(data, **ROLES, within="a").study, None, 0.95)
    assert list(table["mean"]) == pytest.approx([0.95, 0.95])
    assert list(table["upper"]) == [1, 1]
    assert (table["lower"] < 0.9).all()
