"""Planning's shortcuts against the real analysis, on single synthetic data sets."""

import itertools
from dataclasses import replace
from functools import reduce

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import stanwrap as sw
from stanwrap.dependent.default_evidence import Hypothesis, default_evidence
from stanwrap.dependent.design import crossings, find_design, label, orthonormal
from stanwrap.dependent.inclusion import inclusion_table
from stanwrap.dependent.planning.pilot import layout_of, question_of
from stanwrap.dependent.planning.strata import Stratum, Studies, Truth, simulate
from stanwrap.dependent.planning.verdicts import interval_widths, log_bayes_factors
from stanwrap.dependent.terms import coefficient_names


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


def squares_of(design):
    """The ANOVA's sums of squares, from the rows."""
    layout, means, trials = layout_of(design), design.cell_means(), design.counts().max()
    first_rows = np.unique(design.subject.codes, return_index=True)[1]
    strata = []
    for inside in crossings(list(layout.within)):
        parts = [
            orthonormal(f.size) if f.name in inside else np.full((f.size, 1), f.size**-0.5)
            for f in design.within
        ]
        scores, explained = means @ reduce(np.kron, parts) * trials**0.5, {}
        for across in crossings(list(layout.between)):
            basis = design.columns(across)[first_rows]
            basis = basis / np.linalg.norm(basis, axis=0)
            part = basis.T @ scores
            scores = scores - basis @ part
            if inside + across:
                explained[inside + across] = np.array(
                    [part.item() if part.size == 1 else np.linalg.norm(part)]
                )
        df = (len(means) - layout.groups) * layout.columns(inside)
        weight = trials * layout.conditions / layout.cells(inside)
        strata.append(Stratum(weight, np.array([np.sum(scores**2)]), np.array([df]), explained))
    if trials > 1:
        error = np.sum(design.y**2) - trials * np.sum(means**2)
        strata.append(Stratum(0, np.array([error]), np.array([means.size * (trials - 1)]), {}))
    return Studies(layout, trials, np.array([len(means)]), (strata[-1], *strata[:-1]))


@pytest.mark.parametrize(
    ("shape", "hypothesis"),
    [
        ((20, [2], 1, 1, 0.8, 0.0), Hypothesis()),
        ((20, [2], 1, 1, 0.8, 0.0), Hypothesis(0.3, "greater")),
        ((40, [2], 1, 50, 0.13, 0.13), Hypothesis()),
        ((40, [2], 1, 50, 0.13, 0.13), Hypothesis(0.2, "greater")),
        ((12, [2], 1, 5, 0.3, 0.3), Hypothesis(None, "less")),
        ((4, [2], 1, 2, 3.0, 1.0), Hypothesis()),
        ((2000, [2], 1, 10, 0.03, 0.0), Hypothesis()),
        ((4, [3], 1, 1, 5.0, 0.0), Hypothesis()),
        ((15, [7], 1, 3, 0.1, 0.1), Hypothesis()),
        ((5, [2, 2], 1, 1, 4.0, 0.5), Hypothesis()),
        ((12, [3, 2], 1, 4, 0.3, 0.3), Hypothesis()),
        ((18, [2], 3, 1, 0.6, 0.3), Hypothesis()),
        ((16, [2, 2], 2, 3, 0.6, 0.3), Hypothesis()),
    ],
)
def test_bayes_factors_are_those_of_the_real_analysis(shape, hypothesis):
    data, roles = trials_of(*shape)
    design = find_design(data, **roles)
    real = inclusion_table(design, default_evidence(design, hypothesis, seed=1))
    studies = squares_of(design)
    for term in design.effects:
        [found] = log_bayes_factors(studies, question_of(design, term, hypothesis))
        assert found == pytest.approx(real["log_bf10"][label(term)], abs=0.02), term


@pytest.mark.parametrize(
    "shape",
    [
        (6, [2], 1, 1, 0.8, 0.0),
        (30, [2], 1, 20, 0.2, 0.0),
        (10, [3], 1, 5, 0.5, 0.5),
        (12, [2, 2], 2, 1, 0.5, 0.5),
    ],
)
def test_intervals_are_as_wide_as_those_of_the_stan_fit(shape):
    data, roles = trials_of(*shape)
    result = sw.dependent_test(data, **roles, seed=1, draws=12_000)
    study, summary = result.analysis.study, result.fit.summary(0.8)
    for term in study.design.effects:
        own = summary.loc[coefficient_names(study.model, study.design, term)]
        [found] = interval_widths(squares_of(study.design), term, 0.8)
        assert found == pytest.approx((own["upper"] - own["lower"]).mean(), rel=0.035), term


def test_simulated_squares_are_distributed_as_those_of_simulated_trials():
    data, roles = trials_of(6, [2, 3], 2, 2, 0.0, 0.0)
    design = find_design(data, **roles)
    sds = {(): 0.7, ("a",): 0.9, ("b",): 0.4, ("a", "b"): 1.1}
    rng = np.random.default_rng(0)
    # The model's own coding: orthonormal contrasts, over the root of 2 for each factor.
    columns = {term: design.columns(term) / 2 ** (len(term) / 2) for term in ((), *design.effects)}
    betas = {term: rng.normal(size=columns[term].shape[1]) for term in design.effects}

    def flat(studies):
        own = [[s.residual, *(root**2 for root in s.explained.values())] for s in studies.strata]
        return np.array([part for parts in own for part in parts])

    slow = []
    for _ in range(400):
        y = 0.8 * rng.normal(size=len(data)) + sum(columns[t] @ b for t, b in betas.items())
        for term, sd in sds.items():
            own = sd * rng.normal(size=(6, columns[term].shape[1]))
            y += np.sum(columns[term] * own[data.s], axis=1)
        design = replace(design, y=y)
        slow.append(flat(squares_of(design)))
    many = np.ones(20_000)
    truth = Truth(
        0.8 * many,
        {term: sd * many for term, sd in sds.items()},
        {term: np.linalg.norm(beta) * many for term, beta in betas.items()},
    )
    fast = flat(simulate(layout_of(design), truth, 6 * many, 2, rng))
    assert stats.ks_2samp(np.hstack(slow), fast, axis=1).pvalue.min() > 0.001
