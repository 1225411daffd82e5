"""A small, seeded run of scripts/recover_parameters.py. A larger one is in docs/validation.md."""

import numpy as np
import pandas as pd
import pytest

from scripts import recover_parameters as recover


def test_the_random_walk_has_the_diffusions_accuracy_and_mean_time():
    drift, boundary, ndt = (np.full(20_000, value) for value in (1.8, 1.2, 0.35))
    trials = recover.diffusion(np.random.default_rng(0), drift, boundary, ndt)
    assert trials["correct"].mean() == pytest.approx(1 / (1 + np.exp(-1.8 * 1.2)), abs=0.007)
    assert trials["y"].mean() == pytest.approx(0.35 + 0.6 / 1.8 * np.tanh(1.8 * 0.6), abs=0.005)


def test_a_shift_of_the_criterion_is_not_taken_for_one_of_sensitivity():
    studies = (recover.one_study("signal_detection", "criterion", number) for number in (1, 2))
    findings = pd.DataFrame(row for study in studies for row in study)
    assert recover.summary(findings)["passes"].all()
    assert not recover.summary(findings.assign(bf10=10.0))["passes"].all()
