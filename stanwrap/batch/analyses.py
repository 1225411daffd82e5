"""The three kinds of analysis in a study file: how each is checked, and what it writes."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from stanwrap.batch import follow_ups
from stanwrap.batch.schema import ComparisonSection, DesignSection, ModelSection
from stanwrap.batch.task import Job
from stanwrap.comparison import compare
from stanwrap.dependent.prepare import prepare
from stanwrap.errors import DataError, warn
from stanwrap.fitting import Fit, fit
from stanwrap.inference.identification import require_noise
from stanwrap.inference.quap import require_joint_mode
from stanwrap.language.build import build_model
from stanwrap.model.model import Model
from stanwrap.posterior import storage
from stanwrap.posterior.comparable import require_comparable
from stanwrap.posterior.means import column_names
from stanwrap.report.text import evidence_table
from stanwrap.result import dependent_test
from stanwrap.tables.columns import find_column
from stanwrap.tables.filters import keep
from stanwrap.tables.table import Table

SAVED_FIT = "fit.nc"
REPORT = "report.html"

_MODEL_KEYS = {"family", "priors", "link", "bounds"}
_DESIGN_KEYS = _MODEL_KEYS | {
    *("outcome", "subject", "within", "between", "covariates", "item", "where", "cells", "trials")
}
_HYPOTHESIS_KEYS = {"scale", "alternative", "null"}


def _arguments(section: ModelSection | DesignSection, keys: set[str]) -> dict[str, Any]:
    given = section.model_dump(include=keys, exclude_defaults=True)
    return {key: tuple(own) if key in ("bounds", "null") else own for key, own in given.items()}


def check_model(section: ModelSection, table: Table) -> Model:
    table = keep(table, section.where) if section.where else table
    model = build_model(section.model, table, **_arguments(section, _MODEL_KEYS))
    require_noise(model)
    if section.method == "quap":
        require_joint_mode(model)
    column_names(model, section.means)
    return model


def run_model(job: Job) -> None:
    from stanwrap.report.plots.estimates import plot_contrasts, plot_means
    from stanwrap.report.plots.fits import plot_posterior

    section = ModelSection(**job.task.settings)
    arguments = _arguments(section, _MODEL_KEYS | {"model", "method", "draws", "where"})
    fitted = fit(data=job.table, seed=job.seed, name=job.task.name, **arguments)
    model = fitted.posterior.model
    kept = (*column_names(model, section.keep), *column_names(model, section.means))
    fitted.save(job.folder / SAVED_FIT, keep=kept)
    job.write_answer(repr(fitted), is_labelled=True)
    job.write_table("summary", fitted.summary())
    job.write_figure("posterior", plot_posterior(fitted.posterior))
    if section.means:
        outcome = fitted.posterior.model.outcome.name
        means, contrasts = fitted.means(section.means), fitted.contrasts(section.means)
        job.write_table("means", means)
        job.write_table("contrasts", contrasts)
        job.write_figure("means", plot_means(means, outcome=outcome))
        job.write_figure("contrasts", plot_contrasts(contrasts, outcome=outcome))
    if section.report:
        fitted.report(job.folder / REPORT, by=section.means or None)


def check_design(section: DesignSection, table: Table) -> None:
    analysis = prepare(table, **_arguments(section, _DESIGN_KEYS | _HYPOTHESIS_KEYS))
    follow_ups.check_individuals(section, analysis.study)
    if section.plan is not None:
        follow_ups.check_plan(section.plan, analysis)


def run_design(job: Job) -> None:
    from stanwrap.report.plots.estimates import plot_contrasts, plot_means

    section = DesignSection(**job.task.settings)
    arguments = _arguments(section, _DESIGN_KEYS | _HYPOTHESIS_KEYS | {"draws"})
    result = dependent_test(job.table, seed=job.seed, **arguments)
    result.fit.save(job.folder / SAVED_FIT, keep=section.keep)
    notes = follow_ups.write_follow_ups(job, section, result)
    job.write_answer("\n\n".join([repr(result), *notes]), is_labelled=True)
    (job.folder / "result.json").write_text(result.to_json(), encoding="utf-8")
    means, contrasts = result.means(), result.contrasts()
    job.write_table("means", means)
    job.write_table("contrasts", contrasts)
    job.write_table("bayes_factors", evidence_table(result.analysis))
    job.write_table("models", result.models())
    job.write_table("summary", result.fit.summary())
    try:
        classical = result.classical()
    except DataError as too_few:
        warn(str(too_few))
    else:
        job.write_table("classical", classical)
    job.write_figure("means", plot_means(means, outcome=section.outcome))
    job.write_figure("contrasts", plot_contrasts(contrasts, outcome=section.outcome))
    if section.report:
        result.report(job.folder / REPORT)


def check_comparison(section: ComparisonSection, models: Sequence[Model]) -> None:
    require_comparable(section.models, models)
    if section.unit is not None:
        for model in models:
            find_column(model.table, section.unit)


def run_comparison(job: Job) -> None:
    section = ComparisonSection(**job.task.settings)
    fits = [Fit(storage.load(job.inputs[name]).posterior) for name in section.models]
    table = compare(*fits, criterion=section.criterion, unit=section.unit)
    write_comparison(job, "comparison", table)
    job.write_answer(comparison_text(table))


def write_comparison(job: Job, name: str, table: pd.DataFrame) -> None:
    from stanwrap.report.plots.estimates import plot_comparison

    job.write_table(name, table)
    job.write_figure(name, plot_comparison(table))


def comparison_text(table: pd.DataFrame) -> str:
    shown = table.drop(columns="unit").rename_axis(columns=None, index=None)
    return "\n".join([shown.to_string(float_format="{:z.2f}".format), "", *table.attrs["notes"]])
