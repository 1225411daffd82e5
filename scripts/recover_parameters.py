"""Whether `dependent_test` finds an effect in the parameter that has it, and in no other.

    uv run scripts/recover_parameters.py [--studies 4] [FAMILY ...]

In each synthetic study, the condition moves one parameter of the family. People differ in all of
them, and in all their effects. The trials come from simulators that share no code with stanwrap.
"""

import argparse
import math
import sys
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import numpy.typing as npt
import pandas as pd
from tqdm import tqdm

import stanwrap as sw

type Floats = npt.NDArray[np.float64]
type Columns = dict[str, npt.NDArray[Any]]

SUBJECTS = 20
DRAWS = 2000
MAX_BIAS = 0.2  # as a share of the parameter's effect, beyond two Monte Carlo errors


@dataclass(frozen=True)
class Parameter:
    mean: float  # in the first condition
    sd: float  # across people; a fifth of it is the sd of their effects
    effect: float


@dataclass(frozen=True)
class Case:
    parameters: dict[str, Parameter]
    simulate: Callable[..., Columns]  # from a generator and each row's parameters
    trials: int  # for each subject and condition
    roles: dict[str, Any]  # for `dependent_test`


def exgaussian(rng: np.random.Generator, mu: Floats, sigma: Floats, tau: Floats) -> Columns:
    return {"y": rng.normal(mu, sigma) + rng.exponential(tau)}


def diffusion(rng: np.random.Generator, drift: Floats, boundary: Floats, ndt: Floats) -> Columns:
    """A random walk in steps of half a millisecond, from midway between the boundaries."""
    step = 0.0005
    # A walk that is seen only at its steps overshoots by this much (Broadie et al., 1997).
    reach = boundary / 2 - 0.5826 * math.sqrt(step)
    position, times = np.zeros(len(drift)), ndt.copy()
    moving = np.arange(len(drift))
    while len(moving):
        position[moving] += rng.normal(drift[moving] * step, math.sqrt(step))
        times[moving] += step
        moving = moving[np.abs(position[moving]) < reach[moving]]
    return {"y": times, "correct": (position > 0).astype(int)}


def detection(rng: np.random.Generator, d_prime: Floats, criterion: Floats) -> Columns:
    signal = np.arange(len(d_prime)) % 2
    return {"y": (rng.normal(d_prime * (signal - 0.5)) > criterion).astype(int), "signal": signal}


CASES = {
    "exgaussian": Case(
        {
            "mu": Parameter(450, 50, 30),
            "sigma": Parameter(50, 8, 20),
            "tau": Parameter(150, 30, 50),
        },
        exgaussian,
        100,
        {},
    ),
    "wiener": Case(
        {
            "drift": Parameter(1.8, 0.4, 0.6),
            "boundary": Parameter(1.2, 0.15, 0.25),
            "ndt": Parameter(0.35, 0.04, 0.04),
        },
        diffusion,
        100,
        {"response": "correct"},
    ),
    "signal_detection": Case(
        {"d_prime": Parameter(1.5, 0.4, 0.5), "criterion": Parameter(0, 0.25, 0.3)},
        detection,
        100,
        {"signal": "signal"},
    ),
}


def one_study(family: str, moved: str, number: int) -> Iterator[dict[str, Any]]:
    """What was found for each parameter."""
    case, rng = CASES[family], np.random.default_rng([number, *moved.encode()])
    subject, condition = np.divmod(np.arange(2 * SUBJECTS).repeat(case.trials), 2)
    truths = {name: each.effect * (name == moved) for name, each in case.parameters.items()}
    values = {}
    for name, each in case.parameters.items():
        levels = rng.normal(each.mean + truths[name] / 2, each.sd, SUBJECTS)
        effects = rng.normal(truths[name], each.sd / 5, SUBJECTS)
        values[name] = levels[subject] + effects[subject] * (condition - 0.5)
    data = {"s": subject, "a": condition, **case.simulate(rng, **values)}
    with warnings.catch_warnings(action="ignore", category=sw.StanwrapWarning):
        result = sw.dependent_test(
            data,
            outcome="y",
            subject="s",
            within="a",
            family=family,
            seed=number + 1,
            draws=DRAWS,
            **case.roles,
        )
        for name, truth in truths.items():
            estimate = result.contrasts(parameter=name).iloc[0]
            yield {
                "family": family,
                "moved": moved,
                "parameter": name,
                "truth": truth,
                "estimate": estimate["mean"],
                "covers": estimate["lower"] < truth < estimate["upper"],
                "bf10": result.bayes_factors(parameter=name).loc["a", "bf10"],
            }


def summary(findings: pd.DataFrame) -> pd.DataFrame:
    findings = findings.assign(is_found=findings["bf10"] > 3)
    table = findings.groupby(["family", "moved", "parameter"], sort=False).agg(
        truth=("truth", "first"),
        estimate=("estimate", "mean"),
        mcse=("estimate", "sem"),
        covered=("covers", "sum"),
        found=("is_found", "sum"),
        studies=("covers", "size"),
    )
    effects = [CASES[family].parameters[name].effect for family, _, name in table.index]
    bias = (table["estimate"] - table["truth"]).abs() - 2 * table["mcse"]
    is_rightly_found = (table["found"] > table["studies"] / 2) == (table["truth"] != 0)
    return table.assign(passes=is_rightly_found & (bias < MAX_BIAS * np.array(effects)))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("families", nargs="*", choices=CASES, metavar="FAMILY", help="default: all")
    parser.add_argument("--studies", type=int, default=4, help="for each parameter, at least 2")
    options = parser.parse_args()
    studies = [
        (family, moved, number)
        for family in options.families or CASES
        for moved in CASES[family].parameters
        for number in range(max(options.studies, 2))
    ]
    table = summary(
        pd.DataFrame(x for each in tqdm(studies, disable=None) for x in one_study(*each))
    )
    print(table.to_string(float_format="{:.3g}".format))
    return not table["passes"].all()


if __name__ == "__main__":
    sys.exit(main())
