"""R-hat and the ESS against ArviZ's, on chains that are good, sticky, stuck and apart."""

import numpy as np
import pytest
from arviz_stats.base import array_stats
from scipy import signal

from stanwrap.numerics import convergence

AXES = {"chain_axis": 0, "draw_axis": 1}


@pytest.fixture(params=[(4, 1000), (4, 101), (2, 400)], ids=str)
def chains(request):
    rng = np.random.default_rng(1)
    noise = rng.standard_normal(request.param)
    chain = np.arange(len(noise))[:, None]
    columns = [signal.lfilter([1], [1, -rho], noise) for rho in (0, -0.6, 0.5, 0.95)]
    columns += [noise + chain / 2, noise * (1 + chain), np.round(noise), noise / noise[::-1] ** 3]
    return np.stack([*columns, np.where(chain, noise, 0.3)], axis=2)


def test_r_hat(chains):
    assert convergence.r_hat(chains) == pytest.approx(array_stats.rhat(chains, **AXES))


def test_bulk_ess(chains):
    expected = array_stats.ess(chains, method="bulk", **AXES)
    assert convergence.bulk_ess(chains) == pytest.approx(expected)


def test_tail_ess(chains):
    expected = array_stats.ess(chains, method="tail", prob=(0.05, 0.95), **AXES)
    assert convergence.tail_ess(chains) == pytest.approx(expected)


@pytest.mark.filterwarnings("error")
def test_a_constant_has_no_r_hat_and_loses_no_draws():
    constant = np.full((4, 100, 1), 0.1)
    assert convergence.bulk_ess(constant) == convergence.tail_ess(constant) == 400
    assert np.isnan(convergence.r_hat(constant))
