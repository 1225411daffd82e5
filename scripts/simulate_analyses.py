"""The hard nulls of correlation, mediation and meta-analysis, on synthetic studies.

    uv run scripts/simulate_analyses.py [--studies 400] [--fitted 60] [WORD ...]

For each case: how often BF10 passes 3, and how often the 89% interval holds the truth. Only cases
whose name has one of the words are run.
"""

import argparse
import warnings
from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd

import stanwrap as sw
from stanwrap.analyses.true_correlation import true_correlation
from stanwrap.dependent.prepare import prepare

type Rng = np.random.Generator
type Outcome = tuple[pd.Series, float]  # a row of the summary, and the truth

ROLES = {"x": "x", "mediator": "m", "outcome": "y"}


def correlation(rng: Rng, people: int, rows: int, slope_sd: float = 0, phi: float = 0) -> Outcome:
    """People's means correlate at .8. Within them, the mean slope is zero."""
    noise = rng.normal(size=(2, people, rows))
    for row in range(1, rows):
        noise[..., row] = phi * noise[..., row - 1] + np.sqrt(1 - phi**2) * noise[..., row]
    level, other, slope = rng.normal(size=(3, people, 1))
    x = 3 * level + noise[0]
    y = 3 * (0.8 * level + 0.6 * other) + slope_sd * slope * noise[0] + noise[1]
    data = {"x": x.ravel(), "y": y.ravel(), "id": np.repeat(range(people), rows)}
    return sw.correlate(data, x="x", y="y", subject="id").summary().loc["within"], 0


def retest(rng: Rng, sd: float, rho: float, trials: int = 20) -> Outcome:
    """People's effects in two sessions, whose noise differs from person to person."""
    effects = 1 + sd * rng.multivariate_normal([0, 0], [[1, rho], [rho, 1]], 40)
    person, session, x, _ = np.indices((40, 2, 2, trials)).reshape(4, -1)
    y = effects[person, session] * x + rng.normal(0, rng.lognormal(0, 0.3, 40)[person])
    data = {"id": person, "session": session, "x": x, "y": y}
    study = prepare(data, outcome="y", subject="id", within=["x", "session"]).study  # no fit
    return true_correlation(study, "session", None, 1, 0.89).summary().loc["true"], rho


def groups(rng: Rng, a: float, b: float) -> Outcome:
    """The smaller group has twice the sd."""
    x = np.repeat([0, 1], [15, 30])
    m = a * x + rng.normal(0, 2 - x)
    data = {"x": x, "m": m, "y": 0.3 * x + b * m + rng.normal(0, 2 - x)}
    return sw.mediation(data, **ROLES).summary().loc["indirect"], a * b


def within(rng: Rng, a: float, b: float, rows: int) -> Outcome:
    """People's means of the mediator and the outcome go together, and their paths vary."""
    level, own_a, own_b = rng.normal(size=(3, 24, 1)) * np.c_[[2, 0.3, 0.2 * (rows > 2)]][..., None]
    x = np.tile([0, 1], (24, rows // 2))
    m = (a + own_a) * x + rng.normal(size=x.shape)
    y = 0.3 * x + (b + own_b) * m + rng.normal(size=x.shape)
    columns = {"x": x, "m": m + level, "y": y + level, "id": np.indices(x.shape)[0]}
    data = {name: column.ravel() for name, column in columns.items()}
    result = sw.mediation(data, **ROLES, subject="id", seed=int(rng.integers(10**9)), draws=1000)
    return result.summary().loc["indirect"], a * b


def studies(rng: Rng, count: int, tau: float, mean: float = 0, row: str = "effect") -> Outcome:
    n = rng.integers(20, 80, count)
    t = rng.normal(rng.normal(mean, tau, count) * n**0.5)
    t /= np.sqrt(rng.chisquare(n - 1) / (n - 1))
    truth = {"tau": tau, "new study": rng.normal(mean, tau)}.get(row, mean)
    result = sw.combine({"t": t, "n": n}, t="t", n="n")
    return pd.concat([result.summary(), result.bayes_factors()]).loc[row], truth


CASES: dict[str, Callable[[Rng], Outcome]] = {
    "Correlation only between 20 people, 5 rows each": partial(correlation, people=20, rows=5),
    "Correlation: 20 people's slopes vary around 0": partial(
        correlation, people=20, rows=50, slope_sd=0.5
    ),
    "Correlation: 6 people's slopes vary around 0": partial(
        correlation, people=6, rows=50, slope_sd=0.5
    ),
    "Correlation: diaries with autocorrelation .7": partial(
        correlation, people=20, rows=30, phi=0.7
    ),
    "True correlation of 0, tiny true variance": partial(retest, sd=0.03, rho=0),
    "True correlation of .5, tiny true variance": partial(retest, sd=0.03, rho=0.5),
    "True correlation of 0, 3 trials a cell": partial(retest, sd=0.8, rho=0, trials=3),
    "True correlation of .7, reliability .5": partial(retest, sd=0.35, rho=0.7),
    "Mediation, two unequal groups: a = 0, large b": partial(groups, a=0, b=1),
    "Mediation, two unequal groups: b = 0, large a": partial(groups, a=2, b=0),
    "Mediation, two conditions: a = 0, large b": partial(within, a=0, b=1, rows=2),
    "Mediation, two conditions: b = 0, large a": partial(within, a=2, b=0, rows=2),
    "Mediation, multilevel: a = 0, large b": partial(within, a=0, b=1, rows=12),
    "Mediation, multilevel: b = 0, large a": partial(within, a=2, b=0, rows=12),
    "Combining 2 studies, no heterogeneity": partial(studies, count=2, tau=0),
    "Combining 3 studies, tau 0.02": partial(studies, count=3, tau=0.02),
    "Combining 2 studies, tau 0.15": partial(studies, count=2, tau=0.15),
    "Combining 3 studies, tau 0.15": partial(studies, count=3, tau=0.15),
    "Combining 3 studies, tau 0.3": partial(studies, count=3, tau=0.3),
    "Combining 3 studies, tau 0.3: random effects": partial(
        studies, count=3, tau=0.3, row="random"
    ),
    "Combining 10 studies, tau 0.15": partial(studies, count=10, tau=0.15),
    "Combining 3 studies, tau 0.15: a new study": partial(
        studies, count=3, tau=0.15, mean=0.4, row="new study"
    ),
    "Combining 10 equal studies: tau": partial(studies, count=10, tau=0, mean=0.4, row="tau"),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("words", nargs="*")
    parser.add_argument("--studies", type=int, default=400)
    parser.add_argument("--fitted", type=int, default=60, help="studies, where Stan must run")
    options = parser.parse_args()
    warnings.simplefilter("ignore", sw.StanwrapWarning)
    print("| Case | Studies | BF10 > 3 | Interval holds the truth |\n|---|---|---|---|")
    for name, case in CASES.items():
        if not options.words or any(word in name for word in options.words):
            count = options.fitted if "multilevel" in name else options.studies
            found = [case(np.random.default_rng(seed)) for seed in range(count)]
            tests = pd.Series([row["bf10"] for row, _ in found]).dropna()
            false = f"{(tests > 3).mean():.1%}" if len(tests) else ""
            held = np.mean([row["lower"] <= truth <= row["upper"] for row, truth in found])
            print(f"| {name} | {count} | {false} | {held:.0%} |", flush=True)


if __name__ == "__main__":
    main()
