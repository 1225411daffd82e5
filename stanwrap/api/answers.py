"""`correlate`, `mediation` and `combine`, and the `Answers` that they return."""

from dataclasses import dataclass
from os import PathLike
from typing import TYPE_CHECKING, Any

import pandas as pd

from stanwrap.analyses import combination, correlation, output
from stanwrap.analyses import mediation as paths
from stanwrap.analyses.record import Record
from stanwrap.analyses.request import COMBINE, CORRELATE, MEDIATION, Kind
from stanwrap.base.arguments import check_names, read_arguments, show_arguments
from stanwrap.base.errors import StanwrapError, warn
from stanwrap.base.private import named
from stanwrap.document import html, terminal
from stanwrap.inference.infer import checked_seed
from stanwrap.posterior.intervals import check_prob
from stanwrap.tables.table import Data

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MODULES: dict[Kind, Any] = {CORRELATE: correlation, MEDIATION: paths, COMBINE: combination}


@dataclass(frozen=True, eq=False, repr=False)
class Answers:
    """A correlation, a mediation or a combination of studies. Print it for the answer."""

    record: Record

    @property
    def problems(self) -> list[str]:
        """Reasons not to trust the answer. Empty when there are none."""
        return list(map(named, self.record.problems))

    def summary(self) -> pd.DataFrame:
        """A row for each quantity.

        Returns
        -------
        DataFrame
            The posterior's `mean`, `sd`, `lower`, `upper` and `p_above_0`, with `bf10` and
            `log_bf10` where there is a test. A correlation adds the sample's `r` and effective `n`.
        """
        return self.record.summary()

    def bayes_factors(self) -> pd.DataFrame:
        """The tests, each beside its estimate.

        Returns
        -------
        DataFrame
            Of `combine`, the rows `fixed`, `random`, `inclusion` (their average) and
            `heterogeneity`. Otherwise those of `summary`.
        """
        return self.record.frames().get("bayes_factors", self.summary())

    def studies(self) -> pd.DataFrame:
        """The studies that were combined.

        Returns
        -------
        DataFrame
            Each one's own `estimate` and `se`, and the posterior of its true effect.
        """
        if not isinstance(self.record, combination.Combination):
            raise StanwrapError("Only what combine() returns has studies.")
        return self.record.studies_table()

    def plot(self, *, ax: "Axes | None" = None) -> "Figure":
        """The scatter plot, the path diagram or the forest plot.

        Parameters
        ----------
        ax : Axes, optional
            Draw there, and not in a new figure.

        Returns
        -------
        Figure
        """
        from stanwrap.analyses.plots import plot
        from stanwrap.report.plots import style

        return style.shown(plot(self.record, ax)[0])

    def report(self, path: str | PathLike[str], *, overwrite: bool = False) -> None:
        """Write the method and the results, with their tables and figure.

        Parameters
        ----------
        path : str or path
            Its ending chooses the format: .html, .docx, .tex or .md.
        overwrite : bool, default False
            Replace a file that stanwrap did not write, or that has been edited since.
        """
        from stanwrap.document.write import check_report_path, write_report

        check_report_path(path, overwrite)
        write_report(output.document(self.record), path, overwrite)

    def save(self, path: str | PathLike[str], *, overwrite: bool = False) -> None:
        """Write the answers to a file that `load` opens. It has no IDs and no unused column.

        Parameters
        ----------
        path : str or path
        overwrite : bool, default False
            Replace a file that stanwrap did not write, or that has been edited since.
        """
        from stanwrap.posterior import storage  # slow to import

        storage.save_answers(output.dump(self.record), path, overwrite)

    def to_json(self) -> str:
        """What is printed, unrounded.

        Returns
        -------
        str
            Strict JSON, in which a number that is too large or unknown is null.
        """
        return output.as_json(self.record)

    def __repr__(self) -> str:
        return named(terminal.as_text(output.overview(self.record)))

    def _repr_html_(self) -> str:
        return html.as_html(output.overview(self.record))


