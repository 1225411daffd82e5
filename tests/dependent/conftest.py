import itertools

import numpy as np
import pandas as pd
import pytest


@pytest.fixture(scope="session")
def study():
    """Makes a synthetic study: factors a and b within subjects s, groups g, items i, covariates."""

    def make(subjects=12, a=3, b=2, trials=1, keep=1.0, seed=0):
        rng = np.random.default_rng(seed)
        rows = itertools.product(range(subjects), range(a), range(b), range(trials))
        data = pd.DataFrame(rows, columns=["s", "a", "b", "i"])
        data["g"] = (data.s % 3 == 0).astype(int)
        data["age"] = rng.normal(size=subjects)[data.s]
        data["height"] = data.age + rng.normal(size=subjects)[data.s]
        slopes = 0.4 + 0.4 * rng.normal(size=subjects)
        data["y"] = (
            rng.normal(size=subjects)[data.s]
            + slopes[data.s] * data.a
            + 0.5 * rng.normal(size=trials)[data.i]
            + 0.6 * data.age
            + rng.normal(size=len(data))
        )
        return data[rng.random(len(data)) < keep].reset_index(drop=True)

    return make
