from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy import stats

import stanwrap as sw

ROLES = {"outcome": "y", "subject": "s", "seed": 1}


@pytest.fixture
def here():
    """Saves the start of worker processes."""
    with ThreadPoolExecutor(1) as executor:
        yield {"executor": executor}


def test_each_look_is_the_jzs_test_of_the_subjects_so_far_in_the_order_of_the_rows(study):
    data = study(subjects=14, a=2, b=1, trials=3).sample(frac=1, random_state=0)
    table = sw.dependent_test(data, **ROLES, within="a", scale=1, alternative="less").sequential()
    means = data.pivot_table("y", "s", "a").loc[data["s"].unique()]
    assert table.index.tolist() == list(range(2, 15))
    for n in table.index:
        t = stats.ttest_rel(means[1][:n], means[0][:n]).statistic
        expected = sw.jzs_bayes_factor(t, n, scale=1, alternative="less").bf10
        assert table.loc[n, "bf10"] == pytest.approx(expected, rel=1e-4)


def test_the_last_look_at_sleep_is_bayesfactors():
    result = sw.dependent_test(sw.example("sleep"), outcome="extra", subject="ID", within="group")
    assert result.sequential().loc[10, "bf10"] == pytest.approx(17.259, rel=1e-3)
    assert result.sequential(subjects=[8, 4]).index.tolist() == [4, 8]
    with pytest.raises(sw.StanwrapError, match="There are 10 subjects"):
        result.sequential(subjects=11)
    with pytest.raises(sw.StanwrapError, match="no effect 'drug'"):
        result.sequential("drug")


def test_a_fitted_look_is_the_test_of_those_rows(study, here):
    data = study(subjects=18, b=1)
    roles = {**ROLES, "within": "a", "between": "g"}
    table = sw.dependent_test(data, **roles).sequential("g:a", subjects=[12, 18], **here)
    for n in (12, 18):
        expected = sw.dependent_test(data[data.s < n], **roles).bayes_factors().loc["a:g", "bf10"]
        assert table.loc[n, "bf10"] == pytest.approx(expected)


def test_looks_before_every_group_has_come_in_are_left_out(study, here):
    data = study(subjects=18, a=1, b=1).assign(g=lambda rows: rows.s // 6)
    result = sw.dependent_test(data, **ROLES, between="g", evidence="jasp")
    table = result.sequential(subjects=[5, 10, 18], **here)
    assert table.index.tolist() == [18]
    assert table["bf10"].item() == pytest.approx(result.bayes_factors().loc["g", "bf10"])
    assert "could not be made with 5" in table.attrs["notes"][1]


def test_first_subjects_with_the_same_score_get_no_look():
    data = {"y": [3.0, 3, 3, 4, 2, 5, 6]}
    table = sw.dependent_test(data, outcome="y", against=2, seed=1).sequential()
    assert table.index.tolist() == [4, 5, 6, 7]
    assert np.isfinite(table["log_bf10"]).all()
