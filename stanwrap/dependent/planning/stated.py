"""Plans for two conditions from effect sizes that the user states."""

import math
from typing import Any

import numpy as np
import pandas as pd

from stanwrap.dependent import jzs
from stanwrap.dependent.planning.options import Counts, check_number, check_size, options_from
from stanwrap.dependent.planning.strata import Layout, Truth
from stanwrap.errors import ModelError
from stanwrap.inference.infer import checked_seed

_FACTOR = "condition"
_LARGEST_RATIO = 1e6  # to the noise


def plan(
    subjects: Counts,
    trials: Counts = 1,
    *,
    effect_size: float | None = None,
    difference: float | None = None,
    noise_sd: float | None = None,
    difference_sd: float | None = None,
    subject_sd: float | None = None,
    scale: float | None = None,
    alternative: jzs.Alternative = "two-sided",
    **options: Any,
) -> pd.DataFrame:
    """How a study of two within-subject conditions would come out, with no pilot data.

    For one row per subject and condition, give `effect_size`: the mean difference over the sd of
    the differences (d_z). For `trials` per condition, give the mean `difference`, the `noise_sd`
    from trial to trial, and the `difference_sd` of subjects' true differences. `subject_sd`, that
    of their true means, hardly matters, and is by default `noise_sd`. For a lognormal outcome,
    state all four on the log scale.

    `scale` and `alternative` are those of `dependent_test`, and the `options` of `Result.plan`.
    """
    from stanwrap.dependent.planning import run  # slow to import
    from stanwrap.dependent.planning.verdicts import Question

    chosen = options_from(options)
    if effect_size is not None:
        if any(value is not None for value in (difference, noise_sd, difference_sd, subject_sd)):
            raise ModelError("Give either effect_size, or difference and the sds, but not both.")
        require_one_trial(trials, "An effect size", "Give difference, noise_sd and difference_sd")
        check_number("effect_size", effect_size, "a number, such as 0.5", -1e3, 1e3)
        difference, noise_sd, difference_sd = effect_size, math.sqrt(0.5), 0.0
        source = f"The effect size (d_z) is taken to be exactly {effect_size:g}."
        measured = "the difference, in sds of the differences"
    elif difference is None or noise_sd is None or difference_sd is None:
        raise ModelError(
            "State the effect: effect_size (d_z) for one row per subject and condition, or else "
            "all of difference, noise_sd and difference_sd (0 if everyone has the same effect)."
        )
    else:
        check_number("difference", difference, "a number", -1e100)
        check_number("noise_sd", noise_sd, "a number above 0", 1e-100)
        check_size("difference_sd", difference_sd)
        source = (
            f"The mean difference is taken to be exactly {difference:g}, with an sd of "
            f"{difference_sd:g} across subjects and noise of {noise_sd:g} in each trial."
        )
        measured = "the difference"
    subject_sd = noise_sd if subject_sd is None else subject_sd
    check_size("subject_sd", subject_sd)
    if max(abs(difference), difference_sd, subject_sd) > _LARGEST_RATIO * noise_sd:
        raise ModelError("noise_sd is under a millionth of the other sizes. Use one unit for all.")
    if scale is not None:
        check_number("scale", scale, "a number above 0", 0)
        jzs.check_scale(scale)
    if jzs.sign_of(alternative) * difference < 0:
        raise ModelError(f'An effect of {difference:g} goes against alternative="{alternative}".')

    def one(value: float) -> np.ndarray:
        return np.array([value], float)

    effect = (_FACTOR,)
    sds = {(): one(subject_sd), effect: one(difference_sd)}
    scenario = run.Scenario(
        Layout({_FACTOR: 2}, {}),
        Truth(one(noise_sd), sds, {effect: one(difference)}),
        Question(effect, ((effect,),), scale, alternative),
        source,
        measured,
    )
    return run.plan(scenario, subjects, trials, chosen, checked_seed(chosen.seed))


def require_one_trial(trials: Any, what: str, remedy: str) -> None:
    if any(count != 1 for count in (trials if pd.api.types.is_list_like(trials) else [trials])):
        raise ModelError(
            f"{what} cannot separate trial noise from true differences between subjects, so it "
            f"cannot plan other numbers of trials. {remedy}, or leave out trials."
        )
