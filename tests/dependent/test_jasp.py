"""`evidence="jasp"`, which needs no fit."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import linalg, special, stats

import stanwrap as sw
from stanwrap.dependent import jasp
from stanwrap.dependent.find_design import find_design
from stanwrap.dependent.model_tables import candidate_models
from stanwrap.dependent.prepare import prepare
from stanwrap.dependent.request import Request

ROLES = {"outcome": "y", "subject": "s"}


def as_jasp(data, seed=1, **roles):
    return sw.Result(prepare(data, evidence="jasp", seed=seed, **roles))


def test_puzzles_agree_with_lmbf():
    analysis = as_jasp(sw.example("puzzles"), outcome="RT", subject="ID", within=["shape", "color"])
    names = ["shape", "color", "shape + color", "shape + color + shape:color"]
    models, effects = (
        analysis.models()["bf10"],
        analysis.bayes_factors()["bf10"],
    )
    assert list(models[names]) == pytest.approx([1.68, 1.96, 3.69, 1.38], rel=0.02)
    assert list(effects) == pytest.approx([1.81, 2.11, 0.375], rel=0.02)


def test_two_groups_get_the_two_sample_test_of_bayesfactor():
    analysis = as_jasp(sw.example("laptop_urry"), outcome="overall", between="condition")
    assert analysis.bayes_factors()["bf10"].item() == pytest.approx(0.2289, rel=1e-3)


def test_trials_are_averaged_and_incomplete_subjects_left_out(study):
    data = study(trials=3, keep=0.7)
    means = data.groupby(["s", "a", "b"], as_index=False).y.mean()
    means = means[means.groupby("s").y.transform("size") == 6]
    assert means.s.nunique() < data.s.nunique()
    trials, averaged = (as_jasp(d, **ROLES, within=["a", "b"]) for d in (data, means))
    pd.testing.assert_frame_equal(trials.bayes_factors(), averaged.bayes_factors(), rtol=1e-3)
    assert f"uses the {means.s.nunique()} complete subjects" in str(trials)


def test_accuracy_is_tested_as_proportions(study):
    data = study(trials=8).assign(y=lambda d: (d.y > 0.5) * 1)
    shares = data.groupby(["s", "a", "b"], as_index=False).y.mean()
    trials, averaged = (as_jasp(d, **ROLES, within=["a", "b"]) for d in (data, shares))
    assert trials.analysis.study.model.family == "bernoulli"
    pd.testing.assert_frame_equal(trials.bayes_factors(), averaged.bayes_factors(), rtol=1e-3)


def test_a_covariate_agrees_with_integration_over_the_prior(study):
    """lmBF is no reference here: its own samplers differ by 5% and more on a covariate."""
    data = study(a=3, b=1)
    basis = linalg.null_space(np.ones((1, len(data))))  # takes the grand mean out
    y, x = basis.T @ data.y, stats.zscore(data.height)
    same_subject, same_level = (np.equal.outer(*[data[name].to_numpy()] * 2) for name in "sa")
    kernels = basis.T @ np.array([same_subject, same_level, np.outer(x, x)]) @ basis
    shares = stats.qmc.Sobol(3, rng=1).random(4096)
    g = stats.invgamma.ppf(shares, 0.5, scale=np.array([1, 1 / 4, 1 / 8]) / 2)

    def evidence(g):
        v = np.eye(len(y)) + np.tensordot(g, kernels, 1)
        squares = np.linalg.solve(v, y) @ y
        return special.logsumexp(-(np.linalg.slogdet(v)[1] + len(y) * np.log(squares)) / 2)

    expected = np.exp(evidence(g) - evidence(g * [1, 1, 0]))
    table = as_jasp(data, **ROLES, within="a", covariates="height").bayes_factors()
    assert table.loc["height", "bf10"] == pytest.approx(expected, rel=0.03)


def test_likelihood_equals_the_dense_normal_density(study):
    data = study(subjects=6)
    design = find_design(
        data, Request(**ROLES, within=["a", "b"], between=["g"], covariates=["age", "height"])
    )
    terms = (("age",), ("height",), ("a",), ("a", "g"))
    x = (data[["age", "height"]] - data[["age", "height"]].mean()).to_numpy()
    same = design.subject.codes[:, None] == design.subject.codes
    kernels = [design.columns(t) @ design.columns(t).T * same for t in design.subject.terms]
    kernels.append(len(x) * x @ np.linalg.pinv(x))
    kernels += [design.columns(term) @ design.columns(term).T for term in terms[2:]]
    log_g = np.random.default_rng(0).normal(size=(3, len(kernels)))
    y, ones = design.y / design.y.std(), np.ones(len(data))
    values = jasp.log_likelihood(jasp.cross_products(design), terms, log_g)
    for row, value in zip(log_g, values, strict=True):
        v = np.eye(len(y)) + np.tensordot(np.exp(row), kernels, 1)
        w = np.linalg.inv(v)
        squares = y @ w @ y - (y @ w @ ones) ** 2 / w.sum()
        expected = np.linalg.slogdet(v)[1] + np.log(w.sum()) + (len(y) - 1) * np.log(squares)
        assert value == pytest.approx(-expected / 2)


def test_the_error_covers_what_another_seed_gives(study):
    data = study(subjects=5)
    runs = [as_jasp(data, seed, **ROLES, within=["a", "b"]).bayes_factors() for seed in range(6)]
    spread = np.ptp([run["log_bf10"] for run in runs], axis=0)
    assert ((spread > 0) & (spread < 2 * runs[0]["error"]) & (runs[0]["error"] < 0.02)).all()


def test_models_respect_marginality_up_to_three_factors(study):
    data = study(trials=2)
    three = find_design(data, Request(**ROLES, within=["a", "b", "i"]))
    four = find_design(data, Request(**ROLES, within=["a", "b", "i"], between=["g"]))
    assert (len(candidate_models(three)), len(candidate_models(four))) == (19, 1 + 15)


@settings(max_examples=6, derandomize=True, deadline=None, database=None)
@given(
    seed=st.integers(0, 99),
    names=st.permutations("xyz"),
    unit=st.sampled_from([1e-3, -1, 1000]),
    shift=st.sampled_from([0, 1e9]),
)
def test_order_labels_and_units_change_nothing(study, seed, names, unit, shift):
    data = study(subjects=24, b=1, trials=2, keep=0.9, seed=seed)
    other = data.sample(frac=1, random_state=seed).assign(
        a=lambda d: np.array(names)[d.a], s=lambda d: "P" + (d.s * 7).astype(str)
    )
    other["y"] = other.y * unit + shift
    first, second = (as_jasp(d, **ROLES, within="a", between="g") for d in (data, other))
    np.testing.assert_allclose(first.bayes_factors(), second.bayes_factors(), rtol=2e-3, atol=2e-3)
