"""The speed and memory targets that need no peer. Run it with nothing else running.

    uv run scripts/benchmarks/targets.py [--cold] [--against FOLDER] [CASE ...]

Each case runs twice, in fresh processes: once to compile, and once against the clock. FOLDER holds
another checkout of stanwrap, which then runs the designs too.
"""

import argparse
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

STARTED = time.perf_counter()

import numpy as np  # noqa: E402
import pandas as pd  # noqa: E402

import stanwrap as sw  # noqa: E402

DATA = Path(__file__).parents[2] / "data"

type Timings = Iterator[tuple[str, float]]


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def lecture_models() -> Iterator[tuple[str, pd.DataFrame, int]]:
    times = sw.example("weapon_prime").pivot(index="Subject", columns="Prime", values="Time")
    data = {name: sw.example(name) for name in ("weapon_prime", "facial_feedback")}
    data["differences"] = pd.DataFrame({"Difference": times["Weapon"] - times["Neutral"]})
    for model in json.loads((DATA / "lecture_models.json").read_text()).values():
        draws = model["rethinking_on_standin"]["draws"]
        yield "\n".join(model["model"]), data[model["data"]], draws


def synthetic(
    subjects: int, trials: int, factors: int = 1, size: int = 2, kept: float = 0.9
) -> pd.DataFrame:
    """`trials` in each cell of factors with `size` levels. If there are several, some are lost."""
    rng = np.random.default_rng(1)
    names = ["subject", *"abc"[:factors], "trial"]
    levels = [range(subjects), *[range(size)] * factors, range(trials)]
    data = pd.MultiIndex.from_product(levels, names=names).to_frame(index=False)
    level, slope = rng.normal([600, 40], [80, 25], (subjects, 2))[data["subject"]].T
    data["rt"] = level + slope * data["a"] / (size - 1) + rng.normal(0, 100, len(data))
    return data.sample(frac=kept, random_state=1) if trials > 1 else data


def stroop() -> pd.DataFrame:
    return sw.example("stroop").query("acc == 1").dropna()


def more_schools() -> pd.DataFrame:
    data = sw.example("schools")
    return pd.concat(data.assign(school=data.school + 100 * copy) for copy in range(10))


def noisy() -> pd.DataFrame:
    data, rng = synthetic(60, 1, size=4), np.random.default_rng(1)
    noise = rng.normal(0, np.where(data.a == 3, 2, 0.35))
    return data.assign(rt=rng.normal(size=60)[data.subject] + noise)


def warm_up() -> None:
    """Finish the imports that a first fit and comparison set off."""
    sw.compare(sw.fit("extra ~ group", sw.example("sleep"), seed=1))


def quap() -> Timings:
    for text, data, draws in lecture_models():
        sw.compare(sw.fit(text, data, method="quap", draws=draws, seed=1), criterion="waic")
    yield "12 quap fits and their WAICs, import included", time.perf_counter() - STARTED


def default() -> Timings:
    warm_up()
    fits = (partial(sw.fit, text, data, seed=1) for text, data, _ in lecture_models())
    yield "The slowest default fit of a lecture model", max(map(seconds, fits))


def all_of_stroop() -> Timings:
    data = stroop()
    warm_up()
    start = time.perf_counter()
    fit = sw.fit("rt ~ congruency + (congruency|pno)", data, seed=1)
    yield "Stroop, 80,337 rows: default fit", time.perf_counter() - start
    sw.compare(fit, sw.fit("rt ~ 1 + (congruency|pno)", data, seed=1), unit="pno")
    yield "... with the null's fit and leave-one-subject-out", time.perf_counter() - start


def scaling(subjects: int, trials: int) -> Timings:
    data = synthetic(subjects, trials)
    warm_up()
    work = partial(sw.fit, "rt ~ a + (a|subject)", data, seed=1)
    yield f"Default fit: {subjects:,} subjects, {len(data):,} rows", seconds(work)


def crossed() -> Timings:
    rng = np.random.default_rng(1)
    subject, item = np.divmod(rng.choice(25 * 600, 7000, replace=False), 600)
    x = rng.integers(2, size=7000)
    by_subject, by_item = rng.normal(0, [80, 25], (25, 2)), rng.normal(0, [50, 20], (600, 2))
    effects = by_subject[subject] + by_item[item]
    rt = 600 + effects[:, 0] + (40 + effects[:, 1]) * x + rng.normal(0, 100, 7000)
    data = {"subject": subject, "item": item, "x": x, "rt": rt}
    warm_up()
    for groups in ("(x|subject) + (1|item)", "(x|subject) + (x|item)"):
        work = partial(sw.fit, f"rt ~ x + {groups}", data, seed=1)
        yield f"25 subjects x 600 items, 7,000 rows, `{groups}`", seconds(work)


def design(title: str, data: Callable[[], pd.DataFrame], **roles: Any) -> Timings:
    arguments: dict[str, Any] = {"outcome": "rt", "subject": "subject", "seed": 1, **roles}
    test = partial(sw.dependent_test, data(), **arguments)
    warm_up()
    yield f"dependent_test, printed: {title}", seconds(lambda: str(test()))


