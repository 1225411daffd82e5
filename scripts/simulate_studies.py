"""How `dependent_test` does on synthetic studies that break its assumptions, as real ones do.

Calibration (calibrate.py) draws data from the model itself, so it cannot show that the model is
wrong. Here each scenario has a population of its own, half of whose studies have no effect. Only
the public API is used, so the same studies can be given to any version of stanwrap.

    uv run scripts/simulate_studies.py run now.jsonl [SCENARIO ...] [--times 1]
    uv run scripts/simulate_studies.py table now.jsonl [earlier.jsonl]

A run adds each study to its file as it comes, and goes on from where it was stopped. `table`
prints Markdown, and fails if a target is missed by more than twice its Monte Carlo error.
"""

import argparse
import json
import math
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt
import pandas as pd
from scipy import integrate, special, stats
from threadpoolctl import threadpool_limits
from tqdm import tqdm

import stanwrap as sw

type Floats = npt.NDArray[np.float64]
# From a generator and 1 or 0 (the effect or none): a study's rows, and the population's cell means.
type Population = Callable[[np.random.Generator, int], tuple[pd.DataFrame, Floats]]
type Record = dict[str, Any]

PROB = 0.89
DRAWS = 1000
LINEAR = [-3, -1, 1, 3]


@dataclass(frozen=True)
class Scenario:
    """Cells are in the order of the between factor, if any, and then of the within factors."""

    title: str
    population: Population
    contrasts: dict[str, Sequence[float]]  # a weight for each cell
    studies: int = 400
    effect: str = "a"
    within: tuple[str, ...] = ("a",)
    between: tuple[str, ...] = ()
    options: dict[str, Any] = field(default_factory=dict)  # for `dependent_test`
    effect_contrast: str | None = None  # the contrast that is the whole of `effect`, if one is

    @property
    def subjects(self) -> int:
        """In the smallest group."""
        data, _ = self.population(np.random.default_rng(0), 0)
        return int(data.assign(all=1).groupby(["all", *self.between])["s"].nunique().min())


def rows_of(y: Floats, *axes: str) -> pd.DataFrame:
    """A long table from an array whose first axis is the subjects."""
    index = pd.MultiIndex.from_product([range(size) for size in y.shape], names=["s", *axes])
    return pd.DataFrame({"y": y.ravel()}, index).dropna().reset_index()


def subject_means(
    rng: np.random.Generator, subjects: int, means: Floats, sd: float, effect_sd: float
) -> Floats:
    """(subjects, two conditions, 1)"""
    effects = rng.normal(0, effect_sd, (subjects, 1)) * [-0.5, 0.5]
    return (means + rng.normal(0, sd, (subjects, 1)) + effects)[..., None]


def noisy_trials(
    subjects: int, trials: int, size: float, effect_sd: float, rng: np.random.Generator, on: int
) -> tuple[pd.DataFrame, Floats]:
    means = np.array([600, 600 + on * size])
    y = rng.normal(subject_means(rng, subjects, means, 80, effect_sd), 150, (subjects, 2, trials))
    return rows_of(y, "a", "trial"), means


def skewed_times(rng: np.random.Generator, on: int) -> tuple[pd.DataFrame, Floats]:
    """Ex-Gaussian. People differ in their slow tail, and lose up to a third of their trials."""
    shape, means = (30, 2, 40), np.array([450, 450 + on * 20.0])
    tails = rng.gamma(6, 150 / 6, (30, 1, 1))
    y = rng.normal(subject_means(rng, 30, means, 40, 15), 40, shape) + rng.exponential(tails, shape)
    y[rng.random(shape) < rng.uniform(0, 1 / 3, (30, 2, 1))] = np.nan
    return rows_of(y, "a", "trial"), means + 150


def noisy_visit(subjects: int, rng: np.random.Generator, on: int) -> tuple[pd.DataFrame, Floats]:
    means = on * np.array([0, 0.5, 1, 1.5])
    y = means + rng.normal(0, 2, (subjects, 1)) + rng.normal(0, [1, 1, 1, 5], (subjects, 4))
    return rows_of(y, "a"), means


def random_walk(rng: np.random.Generator, subjects: int, visits: int) -> Floats:
    """Visits that are further apart are less alike, and later ones vary more."""
    steps = rng.normal(size=(subjects, visits)).cumsum(axis=1)
    return rng.normal(0, 1.5, (subjects, 1)) + steps + rng.normal(0, 0.4, (subjects, visits))


