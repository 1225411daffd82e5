"""Use the installed stanwrap as a class would, and check its answers against known ones.

It imports nothing but stanwrap and its dependencies, so it runs in an environment that holds no
more. With --gaussian it leaves out the other families.
"""

import json
import shutil
import subprocess
import sys
import tempfile
import warnings
from contextlib import chdir
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.testing import assert_allclose

import stanwrap as sw
from stanwrap.base.resources import EXAMPLE_DATA
from stanwrap.families import FAMILIES

SLEEP_BF10 = 17.259  # BayesFactor's
STUDY = """
seed = 1
[data.sleep]
file = "sleep.csv"
[designs.drug]
outcome = "extra"
subject = "ID"
within = "group"
[models.flat]
model = "extra ~ 1 + (1|ID)"
[models.drugs]
model = "extra ~ group + (1|ID)"
[comparisons.which]
models = ["flat", "drugs"]
"""


def lecture() -> None:
    """The twelve models reach the modes that the slides print."""
    data = {name: sw.example(name) for name in ("weapon_prime", "facial_feedback")}
    times = data["weapon_prime"].pivot(index="Subject", columns="Prime", values="Time")
    data["differences"] = (times["Weapon"] - times["Neutral"]).rename("Difference").reset_index()
    models = json.loads((EXAMPLE_DATA / "lecture_models.json").read_text(encoding="utf-8"))
    for name, model in models.items():
        fit = sw.fit("\n".join(model["model"]), data[model["data"]], method="quap", seed=1)
        slides = pd.Series(model["slides"]["mode"])
        assert_allclose(fit.mode[slides.index], slides, atol=0.1, err_msg=name)


def paired_test_and_reports() -> None:
    result = sw.dependent_test(
        sw.example("sleep"), outcome="extra", subject="ID", within="group", seed=1
    )
    assert_allclose(result.bayes_factors()["bf10"], SLEEP_BF10, rtol=0.01)
    for name in ("résumé.html", "résumé.docx"):
        result.report(name)
        assert Path(name).stat().st_size > 10_000, name


def nuts_and_saving() -> None:
    """The design is balanced, so the slope is that of least squares."""
    data = sw.example("sleepstudy")
    fit = sw.fit("Reaction ~ Days + (Days|Subject)", data, method="nuts", draws=2000, seed=1)
    slope = np.polyfit(data["Days"], data["Reaction"], 1)[0]
    assert_allclose(fit.summary().loc["Days", "mean"], slope, atol=0.3)
    fit.save("données.nc")
    loaded = sw.load("données.nc")
    assert isinstance(loaded, sw.Fit)
    pd.testing.assert_frame_equal(loaded.summary(), fit.summary())


def learnt_covariance() -> None:
    """Ten conditions with one row each. A difference is near that of the sample's means."""
    data = sw.example("sleepstudy")
    result = sw.dependent_test(data, outcome="Reaction", subject="Subject", within="Days", seed=1)
    assert_allclose(result.means()["mean"], data.groupby("Days")["Reaction"].mean(), atol=5)


def batch_from_the_command_line() -> None:
    shutil.copy(EXAMPLE_DATA / "sleep.csv", ".")
    Path("study.toml").write_text(STUDY, encoding="utf-8")
    command = [sys.executable, "-m", "stanwrap", "run", "study.toml", "--out", "résultats"]
    subprocess.run([*command, "--workers", "2"], check=True, stdin=subprocess.DEVNULL)
    assert_allclose(pd.read_csv("résultats/drug/bayes_factors.csv")["bf10"], SLEEP_BF10, rtol=0.01)


def every_family() -> None:
    """Each finds, by NUTS, an effect that is plain in synthetic data."""
    rng = np.random.default_rng(1)
    x = np.arange(200) % 2
    latent = 2 * x - 1 + rng.normal(size=len(x))
    chance = 1 / (1 + np.exp(-2 * latent))
    data = pd.DataFrame({"x": x, "score": latent, "n": 5, "signal": np.arange(len(x)) // 2 % 2})
    data["time"] = 0.3 + np.exp(0.3 * latent - 1)
    data["yes"] = rng.binomial(1, chance)
    data["answer"] = np.where(data["yes"], data["signal"], 1 - data["signal"])
    data["successes"] = rng.binomial(5, chance)
    data["count"] = rng.poisson(np.exp(1 + 0.5 * latent))
    data["slider"] = np.clip(0.5 + 0.2 * latent, 0, 1)
    outcomes = {
        **dict.fromkeys(["gaussian", "student_t"], "score"),
        **dict.fromkeys(["lognormal", "shifted_lognormal", "exgaussian"], "time"),
        **dict.fromkeys(["poisson", "negative_binomial"], "count"),
        "bernoulli": "yes",
        "binomial": "successes | trials(n)",
        "ordinal": "successes",
        "ordered_beta": "slider",
        "wiener": "time | dec(yes)",
        "signal_detection": "answer | signal(signal)",
    }
    for family in FAMILIES:
        scale: dict[str, Any] = {"bounds": (0, 1)} if family == "ordered_beta" else {}
        formula = f"{outcomes[family]} ~ x"
        fit = sw.fit(formula, data, family=family, method="nuts", draws=1000, seed=1, **scale)
        assert fit.summary().loc["x", "lower"] > 0, family


def main() -> None:
    steps = [
        lecture,
        paired_test_and_reports,
        nuts_and_saving,
        learnt_covariance,
        batch_from_the_command_line,
    ]
    if "--gaussian" not in sys.argv:
        steps.append(every_family)
    warnings.simplefilter("ignore", sw.StanwrapWarning)  # some of the lecture's models earn one
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        for step in steps:
            step()
            print(f"passed: {step.__name__.replace('_', ' ')}", flush=True)


if __name__ == "__main__":
    main()
