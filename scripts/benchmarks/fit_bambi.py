"""bambi's side of peers.py, run by a Python that has bambi and nutpie."""

import logging
import sys
import time
from typing import Any

import arviz
import bambi
import pandas as pd

chains, path, formula, family, repeats = sys.argv[1:]
data = pd.read_csv(path)
logging.disable(logging.WARNING)


def fit(draws: int, seed: int) -> Any:
    return bambi.Model(formula, data, family=family).fit(
        inference_method="nutpie",
        tune=draws,
        draws=draws,
        chains=int(chains),
        cores=2,
        random_seed=seed,
        progressbar=False,
    )


fit(10, 0)
print("ready", flush=True)
for seed in range(1, int(repeats) + 1):
    start = time.perf_counter()
    result = fit(1000, seed)
    seconds = time.perf_counter() - start
    names = [name for name in result.posterior if "|" not in name or name.endswith("_sigma")]
    ess = arviz.ess(result, var_names=names)
    print([seconds, min(float(ess[name].min()) for name in names)])
