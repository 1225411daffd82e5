"""Planning's shortcuts against the analysis of synthetic trials."""

import itertools
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import stanwrap as sw
from stanwrap.dependent.classical import anova
from stanwrap.dependent.design import find_design, label
from stanwrap.dependent.planning.pilot import populations
from stanwrap.dependent.planning.simulation import EffectTest, FactorSizes, Populations, simulate


def trials_of(subjects, within, groups, trials, effect, spread, seed=0):
    """`effect` is the step from one level of a to the next, and `spread` its sd across subjects."""
    rng = np.random.default_rng(seed)
    names = list("ab"[: len(within)])
    rows = itertools.product(range(subjects), *map(range, within), range(trials))
    data = pd.DataFrame(rows, columns=["s", *names, "trial"])
    data["g"] = data.s % groups
    slopes = effect + spread * rng.normal(size=subjects)
    centred = data.a - data.a.mean()
    data["y"] = rng.normal(size=subjects)[data.s] + slopes[data.s] * centred
    data["y"] += rng.normal(size=len(data))
    return data, {"outcome": "y", "subject": "s", "within": names, "between": ["g"] * (groups > 1)}


def test_simulated_f_is_distributed_as_that_of_simulated_trials():
    data, roles = trials_of(9, [2, 3], 3, 2, 0.0, 0.0)
    design, rng = find_design(data, **roles), np.random.default_rng(0)
    sds = {(): 0.7, ("a",): 0.9, ("b",): 0.4, ("a", "b"): 1.1}
    # What one trial's noise of sd 1 adds to the variance of a subject's mean, difference, ...
    noise = {(): 1 / 6, ("a",): 2 / 3, ("b",): 2 / 2, ("a", "b"): 4}
    # The model's own coding: orthonormal contrasts, over the root of 2 for each factor.
    columns = {term: design.columns(term) / 2 ** (len(term) / 2) for term in ((), *design.effects)}
    betas = {term: rng.normal(size=columns[term].shape[1]) for term in design.effects}
    slow = []
    for _ in range(250):
        y = rng.normal(size=len(data)) + sum(columns[t] @ b for t, b in betas.items())
        for term, sd in sds.items():
            slopes = sd * rng.normal(size=(9, columns[term].shape[1]))
            y += np.sum(columns[term] * slopes[data.s], axis=1)
        slow.append(anova(replace(design, y=y))["F"])
    for term, beta in betas.items():
        inside = tuple(name for name in term if name != "g")
        sizes = [np.linalg.norm(beta), sds[inside] ** 2, noise[inside]]
        test = EffectTest(FactorSizes.of(design), term, 1.0, "two-sided")
        fast = simulate(test, Populations(*np.outer(sizes, np.ones(5000))), 9, 2, rng)
        assert stats.ks_2samp(pd.DataFrame(slow)[label(term)], fast.t**2).pvalue > 0.001, term


def test_a_planned_f_gets_the_bayes_factor_that_the_analysis_gives_it():
    data, roles = trials_of(80, [3], 4, 2, 0.15, 0.0)
    data = data.assign(g=data.g % 2, h=data.g // 2)
    result = sw.dependent_test(data, **roles | {"between": ["g", "h"]}, against=0.2, seed=1)
    design, f = result.analysis.study.design, result.classical()["F"]
    for term, log_bf10 in zip(design.effects, result.bayes_factors()["log_bf10"], strict=True):
        test = EffectTest(FactorSizes.of(design), term, 0.5**0.5, "two-sided")
        planned = test.log_bayes_factors(np.sqrt([f[label(term)]]), np.array([80.0]))
        assert planned.item() == pytest.approx(log_bf10, abs=0.4, rel=0.15), term


@pytest.mark.parametrize("keep", [1.0, 0.5])
@pytest.mark.parametrize(
    ("term", "slope_variance", "noise_variance"),
    [(("a",), 0.64, 1.0), (("a", "g"), 0.64, 1.0), (("a", "b"), 0.0, 4.0), (("g",), 1.0, 0.25)],
)
def test_a_large_pilot_gives_the_true_variances(term, slope_variance, noise_variance, keep):
    """Half of the trials kept leaves a fifth of the subjects with an empty cell."""
    data, roles = trials_of(3000, [2, 2], 2, 4, 0.5, 0.8)
    design = find_design(data.sample(frac=keep, random_state=1), **roles)
    rng = np.random.default_rng(0)
    truth = populations(design, term, rng.normal(size=(1000, 1)), rng)
    assert truth.slope_variance.mean() == pytest.approx(slope_variance, abs=0.1)
    assert truth.noise_variance.mean() == pytest.approx(noise_variance, rel=0.05)


def test_a_pilots_effect_size_is_as_uncertain_as_its_exact_posterior():
    """Given the variance, the standardised effect of n differences has the sd 1 / root(n)."""
    data, roles = trials_of(8, [2], 1, 1, 1.0, 0.0)
    design, rng = find_design(data, **roles), np.random.default_rng(0)
    differences = np.diff(design.cell_means()).ravel()
    draws = stats.t(7, differences.mean(), stats.sem(differences)).rvs((20_000, 1), rng)
    truth = populations(design, ("a",), draws, rng)
    z = (truth.effect - differences.mean()) / np.sqrt(truth.score_variance(1) / 8)
    assert stats.kstest(z, "norm").pvalue > 0.001
