"""HSSM's side of trial_models.py, run by a Python that has it, with its default sampler and priors.

As in stanwrap's model, the subjects' effects are uncorrelated, boundary and non-decision time have
log links, the bias is 0.5, and 2% of trials are lapses, uniform up to the slowest time.
"""

import json
import logging
import sys
import time
from typing import Any

import arviz
import bambi
import hssm
import pandas as pd

data, job = pd.read_csv(sys.argv[1]), json.loads(sys.argv[2])
data = pd.DataFrame(
    {
        "rt": data["rt"],
        "response": 2 * data["acc"] - 1,
        "speed": (data["condition"] == "speed") * 1.0,
        "id": data["id"].astype(str),
    }
)
logging.disable(logging.WARNING)


def fit(draws: int, chains: int) -> Any:
    slopes = "1 + speed + (1 + speed|id)"
    model = hssm.HSSM(
        data,
        model="ddm",
        include=[
            {"name": "v", "formula": f"v ~ {slopes}"},
            {"name": "a", "formula": f"a ~ {slopes}"},
            {"name": "t", "formula": "t ~ 1 + (1|id)"},
        ],
        z=0.5,
        link_settings="log_logit",
        p_outlier=0.02,
        lapse=bambi.Prior("Uniform", lower=0.0, upper=float(data["rt"].max())),
    )
    return model.sample(
        draws=draws,
        tune=draws,
        chains=chains,
        cores=2,
        random_seed=1,
        progressbar=False,
        idata_kwargs={"log_likelihood": False},
    )


fit(2, 1)
print("ready", flush=True)
start = time.perf_counter()
result = fit(job["draws"], job["chains"])
seconds = time.perf_counter() - start
posterior = result.posterior
names = [name for name in posterior.data_vars if "|" not in name or name.endswith("_sigma")]
ess = arviz.ess(result, var_names=[name for name in names if posterior[name].ndim == 2])
print(json.dumps([seconds, min(float(ess[name]) for name in ess.data_vars)]))
