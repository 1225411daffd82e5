from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import linalg, special, stats

import stanwrap as sw
from stanwrap.dependent import gprior
from stanwrap.dependent.classical import anova
from stanwrap.dependent.default_evidence import Hypothesis, default_evidence
from stanwrap.dependent.design import find_design
from stanwrap.dependent.inclusion import candidate_models, inclusion_table, model_table
from stanwrap.tables.examples import example

ROLES = {"outcome": "y", "subject": "s"}


def inclusion(design, seed=1, **hypothesis):
    return inclusion_table(design, default_evidence(design, Hypothesis(**hypothesis), seed))


def models(design):
    return model_table(design, default_evidence(design, Hypothesis(), 1))["bf10"]


def test_puzzles_agree_with_lmbf():
    design = find_design(example("puzzles"), outcome="RT", subject="ID", within=["shape", "color"])
    names = ["shape", "color", "shape + color", "shape + color + shape:color"]
    assert list(models(design)[names]) == pytest.approx([1.68, 1.96, 3.69, 1.38], rel=0.02)
    assert list(inclusion(design)["bf10"]) == pytest.approx([1.81, 2.11, 0.375], rel=0.02)
    no_slopes = replace(design, subject=replace(design.subject, terms=((),)))
    assert list(models(no_slopes)[names]) == pytest.approx([2.85, 2.88, 11.9, 4.39], rel=0.03)


def test_groups_with_missing_cells_agree_with_lmbf(study):
    design = find_design(study(b=1, keep=0.8), **ROLES, within=["a"], between=["g"])
    found = models(design)[["a", "g", "a + g + a:g"]]
    assert list(found) == pytest.approx([0.6038, 0.6032, 0.1745], rel=0.02)


def test_items_and_covariates_agree_with_lmbf(study):
    data = study(a=2, b=1, trials=6, keep=0.7)
    design = find_design(data, **ROLES, within=["a"], item="i", covariates=["age", "height"])
    design = replace(design, item=replace(design.item, terms=((), ("a",))))
    assert inclusion(design).loc["a", "bf10"] == pytest.approx(0.449, rel=0.02)


def test_a_covariate_agrees_with_integration_over_the_prior(study):
    """lmBF is no reference here: its own samplers differ by 5% and more on this covariate."""
    data = study(a=2, b=1, trials=6, keep=0.7)
    basis = linalg.null_space(np.ones((1, len(data))))  # takes the grand mean out
    y, same = basis.T @ data.y, data.s.to_numpy()[:, None] == data.s.to_numpy()
    a, x = (data.a - 0.5) * 2**0.5, stats.zscore(data.height)
    kernels = basis.T @ np.array([same, same * np.outer(a, a), np.outer(a, a), np.outer(x, x)])
    shares = stats.qmc.Sobol(4, rng=1).random(1024)
    g = stats.invgamma.ppf(shares, 0.5, scale=np.array([1, 1, 1 / 4, 1 / 8]) / 2)

    def evidence(g):
        v = np.eye(len(y)) + np.tensordot(g, kernels @ basis, 1)
        squares = np.linalg.solve(v, y) @ y
        return special.logsumexp(-(np.linalg.slogdet(v)[1] + len(y) * np.log(squares)) / 2)

    expected = np.exp(evidence(g) - evidence(g * [1, 1, 1, 0]))
    design = find_design(data, **ROLES, within=["a"], covariates=["height"])
    assert inclusion(design).loc["height", "bf10"] == pytest.approx(expected, rel=0.02)


