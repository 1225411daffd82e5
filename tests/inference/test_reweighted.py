"""Subjects crossed with items, against NUTS on the exact density. The data are synthetic."""

import numpy as np
import pandas as pd
import pytest

import stanwrap as sw
from stanwrap.engines.integrated.pooled import PooledEngine
from stanwrap.inference import reweighted
from stanwrap.language.build import build_model

MAXIMAL = "y ~ x + (x|S) + (x|I)"


def simulate(subjects, items, kept=0.8):
    rng = np.random.default_rng(0)
    subject, item = np.divmod(np.arange(subjects * items), items)
    x = (subject + item) % 2
    of_subjects, of_items = rng.normal(0, 0.6, (2, subjects)), rng.normal(0, 0.4, (2, items))
    y = (
        of_subjects[0, subject]
        + of_items[0, item]
        + x * (0.3 + of_subjects[1, subject] + of_items[1, item])
        + rng.normal(size=len(x))
    )
    frame = pd.DataFrame({"S": subject, "I": item, "x": x, "y": y})
    return frame.sample(frac=kept, random_state=0)


@pytest.fixture(scope="module")
def data():
    return simulate(16, 10)


@pytest.fixture(scope="module")
def by_nuts(data):
    return sw.fit(MAXIMAL, data, method="nuts", draws=8000, seed=1).posterior.values


def assert_alike(values, expected):
    """In every unknown, into the tails, to within 4.5 standard errors at an ESS of 800."""
    levels = np.array([[0.05], [0.5], [0.95]])
    shares = np.mean(expected[:, None] < np.quantile(values, levels.ravel(), axis=0), axis=0)
    assert (abs(shares - levels) < 4.5 * np.sqrt(levels * (1 - levels) / 800)).all()


def test_it_agrees_with_nuts(data, by_nuts):
    fit = sw.fit(MAXIMAL, data, seed=2)
    assert "pareto_k" in fit.posterior.checks
    assert fit.problems == []
    assert_alike(fit.posterior.values, by_nuts)


def tilt(monkeypatch, factor):
    """Make the pooled likelihood believe in another sigma."""

    class Tilted(PooledEngine):
        def __init__(self, *arguments):
            super().__init__(*arguments)
            self._residual_squares = self._residual_squares * factor

    monkeypatch.setattr(reweighted, "PooledEngine", Tilted)


def test_the_weights_undo_an_error_of_the_pooled_likelihood(data, by_nuts, monkeypatch):
    tilt(monkeypatch, 1.08)  # about half a posterior sd
    sample, _ = reweighted.sample_reweighted(build_model(MAXIMAL, data), 4000, seed=2)
    assert_alike(sample.values, by_nuts)


def test_an_error_too_large_for_them_is_left_to_nuts(data, by_nuts, monkeypatch):
    tilt(monkeypatch, 3)
    posterior = sw.fit(MAXIMAL, data, seed=2).posterior
    assert "pareto_k" not in posterior.checks
    assert_alike(posterior.values, by_nuts)


def test_a_seed_gives_the_same_few_draws(data):
    first, second = (sw.fit(MAXIMAL, data, draws=200, seed=3).posterior for _ in range(2))
    assert len(first.values) == first.sampler["lp"].size == 200
    assert (first.values == second.values).all()


def test_more_than_400_effects_in_both_groupings():
    fit = sw.fit(MAXIMAL, simulate(205, 202, kept=0.15), seed=1)
    assert "pareto_k" in fit.posterior.checks
    table = fit.summary().loc[["x", "sd(x|S)", "sd(x|I)", "sigma"]]
    assert (abs(table["mean"] - [0.3, 0.6, 0.4, 1]) < 3.5 * table["sd"]).all()


def test_n400_agrees_with_lme4(outside):
    data = pd.read_csv(outside / "studies" / "n400.csv")
    row = sw.fit("n400 ~ cloze + (cloze|subj) + (cloze|item)", data, seed=1).summary().loc["cloze"]
    assert row["mean"] == pytest.approx(2.29, abs=0.67 / 3)
    assert 0.85 < row["sd"] / 0.67 < 1.3
