import numpy as np
import pandas as pd
import pytest

from stanwrap.model.predictors import arguments_of


@pytest.fixture(scope="session")
def data():
    """Synthetic: 6 subjects in a 2 x 3 design, twice over, with an outcome for each family."""
    rng = np.random.default_rng(1)
    cells = [["s1", "s2", "s3", "s4", "s5", "s6"], ["lo", "up"], ["p", "q", "r"], [1, 2]]
    frame = pd.MultiIndex.from_product(cells, names=["id", "f", "g", "run"]).to_frame(index=False)
    rows = len(frame)
    return frame.assign(
        x=rng.normal(3, 2, rows),
        z=rng.uniform(1, 2, rows),
        y=rng.lognormal(6, 0.2, rows),
        hit=rng.integers(0, 2, rows),
        k=rng.integers(0, 6, rows),
        n=rng.integers(6, 9, rows),
        rating=rng.integers(1, 6, rows),
        slider=rng.integers(0, 11, rows) * 10,
    )


@pytest.fixture(scope="session")
def value_at():
    """One argument of the likelihood in each row, with the labelled unknowns set and the rest 0."""

    def value(model, argument, unknowns, rows=None):
        assert set(unknowns) <= set(model.labels)
        rows = model.data if rows is None else rows
        values = np.array([[unknowns.get(label, 0.0) for label in model.labels]])
        return np.broadcast_to(arguments_of(model, values, rows)[argument].value[0], len(rows))

    return value