def example(name: str, **roles: Any) -> Timings:
    return design(name, lambda: pd.read_csv(DATA / f"{name}.csv"), **roles)


def planning(title: str, trials: int, studies: int) -> Timings:
    pilot = sw.dependent_test(synthetic(40, trials), outcome="rt", subject="subject", within="a")
    work = partial(pilot.plan, subjects=[40], trials=[trials], studies=studies, seed=1)
    yield f"Planning: {studies:,} {title}, and as many under the null", seconds(work)


VISITS = ["bdi.2m", "bdi.3m", "bdi.5m", "bdi.8m"]
DESIGNS: dict[str, Callable[[], Timings]] = {
    "puzzles": partial(example, "puzzles", outcome="RT", subject="ID", within=["shape", "color"]),
    "stroop-design": partial(
        design, "Stroop", stroop, subject="pno", within=["congruency", "condition"]
    ),
    "2x2x2": partial(
        design,
        "2 x 2 x 2, 240 people, one row a cell",
        partial(synthetic, 240, 1, 3),
        within=[*"abc"],
    ),
    "unbalanced": partial(
        design,
        "the same with 10 trials, a fifth lost",
        partial(synthetic, 240, 10, 3, kept=0.8),
        within=[*"abc"],
    ),
    "24-conditions": partial(
        design,
        "30 people, 24 conditions, 3 trials",
        partial(synthetic, 30, 3, size=24, kept=1),
        within="a",
    ),
    "obk": partial(
        example,
        "obk_long",
        outcome="value",
        subject="id",
        within=["phase", "hour"],
        between="treatment",
    ),
    "btheb": partial(
        example,
        "btheb",
        subject=None,
        within="visit",
        cells=VISITS,
        between="treatment",
        covariates="bdi.pre",
    ),
    "sleepstudy": partial(
        example, "sleepstudy", outcome="Reaction", subject="Subject", within="Days"
    ),
    "accuracy": partial(
        design,
        "Stroop's accuracy",
        lambda: sw.example("stroop").dropna(),
        outcome="acc",
        subject="pno",
        within=["congruency", "condition"],
    ),
}
SCHOOLS: dict[str, Any] = {"outcome": "awarded", "between": "group", "cluster": "school"}
PAPERS: dict[str, Callable[[], Timings]] = {
    "slope": partial(
        example, "sleepstudy", outcome="Reaction", subject="Subject", continuous="Days"
    ),
    "baseline": partial(
        example,
        "btheb",
        subject=None,
        within="visit",
        cells=["bdi.pre", *VISITS],
        between="treatment",
        baseline="bdi.pre",
    ),
    "schools": partial(example, "schools", subject=None, **SCHOOLS),
    "more-schools": partial(design, "ten times the schools", more_schools, subject=None, **SCHOOLS),
    "student-t": partial(
        design, "student_t, 60 people, one noisy condition", noisy, within="a", family="student_t"
    ),
}
CASES: dict[str, Callable[[], Timings]] = {
    "quap": quap,
    "default": default,
    "stroop": all_of_stroop,
    "base": partial(scaling, 100, 50),
    "more-trials": partial(scaling, 100, 500),
    "more-subjects": partial(scaling, 1000, 50),
    "million": partial(scaling, 10_000, 56),
    "crossed": crossed,
    **DESIGNS,
    **PAPERS,
    "plan-paired": partial(planning, "paired studies", 1, 10_000),
    "plan-trials": partial(planning, "studies of 40 x 2 x 50", 50, 1000),
}


def print_row(title: str, taken: float, who: int = resource.RUSAGE_SELF) -> None:
    megabytes = resource.getrusage(who).ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
    print("|", title.replace("|", r"\|"), f"| {taken:.2f} | {megabytes:,.0f} |", flush=True)


def from_nothing() -> None:
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, Path(__file__).parents[1] / "run_all.py", "--out", "results"]
        environment = os.environ | {"STANWRAP_CACHE": str(Path(folder, "cache"))}
        run = partial(subprocess.run, command, cwd=folder, env=environment, check=True)
        taken = seconds(partial(run, capture_output=True))
    print_row("run_all.py from an empty cache, download included", taken, resource.RUSAGE_CHILDREN)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("cases", nargs="*", choices=CASES, metavar="CASE", help="default: all")
    parser.add_argument("--cold", action="store_true", help="also install Stan and run the lecture")
    parser.add_argument("--against", metavar="FOLDER")
    parser.add_argument("--here", action="store_true", help="run once, in this process")
    options = parser.parse_args()
    if options.here:
        warnings.simplefilter("ignore", sw.StanwrapWarning)
        for name in options.cases:
            for title, taken in CASES[name]():
                print_row(title, taken)
        return
    print("| Work | Seconds | Peak MB |\n|---|---|---|", flush=True)
    for name in options.cases or CASES:
        command = [sys.executable, __file__, "--here", name]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        subprocess.run(command, check=True)
        if options.against and name in DESIGNS:
            other = os.environ | {"PYTHONPATH": options.against}
            for _ in range(2):
                row = subprocess.check_output(command, env=other, text=True)
            print("| ... the other checkout |", row.split("|", 2)[2].strip(), flush=True)
    if options.cold:
        from_nothing()


if __name__ == "__main__":
    main()
