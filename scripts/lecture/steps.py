"""The lecture's computations. Each task leaves the values that the summary quotes as JSON."""

import json
import warnings
from typing import Any

import numpy as np
import pandas as pd

import stanwrap as sw
from lecture.slides import MODES
from stanwrap.base.errors import DataError
from stanwrap.batch.analyses import comparison_text, write_comparison
from stanwrap.batch.task import Job, digest

VALUES = "values.json"


def classical(job: Job) -> None:
    """Step 1. As on the slides, the difference is neutral minus weapon."""
    from scipy import stats

    pairs = _pairs(job)
    paired = stats.ttest_rel(pairs["Neutral"], pairs["Weapon"])
    single = stats.ttest_1samp(pairs["Neutral"] - pairs["Weapon"], 0)
    lower, upper = paired.confidence_interval(0.95)
    values = {
        "mean Weapon": pairs["Weapon"].mean(),
        "mean Neutral": pairs["Neutral"].mean(),
        "r": pairs["Weapon"].corr(pairs["Neutral"]),
        "paired t": paired.statistic,
        "paired df": int(paired.df),
        "paired p": paired.pvalue,
        "paired lower": lower,
        "paired upper": upper,
        "paired se": stats.sem(pairs["Neutral"] - pairs["Weapon"]),
        "one-sample t": single.statistic,
        "one-sample p": single.pvalue,
    }
    table = pd.Series(values, name="value").rename_axis("quantity").to_frame()
    job.write_table("step01-t-tests", table)
    job.write_answer(table.to_string(float_format="{:.4f}".format))
    _write_values(job, values)


def weapon(job: Job) -> None:
    """Steps 2 to 5, and 7."""
    from stanwrap.report.plots.density import plot_density

    steps, pairs = _Steps(job), _pairs(job)
    differences = (pairs["Weapon"] - pairs["Neutral"]).rename("Difference").reset_index()
    differences.attrs["synthetic"] = job.is_synthetic
    for name in ("WPmodel0b", "WPmodel1b"):
        steps.fit(name, differences)
    for name in ("WPmodel0", "WPmodel0c", "WPmodel1", "WPmodel2", "WPmodel3", "WPmodel4"):
        steps.fit(name, job.table)
    steps.compare(2, "WPmodel0b", "WPmodel1b")
    steps.compare(3, "WPmodel0", "WPmodel0c")
    steps.compare(4, "WPmodel1", "WPmodel0")
    steps.compare(5, "WPmodel2", "WPmodel1")
    steps.compare(7, "WPmodel2", "WPmodel3", "WPmodel4")

    redundant = steps.fits["WPmodel1"]
    b1, b2 = (redundant.draws(label).to_numpy() for label in ("b[1]", "b[2]"))
    level = redundant.draws("a").to_numpy().mean(axis=1)
    steps.values |= {
        "WPmodel1 difference": np.mean(b1 - b2),
        "WPmodel1 correlation": np.corrcoef(level, b1)[0, 1],
        "b < 0": steps.fits["WPmodel2"].probability("b < 0"),
    }
    b = {name: steps.fits[name].draws("b") for name in ("WPmodel2", "WPmodel3", "WPmodel4")}
    label = f"b: weapon minus neutral ({steps.kind})"
    job.write_figure("step05-b", plot_density(b["WPmodel2"], label=label, reference=0))
    job.write_figure("step07-priors", plot_density(b, label=label, reference=0))
    steps.finish()


def reruns(job: Job) -> None:
    """Step 6: the same comparison on fresh draws, with few of them and with many."""
    rows = []
    for draws, runs in job.task.settings["runs"]:
        for run in range(1, runs + 1):
            with warnings.catch_warnings(action="ignore", category=sw.StanwrapWarning):
                fits = [  # whose problems step 5 reports
                    _fit(job, name, job.table, "quap", draws, run)
                    for name in ("WPmodel1", "WPmodel2")
                ]
                waic = sw.compare(*fits, criterion="waic")["WAIC"]
            rows.append({"draws": draws, "run": run, **waic.sort_index(), "winner": waic.idxmin()})
    table = pd.DataFrame(rows).set_index(["draws", "run"])
    job.write_table("step06-reruns", table)
    job.write_answer(table.to_string(float_format="{:.2f}".format))
    _write_values(job, {"runs": rows})


