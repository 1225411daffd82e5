"""A small, seeded run of scripts/simulate_studies.py. The full run is in docs/validation.md."""

import numpy as np
import pytest

from scripts import simulate_studies as simulate

SIZES = {"trials": 8, "skewed": 8, "variances": 24, "groups": 12, "dropout": 6, "items": 2}


@pytest.fixture(scope="module")
def records():
    return [simulate.one_study(name, n) for name, size in SIZES.items() for n in range(size)]


def missed(records):
    return {case for target in simulate.targets(records) for case in target.missed(errors=3)}


def test_no_target_is_missed(records):
    assert len(simulate.targets(records)) == 6
    assert missed(records) == set()


def test_the_checks_can_fail(records):
    faults = {"log_bf10": -2.0, "covers noisy pair": False}
    assert missed([record | faults for record in records]) >= {"trials", "variances: noisy pair"}


def test_the_tables_have_a_row_for_every_case(records):
    contrasts = sum(len(simulate.SCENARIOS[name].contrasts) for name in SIZES)
    assert len(list(simulate.coverage_rows(records, records[:12]))) == 1 + contrasts
    assert len(list(simulate.evidence_rows(records, [], on=0))) == 1 + len(SIZES)


def test_the_reference_is_bayesfactors_jzs_test():
    assert np.exp(simulate.jzs_log_bf10(4.0621, 9, 10)) == pytest.approx(17.259, rel=1e-3)


@pytest.mark.parametrize("name", sorted(simulate.SCENARIOS.keys() - {"dropout"}))
def test_a_population_has_the_means_that_it_states(name):
    """Dropout is left out: it moves the means of the rows that are seen."""
    scenario, rng = simulate.SCENARIOS[name], np.random.default_rng(0)
    by = [*scenario.between, *scenario.within]
    studies = (scenario.population(rng, 1) for _ in range(60))
    errors = np.array([data.groupby(by)["y"].mean() - means for data, means in studies])
    assert np.all(np.abs(errors.mean(axis=0)) < 4 * errors.std(axis=0) / 60**0.5)
