import pandas as pd
import pytest
from scipy import stats

from stanwrap import StanwrapError
from stanwrap.dependent.classical import anova, paired_t
from stanwrap.dependent.design import find_design

ROLES = {"outcome": "y", "subject": "s"}


def test_pairs_by_id_in_any_row_order():
    data = pd.DataFrame({"s": list("ABCCAB"), "day": [1, 2, 2, 1, 2, 1], "y": range(1, 7)})
    for rows in (data, data[::-1]):
        assert paired_t(find_design(rows, **ROLES, within=["day"])).t == pytest.approx(-1 / 7)


def test_paired_t_agrees_with_scipy_on_complete_pairs(study):
    data = study(subjects=20, a=2, b=1, keep=0.8)
    wide = data.pivot(index="s", columns="a", values="y").dropna()
    expected = stats.ttest_rel(wide[1], wide[0])
    table = anova(find_design(data, **ROLES, within=["a"]))
    assert list(table.loc["a", ["t", "p", "lower", "upper"]]) == pytest.approx(
        [expected.statistic, expected.pvalue, *expected.confidence_interval()]
    )
    assert f"the {len(wide)} complete subjects" in table.attrs["note"]


def test_unbalanced_mixed_anova_agrees_with_r(study):
    """R's anova.mlm, with sum contrasts and the tested term entered last."""
    table = anova(find_design(study(), **ROLES, within=["a", "b"], between=["g"]))
    columns = ["F", "df1", "df2", "p", "epsilon", "p_gg"]
    from_r = {
        "a": [7.06515, 2, 20, 0.00477418, 0.8414, 0.00792577],
        "g": [0.07030, 1, 10, 0.7962911, 1, 0.7962911],
        "a:b:g": [0.99321, 2, 20, 0.3879317, 0.8735, 0.3799367],
    }
    for effect, expected in from_r.items():
        assert list(table.loc[effect, columns]) == pytest.approx(expected, rel=1e-4)


def test_zero_variance_differences_are_refused(study):
    data = study(a=2, b=1).assign(y=lambda d: d.age + 0.1 * d.a + 1e9)
    with pytest.raises(StanwrapError, match="zero variance"):
        paired_t(find_design(data, **ROLES, within=["a"]))
