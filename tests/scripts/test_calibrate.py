"""A small, seeded run of scripts/calibrate.py. The full run is in docs/validation.md."""

import numpy as np
import pandas as pd
import pytest

from scripts import calibrate
from stanwrap.families import FAMILIES


def shares(name, datasets):
    return pd.DataFrame([calibrate.one_study(name, seed)[0] for seed in range(datasets)])


def test_every_family_has_a_case():
    assert {case.family for case in calibrate.CASES.values()} >= set(FAMILIES)


def test_the_default_passes_on_a_paired_design_and_quap_fails():
    assert calibrate.judge(shares("paired", 40))[0] > calibrate.FALSE_ALARMS
    p_value, worst = calibrate.judge(shares("paired, quap", 40))
    assert (p_value < calibrate.FALSE_ALARMS, worst) == (True, "sigma")


@pytest.mark.parametrize("family", FAMILIES)
def test_each_family_covers_the_truth(family):
    """Too few studies to test each parameter, so their shares are pooled."""
    pooled = shares(family, 4).to_numpy().ravel()
    assert np.mean(np.abs(pooled - 0.5) < 0.89 / 2) > 0.7
    assert calibrate.judge(pd.DataFrame({"all": pooled}))[0] > calibrate.FALSE_ALARMS
