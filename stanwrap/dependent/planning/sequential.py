"""Paired studies that look after every subject, and stop when the Bayes factor passes a bound."""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import elementwise

from stanwrap.arrays import Floats
from stanwrap.dependent.jzs import sign_of
from stanwrap.dependent.planning.strata import Layout, Studies, Truth, simulate
from stanwrap.dependent.planning.verdicts import Question


@dataclass(frozen=True, eq=False)
class Boundaries:
    """For each look, the t above which the effect wins and below which the null does, or NaN."""

    looks: Floats  # numbers of subjects
    upper: Floats
    lower: Floats
    sign: int  # of the predicted effect; with 0, t counts by its size alone


def boundaries(question: Question, bound: float, minimum: int, maximum: int) -> Boundaries:
    """The Bayes factor rises with t, so the bounds on it are found once, as bounds on t."""
    looks, sign = np.arange(minimum, maximum + 1.0), sign_of(question.alternative)

    def excess(stretched: Floats, n: Floats, target: Floats) -> Floats:
        return question.paired((sign or 1) * np.sinh(stretched), n) - target

    targets = np.array([[math.log(bound)], [-math.log(bound)]])
    found = elementwise.find_root(
        excess, (-12.0 * abs(sign), 12.0), args=(looks, targets), tolerances={"xatol": 1e-8}
    )
    upper, lower = np.where(found.success, np.sinh(found.x), np.nan)
    return Boundaries(looks, upper, lower, sign)


def simulate_until_stopped(
    layout: Layout, truth: Truth, rule: Boundaries, maximum: int, rng: np.random.Generator
) -> Studies:
    """Each study as it stands when it stops."""
    [(effect, difference)] = truth.effects.items()
    sd = np.sqrt(truth.noise_sd**2 + truth.subject_sds.get(effect, 0.0) ** 2 / 2)[:, None]
    noise = sd * rng.standard_normal((len(sd), maximum))
    looks = rule.looks[rule.looks <= maximum]
    sums = np.cumsum(noise, axis=1)[:, -len(looks) :]
    residual = np.cumsum(noise**2, axis=1)[:, -len(looks) :] - sums**2 / looks
    score = sums / np.sqrt(looks) + np.sqrt(looks / 2) * difference[:, None]
    t = score / np.sqrt(residual / (looks - 1))
    t = rule.sign * t if rule.sign else np.abs(t)
    stops = (t > rule.upper[: len(looks)]) | (t < rule.lower[: len(looks)]) | (looks == maximum)
    last = stops.argmax(axis=1)
    # Stopping depends on the differences alone, and the subjects' means are independent of them.
    studies = simulate(layout, truth, looks[last], 1, rng)
    differences, means = studies.strata
    at = np.arange(len(last)), last
    differences = replace(differences, residual=residual[at], explained={effect: score[at]})
    return replace(studies, strata=(differences, means))
