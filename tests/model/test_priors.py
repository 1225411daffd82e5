import numpy as np
import pytest
from scipy import integrate, stats

from stanwrap.model import correlations
from stanwrap.model.priors import DISTRIBUTIONS, Prior

IN_SCIPY = {
    "dnorm": ((1, 2), stats.norm(1, 2)),
    "dunif": ((-1, 3), stats.uniform(-1, 4)),
    "dexp": ((2,), stats.expon(scale=0.5)),
    "dcauchy": ((1, 2), stats.cauchy(1, 2)),
    "dstudent": ((3, 1, 2), stats.t(3, 1, 2)),
    "dlnorm": ((0.3, 0.8), stats.lognorm(0.8, scale=np.exp(0.3))),
    "dgamma": ((3, 2), stats.gamma(3, scale=0.5)),
    "dbeta": ((2, 5), stats.beta(2, 5)),
    "dlaplace": ((1, 2), stats.laplace(1, 2)),
}
LEVELS = np.array([0.01, 0.3, 0.8, 0.99])


@pytest.mark.parametrize("name", DISTRIBUTIONS)
@pytest.mark.parametrize("lower", [-np.inf, 0.2])
def test_densities_and_quantiles_match_scipy(name, lower):
    arguments, reference = IN_SCIPY[name]
    prior, mass = Prior(name, arguments, lower=lower), reference.sf(lower)
    x = reference.isf(mass * (1 - LEVELS))
    assert prior.quantile(LEVELS) == pytest.approx(x)
    assert prior.log_density(x) == pytest.approx(reference.logpdf(x) - np.log(mass))


def test_there_is_no_density_outside_the_bounds():
    assert Prior("dnorm", (0, 10), lower=0).log_density(np.array([-1.0]))[0] == -np.inf


@pytest.mark.parametrize(("size", "eta"), [(2, 1), (3, 2), (5, 1.5)])
def test_every_lkj_correlation_has_the_known_beta_margin(size, eta):
    cholesky = correlations.draw_cholesky(size, eta, 5000, np.random.default_rng(0))
    shape = eta - 1 + size / 2
    for pair in correlations.pairs_from_cholesky(cholesky).T:
        assert stats.kstest((pair + 1) / 2, stats.beta(shape, shape).cdf).pvalue > 0.001


def test_lkj_densities_are_normalised():
    # The 3 x 3 correlation matrices have volume pi^2 / 2.
    assert correlations.log_density(np.eye(3)[None], 1)[0] == pytest.approx(np.log(2 / np.pi**2))
    free = np.linspace(-20, 20, 4001)
    density = np.exp(correlations.unconstrained_log_density(free[:, None], 2, 2))
    assert integrate.trapezoid(density, free) == pytest.approx(1)