def drift(subjects: int, rng: np.random.Generator, on: int) -> tuple[pd.DataFrame, Floats]:
    means = on * 0.25 * np.arange(6.0)
    return rows_of(means + random_walk(rng, subjects, 6), "a"), means


def unequal_groups(rng: np.random.Generator, on: int) -> tuple[pd.DataFrame, Floats]:
    group = np.repeat([0, 1], [45, 15])
    means, sds = np.array([[0, 0], [0, on * 4.0]]), np.array([[1, 1], [1, 5]])
    y = rng.normal(means[group], sds[group]) + rng.normal(0, 2, (60, 1))
    return rows_of(y, "a").assign(g=lambda rows: group[rows["s"]]), means.ravel()


def dropout(rng: np.random.Generator, on: int) -> tuple[pd.DataFrame, Floats]:
    """The higher the last score, the likelier that it stays the last. A third leave."""
    group = np.repeat([0, 1], 30)
    means = np.outer([0, on], [0, -0.6, -1.2, -1.8])
    y = means[group] + random_walk(rng, 60, 4)
    leaves = rng.random((60, 3)) < special.expit(-2.2 + 0.6 * y[:, :-1])
    y[:, 1:][leaves.cumsum(axis=1) > 0] = np.nan
    return rows_of(y, "a").assign(g=lambda rows: group[rows["s"]]), means.ravel()


def one_sided_slopes(rng: np.random.Generator, on: int) -> tuple[pd.DataFrame, Floats]:
    """A 2 x 2 design in which people differ in the effect of a at one level of b only."""
    means = on * np.array([[0, 0], [0, 0.8]])
    y = rng.normal(means[..., None], 1, (30, 2, 2, 10)) + rng.normal(0, 1, (30, 1, 1, 1))
    y[:, :, 1] += rng.normal(0, 1.2, (30, 1, 1)) * np.array([[-0.5], [0.5]])
    return rows_of(y, "a", "b", "trial"), means.ravel()


def items(rng: np.random.Generator, on: int) -> tuple[pd.DataFrame, Floats]:
    means = np.array([0, on * 0.6])
    by_item = subject_means(rng, 16, np.zeros(2), 0.5, 0.5).T
    y = rng.normal(subject_means(rng, 24, means, 1, 0.3) + by_item, 1)
    return rows_of(y, "a", "item"), means


def top_of_scale(rng: np.random.Generator, on: int) -> tuple[pd.DataFrame, Floats]:
    """Scores that cannot pass 10: a third of them are there, and with the effect up to 60%."""
    latent = 9.3 + on * np.array([0, 0.5, 1])
    y = np.minimum(latent + rng.normal(0, 1.2, (30, 1)) + rng.normal(0, 0.9, (30, 3)), 10)
    z = (10 - latent) / 1.5
    return rows_of(y, "a"), 10 - 1.5 * (z * stats.norm.cdf(z) + stats.norm.pdf(z))


def accuracy(rng: np.random.Generator, on: int) -> tuple[pd.DataFrame, Floats]:
    logits = np.array([3.2, 3.2 - on * 0.8])
    y = rng.random((24, 2, 50)) < special.expit(subject_means(rng, 24, logits, 0.8, 0.5))
    nodes, weights = special.roots_hermitenorm(40)
    means = special.expit(logits[:, None] + math.hypot(0.8, 0.25) * nodes) @ weights / weights.sum()
    return rows_of(y.astype(float), "a", "trial"), means


def two_conditions(title: str, population: Population, studies: int, **options: str) -> Scenario:
    contrasts: dict[str, Sequence[float]] = {"difference": [-1, 1]}
    reference = None if "item" in options else "difference"  # subjects' scores ignore the items
    return Scenario(
        title, population, contrasts, studies, options=options, effect_contrast=reference
    )


