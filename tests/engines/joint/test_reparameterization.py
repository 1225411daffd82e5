"""Whatever the design or the units, Stan is given something close to a standard normal."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from stanwrap.base.errors import ModelError
from stanwrap.engines.joint import JointEngine

PAIRED = "y ~ dnorm(a[s] + b[c], sigma); a[s] ~ dnorm({}, 500); b[c] ~ dnorm(0, 500);"


def trials(subjects, cells, repeats, *, between=3.0, within=0.0):
    rng = np.random.default_rng(1)
    s, c, _ = (axis.ravel() for axis in np.indices((subjects, cells, repeats)))
    mean = rng.normal(0, between, subjects)[s] + rng.normal(0, within, (subjects, cells))[s, c]
    return pd.DataFrame({"s": s, "c": c, "y": mean + rng.normal(size=len(s))})


def curvatures(engine, at=0.0):
    """The eigenvalues of the Hessian: all one for a standard normal."""
    step = 0.05 * np.eye(engine.size)

    def density(a, b):
        corners = (at + a * step[:, None] + b * step).reshape(-1, engine.size)
        return engine.log_density(corners).reshape(engine.size, engine.size)

    return np.linalg.eigvalsh(
        (density(1, -1) + density(-1, 1) - density(1, 1) - density(-1, -1)) * 100
    )


@pytest.mark.parametrize(
    "text, data",
    [
        (PAIRED.format(0) + "sigma ~ dunif(0, 1000)", trials(20, 2, 1)),
        ("y ~ c + (c|s)", trials(10, 2, 50, within=1)),
        ("y ~ c + (c|s)", trials(10, 2, 2, between=0)),
        ("y ~ c + (1|s) + (1|s:c)", trials(8, 3, 20, between=0.3, within=2)),
        ("y ~ c + (c|s)", trials(10, 2, 50, within=1).eval("y = y / 1e6").eval("c = c * 1e4")),
    ],
    ids=["ridge", "much data", "little data", "nested", "odd units"],
)
def test_no_direction_is_narrow_or_flat(engine_of, text, data):
    eigenvalues = curvatures(engine_of(text, data))
    assert eigenvalues.min() > 0.1
    assert eigenvalues.max() < 4


def test_there_is_no_funnel(engine_of):
    engine = engine_of("y ~ c + (1|s)", trials(12, 2, 2, between=0.3))
    values = engine.values(np.zeros((1, engine.size)), None)
    values[:, engine.model.slices["sd(Intercept|s)"]] /= 1000
    values[:, engine.model.slices["Intercept|s"]] = 0
    assert curvatures(engine, engine.positions(values)[0]).max() < 5


def test_a_huge_offset_changes_nothing_else(engine_of):
    data = trials(10, 2, 1)
    small, large = (
        engine_of(PAIRED.format(offset) + "sigma ~ dexp(1)", data.assign(y=data.y + offset))
        for offset in (0, 1e9)
    )
    positions = np.random.default_rng(1).standard_normal((5, small.size))
    assert large.log_density(positions) == pytest.approx(small.log_density(positions), abs=0.02)


def test_many_indexed_parameters_take_a_sparse_map(engine_of):
    engine = engine_of(PAIRED.format(0) + "sigma ~ dexp(1)", trials(2000, 2, 2))
    # With so many unpooled means, the joint mode's sigma is below the true one.
    [near] = engine.values(np.zeros((1, engine.size)), None)
    near[engine.model.slices["sigma"]] = 1.0
    engine = JointEngine(engine.model, near)
    assert engine.program.data["n_map"] < 5 * engine.size
    positions = np.random.default_rng(1).standard_normal((20, engine.size))
    assert np.std(engine.log_density(positions) + (positions**2).sum(axis=1) / 2) < 3


def test_a_level_without_rows_keeps_its_prior(engine_of):
    model = engine_of("correct ~ x + (x||subject)", family="bernoulli").model
    engine = JointEngine(replace(model, table=model.table.without(model.data.subject == 1, "out")))
    positions = np.random.default_rng(1).standard_normal((50, engine.size))
    values = dict(zip(model.labels, engine.values(positions, None).T, strict=True))
    standard = values["x|subject[1]"] / values["sd(x|subject)"]
    assert np.abs(standard[:, None] - positions).max(axis=0).min() < 1e-9


def test_a_shift_stays_below_each_subjects_fastest_time(engine_of, study):
    engine = engine_of(
        "time ~ dshifted_lnorm(5, 1, shift[subject]); shift[subject] ~ dnorm(200, 500)"
    )
    highest = engine.values(np.full((1, engine.size), 30.0), None)[0]
    assert highest == pytest.approx(study.groupby("subject").time.min().to_numpy(), abs=0.01)


def test_a_shift_whose_prior_is_above_the_fastest_time_is_refused(engine_of):
    with pytest.raises(ModelError, match="shift must be below the smallest time"):
        engine_of("time ~ dshifted_lnorm(5, 1, shift); shift ~ dunif(900, 1000)")


def test_a_model_under_which_the_data_are_impossible_is_refused(engine_of):
    with pytest.raises(ModelError, match="No values of the parameters"):
        engine_of("score ~ dnorm(log(-b*item), 1); b ~ dexp(1)")
