"""A small, seeded run of scripts/simulate_studies.py. The full run is in docs/validation.md."""

import numpy as np
import pytest

from scripts import simulate_studies as simulate


@pytest.fixture(scope="module")
def records():
    return [simulate.one_study(name, n) for name in ("groups", "unequal") for n in range(12)]


def test_no_target_is_missed(records):
    assert simulate.missed(records, errors=3) == []
    assert len(list(simulate.markdown(records))) == 4


def test_the_checks_can_fail(records):
    faulty = [record | {"covers": False, "effect": True} for record in records]
    assert {"All: covers", "All: effect"} <= set(simulate.missed(faulty))


@pytest.mark.parametrize("name", ["days", "crossover", "trial", "groups", "unequal", "items"])
def test_a_null_has_no_difference_on_average(name):
    rng, differences = np.random.default_rng(0), []
    for _ in range(60):
        data = simulate.SCENARIOS[name].null(rng)
        time = {"crossover": "Days", "trial": "a"}.get(name)  # which has an effect of its own
        y = data.y - data.groupby(time).y.transform("mean") if time else data.y
        differences.append(y[data.dose == 1].mean() - y[data.dose == 0].mean())
    assert abs(np.mean(differences)) < 4 * np.std(differences) / 60**0.5
