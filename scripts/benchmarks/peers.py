"""stanwrap beside brms and bambi: effective draws per second of a whole warm fit, and peak memory.

The peers are not dependencies. docs/performance.md says how to install them.

    uv run scripts/benchmarks/peers.py --rscript PATH --bambi-python PATH [CASE ...]

Each tool runs in a process of its own, which fits once to compile, prints "ready", fits again
against the clock, and prints the seconds and the lowest bulk ESS among the coefficients, sds,
correlations and the family's own parameters.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import psutil

import stanwrap as sw

HERE = Path(__file__).parent


@dataclass(frozen=True)
class Case:
    data: Callable[[], pd.DataFrame]
    formula: str
    family: str
    methods: tuple[str, ...] = ("auto",)
    repeats: int = 1  # for quick cases, whose median is reported
    has_bambi: bool = True


def stroop(people: int, correct_only: bool = True) -> pd.DataFrame:
    data = sw.example("stroop").dropna()
    data = data[data["pno"].isin(data["pno"].unique()[:people])]
    return data[data["acc"] == 1] if correct_only else data.astype({"acc": int})


def synthetic_ratings() -> pd.DataFrame:
    """40 people, 2 conditions, 20 ratings from 1 to 7 in each."""
    rng = np.random.default_rng(1)
    subject, x = np.repeat(np.arange(40), 40), np.tile([0, 1], 800)
    latent = rng.normal(0, 1, 40)[subject] + rng.normal(0.6, 0.5, 40)[subject] * x
    rating = 1 + np.searchsorted(np.linspace(-2.5, 3, 6), latent + rng.logistic(size=1600))
    return pd.DataFrame({"subject": subject, "x": x, "rating": rating})


SLOPES = "~ congruency + (congruency|pno)"
BOTH = ("nuts", "auto")
CASES = {
    "sleepstudy": Case(
        lambda: sw.example("sleepstudy"), "Reaction ~ Days + (Days|Subject)", "gaussian", BOTH, 3
    ),
    "stroop-60": Case(lambda: stroop(60), f"rt {SLOPES}", "gaussian", BOTH),
    "accuracy-60": Case(lambda: stroop(60, correct_only=False), f"acc {SLOPES}", "bernoulli"),
    "exgaussian-10": Case(lambda: stroop(10), f"rt {SLOPES}", "exgaussian", has_bambi=False),
    "ordinal": Case(synthetic_ratings, "rating ~ x + (x|subject)", "ordinal", has_bambi=False),
}


def measure(command: list[str]) -> tuple[float, float, float]:
    """The median run's seconds and ESS, and the most megabytes that the tool's processes held."""
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout is not None
        next(line for line in process.stdout if line.strip() == "ready")
        parent, peak = psutil.Process(process.pid), 0
        while process.poll() is None:
            with suppress(psutil.Error):  # one of them has just ended
                family = [parent, *parent.children(recursive=True)]
                peak = max(peak, sum(member.memory_info().rss for member in family))
            time.sleep(0.1)
        runs = [json.loads(line) for line in process.stdout if line.startswith("[")]
    seconds, ess = sorted(runs, key=lambda run: run[1] / run[0])[len(runs) // 2]
    return seconds, ess, peak / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("cases", nargs="*", choices=CASES, metavar="CASE", help="default: all")
    parser.add_argument("--rscript", help="the Rscript of an R with brms and cmdstanr")
    parser.add_argument("--bambi-python", help="a Python with bambi and nutpie")
    parser.add_argument("--peer-chains", default="4", help="2 halves the wait on two cores")
    options = parser.parse_args()
    print(
        "| Case | Tool | Seconds | Lowest ESS | ESS per second | Against fastest peer | Peak MB |"
    )
    print("|---|---|---|---|---|---|---|")
    for name in options.cases or CASES:
        case, peers = CASES[name], {}
        if options.rscript:
            peers["brms"] = [options.rscript, str(HERE / "fit_brms.R"), options.peer_chains]
        if options.bambi_python and case.has_bambi:
            peers["bambi"] = [options.bambi_python, str(HERE / "fit_bambi.py"), options.peer_chains]
        methods = {
            f"stanwrap, {m}": [sys.executable, str(HERE / "fit_stanwrap.py"), m]
            for m in case.methods
        }
        fastest_peer = np.nan
        with tempfile.TemporaryDirectory() as folder:
            case.data().to_csv(path := Path(folder, "data.csv"), index=False)
            job = [str(path), case.formula, case.family, str(case.repeats)]
            for tool, command in (peers | methods).items():
                seconds, ess, megabytes = measure([*command, *job])
                if tool in peers:
                    fastest_peer = np.fmax(fastest_peer, ess / seconds)
                ratio = "" if tool in peers else f"{ess / seconds / fastest_peer:,.1f} times"
                figures = f"{seconds:.2f} | {ess:,.0f} | {ess / seconds:,.1f} | {ratio}"
                print(f"| {name} | {tool} | {figures} | {megabytes:,.0f} |", flush=True)


if __name__ == "__main__":
    main()
