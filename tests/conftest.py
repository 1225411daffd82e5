import json
import warnings
from functools import cache
from pathlib import Path

import pytest
from threadpoolctl import threadpool_limits

import stanwrap as sw
from stanwrap.base.resources import EXAMPLE_DATA

OUTSIDE = Path(__file__).parents[2] / "shared" / "outside"


def pytest_make_parametrize_id(val, argname):
    """Compressed bytes hold a timestamp, and every worker must give a test the same name."""
    return argname if isinstance(val, bytes) else None


@pytest.fixture(scope="session", autouse=True)
def _one_thread_each():
    """The tests already run side by side."""
    with threadpool_limits(1):
        yield


@pytest.fixture(scope="session")
def outside():
    """Other people's files, which may be read in place but never copied into the project."""
    if not OUTSIDE.is_dir():
        pytest.skip("needs third-party files that are not distributed with stanwrap")
    return OUTSIDE


@pytest.fixture(scope="session")
def lecture():
    """The lecture's twelve models, each with its text, its synthetic data and reference values."""
    models = json.loads((EXAMPLE_DATA / "lecture_models.json").read_text())
    times = sw.example("weapon_prime").pivot(index="Subject", columns="Prime", values="Time")
    data = {
        "weapon_prime": sw.example("weapon_prime"),
        "facial_feedback": sw.example("facial_feedback"),
        "differences": (times["Weapon"] - times["Neutral"]).rename("Difference").reset_index(),
    }
    return {
        name: model | {"model": "\n".join(model["model"]), "data": data[model["data"]]}
        for name, model in models.items()
    }


@pytest.fixture(scope="session")
def lecture_fit(lecture):
    """Fits of the lecture's models, made once. Tests look at `problems`, not at the warnings."""

    @cache
    def fitted(name, method="auto", draws=4000):
        model, data = lecture[name]["model"], lecture[name]["data"]
        with warnings.catch_warnings(action="ignore", category=sw.StanwrapWarning):
            return sw.fit(model, data, name=name, method=method, draws=draws, seed=1)

    return fitted