VISITS: dict[str, Sequence[float]] = {
    "quiet pair": [-1, 1, 0, 0],
    "noisy pair": [-1, 0, 0, 1],
    "linear trend": LINEAR,
}
DRIFTS: dict[str, Sequence[float]] = {
    "neighbours": [0, 0, -1, 1, 0, 0],
    "last - first": [-1, 0, 0, 0, 0, 1],
    "linear trend": [-5, -3, -1, 1, 3, 5],
}
SCENARIOS = {
    "trials": two_conditions(
        "20 people x 200 trials, a small effect", partial(noisy_trials, 20, 200, 12, 8), 200
    ),
    "same-effect": two_conditions(
        "24 x 150 trials, the same effect in all", partial(noisy_trials, 24, 150, 15, 0), 200
    ),
    "large": two_conditions(
        "1,000 people, a tiny effect", partial(noisy_trials, 1000, 1, 17, 0), 200
    ),
    "skewed": two_conditions("30 x 40 skewed times", skewed_times, 200),
    "skewed-log": two_conditions("The same, as lognormal", skewed_times, 200, family="lognormal"),
    "variances": Scenario("30 people, sds 1, 1, 1, 5", partial(noisy_visit, 30), VISITS),
    "variances-15": Scenario("15 people, sds 1, 1, 1, 5", partial(noisy_visit, 15), VISITS),
    "drift": Scenario("30 people, drifting correlations", partial(drift, 30), DRIFTS),
    "drift-15": Scenario("15 people, drifting correlations", partial(drift, 15), DRIFTS),
    "groups": Scenario(
        "45 controls, 15 more variable patients",
        unequal_groups,
        {
            "controls' change": [-1, 1, 0, 0],
            "patients' change": [0, 0, -1, 1],
            "interaction": [1, -1, -1, 1],
        },
        effect="a:g",
        between=("g",),
        effect_contrast="interaction",
    ),
    "dropout": Scenario(
        "2 x 30 people, a third drop out",
        dropout,
        {
            "controls' change": [-1, 0, 0, 1, 0, 0, 0, 0],
            "groups at the end": [0, 0, 0, -1, 0, 0, 0, 1],
            "difference in trend": [*(-weight for weight in LINEAR), *LINEAR],
        },
        effect="a:g",
        between=("g",),
    ),
    "simple-effects": Scenario(
        "30 people, 2 x 2, one effect varies",
        one_sided_slopes,
        {
            "steady simple effect": [-1, 0, 1, 0],
            "varying simple effect": [0, -1, 0, 1],
            "interaction": [1, -1, -1, 1],
        },
        200,
        effect="a:b",
        within=("a", "b"),
        effect_contrast="interaction",
    ),
    "ceiling": Scenario(
        "30 people, scores at a ceiling",
        top_of_scale,
        {"first pair": [-1, 1, 0], "last pair": [0, -1, 1]},
        200,
    ),
    "items": two_conditions("24 people x 16 items, both with slopes", items, 100, item="item"),
    "accuracy": two_conditions("24 x 50 answers, 95% right", accuracy, 40, family="bernoulli"),
}


def one_study(name: str, number: int) -> Record:
    """Studies with an odd number have the effect."""
    scenario = SCENARIOS[name]
    data, means = scenario.population(np.random.default_rng([number, *name.encode()]), number % 2)
    by = [*scenario.between, *scenario.within]
    with warnings.catch_warnings(action="ignore", category=sw.StanwrapWarning):
        result = sw.dependent_test(
            data,
            outcome="y",
            subject="s",
            within=scenario.within,
            between=scenario.between,
            seed=number + 1,
            draws=DRAWS,
            **scenario.options,
        )
        evidence = result.bayes_factors().loc[scenario.effect]
        intervals = result.contrasts(by, PROB, weights=scenario.contrasts)
    record = {
        "scenario": name,
        "number": number,
        "log_bf10": evidence["log_bf10"],
        "withheld": bool(evidence.get("withheld", False)),
        "p": result.classical().loc[scenario.effect, "p_gg"],
        "has_problems": bool(result.problems),
    }
    for contrast, weights in scenario.contrasts.items():
        truth, (lower, upper) = means @ weights, intervals.loc[contrast, ["lower", "upper"]]
        estimate, se, df, _ = welch(data, scenario, weights)
        margin = se * stats.t.ppf((1 + PROB) / 2, df)
        record[f"covers {contrast}"] = bool(lower < truth < upper)
        record[f"t covers {contrast}"] = bool(abs(estimate - truth) < margin)
    if scenario.effect_contrast:
        weights = scenario.contrasts[scenario.effect_contrast]
        if scenario.options.get("family") == "lognormal":
            data = data.assign(y=np.log(data.y))
        estimate, se, df, n = welch(data, scenario, weights)
        record["jzs_log_bf10"] = jzs_log_bf10(estimate / se, df, n)
    if len(scenario.contrasts) == 1 or scenario.effect_contrast:
        weights = scenario.contrasts[scenario.effect_contrast or "difference"]
        wide = result.contrasts(by, 0.99, weights=weights).iloc[0]
        record["excludes_zero"] = bool(wide["lower"] * wide["upper"] > 0)
    return record


