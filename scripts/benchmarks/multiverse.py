"""A multiverse of 48 Gaussian paths against the same 48 calls in a row. Run nothing else meanwhile.

    uv run scripts/benchmarks/multiverse.py

The data are the first 60 people of the Stroop study. The multiverse's time includes the start of
its worker processes, and should be at most two thirds of the other.
"""

import itertools
import sys
import time
import warnings
from functools import partial

import numpy as np

import stanwrap as sw

TARGET = 2 / 3
DECISIONS: dict[str, list[str | None]] = {
    "fast": [None, "rt > 0.3", "rt > 0.35"],
    "slow": [None, "rt < 1.5", "rt < 1.25", "rt < 1"],
    "trim": [None, *(f"abs(scale(rt)) < {sds} by pno, congruency" for sds in (3, 2.5, 2))],
}


def main() -> int:
    warnings.simplefilter("ignore", sw.StanwrapWarning)
    data = sw.example("stroop").query("acc == 1").dropna()
    data = data[data["pno"].isin(data["pno"].unique()[:60])]
    test = partial(
        sw.dependent_test, data, outcome="rt", subject="pno", within="congruency", seed=1
    )
    result = test()  # also compiles

    start = time.perf_counter()
    table = result.multiverse(DECISIONS, progress=False)
    together = time.perf_counter() - start

    start, singles = time.perf_counter(), []
    for rules in itertools.product(*DECISIONS.values()):
        single = test(where=[rule for rule in rules if rule])
        singles.append(
            [single.contrasts()["mean"].item(), single.bayes_factors()["log_bf10"].item()]
        )
    in_a_row = time.perf_counter() - start

    np.testing.assert_allclose(table[["mean", "log_bf10"]], singles, rtol=1e-3)
    ratio = together / in_a_row
    print(f"{len(table)} paths on {len(data):,} rows: {together:.1f} s")
    print(f"{len(singles)} single calls: {in_a_row:.1f} s")
    print(f"Ratio: {ratio:.2f}, against a target of {TARGET:.2f}")
    return ratio > TARGET


if __name__ == "__main__":
    sys.exit(main())
