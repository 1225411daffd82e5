"""How `dependent_test` does where the truth is known, and the data are as untidy as real ones.

Calibration (calibrate.py) draws data from the model itself, so it cannot show that the model is
wrong. Here true nulls are made from real studies: each subject's differences get a random sign, or
the groups are dealt out again. Every second study then has a known effect added. Three synthetic
populations supply what the example data lack.

    uv run scripts/simulate_studies.py run studies.jsonl [SCENARIO ...] [--times 1]
    uv run scripts/simulate_studies.py table studies.jsonl

A run adds each study to its file as it comes, and goes on from where it was stopped. `table`
prints Markdown, and fails if a target is missed by more than twice its Monte Carlo error.
"""

import argparse
import json
import math
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import special
from threadpoolctl import threadpool_limits
from tqdm import tqdm

import stanwrap as sw

type Null = Callable[[np.random.Generator], pd.DataFrame]
type Record = dict[str, Any]

DRAWS = 1000
TARGETS = {"effect": (0, 4), "contrast": (0, 4), "ordering": (0, 4), "covers": (84, 94)}  # per cent
example = cache(sw.example)


@dataclass(frozen=True)
class Scenario:
    """The added effect is `size` times the column `dose`, and so is the truth of `contrast`."""

    title: str
    null: Null  # columns s and y, with a, g or x as the design has them
    roles: dict[str, Any]
    effect: str
    size: float
    contrast: Callable[[sw.Result], pd.DataFrame] = sw.Result.contrasts  # its last row
    ordering: str | None = None
    studies: int = 200


def some(data: pd.DataFrame, count: int, rng: np.random.Generator, unit: str = "s") -> pd.DataFrame:
    return data[data[unit].isin(rng.choice(data[unit].unique(), count, replace=False))].copy()