def pen(job: Job) -> None:
    """Steps 8 to 11."""
    from stanwrap.report.plots.density import plot_density

    steps = _Steps(job)
    flat, conditions, _, trend = (steps.fit(f"FFmodel{k}", job.table) for k in range(4))
    label = f"Mean rating ({steps.kind})"

    steps.means("step08-mean", flat.means().set_axis(["overall"]))
    job.write_figure("step08-mean", plot_density(flat.mean_draws(), label=label))

    steps.means("step09-means", conditions.means("Condition"))
    job.write_table("step09-contrasts", conditions.contrasts("Condition"))
    by_condition = conditions.mean_draws("Condition").to_pandas()
    job.write_figure("step09-means", plot_density(by_condition, label=label))

    steps.compare(10, *steps.fits)

    effects = {"b1: teeth": trend.draws("b1"), "b2: lips": trend.draws("b2")}
    label = f"Difference from no pen ({steps.kind})"
    job.write_figure("step11-effects", plot_density(effects, label=label, reference=0))
    steps.values |= {
        "teeth > lips": conditions.probability("b1 > b2"),
        "teeth > no pen": conditions.probability("b1 > 0"),
        "b1 > 0": trend.probability("b1 > 0"),
        "b2 < 0": trend.probability("b2 < 0"),
    }
    steps.finish()


class _Steps:
    """Fits by one method, with their tables written and their values noted as they come."""

    def __init__(self, job: Job) -> None:
        self._job, self._texts = job, list[str]()
        self._method, self._draws = job.task.settings["method"], job.task.settings["draws"]
        self.kind = "quap" if self._method == "quap" else "exact posterior"
        self.fits: dict[str, sw.Fit] = {}
        self.values: dict[str, Any] = {}

    def fit(self, name: str, data: Any) -> sw.Fit:
        fit = self.fits[name] = _fit(self._job, name, data, self._method, self._draws)
        summary = fit.summary()
        if self._method == "quap":
            summary.insert(0, "mode", fit.mode)
            self.values[f"{name} log-likelihood"] = fit.log_likelihood
        else:
            fit.save(self._job.folder / f"{name}.nc")
        self._job.write_table(name, summary)
        for label in summary.index.intersection([*MODES[name], "b[1]", "d"]):
            self.values[f"{name} {label}"] = summary.loc[label].iloc[0]  # the mode, or the mean
            self.values[f"{name} sd {label}"] = summary.loc[label, "sd"]
        self.values[f"{name} problems"] = fit.problems
        return fit

    def compare(self, step: int, *names: str) -> None:
        """By WAIC, as the lecture does. The exact posterior allows LOO as well."""
        fits = [self.fits[name] for name in names]
        waic = sw.compare(*fits, criterion="waic")
        write_comparison(self._job, f"step{step:02}-waic", waic)
        self._texts.append(f"Step {step}\n{comparison_text(waic)}")
        for name, row in waic.iterrows():
            self.values[f"{name} WAIC"] = row["WAIC"]
            self.values[f"step {step} weight {name}"] = row["weight"]
        self.values[f"step {step} gap"] = waic.loc[names[1], "WAIC"] - waic.loc[names[0], "WAIC"]
        self.values[f"step {step} waic"] = waic["verdict"].to_dict()
        self.values[f"step {step} waic doubted"] = bool(waic["unreliable"].any())
        if self._method != "quap":
            loo = sw.compare(*fits)
            self._job.write_table(f"step{step:02}-loo", loo)
            self._texts.append(comparison_text(loo))
            self.values[f"step {step} loo"] = loo["verdict"].to_dict()
            self.values[f"step {step} loo doubted"] = bool(loo["unreliable"].any())

    def means(self, name: str, table: pd.DataFrame) -> None:
        self._job.write_table(name, table)
        for level, row in table.iterrows():
            self.values |= {
                f"{level} {column}": row[column] for column in ("mean", "lower", "upper")
            }

    def finish(self) -> None:
        self._job.write_answer("\n\n".join(self._texts))
        _write_values(self._job, self.values)


def _fit(job: Job, name: str, data: Any, method: str, draws: int, run: int = 0) -> sw.Fit:
    seed = int(digest([job.seed, name, run]), 16) % 2**31
    with warnings.catch_warnings(record=True) as caught:
        fit = sw.fit(
            job.task.settings["models"][name],
            data,
            method=method,
            draws=draws,
            seed=seed,
            name=name,
        )
    for warning in caught:  # a folder holds several models, so say whose it is
        warnings.warn(f"{name}: {warning.message}", warning.category, stacklevel=1)
    return fit


def _pairs(job: Job) -> pd.DataFrame:
    """Each subject's mean time after each prime, for those who have both."""
    times = job.table.frame.groupby(["Subject", "Prime"], observed=True)["Time"].mean()
    pairs = times.unstack().dropna()
    if len(pairs) < 3:
        raise DataError(f"Only {len(pairs)} subjects have a time after both primes; 3 are needed.")
    return pairs


def _write_values(job: Job, values: dict[str, Any]) -> None:
    text = json.dumps({"synthetic": job.is_synthetic, **values}, indent=1)
    (job.folder / VALUES).write_text(text, encoding="utf-8")
