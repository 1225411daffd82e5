import numpy as np
import pandas as pd
import pytest

from stanwrap.api.fitting import Fit
from stanwrap.inference.posterior import Posterior
from stanwrap.language.build import build_model
from stanwrap.model.prior_density import draw_prior
from stanwrap.tables.examples import example


@pytest.fixture(scope="session")
def made_up():
    """A Fit whose draws come from the prior: what is done with draws can be checked on any."""

    def make(text, data, *, draws=200, record=None, **options):
        model = build_model(text, data, **options)
        values = draw_prior(model, draws, np.random.default_rng(0))
        fields = {"name": "made up", "method": "laplace", "seed": 1, "stan_code": "// none"}
        return Fit(Posterior(model, versions={}, values=values, **fields | (record or {})))

    return make


@pytest.fixture(scope="session")
def pens():
    """The synthetic pen study with rows left out, so that no two ways of weighing agree."""
    data = example("facial_feedback").sample(frac=0.7, random_state=0)
    return data.assign(Site=np.where(data.Participant <= 5, "north", "south"))


@pytest.fixture(scope="session")
def pen_fit(made_up, pens):
    return made_up(
        """
        HappinessRating ~ dnorm(mu, sigma)
        mu <- a[Participant] + b1*PenInTeeth + b2*PenInLips + d*Trial
        a[Participant] ~ dnorm(50, 5)
        c(b1, b2, d) ~ dnorm(0, 1)
        sigma ~ dunif(10, 20)
        """,
        pens,
        draws=2000,
    )


@pytest.fixture(scope="session")
def study():
    """Synthetic and unbalanced: 12 subjects in two groups, 4 items, and a 2 x 2 design."""
    rng = np.random.default_rng(1)
    levels = [range(1, 13), list("pqrs"), ["round", "square"], ["color", "mono"]]
    names = ["Subject", "Item", "shape", "ink"]
    data = pd.MultiIndex.from_product(levels, names=names).to_frame(index=False)
    data = data.sample(frac=0.8, random_state=1).reset_index(drop=True)
    count = len(data)
    return data.assign(
        Group=np.where(data.Subject <= 4, "patient", "control"),
        IsPatient=(data.Subject <= 4) * 1,
        IsSquare=(data["shape"] == "square") * 1,
        IsMono=(data.ink == "mono") * 1,
        Age=20 + data.Subject**1.5,
        x=rng.normal(size=count),
        y=rng.lognormal(size=count),
        hit=rng.integers(0, 2, count),
        rating=rng.integers(0, 5, count),
    )
