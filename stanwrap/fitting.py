"""`fit`, `load` and the `Fit` that both return."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from os import PathLike
from typing import TYPE_CHECKING, Any

import pandas as pd

from stanwrap.errors import ModelError, warn
from stanwrap.inference.posterior import Posterior
from stanwrap.posterior import predictions, quantities, summary
from stanwrap.posterior.contrasts import Rope, Weights, contrasts_of, contrasts_table
from stanwrap.posterior.means import At, Names, column_names, condition_means, means_table
from stanwrap.posterior.probability import probability
from stanwrap.posterior.slopes import missing_slopes
from stanwrap.report.replicas import replicate
from stanwrap.report.roles import conditions_of, outcome_label
from stanwrap.tables.filters import keep
from stanwrap.tables.table import Data, as_table

if TYPE_CHECKING:
    import xarray as xr
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


def fit(
    model: str,
    data: Data,
    *,
    family: str | None = None,
    priors: Mapping[str, str] | None = None,
    method: str = "auto",
    draws: int = 4000,
    seed: int | None = None,
    name: str | None = None,
    link: str | None = None,
    bounds: tuple[float, float] | None = None,
    where: str | Sequence[str] | None = None,
) -> "Fit":
    """Fit equations, or a formula such as "Reaction ~ Days + (Days|Subject)".

    `data` is a DataFrame, a mapping of columns or a path, and `where` keeps some of its rows, as
    in "rt < 2". `method` is "auto", "laplace", "nuts" or "quap". `priors` replaces a formula's
    default priors by label, and `bounds` gives the ends of a slider.
    """
    from stanwrap.inference.infer import infer
    from stanwrap.language.build import build_model

    if isinstance(model, pd.DataFrame):
        raise ModelError("The model comes first, and the data second: sw.fit(model, data).")
    if isinstance(draws, float) and draws.is_integer():  # 1e4, as R's users write it
        draws = int(draws)
    table = as_table(data) if where is None else keep(as_table(data), where)
    built = build_model(model, table, family=family, priors=priors, link=link, bounds=bounds)
    for note in built.table.notes:
        warn(note)
    # Rows that `where` left out were asked for, and need no warning.
    if dropped := built.table.exclusions[len(table.exclusions) :]:
        warn(f"{'; '.join(map(str, dropped))}. `fit.excluded` lists them.")
    posterior = infer(built, method=method, draws=draws, seed=seed, name=name)
    posterior = replace(posterior, problems=(*posterior.problems, *missing_slopes(posterior)))
    for problem in posterior.problems:
        warn(problem)
    return Fit(posterior)


def load(path: str | PathLike[str]) -> "Fit":
    """A fit that `Fit.save` wrote. It needs no Stan, and nothing in the file is run."""
    from stanwrap.posterior import storage

    return Fit(storage.load(path))


@dataclass(frozen=True, eq=False, repr=False)
class Fit:
    """A fitted model. Print it for an overview."""

    posterior: Posterior

    @property
    def name(self) -> str:
        return self.posterior.name

    @property
    def method(self) -> str:
        """The method that ran: "quap", "laplace" or "nuts"."""
        return self.posterior.method

    @property
    def seed(self) -> int:
        return self.posterior.seed

    @property
    def stan_code(self) -> str:
        """A plain Stan program for this model, to read, publish, or run with `stan_data`.

        It has the same likelihood and priors, but is not the program that ran, which is general.
        """
        from stanwrap.plain_stan.program import stan_code

        return stan_code(self.posterior.model)

    @property
    def stan_data(self) -> dict[str, Any]:
        """The data of `stan_code`, as cmdstanpy and `json.dump` take them. People are numbered."""
        from stanwrap.plain_stan.program import stan_data

        return stan_data(self.posterior.model)

    @property
    def problems(self) -> list[str]:
        """Reasons not to trust the fit. Empty when there are none."""
        return list(self.posterior.problems)

    @property
    def priors(self) -> list[str]:
        """Every prior in use, defaults included."""
        from stanwrap.language.describe import priors_in_words

        return list(priors_in_words(self.posterior.model))

    @property
    def excluded(self) -> pd.DataFrame:
        """The rows left out, by position from 0, with where to find each and the reason."""
        table = self.posterior.model.table
        reasons = {row: own.reason for own in table.exclusions for row in own.rows}
        rows = pd.Index(sorted(reasons), dtype=int, name="row")
        records = [(table.origin.name(row), reasons[row]) for row in rows]
        return pd.DataFrame(records, rows, ["where", "reason"])

    @property
    def mode(self) -> pd.Series:
        """The joint mode by label, for "quap"."""
        return summary.mode(self.posterior)

    @property
    def log_likelihood(self) -> float:
        """The log-likelihood at the mode, for "quap"."""
        return summary.quadratic_of(self.posterior, "log-likelihood at the mode").log_likelihood

    def summary(self, prob: float = 0.89) -> pd.DataFrame:
        """By label: mean, sd, the HPDI's lower and upper ends, and the effective sample size."""
        return summary.summary(self.posterior, prob)

    def draws(self, name: str) -> "xr.DataArray":
        """The draws of a name, such as "a", or of one label, such as "a[17]"."""
        return quantities.draws(self.posterior, name)

    def probability(
        self, statement: str, by: Names = None, *, at: At = None, sample: bool = False
    ) -> float:
        """Of "b1 > b2", or with `by` of a statement on its means: "teeth > none > lips"."""
        if by is None:
            return probability(statement, quantities.draws_by_label(self.posterior))
        means = condition_means(self.posterior, by, at=at, sample=sample)
        return probability(statement, means.by_label())

    def means(
        self, by: Names = None, prob: float = 0.89, *, at: At = None, sample: bool = False
    ) -> pd.DataFrame:
        """The mean outcome for each level of the `by` columns, or overall.

        Subjects weigh equally, as do other factors' levels. Covariates are held at their means,
        or at the values in `at`. Pooled effects describe the population, unless `sample` is set or,
        on a log scale, too few subjects leave only a typical one estimable: see `describes`.
        """
        means = condition_means(self.posterior, by, at=at, sample=sample)
        return means_table(self.posterior, means, prob)

    def mean_draws(
        self, by: Names = None, *, at: At = None, sample: bool = False
    ) -> "xr.DataArray":
        """The draws behind `means`, with a dimension for each `by` column."""
        return condition_means(self.posterior, by, at=at, sample=sample).to_array()

    def contrasts(
        self,
        by: Names,
        prob: float = 0.89,
        *,
        within: Names = None,
        weights: Weights = None,
        rope: Rope = None,
        at: At = None,
        sample: bool = False,
    ) -> pd.DataFrame:
        """Differences between `means`, later level minus earlier, for all pairs.

        `within` repeats them at each level of other columns. `weights` replaces the pairs, as in
        {"teeth": 1, "lips": -0.5, "none": -0.5}. `rope` adds the share of draws in that range.
        """
        model = self.posterior.model
        strata = column_names(model, within)
        means = condition_means(
            self.posterior, (*strata, *column_names(model, by)), at=at, sample=sample
        )
        return contrasts_table(self.posterior, contrasts_of(means, strata, weights), prob, rope)

    def predict(
        self, data: Data | None = None, prob: float = 0.89, *, draws: int | None = None
    ) -> pd.DataFrame:
        """The expected outcome of each row: mean, sd, lower and upper."""
        return predictions.predict(self.posterior, data, prob, draws)

    def simulate(
        self,
        data: Data | None = None,
        prior: bool = False,
        *,
        draws: int | None = None,
        seed: int | None = None,
    ) -> "xr.DataArray":
        """Simulated outcomes, shaped (draw, row). They repeat unless `seed` is changed."""
        return predictions.simulate(self.posterior, data, prior, draws, seed)

    def to_arviz(self) -> "xr.DataTree":
        from stanwrap.posterior.arviz_export import to_arviz

        return to_arviz(self.posterior)

    def power_scaling(self) -> pd.DataFrame:
        """ArviZ's check of how much each estimate leans on the priors and on the likelihood."""
        from stanwrap.posterior.arviz_export import power_scaling

        return power_scaling(self.posterior)

    def save(self, path: str | PathLike[str]) -> None:
        """Write one NetCDF file, for `sw.load` or ArviZ. It holds every column of the data."""
        from stanwrap.posterior import storage

        storage.save(self.posterior, path)

    def report(
        self,
        path: str | PathLike[str],
        *,
        by: Names = None,
        prob: float = 0.89,
        comparison: pd.DataFrame | None = None,
    ) -> None:
        """Write one HTML file. `by` names the conditions, and `comparison` is from `compare`."""
        from stanwrap.report.page import of_fit, render

        render.check_page_path(path)
        page = of_fit.fit_page(self.posterior, by, prob, comparison)
        render.write_page(*page, path)

    def plot_data(
        self, by: Names = None, *, subject: str | None = None, ax: "Axes | None" = None
    ) -> "Figure":
        """The outcome by the first `by` column, with a line for each subject."""
        from stanwrap.report.plots import fits, style

        return style.shown(fits.plot_model_data(self.posterior.model, by, subject, ax=ax))

    def plot_posterior(
        self, names: Names = None, prob: float = 0.89, *, ax: "Axes | None" = None
    ) -> "Figure":
        """Densities with their HPDIs shaded: those named on one axis, or else a panel for each."""
        from stanwrap.report.plots import fits, style

        return style.shown(fits.plot_posterior(self.posterior, names, prob, ax=ax))

    def plot_means(
        self, by: Names, prob: float = 0.89, *, ax: "Axes | None" = None, **options: Any
    ) -> "Figure":
        """Takes the options of `means`."""
        from stanwrap.report.plots import estimates, style

        table, outcome = self.means(by, prob, **options), outcome_label(self.posterior.model)
        return style.shown(estimates.plot_means(table, prob, outcome=outcome, ax=ax))

    def plot_contrasts(
        self, by: Names, prob: float = 0.89, *, ax: "Axes | None" = None, **options: Any
    ) -> "Figure":
        """Takes the options of `contrasts`."""
        from stanwrap.report.plots import estimates, style

        table, outcome = self.contrasts(by, prob, **options), outcome_label(self.posterior.model)
        return style.shown(estimates.plot_contrasts(table, prob, outcome=outcome, ax=ax))

    def plot_prior_posterior(self, names: Names = None, *, ax: "Axes | None" = None) -> "Figure":
        from stanwrap.report.plots import priors, style

        return style.shown(priors.plot_prior_posterior(self.posterior, names, ax=ax))

    def plot_predictive(
        self, by: Names = None, *, prior: bool = False, ax: "Axes | None" = None
    ) -> "Figure":
        """In each condition, the data against simulations from the posterior, or the prior."""
        from stanwrap.report.plots import predictive, style

        replicas = replicate(self.posterior, conditions_of(self.posterior.model, by), prior=prior)
        return style.shown(predictive.plot_predictive(replicas, ax=ax))

    def plot_chains(self, names: Names = None, *, ax: "Axes | None" = None) -> "Figure":
        """Traces and ranks of NUTS's chains, by default where the effective sample is smallest."""
        from stanwrap.report.plots import chains, style

        return style.shown(chains.plot_chains(self.posterior, names, ax=ax))

    def __repr__(self) -> str:
        from stanwrap.posterior.display import as_text

        return as_text(self.posterior)

    def _repr_html_(self) -> str:
        from stanwrap.posterior.display import as_html

        return as_html(self.posterior)
