"""In every family, a contrast is as uncertain as subjects' own scores on it say."""

import itertools

import numpy as np
import pandas as pd
import pytest

from stanwrap.dependent.estimates import means_by
from stanwrap.dependent.prepare import prepare
from stanwrap.dependent.spreads import patterns

OUTCOMES = {  # from a latent normal score
    "gaussian": lambda z, rng: z,
    "student_t": lambda z, rng: z,
    "exgaussian": lambda z, rng: z + rng.exponential(0.3, z.shape),
    "ordinal": lambda z, rng: 1 + np.digitize(z, [-1.5, -0.5, 0.5, 1.5]),
    "ordered_beta": lambda z, rng: np.clip(np.round(50 + 15 * z), 0, 100),
    "bernoulli": lambda z, rng: (z > 0).astype(int),
    "poisson": lambda z, rng: rng.poisson(np.exp(2.5 + 0.25 * z)),
    "negative_binomial": lambda z, rng: rng.poisson(np.exp(2.5 + 0.25 * z)),
}


def synthetic(family, noise, *, people=40, trials=1, means=0.0, slopes=0.0, walk=0.0, seed=0):
    """The sds are of rows (`noise`), of cell means (`slopes`) and of steps between cells."""
    rng, shape = np.random.default_rng(seed), (people, len(noise))
    cells = means + rng.normal(size=(people, 1)) + rng.normal(0, slopes, shape)
    cells += rng.normal(0, walk, shape).cumsum(axis=1)
    z = cells[..., None] + rng.normal(0, np.array(noise)[:, None], (*shape, trials))
    person, condition, item = np.indices(z.shape).reshape(3, -1)
    y = OUTCOMES[family](z, rng).ravel()
    return pd.DataFrame(
        {"id": person, "c": np.array(list("ABCDEFGHIJ"))[condition], "i": item, "y": y}
    )


def analysis_of(data, family, **more):
    more |= {"bounds": (0, 100)} if family == "ordered_beta" else {}
    options = dict(outcome="y", subject="id", within="c", family=family, draws=2000, seed=1)
    return prepare(data, **options | more)


def assert_follows_scores(data, family, **more):
    analysis = analysis_of(data, family, **more)
    assert not analysis.posterior.problems
    draws = means_by(analysis.study, analysis.posterior, ["c"], analysis.study.estimand()).values
    cells = data.pivot_table(index="id", columns="c", values="y").to_numpy()
    for a, b in itertools.combinations(range(cells.shape[1]), 2):
        scores, found = pd.Series(cells[:, b] - cells[:, a]), draws[:, b] - draws[:, a]
        assert 0.85 < found.std() / scores.sem() < 1.3, (a, b)
        assert abs(found.mean() - scores.mean()) < 0.6 * scores.sem(), (a, b)
    return analysis.posterior


@pytest.mark.parametrize("family", ["ordinal", "ordered_beta", "negative_binomial", "poisson"])
def test_one_row_a_cell_with_a_noisy_condition(family):
    assert_follows_scores(synthetic(family, (0.35, 0.35, 2), people=60), family)


@pytest.mark.parametrize("family", ["ordinal", "ordered_beta", "bernoulli"])
def test_trials_with_a_condition_in_which_rows_and_people_vary_more(family):
    data = synthetic(family, (0.5, 0.5, 2), people=30, trials=6, slopes=(0.3, 0.3, 1.2))
    assert_follows_scores(data, family)


def test_gaussian_with_items():
    data = synthetic("gaussian", (0.5, 0.5, 2), trials=12, slopes=(0.3, 0.3, 2))
    assert_follows_scores(data, "gaussian", item="i")


def test_student_t_with_one_row_a_cell_needs_only_short_trajectories():
    data = synthetic("student_t", (0.35, 0.35, 0.35, 2), people=60)
    assert assert_follows_scores(data, "student_t").sampler["n_steps"].mean() < 64


@pytest.mark.parametrize("times", [6, 1900])
def test_a_noisy_condition_does_not_widen_the_interval_between_two_quiet_ones(times):
    data = synthetic("student_t", (0.12, 0.12, 0.12 * times), people=12, means=(0, 0.5, 0))
    assert_follows_scores(data, "student_t")


def test_one_row_a_visit_of_people_who_drift_apart():
    assert_follows_scores(synthetic("student_t", (0.3,) * 5, walk=0.4), "student_t")


def test_mean_ratings_are_the_datas_where_spreads_differ():
    data = synthetic("ordinal", (0.5, 2.5), trials=8, means=(0.6, 1.4), slopes=0.3)
    assert_follows_scores(data, "ordinal")


def test_ratings_converge_where_nearly_everyone_gives_one():
    data = synthetic("ordinal", (0.7, 0.7, 0.7))
    data.loc[(data.c == "C") & (data.id > 1), "y"] = 3
    assert_follows_scores(data, "ordinal")


def test_one_repeated_row_does_not_make_a_design_of_trials():
    data = synthetic("student_t", (0.35, 0.35, 2))
    repeated = pd.concat([data, data.iloc[:1].assign(y=0.0)])
    once, twice = (analysis_of(d, "student_t").study.model.labels for d in (data, repeated))
    assert set(once) == {label.replace(" (centred)", "") for label in twice}


def test_a_wild_row_does_not_make_its_condition_noisy():
    data = synthetic("student_t", (1, 1, 1))
    data.loc[0, "y"] = 1e4
    priors = analysis_of(data, "student_t").study.model.priors
    ratios = [prior.arguments[0] for name, prior in priors.items() if name.startswith("sigma_c")]
    assert len(ratios) == 2 and np.abs(ratios).max() < 0.5


def test_the_pattern_is_the_one_in_the_data_whatever_the_levels_are_called():
    data = synthetic("student_t", (0.3,) * 4, people=300)
    profile = data.c.map({"A": 1, "B": -1, "C": -1, "D": 1})
    data["y"] += profile * np.random.default_rng(1).normal(size=300)[data.id]
    [found] = patterns(analysis_of(data, "student_t").study.design)
    assert found * np.sign(found[0]) == pytest.approx([1, -1, -1, 1], abs=0.1)
    renamed = data.assign(c=data.c.replace({"A": "Z"}))
    [again] = patterns(analysis_of(renamed, "student_t").study.design)
    assert np.roll(again, 1) == pytest.approx(found, abs=1e-5)
