"""Comparing fits: by prediction, and by Bayes factor."""

import pandas as pd

from stanwrap.errors import StanwrapError, warn
from stanwrap.fitting import Fit
from stanwrap.inference.posterior import Posterior
from stanwrap.posterior import bridge_sampling
from stanwrap.posterior import compare as ranking


def compare(*fits: Fit, criterion: str = "loo", unit: str | None = None) -> pd.DataFrame:
    """Rank fits of the same outcome by how well they predict unseen data, best first.

    `criterion` is "loo" or "waic". `unit=None` leaves out one row at a time, and
    `unit="Subject"` all the rows of one subject.
    """
    return ranking.compare(_posteriors(fits), criterion, unit)


def bayes_factor(fit1: Fit, fit0: Fit) -> bridge_sampling.BayesFactor:
    """How much more likely the data are under `fit1`'s model and priors than under `fit0`'s."""
    result = bridge_sampling.bayes_factor(*_posteriors((fit1, fit0)))
    for problem in result.problems:
        warn(problem)
    return result


def _posteriors(fits: tuple[Fit, ...]) -> list[Posterior]:
    for fit in fits:
        if not isinstance(fit, Fit):
            raise StanwrapError(
                f"Expected a fit, but got a {type(fit).__name__}. Pass each result of sw.fit() as "
                "an argument of its own: compare(fit0, fit1), or compare(*fits)."
            )
    return [fit.posterior for fit in fits]