def correlate(data: Data, **arguments: Any) -> Answers:
    """Pearson's correlation, with JASP's default Bayes factor.

    Parameters
    ----------
    data : DataFrame, mapping of columns, or path
    x, y : str
        The two measurements.
    subject : str or list of str, optional
        Whose row it is. With several rows a person, the correlations within and between people
        are kept apart.
    scale : float, default 1
        The width of the stretched beta prior. At 1 it is flat.
    alternative : {"two-sided", "greater", "less"}
        Of the Bayes factor.
    where, derive, missing, prob, seed : optional
        As in `dependent_test`. Nothing is sampled, so the seed changes nothing.

    Returns
    -------
    Answers
        With the row `r`, or the rows `within` and `between`.

    Examples
    --------
    >>> trial = sw.correlate(sw.example("btheb").dropna(), x="bdi.pre", y="bdi.8m")
    >>> trial.summary().index.tolist()
    ['r']
    """
    return answered(CORRELATE, data, arguments)


def mediation(data: Data, **arguments: Any) -> Answers:
    """How much of the effect of x on an outcome goes through a mediator.

    Parameters
    ----------
    data : DataFrame, mapping of columns, or path
        One row for each observation.
    x : str
        Two conditions, whose effect is the later minus the earlier, or a measurement.
    mediator, outcome : str
        Measurements.
    subject : str or list of str, optional
        Whose row it is. It may be left out if each row is one person.
    covariates : str or list of str
        Measurements or labels for which every path is adjusted.
    levels, where, derive, missing, prob : optional
        As in `dependent_test`.
    seed, draws : int, optional
        Of the multilevel model, which serves several trials a person. The others are exact.

    Returns
    -------
    Answers
        With the rows `a`, `b`, `direct`, `indirect` and `total`.
    """
    return answered(MEDIATION, data, arguments)


def combine(data: Any, **arguments: Any) -> Answers:
    """A meta-analysis that averages over fixed and random effects.

    Parameters
    ----------
    data : list or mapping of results, or a table
        Results of `dependent_test`, or the paths of saved ones, are combined as Cohen's d. A table
        has a row for each study.
    estimate, se : str, optional
        The table's columns of effects and their standard errors.
    t, n, n2 : str, optional
        Or else, its columns of paired t and the number of pairs. With `n2`, t is of two groups.
    study : str, optional
        Its column of names.
    effect : str, optional
        The effect to take from results that have several.
    priors : mapping, optional
        On "effect" and "tau". The defaults, "dcauchy(0, 0.707)" and "dinvgamma(1, 0.15)", are for
        standardised effects.
    alternative : {"two-sided", "greater", "less"}
        Of the Bayes factors.
    where, derive, missing, prob, seed : optional
        As in `dependent_test`. Nothing is sampled, so the seed changes nothing.

    Returns
    -------
    Answers
        With the rows `effect`, `tau` (if the studies differ) and `new study`.

    Examples
    --------
    >>> both = sw.combine({"t": [2.1, 2.6], "n": [30, 45]}, t="t", n="n")
    >>> both.summary()["mean"].round(1)["effect"].item()
    0.4
    """
    return answered(COMBINE, data, arguments)


for _function, _kind in zip((correlate, mediation, combine), MODULES, strict=True):
    show_arguments(_function, _kind.options)


def request_of(kind: Kind, arguments: dict[str, Any]) -> Any:
    check_names(arguments, kind.options)
    request = read_arguments(kind.request, arguments)
    check_prob(request.prob)
    checked_seed(request.seed)
    return request


def answered(kind: Kind, data: Any, arguments: dict[str, Any]) -> Answers:
    request = request_of(kind, arguments)
    record = MODULES[kind].analyse(MODULES[kind].read(data, request), request)
    sample = record.sample
    for warning in (
        *sample.notes,
        *[f"{sample.dropped}."] * bool(sample.dropped),
        *record.problems,
    ):
        warn(warning)
    return Answers(record)
