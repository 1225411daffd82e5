import numpy as np
import pytest
from scipy import integrate, stats

import stanwrap as sw
from stanwrap.posterior.bridge_sampling import marginal_likelihood


@pytest.mark.parametrize("method", ["auto", "nuts", "quap"])
def test_the_lectures_wide_prior_favours_the_null(method, lecture, lecture_fit):
    y = lecture["WPmodel1b"]["data"]["Difference"].to_numpy(float)

    def evidence(prior_sd):
        def density(sigma):
            covariance = sigma**2 * np.eye(32) + prior_sd**2
            return np.exp(stats.multivariate_normal.logpdf(y, cov=covariance) + 140)

        return integrate.quad(density, 5, 80)[0]

    estimate = sw.bayes_factor(lecture_fit("WPmodel1b", method), lecture_fit("WPmodel0b", method))
    assert estimate.error < 0.01
    assert estimate.bf10 == pytest.approx(evidence(500) / evidence(0), rel=4 * estimate.error)
    assert estimate.bf10 == pytest.approx(0.065, abs=0.002)


def test_a_marginal_likelihood_keeps_every_constant():
    fit = sw.fit("k ~ dbinom(9, p); p ~ dunif(0, 1)", {"k": [6]}, seed=1)
    estimate = marginal_likelihood(fit.posterior)
    assert estimate.log_likelihood == pytest.approx(np.log(1 / 10), abs=4 * estimate.error)


def test_the_error_is_the_spread_over_seeds():
    data = sw.example("sleepstudy")
    fits = (sw.fit("Reaction ~ Days + (Days|Subject)", data, seed=seed) for seed in range(12))
    estimates = [marginal_likelihood(fit.posterior) for fit in fits]
    spread = np.std([evidence.log_likelihood for evidence in estimates])
    assert 0.4 < spread / np.mean([evidence.error for evidence in estimates]) < 2


def test_a_flat_prior_is_refused(lecture, lecture_fit):
    model = lecture["WPmodel1b"]
    flat = sw.fit(model["model"], model["data"], priors={"mu": "dflat()"}, seed=1)
    with pytest.raises(sw.StanwrapError, match="mu has a flat one"):
        sw.bayes_factor(flat, lecture_fit("WPmodel0b"))
