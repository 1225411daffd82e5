"""One small synthetic study, with an outcome for every family."""

import numpy as np
import pandas as pd
import pytest
from scipy import special

from stanwrap.engines.joint.centring import centred_engine
from stanwrap.language.build import build_model


@pytest.fixture(scope="session")
def study():
    rng = np.random.default_rng(3)
    subject, item = (axis.ravel() for axis in np.indices((8, 12)))
    x = (subject + item) % 2
    eta = 0.5 * x + rng.normal(0, 0.7, 8)[subject] + rng.normal(0, 0.3, 12)[item]
    count, p = len(eta), special.expit(eta)
    latent = eta + rng.logistic(size=count)
    share = np.select([latent < -2, latent > 2.5], [0, 1], rng.beta(8 * p, 8 * (1 - p)))
    return pd.DataFrame(
        {
            "subject": subject + 1,
            "item": item + 1,
            "x": x,
            "old": item // 2 % 2,
            "late": (item + 2 * subject) % 7 == 0,
            "trial": item / 4,
            "score": np.round(50 + 10 * eta + 6 * rng.standard_t(5, count)),
            "time": np.round(250 + rng.lognormal(5.5 + 0.2 * eta, 0.45)),
            "correct": rng.binomial(1, p),
            "trials": 3 + item % 3,
            "hits": rng.binomial(3 + item % 3, p),
            "rating": 1 + np.searchsorted([-1.2, 0, 1.4], latent),
            "slider": 100 * share,
            "errors": rng.poisson(np.exp(1 + eta) * rng.gamma(5, 0.2, count)),
        }
    )


@pytest.fixture(scope="session")
def engine_of(study):
    def build(text, data=study, **options):
        return centred_engine(build_model(text.replace(";", "\n"), data, **options))

    return build
