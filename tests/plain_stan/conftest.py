"""A small synthetic study on a scale near 1, where no term of a density drowns the others."""

import subprocess

import numpy as np
import pandas as pd
import pytest

from stanwrap.stan import install, toolchain


@pytest.fixture(scope="session")
def study():
    rng = np.random.default_rng(5)
    subject, item = (axis.ravel() for axis in np.indices((5, 6)))
    count = len(subject)
    return pd.DataFrame(
        {
            "subject": [f"person{number}" for number in subject],
            "team": np.where(subject < 2, "red", "blue"),
            "item": item + 1,
            "day": np.array([4, 1, 2, 9, 5, 7])[item],
            "x": np.round(rng.uniform(0.2, 2, count), 2),
            "dose": np.array(["none", "low", "high"])[(subject + item) % 3],
            "score": np.round(rng.normal(1, 1, count), 2),
            "time": np.round(3 + rng.lognormal(0, 0.5, count), 2),
            "late": (item == 2).astype(int),
            "correct": rng.choice(["no", "yes"], count),
            "old": item % 2,
            "n": 3 + item % 3,
            "hits": rng.binomial(3 + item % 3, 0.6),
            "rating": 1 + (subject + 3 * item) % 4,
            "slider": np.clip(np.round(rng.normal(50, 45, count)), 0, 100),
            "errors": rng.poisson(2, count),
        }
    ).eval("ms = 300 * time")


@pytest.fixture(scope="session")
def stanc():
    """Stan's parser and type checker, which need no C++ compiler. Gives what they print."""
    tools = toolchain.current()
    if hasattr(tools, "prefix"):
        install.ensure(tools)

    def run(source, *options):
        command = [tools.cmdstan / "bin" / "stanc", *options, "-"]
        done = subprocess.run(command, input=source, capture_output=True, encoding="utf-8")
        assert (done.returncode, done.stderr) == (0, ""), source
        return done.stdout

    return run
