"""The speed of correlation, mediation and meta-analysis, warm, and beside brms.

    uv run scripts/benchmarks/analyses.py FOLDER [--rscript PATH]

FOLDER holds metcalfe.csv (subj, lag, hr, jop; from the R package bmlm) and hedge_stroop.csv.gz
(subject, session, condition, correct, rt; Hedge, Powell & Sumner, 2018), which are not distributed
with stanwrap. The true correlation is a quadrature, with no Monte Carlo error: it is counted as
4,000 draws, and its time includes the design's own fit.
"""

import argparse
import json
import subprocess
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pandas as pd

import stanwrap as sw


def timed(run: Callable[[], Any]) -> tuple[float, Any]:
    """The median of three runs, after one that warms up."""
    runs = []
    for _ in range(4):
        start, result = time.perf_counter(), run()
        str(result)
        runs.append((time.perf_counter() - start, result))
    return sorted(runs[1:], key=lambda each: each[0])[1]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--rscript", help="the Rscript of an R with brms and cmdstanr")
    options = parser.parse_args()
    warnings.simplefilter("ignore", sw.StanwrapWarning)
    sleep, study, labs = map(sw.example, ("sleep", "sleepstudy", "expectancy"))
    quick: dict[str, Callable[[], Any]] = {
        "paired test": lambda: sw.dependent_test(
            sleep, outcome="extra", subject="ID", within="group"
        ),
        "correlate": lambda: sw.correlate(study, x="Reaction", y="Days", subject="Subject"),
        "combine": lambda: sw.combine(labs, estimate="d", se="se"),
    }
    print("| Case | Seconds | ESS per second | brms's | Ratio |\n|---|---|---|---|---|")
    for name, run in quick.items():
        print(f"| {name} | {timed(run)[0]:.3f} | | | |")

    files = [options.folder / name for name in ("metcalfe.csv", "hedge_stroop.csv.gz")]
    trials, stroop = map(pd.read_csv, files)
    roles = {"x": "lag", "mediator": "hr", "outcome": "jop", "subject": "subj"}
    design = {"outcome": "rt", "subject": "subject", "within": ["condition", "session"]}
    seconds, paths = timed(lambda: sw.mediation(trials, **roles))
    ours = {"mediation": (seconds, paths.summary()["ess"].min())}
    seconds, _ = timed(
        lambda: sw.dependent_test(stroop, **design, where="correct == 1").correlate("session")
    )
    ours["true correlation"] = seconds, 4000
    for (name, (seconds, ess)), file in zip(ours.items(), files, strict=True):
        peer = "|"
        if options.rscript:
            command = [options.rscript, Path(__file__).with_suffix(".R"), name, file]
            theirs, their_ess = json.loads(subprocess.check_output(command).splitlines()[-1])
            peer = f"{their_ess / theirs:,.2f} | {ess / seconds * theirs / their_ess:,.0f} times"
        print(f"| {name} | {seconds:.2f} | {ess / seconds:,.0f} | {peer} |", flush=True)


if __name__ == "__main__":
    main()