def flipped(data: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    """Without the conditions' means, and with each subject's profile as likely upside down."""
    y = data.y - data.groupby("a").y.transform("mean")
    level = y.groupby(data.s).transform("mean")
    signs = rng.choice([-1, 1], data.s.nunique())[pd.factorize(data.s)[0]]
    return data.assign(y=level + signs * (y - level), dose=data.a / data.a.max())


def dealt(
    data: pd.DataFrame, groups: int, rng: np.random.Generator, unit: str = "s"
) -> pd.DataFrame:
    codes = pd.factorize(data[unit])[0]
    g = rng.permutation(np.arange(codes.max() + 1) % groups)[codes]
    return data.assign(g=g, dose=g / (groups - 1))


def sleep_days(days: Sequence[int], rng: np.random.Generator, kept: float = 1) -> pd.DataFrame:
    data = example("sleepstudy").rename(columns={"Reaction": "y", "Days": "a", "Subject": "s"})
    data = flipped(data[data.a.isin(days)], rng)
    return data[rng.random(len(data)) < kept]


def crossover(rng: np.random.Generator) -> pd.DataFrame:
    """Two days of sleep loss are the periods, and most people get the treatment second."""
    data = example("sleepstudy").rename(columns={"Reaction": "y", "Subject": "s"})
    data = dealt(data[data.Days.isin(rng.choice(10, 2, replace=False))], 3, rng)
    a = 1 * ((data.g > 0) == (data.Days == data.Days.max()))
    return data.assign(a=a, dose=a)


def stroop(outcome: str, subjects: int, rng: np.random.Generator) -> pd.DataFrame:
    """Half of the people have their two conditions' labels swapped."""
    data = example("stroop").dropna().rename(columns={"pno": "s", outcome: "y"})
    data = some(data, subjects, rng)
    is_swapped = rng.random(subjects)[pd.factorize(data.s)[0]] < 0.5
    a = 1 * ((data.congruency == "incongruent") != is_swapped)
    return data.assign(a=a, dose=a)[["s", "a", "y", "dose"]]


def trial(rng: np.random.Generator) -> pd.DataFrame:
    visits = {name: a for a, name in enumerate(["bdi.pre", "bdi.2m", "bdi.3m", "bdi.5m", "bdi.8m"])}
    wide = example("btheb")[list(visits)].rename(columns=visits).rename_axis("s").reset_index()
    data = dealt(wide.melt("s", var_name="a", value_name="y").astype({"a": int}), 2, rng)
    return data.assign(dose=data.g * (data.a > 0))


def notes(rng: np.random.Generator) -> pd.DataFrame:
    data = example("laptop_urry").rename(columns={"pid": "s", "overall": "y"})
    return dealt(some(data, 36, rng), 3, rng)


def schools(rng: np.random.Generator) -> pd.DataFrame:
    data = example("schools").rename(columns={"awarded": "y"}).rename_axis("s").reset_index()
    return dealt(some(data, 20, rng, "school"), 2, rng, "school")


def rows_of(y: np.ndarray, *axes: str) -> pd.DataFrame:
    index = pd.MultiIndex.from_product([range(size) for size in y.shape], names=["s", *axes])
    return pd.DataFrame({"y": y.ravel()}, index).dropna().reset_index()


def dropout(rng: np.random.Generator) -> pd.DataFrame:
    """The higher the last score, the likelier that it stays the last. A third leave."""
    y = rng.normal(0, 1.5, (60, 1)) + rng.normal(size=(60, 4)).cumsum(axis=1)
    leaves = rng.random((60, 3)) < special.expit(-2.2 + 0.6 * y[:, :-1])
    y[:, 1:][leaves.cumsum(axis=1) > 0] = np.nan
    return dealt(rows_of(y, "a"), 2, rng).assign(dose=lambda rows: rows.a / 3)


def unequal_groups(rng: np.random.Generator) -> pd.DataFrame:
    g = np.repeat([0, 1], [45, 15])
    y = rng.normal(0, np.array([[1, 1], [1, 5]])[g]) + rng.normal(0, 2, (60, 1))
    return rows_of(y, "a").assign(g=lambda rows: g[rows.s], dose=lambda rows: rows.a * rows.g)


def vignettes(rng: np.random.Generator) -> pd.DataFrame:
    y = rng.normal(0, 0.5, 12) + rng.normal(size=(60, 1)) + rng.normal(size=(60, 12))
    return rows_of(y, "item").assign(a=lambda rows: rows["item"] // 6, dose=lambda rows: rows.a)


WITHIN, MIXED = {"within": "a"}, {"within": "a", "between": "g"}
SCENARIOS = {
    "days": Scenario(
        "sleepstudy: 18 people, ten days",
        partial(sleep_days, range(10)),
        WITHIN,
        "a",
        60,
        partial(sw.Result.contrasts, weights={9: 1, 0: -1}),
        "a[9] > a[6] > a[3] > a[0]",
    ),
    "empty": Scenario(
        "Four of those days, 15% of the cells empty",
        partial(sleep_days, [0, 3, 6, 9], kept=0.85),
        WITHIN,
        "a",
        60,
        partial(sw.Result.contrasts, weights={9: 1, 0: -1}),
        "a[9] > a[6] > a[3] > a[0]",
    ),
    "slope": Scenario(
        "The ten days as `continuous`",
        partial(sleep_days, range(10)),
        {"continuous": "a"},
        "a",
        60,
        lambda result: result.slopes().apply(
            lambda c: 9 * c if c.name in ("lower", "upper") else c
        ),
    ),
    "crossover": Scenario(
        "Two of them as a crossover", crossover, WITHIN | {"period": "Days"}, "a", 30
    ),
    "stroop": Scenario(
        "stroop: 20 people's times",
        partial(stroop, "rt", 20),
        WITHIN,
        "a",
        0.08,
        ordering="a[1] > a[0]",
    ),
    "accuracy": Scenario(
        "stroop: 20 people's accuracy", partial(stroop, "acc", 20), WITHIN, "a", 0, studies=100
    ),
    "trial": Scenario(
        "btheb: `baseline`, half drop out",
        trial,
        MIXED | {"baseline": 0},
        "a:g",
        5,
        partial(sw.Result.contrasts, by="g", within="a"),
        "g[1] > g[0]",
    ),
    "groups": Scenario(
        "laptop_urry: three groups of 12",
        notes,
        {"between": "g"},
        "g",
        15,
        partial(sw.Result.contrasts, weights={2: 1, 0: -1}),
        "g[2] > g[1] > g[0]",
    ),
    "schools": Scenario(
        "schools: 20 as `cluster`", schools, {"between": "g", "cluster": "school"}, "g", 8
    ),
    "dropout": Scenario(
        "Synthetic: dropout follows the last score",
        dropout,
        MIXED,
        "a",
        1,
        partial(sw.Result.contrasts, by="a", weights={3: 1, 0: -1}),
        "a[3] > a[2] > a[1] > a[0]",
    ),
    "unequal": Scenario(
        "Synthetic: 45 controls, 15 variable patients",
        unequal_groups,
        MIXED,
        "a:g",
        4,
        partial(sw.Result.contrasts, weights="interaction"),
    ),
    "items": Scenario(
        "Synthetic: 60 people, 12 items", vignettes, WITHIN | {"item": "item"}, "a", 1
    ),
}


def one_study(name: str, number: int) -> Record:
    """Studies with an odd number have the effect, where one can be added."""
    scenario = SCENARIOS[name]
    data = scenario.null(np.random.default_rng([number, *name.encode()]))
    truth = scenario.size * (number % 2)
    data = data.assign(y=data.y + truth * data.dose)
    with warnings.catch_warnings(action="ignore", category=sw.StanwrapWarning):
        result = sw.dependent_test(
            data, outcome="y", subject="s", **scenario.roles, seed=number, draws=DRAWS
        )
        row = scenario.contrast(result).iloc[-1]
    record = {
        "scenario": name,
        "number": number,
        "covers": bool(row["lower"] < truth < row["upper"]),
    }
    if truth:
        return record | {"found": bool(row["bf10"] > 3)}
    record["effect"] = bool(result.bayes_factors().loc[scenario.effect, "bf10"] > 3)
    record["contrast"] = bool(row["bf10"] > 3)
    if scenario.ordering:
        record["ordering"] = bool(result.bayes_factor(scenario.ordering)["bf10"] > 3)
    return record


def run(path: Path, names: Sequence[str], times: float) -> None:
    """Scenarios take turns, so that a run that is stopped has some of each."""
    done = {(study["scenario"], study["number"]) for study in read(path)} if path.exists() else ()
    wanted = [(name, n) for name in names for n in range(round(SCENARIOS[name].studies * times))]
    wanted.sort(key=lambda study: study[1] // 2 / SCENARIOS[study[0]].studies)
    with threadpool_limits(1), path.open("a") as file:
        for study in tqdm([study for study in wanted if study not in done], disable=None):
            print(json.dumps(one_study(*study)), file=file, flush=True)


def read(path: Path) -> list[Record]:
    return [json.loads(line) for line in path.read_text().splitlines()]


def by_scenario(records: list[Record]) -> Iterator[tuple[str, pd.DataFrame]]:
    table = pd.DataFrame(records).reindex(columns=["scenario", *TARGETS, "found"])
    yield from (
        (s.title, rows) for n, s in SCENARIOS.items() if len(rows := table[table.scenario == n])
    )
    yield "All", table


def missed(records: list[Record], errors: float = 2) -> list[str]:
    """The rates that lie outside their targets by more than so many Monte Carlo errors."""
    found = []
    for title, rows in by_scenario(records):
        for name, (low, high) in TARGETS.items():
            if len(values := rows[name].dropna()):
                rate = 100 * values.mean()
                nearest = min(max(rate, low), high)
                if abs(rate - nearest) > errors * math.sqrt(
                    nearest * (100 - nearest) / len(values)
                ):
                    found.append(f"{title}: {name}")
    return found


def markdown(records: list[Record]) -> Iterator[str]:
    yield "| Data | Studies | Effect | Contrast | Ordering | Covers | Found |\n" + "|---" * 7 + "|"
    for title, rows in by_scenario(records):
        rates = (100 * rows[name].astype(float).mean() for name in (*TARGETS, "found"))
        cells = ("" if math.isnan(rate) else f"{rate:.1f}" for rate in rates)
        yield f"| {title} | {len(rows):,} | {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("action", choices=["run", "table"])
    parser.add_argument("file", type=Path)
    parser.add_argument("scenarios", nargs="*", metavar="SCENARIO", help=", ".join(SCENARIOS))
    parser.add_argument("--times", type=float, default=1.0, help="a multiple of the usual studies")
    asked = parser.parse_args()
    if asked.action == "run":
        run(asked.file, asked.scenarios or list(SCENARIOS), asked.times)
        return
    records = read(asked.file)
    print(*markdown(records), sep="\n")
    sys.exit("Missed: " + "; ".join(faults) if (faults := missed(records)) else 0)


if __name__ == "__main__":
    main()
