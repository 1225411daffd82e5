"""stanwrap's side of peers.py."""

import sys
import time

import pandas as pd

import stanwrap as sw

method, path, formula, family, repeats = sys.argv[1:]
data = pd.read_csv(path)
sw.fit(formula, data, family=family, method=method, seed=0)
print("ready", flush=True)
for seed in range(1, int(repeats) + 1):
    start = time.perf_counter()
    fit = sw.fit(formula, data, family=family, method=method, seed=seed)
    seconds = time.perf_counter() - start
    ess = fit.summary()["ess"]
    is_one_levels_effect = ess.index.str.contains(r"\|[^\d()]+\[")
    print([seconds, float(ess[~is_one_levels_effect].min())])