def test_likelihood_equals_the_dense_normal_density(study):
    data = study(subjects=5, trials=3, keep=0.8)
    design = find_design(data, **ROLES, within=["a", "b"], item="i", covariates=["age", "height"])
    terms, sums = (("age",), ("height",), ("a",), ("a", "b")), gprior.cross_products(design)
    x = (data[["age", "height"]] - data[["age", "height"]].mean()).to_numpy()
    kernels = [
        design.columns(term) @ design.columns(term).T * (units.codes[:, None] == units.codes)
        for units in design.groupings
        for term in units.terms
    ]
    kernels.append(len(x) * x @ np.linalg.pinv(x))
    kernels += [design.columns(term) @ design.columns(term).T for term in terms[2:]]
    log_g = np.random.default_rng(0).normal(size=(3, len(kernels)))
    y, ones = design.y / design.y.std(), np.ones(len(data))
    for row, found in zip(log_g, gprior.log_likelihood(sums, terms, log_g, 0), strict=True):
        v = np.eye(len(y)) + np.tensordot(np.exp(row), kernels, 1)
        w = np.linalg.inv(v)
        squares = y @ w @ y - (y @ w @ ones) ** 2 / w.sum()
        expected = np.linalg.slogdet(v)[1] + np.log(w.sum()) + (len(y) - 1) * np.log(squares)
        assert found == pytest.approx(-expected / 2)


def test_the_error_covers_what_another_seed_gives(study):
    design = find_design(study(subjects=4, keep=0.9), **ROLES, within=["a", "b"])
    runs = [inclusion(design, seed) for seed in range(8)]
    spread = np.ptp([run["log_bf10"] for run in runs], axis=0)
    assert ((spread > 0) & (spread < runs[0]["error"]) & (runs[0]["error"] < 0.02)).all()
    pd.testing.assert_frame_equal(runs[0], inclusion(design, 0))


def test_opposite_own_effects_are_no_mean_effect(study):
    data = study(subjects=20, a=2, b=1, trials=50)
    noise = np.random.default_rng(1).normal(0, 20, len(data))
    data["y"] = 500 + data.a * np.where(data.s % 2, 55, -45) + noise
    assert inclusion(find_design(data, **ROLES, within=["a"])).loc["a", "bf10"] < 1


def test_one_sided_factors_of_trials_average_to_the_two_sided(study):
    design = find_design(study(a=2, b=1, trials=5), **ROLES, within=["a"])
    both, up, down = (
        inclusion(design, alternative=side).loc["a", "bf10"]
        for side in ("two-sided", "greater", "less")
    )
    assert up > 2 * down
    assert (up + down) / 2 == pytest.approx(both, rel=0.01)


def test_models_respect_marginality_up_to_three_factors(study):
    data = study(trials=2)
    three = find_design(data, **ROLES, within=["a", "b", "i"])
    four = find_design(data, **ROLES, within=["a", "b", "i"], between=["g"])
    assert (len(candidate_models(three)), len(candidate_models(four))) == (19, 1 + 15)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda d: pd.concat([d, d]), "duplicated"),
        (lambda d: d.assign(y=d.age + d.a), "zero variance"),
    ],
)
def test_noiseless_data_are_refused(study, change, message):
    with pytest.raises(sw.StanwrapError, match=message):
        inclusion(find_design(change(study(b=1)), **ROLES, within=["a"]))


@settings(max_examples=8, derandomize=True, deadline=None, database=None)
@given(
    seed=st.integers(0, 99),
    trials=st.integers(1, 3),
    names=st.permutations("xyz"),
    unit=st.sampled_from([1e-3, -1, 1000]),
    shift=st.sampled_from([0, 1e9]),
)
def test_order_labels_and_units_change_nothing(study, seed, trials, names, unit, shift):
    data = study(subjects=24, b=1, trials=trials, keep=0.9, seed=seed)
    other = data.sample(frac=1, random_state=seed).assign(
        a=lambda d: np.array(names)[d.a], s=lambda d: "P" + (d.s * 7).astype(str)
    )
    other["y"] = other.y * unit + shift
    first, second = (find_design(d, **ROLES, within=["a"], between=["g"]) for d in (data, other))
    np.testing.assert_allclose(inclusion(first), inclusion(second), rtol=2e-3, atol=2e-3)
    np.testing.assert_allclose(anova(first), anova(second), rtol=5e-3, atol=1e-3)
