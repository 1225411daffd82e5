import numpy as np
import pandas as pd
import pytest


@pytest.fixture(scope="session")
def trials():
    """Synthetic. Within people, a and b average 1 and 0.5, and covary by 0.3. Between, b is -2."""
    rng = np.random.default_rng(1)
    person, x = np.repeat(np.arange(40), 16), np.tile([0, 1], 320)
    own, level = rng.normal(size=(2, 40))
    own = ((own - own.mean()) / own.std())[person]
    m = (1 + 0.6 * own) * (x - 0.5) + rng.normal(0, 0.7, 640)
    y = (0.5 + 0.5 * own) * m - 6 * level[person] + rng.normal(0, 0.5, 640)
    columns = {"id": [f"person{k}" for k in person], "x": np.array(["low", "more"])[x]}
    return pd.DataFrame(columns | {"m": m + 3 * level[person], "y": y, "email": "a@secret.org"})


@pytest.fixture(scope="session")
def studies():
    return pd.DataFrame({"lab": [*"ABCD"], "d": [0.1, 0.5, 0.9, 0.3], "se": [0.2, 0.1, 0.25, 0.15]})