def jzs_log_bf10(t: float, df: float, n: float) -> float:
    """Equation 1 of Rouder et al. (2009), with a Cauchy of scale 0.707, apart from stanwrap's."""

    def log_likelihood(ng: float) -> float:
        return -math.log1p(ng) / 2 - (df + 1) / 2 * math.log1p(t**2 / (1 + ng) / df)

    def integrand(log_g: float) -> float:
        log_prior = -log_g / 2 - math.exp(-log_g) / 4 - math.log(4 * math.pi) / 2
        return math.exp(log_likelihood(n * math.exp(log_g)) + log_prior)

    return math.log(integrate.quad(integrand, -10, 30, epsabs=0)[0]) - log_likelihood(0)


def welch(
    data: pd.DataFrame, scenario: Scenario, weights: Sequence[float]
) -> tuple[float, float, float, float]:
    """A contrast's estimate, standard error, df and effective n, from those who have its cells."""
    groups = [rows for _, rows in data.groupby([*scenario.between])] if scenario.between else [data]
    estimate, variances, dfs = 0.0, [], []
    for rows, part in zip(groups, np.reshape(weights, (len(groups), -1)), strict=True):
        if part.any():
            cells = rows.pivot_table("y", "s", [*scenario.within]).loc[:, part != 0]
            scores = cells.dropna().to_numpy() @ part[part != 0]
            estimate += scores.mean()
            variances.append(scores.var(ddof=1) / len(scores))
            dfs.append(len(scores) - 1)
    df = sum(variances) ** 2 / np.sum(np.square(variances) / dfs)
    return float(estimate), math.sqrt(sum(variances)), float(df), 1 / np.sum(1 / np.add(dfs, 1))


def read(path: Path) -> list[Record]:
    return [json.loads(line) for line in path.read_text().splitlines()]


