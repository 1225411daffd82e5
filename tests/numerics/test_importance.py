import numpy as np
import pytest
from arviz_stats.base import array_stats
from scipy import stats

from stanwrap.numerics.importance import importance_weights

DRAWS = np.random.default_rng(1).standard_normal((200, 2000))


def test_a_shifted_normal_gives_its_constant_its_ess_and_an_honest_error():
    weighted = importance_weights(0.5 * DRAWS)  # p is exp(1/8) normal(0.5, 1)
    assert weighted.is_reliable.all()
    assert weighted.log_mean.mean() == pytest.approx(1 / 8, abs=0.003)
    assert weighted.log_mean.std() == pytest.approx(weighted.error.mean(), rel=0.15)
    assert weighted.ess.mean() == pytest.approx(2000 * np.exp(-1 / 4), rel=0.02)
    assert (weighted.weights * DRAWS).sum(axis=1).mean() == pytest.approx(0.5, abs=0.01)


def test_a_proposal_that_is_too_narrow_is_flagged():
    z = DRAWS[:5].ravel()
    weighted = importance_weights(stats.cauchy.logpdf(z, 0, 30) - stats.norm.logpdf(z))
    assert weighted.pareto_k > 0.7
    assert not weighted.is_reliable


def test_equal_ratios_and_ratios_of_zero():
    assert importance_weights(np.zeros(400), efficiency=0.5).ess == pytest.approx(200)
    assert importance_weights(1e-6 * np.exp(2 * DRAWS[0])).is_reliable
    half = importance_weights(np.where(np.arange(400) % 2, 0.0, np.nan))
    assert half.log_mean == pytest.approx(np.log(0.5))
    assert not importance_weights(np.full(400, -np.inf)).is_reliable


@pytest.mark.parametrize(("draws", "efficiency"), [(100, 1.0), (4000, 1.0), (1000, 0.3)])
def test_the_smoothing_is_that_of_arviz(draws, efficiency):
    rng = np.random.default_rng(2)
    z = rng.standard_normal((6, draws))
    log_ratios = np.array([[-1], [-0.01], [0.1], [0.3], [0.5], [4]]) * z**2 + z / 2
    log_weights, k = array_stats.psislw(-log_ratios, efficiency)  # it takes log-likelihoods
    weights = importance_weights(log_ratios, efficiency)
    assert weights.pareto_k == pytest.approx(k)
    assert weights.log_weights == pytest.approx(log_weights)
