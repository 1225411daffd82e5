"""`dependent_test` and the `Result` that it returns."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from os import PathLike
from typing import TYPE_CHECKING, Any

import pandas as pd

from stanwrap.dependent import estimates
from stanwrap.dependent.analysis import Analysis, analyse
from stanwrap.dependent.default_evidence import Hypothesis
from stanwrap.dependent.individuals.accounts import SCALES, accounts
from stanwrap.dependent.individuals.contrast import find_contrast
from stanwrap.dependent.individuals.effects import individuals
from stanwrap.dependent.jzs import Alternative
from stanwrap.dependent.planning.options import Counts
from stanwrap.dependent.sensitivity import WIDTHS, sensitivity
from stanwrap.dependent.study import Cells, Names, read_study
from stanwrap.errors import warn
from stanwrap.fitting import Fit
from stanwrap.posterior.contrasts import Rope, Weights
from stanwrap.posterior.means import means_table
from stanwrap.posterior.probability import probability
from stanwrap.report import roles, text
from stanwrap.tables.levels import Level
from stanwrap.tables.table import Data

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


def dependent_test(
    data: Data,
    *,
    outcome: str,
    subject: str | None = None,
    within: str | Sequence[str],
    between: Names = (),
    covariates: Names = (),
    item: str | None = None,
    family: str = "gaussian",
    priors: Mapping[str, str] | None = None,
    seed: int | None = None,
    where: Names = None,
    cells: Cells = None,
    link: str | None = None,
    bounds: tuple[float, float] | None = None,
    trials: str | int | None = None,
    scale: float | None = None,
    alternative: Alternative = "two-sided",
    null: tuple[float, float] | None = None,
    draws: int = 4000,
) -> "Result":
    """The Bayesian analysis of a paired, repeated-measures or mixed design, from its column names.

    where: conditions that rows must meet, such as ["acc == 1", "0.2 < rt < 2"].
    cells: for a wide table, each column's levels, as {"pre": "before", "post": "after"}. Then
        `outcome` and `within` are new names, and `subject` may be left out.
    priors: such as {"Prime": "dnorm(0, 50)"}, on the difference between two levels. They are used
        for the estimates and for the Bayes factors.
    link, bounds, trials: the link, a slider's ends, and a binomial's column or number of trials.
    scale, alternative, null: the test that is printed; see `Result.bayes_factors`.
    """
    study = read_study(
        data,
        outcome=outcome,
        subject=subject,
        within=within,
        between=between,
        covariates=covariates,
        item=item,
        family=family,
        priors=priors,
        where=where,
        cells=cells,
        link=link,
        bounds=bounds,
        trials=trials,
    )
    for warning in study.warnings:
        warn(warning)
    analysis = analyse(study, Hypothesis(scale, alternative, null), draws=draws, seed=seed)
    for problem in analysis.problems:
        warn(problem)
    return Result(analysis)


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """The analysis of a design. Print it for the answer."""

    analysis: Analysis
    _plans: list[pd.DataFrame] = field(default_factory=list)  # the last goes into the report

    @property
    def fit(self) -> Fit:
        """The model with every effect, from which the estimates come."""
        return Fit(self.analysis.posterior)

    @property
    def problems(self) -> list[str]:
        """Reasons not to trust what has been computed so far. Empty when there are none."""
        return self.analysis.problems

    def means(self, by: Names = None, prob: float = 0.89) -> pd.DataFrame:
        """The mean in every condition, or for each level of `by`. `describes` says whose."""
        study, posterior = self.analysis.study, self.analysis.posterior
        return means_table(posterior, estimates.means_by(study, posterior, by), prob)

    def contrasts(
        self,
        by: Names = None,
        prob: float = 0.89,
        *,
        within: Names = None,
        weights: Weights = None,
        rope: Rope = None,
        standardize: str | None = None,
    ) -> pd.DataFrame:
        """Differences between `means`, later level minus earlier, for all pairs.

        `within` gives simple effects, at each level of other factors. `weights` replaces the pairs,
        as in {"teeth": 1, "lips": -0.5, "none": -0.5}. `rope` adds the share of the posterior in
        that range. `standardize` divides by an sd: "total", "residual" or "differences".
        """
        return estimates.contrasts(
            self.analysis.study,
            self.analysis.posterior,
            by,
            prob,
            within=within,
            weights=weights,
            rope=rope,
            standardize=standardize,
        )

    def probability(self, statement: str, by: Names = None) -> float:
        """Of a statement on the means, such as "teeth > none > lips"."""
        study, posterior = self.analysis.study, self.analysis.posterior
        return probability(statement, estimates.draws_by_condition(study, posterior, by))

    def bayes_factors(
        self,
        *,
        scale: float | None = None,
        alternative: Alternative | None = None,
        null: tuple[float, float] | None = None,
        location: float | None = None,
        df: float | None = None,
    ) -> pd.DataFrame:
        """The evidence for each effect: `bf10`, `log_bf10`, and its relative `error`.

        `scale` is the default prior's width. With two conditions, `alternative` may be "greater"
        or "less", for the later minus the earlier. With one row each, `null=(-0.1, 0.1)` tests
        against that interval of effect sizes, and `location` and `df` make an informed t prior.
        """
        given = dict(scale=scale, alternative=alternative, null=null, location=location, df=df)
        changes: dict = {name: value for name, value in given.items() if value is not None}
        hypothesis = replace(self.analysis.hypothesis, **changes)
        return self._warning_of_problems(lambda: self.analysis.bayes_factors(hypothesis))

    def models(self) -> pd.DataFrame:
        """Each model's Bayes factor against the one named in `attrs["against"]`, best first."""
        return self._warning_of_problems(self.analysis.models)

    def compare(self, criterion: str = "loo") -> pd.DataFrame:
        """How well the model predicts a new subject, with and without each effect."""
        return self._warning_of_problems(lambda: self.analysis.compare(criterion))

    def classical(self) -> pd.DataFrame:
        """The ANOVA, and the paired t for two conditions. `attrs["note"]` says what they used."""
        return self.analysis.classical()

    def sensitivity(self, widths: Sequence[float] = WIDTHS) -> pd.DataFrame:
        """Each effect's Bayes factor and estimate, under these multiples of the prior's width."""
        return self._warning_of_problems(lambda: sensitivity(self.analysis, widths))

    def individuals(
        self,
        effect: str | None = None,
        prob: float = 0.89,
        *,
        levels: Sequence[Level] | None = None,
        direction: str | None = None,
    ) -> pd.DataFrame:
        """Each subject's observed and shrunken effect. It needs several rows per condition.

        `effect` is by default the first within factor, and `levels=(a, b)` gives b - a in place of
        the last level minus the first. `attrs["share"]` is the share of the population with the
        mean's sign, and `attrs["reliability"]` that of the effect. `direction` is for `accounts`.
        """
        contrast = find_contrast(self.analysis.study.design, effect, levels)
        return individuals(self.analysis, contrast, prob, direction)

    def accounts(
        self,
        effect: str | None = None,
        *,
        levels: Sequence[Level] | None = None,
        direction: str | None = None,
        scales: tuple[float, float] = SCALES,
    ) -> pd.DataFrame:
        """Bayes factors for: nobody has an effect, all the same, all one way, some the other way.

        `direction`, "greater" or "less", says which way was predicted. `scales` are the priors'
        widths for the mean effect and for its sd across people, in sds of the noise.
        """
        study = self.analysis.study
        contrast = find_contrast(study.design, effect, levels)
        return accounts(study, contrast, direction, scales, self.analysis.posterior.seed)

    def plan(
        self,
        subjects: Counts | None = None,
        trials: Counts | None = None,
        *,
        effect: str | None = None,
        **options: Any,
    ) -> pd.DataFrame:
        """How new studies would come out, for each number of subjects and of trials per condition.

        effect: the term to plan for; by default the first within factor.
        bound=10: the Bayes factor, or its inverse, that counts as compelling.
        width=None, prob=0.89: adds the chance that this interval is narrower than `width`.
        goal=0.8: the chance wanted of `compelling` and `narrow`, or a mapping from columns.
        subject_cost=100, trial_cost=1: they choose `attrs["cheapest"]`, None if no design will do.
        sequential=False, minimum=10: stop at a bound, with `subjects` as the maximum.
        studies=1000: how many are simulated for each design, under each hypothesis.
        seed, workers, executor, progress: the seed is by default this result's.
        """
        from stanwrap.dependent.planning.pilot import plan_from_pilot  # slow to import

        table = plan_from_pilot(self.analysis, subjects, trials, effect=effect, **options)
        self._plans[:] = [table.copy()]
        return table

    def report(
        self,
        path: str | PathLike[str],
        *,
        prob: float = 0.89,
        plan: pd.DataFrame | None = None,
        comparison: pd.DataFrame | None = None,
    ) -> None:
        """Write one HTML file. `plan` is by default the last made; `comparison` is `compare()`."""
        from stanwrap.report.page import of_result, render

        render.check_page_path(path)
        plan = next(iter(self._plans), None) if plan is None else plan
        page = self._warning_of_problems(
            lambda: of_result.result_page(self.analysis, prob, plan, comparison)
        )
        render.write_page(*page, path)

    def plot_data(self, by: Names = None, *, ax: "Axes | None" = None) -> "Figure":
        """Each subject's means as a line along the first factor, with panels for the others."""
        design = self.analysis.study.design
        by = roles.factors_shown(design, along=1) if by is None else by
        return self.fit.plot_data(by, subject=design.subject.name, ax=ax)

    def plot_means(
        self, by: Names = None, prob: float = 0.89, *, ax: "Axes | None" = None
    ) -> "Figure":
        from stanwrap.report.plots import estimates, style

        table, outcome = self.means(by, prob), roles.measure_of(self.analysis.study)
        return style.shown(estimates.plot_means(table, prob, outcome=outcome, ax=ax))

    def plot_contrasts(
        self, by: Names = None, prob: float = 0.89, *, ax: "Axes | None" = None, **options: Any
    ) -> "Figure":
        """Takes the options of `contrasts`."""
        from stanwrap.report.plots import estimates, style

        table, outcome = self.contrasts(by, prob, **options), roles.measure_of(self.analysis.study)
        return style.shown(estimates.plot_contrasts(table, prob, outcome=outcome, ax=ax))

    def plot_posterior(
        self, by: Names = None, prob: float = 0.89, *, ax: "Axes | None" = None
    ) -> "Figure":
        """The density of each difference between levels, by default of every factor in turn."""
        from stanwrap.report.plots import fits, style

        return style.shown(fits.plot_differences(self.analysis, by, prob, ax=ax))

    def plot_predictive(
        self, by: Names = None, *, prior: bool = False, ax: "Axes | None" = None
    ) -> "Figure":
        """In each condition, the data against simulations from the posterior, or the prior."""
        by = roles.factors_shown(self.analysis.study.design) if by is None else by
        return self.fit.plot_predictive(by, prior=prior, ax=ax)

    def plot_robustness(
        self, widths: Sequence[float] = WIDTHS, *, ax: "Axes | None" = None
    ) -> "Figure":
        """Each effect's Bayes factor against the prior's width."""
        from stanwrap.report.plots import priors, style

        return style.shown(priors.plot_robustness(self.sensitivity(widths), ax=ax))

    def plot_individuals(self, *args: Any, ax: "Axes | None" = None, **options: Any) -> "Figure":
        """Each subject's observed and shrunken effect. Takes the arguments of `individuals`."""
        from stanwrap.plotting import plot_individuals

        return plot_individuals(self.individuals(*args, **options), ax=ax)

    def to_json(self) -> str:
        """What is printed, unrounded."""
        return text.as_json(self.analysis)

    def __repr__(self) -> str:
        return text.as_text(self.analysis)

    def _repr_html_(self) -> str:
        return text.as_html(self.analysis)

    def _warning_of_problems[T](self, compute: Callable[[], T]) -> T:
        """Refits may bring problems of their own."""
        before = self.problems
        table = compute()
        for problem in self.problems:
            if problem not in before:
                warn(problem)
        return table