def run(path: Path, names: Sequence[str], times: float) -> None:
    """Scenarios take turns, so that a run that is stopped has some of each."""
    done = {(study["scenario"], study["number"]) for study in read(path)} if path.exists() else ()
    wanted = [(name, n) for name in names for n in range(round(SCENARIOS[name].studies * times))]
    wanted.sort(key=lambda study: study[1] // 2 / SCENARIOS[study[0]].studies)
    with threadpool_limits(1), path.open("a") as file:
        for study in tqdm([study for study in wanted if study not in done], disable=None):
            print(json.dumps(one_study(*study)), file=file, flush=True)


@dataclass(frozen=True)
class Rate:
    count: int
    total: int

    @classmethod
    def of(cls, events: pd.Series) -> "Rate":
        return cls(int(events.sum()), int(events.count()))

    @property
    def share(self) -> float:
        return self.count / self.total

    def __str__(self) -> str:
        """In per cent. A study is added on each side for the error, which is never zero."""
        share = (self.count + 1) / (self.total + 2)
        return f"{100 * self.share:.0f} ± {100 * math.sqrt(share * (1 - share) / self.total):.0f}"


@dataclass(frozen=True)
class Target:
    """A rate that should lie between two shares, in each of some cases."""

    title: str
    low: float
    high: float
    rates: dict[str, Rate]

    def missed(self, errors: float = 2) -> list[str]:
        """The cases outside by more than so many Monte Carlo errors, by a binomial test."""
        tail = stats.norm.sf(errors)
        return [
            case
            for case, rate in self.rates.items()
            if stats.binom.cdf(rate.count, rate.total, self.low) < tail
            or stats.binom.sf(rate.count - 1, rate.total, self.high) < tail
        ]


def by_scenario(records: list[Record]) -> dict[str, pd.DataFrame]:
    frames = {name: pd.DataFrame(r for r in records if r["scenario"] == name) for name in SCENARIOS}
    return {name: frame for name, frame in frames.items() if len(frame) > 1}


def targets(records: list[Record]) -> list[Target]:
    agrees = Target("Log BF within 0.7 or 25% of the JZS test of subjects' scores", 0.85, 1, {})
    against = Target('"Against" although the 99% interval leaves out zero', 0, 0, {})
    false = Target("BF10 > 3 with no effect", 0, 0.05, {})
    small = Target("89% interval covers, 15 to 29 subjects in a group", 0.84, 1, {})
    large = Target("89% interval covers, 30 or more", 0.85, 0.93, {})
    alarms = Target("Verdict withheld for wild rows", 0, 0.02, {})
    for name, studies in by_scenario(records).items():
        scenario, evidence = SCENARIOS[name], studies["log_bf10"]
        if (jzs := studies.get("jzs_log_bf10")) is not None:
            agrees.rates[name] = Rate.of((evidence - jzs).abs() <= (jzs.abs() / 4).clip(lower=0.7))
        if "excludes_zero" in studies:
            against.rates[name] = Rate.of(studies["excludes_zero"] & (evidence < -math.log(3)))
        false.rates[name] = Rate.of(evidence[studies["number"] % 2 == 0] > math.log(3))
        alarms.rates[name] = Rate.of(studies["withheld"])
        coverage = large if scenario.subjects >= 30 else small
        for contrast in scenario.contrasts:
            coverage.rates[f"{name}: {contrast}"] = Rate.of(studies[f"covers {contrast}"])
    return [each for each in (agrees, against, false, small, large, alarms) if each.rates]


def target_rows(records: list[Record]) -> Iterator[Sequence[str]]:
    yield "Rate", "Target", "Over all studies", "Range of the cases", "Missed in"
    for target in targets(records):
        rates = target.rates.values()
        whole = Rate(sum(rate.count for rate in rates), sum(rate.total for rate in rates))
        shares = [100 * rate.share for rate in rates]
        yield (
            target.title,
            f"{100 * target.low:.0f} to {100 * target.high:.0f}" if target.high else "never",
            f"{100 * whole.share:.1f}",
            f"{min(shares):.0f} to {max(shares):.0f}",
            ", ".join(target.missed()) or f"none of {len(rates)}",
        )


def coverage_rows(records: list[Record], earlier: list[Record]) -> Iterator[Sequence[str]]:
    yield (
        "Scenario",
        "Studies",
        "Contrast",
        "stanwrap",
        "t interval",
        "Difference",
        "Earlier default",
    )
    before = by_scenario(earlier)
    for name, studies in by_scenario(records).items():
        head = [SCENARIOS[name].title, str(len(studies))]
        for contrast in SCENARIOS[name].contrasts:
            ours, classical = (studies[f"{who}covers {contrast}"] for who in ("", "t "))
            # On the same studies, most of the luck cancels out of the difference.
            gap, error = ours.mean() - classical.mean(), math.sqrt((ours != classical).sum() + 1)
            difference = f"{round(100 * gap):+d} ± {100 * error / len(studies):.0f}"
            old = str(Rate.of(before[name][f"covers {contrast}"])) if name in before else ""
            yield *head, contrast, str(Rate.of(ours)), str(Rate.of(classical)), difference, old
            head = ["", ""]


def evidence_rows(records: list[Record], earlier: list[Record], on: int) -> Iterator[Sequence[str]]:
    """With the effect, or without it."""
    right, wrong = ("BF10 > 10", "BF10 < 1/3") if on else ("BF10 < 1/3", "BF10 > 3")
    yield "Scenario", right, wrong, "p < .05", f"Earlier: {right}", f"Earlier: {wrong}"

    def rates(studies: pd.DataFrame) -> list[str]:
        chosen = studies[studies["number"] % 2 == on]
        bf10 = np.exp(chosen["log_bf10"].clip(upper=100))
        events = (bf10 > 10, bf10 < 1 / 3) if on else (bf10 < 1 / 3, bf10 > 3)
        return [str(Rate.of(event)) for event in (*events, chosen["p"] < 0.05)]

    before = by_scenario(earlier)
    for name, studies in by_scenario(records).items():
        old = rates(before[name])[:2] if name in before else ["", ""]
        yield SCENARIOS[name].title, *rates(studies), *old


def markdown(rows: Iterator[Sequence[str]]) -> str:
    head, *body = (f"| {' | '.join(row)} |" for row in rows)
    return "\n".join([head, "|---" * (head.count("|") - 1) + "|", *body, ""])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    commands = parser.add_subparsers(dest="command", required=True)
    add = commands.add_parser("run", help="simulate and analyse studies").add_argument
    add("path", type=Path)
    add("scenarios", nargs="*", choices=SCENARIOS, metavar="SCENARIO", help="default: all")
    add("--times", type=float, default=1, help="multiplies each scenario's number of studies")
    add = commands.add_parser("table", help="print the rates, and check the targets").add_argument
    add("path", type=Path)
    add("earlier", type=Path, nargs="?", help="a run of another version, to set beside it")
    options = parser.parse_args()
    if options.command == "run":
        run(options.path, options.scenarios or list(SCENARIOS), options.times)
        return 0
    records, earlier = read(options.path), read(options.earlier) if options.earlier else []
    print(markdown(target_rows(records)))
    print(markdown(coverage_rows(records, earlier)))
    print(markdown(evidence_rows(records, earlier, on=1)))
    print(markdown(evidence_rows(records, earlier, on=0)))
    return any(target.missed() for target in targets(records))


if __name__ == "__main__":
    sys.exit(main())
