import numpy as np
import pytest
from scipy import stats

from stanwrap.base.errors import StanwrapError
from stanwrap.posterior.intervals import hpdi


@pytest.mark.parametrize(("count", "prob", "gaps"), [(100, 0.89, 89), (10, 0.25, 2), (7, 0.99, 6)])
def test_is_the_shortest_run_of_gaps(count, prob, gaps):
    draws = np.random.default_rng(0).gamma(2, size=count)
    ordered = sorted(draws)
    runs = zip(ordered, ordered[gaps:], strict=False)
    assert hpdi(draws, prob) == min(runs, key=lambda run: run[1] - run[0])


def test_follows_a_skewed_density():
    draws = stats.expon.ppf(np.linspace(0, 1, 20_001)[:-1])
    assert hpdi(draws) == pytest.approx((0, -np.log(0.11)), abs=1e-3)


@pytest.mark.parametrize("values", [[], [1], [1, np.nan], np.ones((5, 2)), ["a", "b"], None])
def test_refuses_what_is_not_one_quantitys_draws(values):
    with pytest.raises(StanwrapError, match="hpdi needs"):
        hpdi(values)


@pytest.mark.parametrize("prob", [0, 1, 89, "0.9", np.nan])
def test_refuses_a_bad_prob(prob):
    with pytest.raises(StanwrapError, match="between 0 and 1"):
        hpdi([1, 2, 3], prob)
