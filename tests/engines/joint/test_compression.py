"""Nodes stand in for rows only as far as the true likelihood agrees."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from stanwrap.engines.joint import JointEngine, compression
from stanwrap.engines.joint.cells import Cells, Rows
from stanwrap.engines.joint.centring import engine_around
from stanwrap.engines.joint.unknowns import Unknowns
from stanwrap.families import FAMILIES
from stanwrap.families.likelihood import log_likelihood
from stanwrap.inference.infer import infer
from stanwrap.language.build import build_model

CONTINUOUS = {
    "gaussian": "rt | cens(late) ~ x",
    "lognormal": "rt | cens(late) ~ x",
    "student_t": "rt ~ x",
    "shifted_lognormal": "rt ~ x",
    "exgaussian": "rt | cens(late) ~ x\ntau ~ x",
    "ordered_beta": "rt ~ x",
    "wiener": "rt | dec(right) + cens(late) ~ x\nndt ~ x",
}


def times(count):
    """Synthetic: skewed, with a few fast guesses, and cut off at a deadline."""
    rng = np.random.default_rng(1)
    x = np.arange(count) % 2
    rt = 0.3 + rng.lognormal(-1.4 + 0.2 * x, 0.6)
    rt[:8] = rng.uniform(0.1, 0.35, 8)
    right = 1 * (rng.random(count) < 0.85)
    return pd.DataFrame({"x": x, "rt": np.minimum(rt, 1.2), "late": 1 * (rt > 1.2), "right": right})


def model_of(family, count=2000):
    bounds = {"bounds": (0, 1.2)} if family == "ordered_beta" else {}
    return build_model(CONTINUOUS[family], times(count), family=family, **bounds)


def test_every_continuous_family_is_covered():
    assert set(CONTINUOUS) == {name for name, f in FAMILIES.items() if not f.is_discrete}


@pytest.mark.parametrize("family", CONTINUOUS)
def test_nodes_chosen_by_some_draws_give_the_rows_likelihood_at_others(family):
    model, rng = model_of(family), np.random.default_rng(2)
    rough = JointEngine(model)
    choosing, others = rough.values(rng.normal(0, 0.5, (80, rough.size)), rng).reshape(2, 40, -1)
    cells = engine_around(model, choosing).cells
    assert len(cells.y) < 200
    assert cells.weight.sum() == pytest.approx(2000)
    errors = log_likelihood(model, others) - cells.log_likelihood(others)
    assert errors.std() < compression.MAX_ERROR


def test_nodes_have_the_moments_of_their_rows():
    cells = Cells(Unknowns(model_of("student_t")))
    nodes = compression.compressed(cells)
    for power in (1, 2, 5):
        moments = [np.bincount(c.cell, c.weight * c.y**power) for c in (cells, nodes)]
        assert moments[1] == pytest.approx(moments[0], rel=1e-8)


def test_rows_that_have_cells_of_their_own_are_kept():
    data = times(1000).assign(x=np.linspace(0, 1, 1000))
    cells = Cells(Unknowns(build_model("rt ~ x", data, family="exgaussian")))
    assert compression.compressed(cells) is cells


def test_a_fit_with_nodes_is_that_of_the_true_rows(monkeypatch):
    model = model_of("exgaussian")
    with_nodes = infer(model, seed=1)
    assert with_nodes.checks["compression_error"] < compression.MAX_ERROR
    monkeypatch.setattr(compression, "_MIN_ROWS", 10**6)
    with_rows = infer(model, seed=2)
    assert "compression_error" not in with_rows.checks
    sd = with_rows.values.std(axis=0)
    assert abs((with_nodes.values.mean(axis=0) - with_rows.values.mean(axis=0)) / sd).max() < 0.1
    assert with_nodes.values.std(axis=0) == pytest.approx(sd, rel=0.08)


def test_wrong_nodes_are_found_out_and_the_true_rows_fitted(monkeypatch):
    model, joined = model_of("exgaussian"), Rows.joined
    right = infer(model, seed=1).values
    monkeypatch.setattr(
        Rows, "joined", lambda parts: replace(joined(parts), y=joined(parts).y + 0.05)
    )
    fit = infer(model, seed=1)
    assert "compression_error" not in fit.checks
    assert abs((fit.values.mean(axis=0) - right.mean(axis=0)) / right.std(axis=0)).max() < 0.1
