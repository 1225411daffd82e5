"""Complete studies with equal groups and normal noise, each reduced to the test of one effect.

The default analysis tests an effect against its own error term: the scatter of the subjects'
contrast scores. With k trials per condition, a score has the variance

    v = slope variance + noise variance / k

and the effect's estimate has the variance v / n, for n effective subjects. That estimate is normal
and the error's sum of squares is chi-squared, so a study of any size is drawn from three random
numbers. They give its F, on which alone the Bayes factor depends, and its standard error.

A sequential study (Schönbrodt et al., 2017) needs each subject's score, for a t after every one.

Effects and scores are in the units of the model's coefficients: for two levels, their difference.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy import special

from stanwrap.dependent.design import Design, Term
from stanwrap.evidence import jzs
from stanwrap.numerics.arrays import Floats, Ints


@dataclass(frozen=True)
class FactorSizes:
    """The number of levels of each factor."""

    within: dict[str, int]
    between: dict[str, int]

    @classmethod
    def of(cls, design: Design) -> "FactorSizes":
        return cls(*({f.name: f.size for f in side} for side in (design.within, design.between)))

    @property
    def conditions(self) -> int:
        return math.prod(self.within.values())

    @property
    def groups(self) -> int:
        return math.prod(self.between.values())

    def scores(self, effect: Term) -> int:
        """How many contrast scores each subject has for this effect."""
        return math.prod(size - 1 for name, size in self.within.items() if name in effect)

    def effect_df(self, effect: Term) -> int:
        return math.prod(
            n - 1 for name, n in (self.within | self.between).items() if name in effect
        )

    def error_df(self, effect: Term, subjects: Floats) -> Floats:
        return (subjects - self.groups) * self.scores(effect)

    def effective_subjects(self, effect: Term, subjects: Floats) -> Floats:
        """All of them for a within-subject effect, and n1 n2 / (n1 + n2) between two groups."""
        return subjects / math.prod(2 * n for name, n in self.between.items() if name in effect)

    def prior_subjects(self, effect: Term, subjects: Floats) -> Floats:
        """The n that scales the prior: shared by the df, with crossed groups as two sets."""
        crossed = sum(name in effect for name in self.between)
        n = self.effective_subjects(effect, subjects) * 4 ** max(crossed - 1, 0)
        return n / self.effect_df(effect)


@dataclass(frozen=True, eq=False)
class Populations:
    """To draw studies from, one an entry."""

    effect: Floats  # the coefficient, or the length of a term's several
    slope_variance: Floats  # of subjects' true scores
    noise_variance: Floats  # what one trial per condition adds to that

    def take(self, chosen: Ints) -> "Populations":
        return Populations(*(values[chosen] for values in vars(self).values()))

    def score_variance(self, trials: int) -> Floats:
        return self.slope_variance + self.noise_variance / trials


@dataclass(frozen=True, eq=False)
class Outcomes:
    """How simulated studies came out, one an entry."""

    t: Floats  # the root of F, with the effect's sign if it has one degree of freedom
    standard_error: Floats
    subjects: Floats


@dataclass(frozen=True)
class EffectTest:
    """An effect of a design, and how `dependent_test` would test it."""

    sizes: FactorSizes
    effect: Term
    scale: float
    alternative: jzs.Alternative

    def log_bayes_factors(self, t: Floats, subjects: Floats) -> Floats:
        return jzs.log_bayes_factors_of_f(
            t**2,
            self.sizes.effect_df(self.effect),
            self.sizes.error_df(self.effect, subjects),
            self.sizes.prior_subjects(self.effect, subjects),
            scale=self.scale,
            side=jzs.sign_of(self.alternative) * np.where(t < 0, -1, 1),
        )

    def interval_widths(self, studies: Outcomes, prob: float) -> Floats:
        df = self.sizes.error_df(self.effect, studies.subjects)
        return 2 * special.stdtrit(df, (1 + prob) / 2) * studies.standard_error


@dataclass(frozen=True, eq=False)
class Boundaries:
    """For each look, the t above which the effect wins and below which the null does, or NaN."""

    looks: Floats  # numbers of subjects
    upper: Floats
    lower: Floats
    sign: int  # of the predicted effect; with 0, t counts by its size alone


def simulate(
    test: EffectTest, truth: Populations, subjects: int, trials: int, rng: np.random.Generator
) -> Outcomes:
    """One study from each population."""
    sizes = np.full(len(truth.effect), float(subjects))
    df1, df2 = test.sizes.effect_df(test.effect), test.sizes.error_df(test.effect, sizes)
    se = np.sqrt(truth.score_variance(trials) / test.sizes.effective_subjects(test.effect, sizes))
    z = rng.normal(truth.effect / se)
    if df1 > 1:
        z = np.sqrt((z**2 + rng.chisquare(df1 - 1, len(z))) / df1)
    sd_ratio = np.sqrt(rng.chisquare(df2) / df2)
    return Outcomes(z / sd_ratio, se * sd_ratio, sizes)


def boundaries(test: EffectTest, bound: float, minimum: int, maximum: int) -> Boundaries:
    """The Bayes factor rises with t, so the bounds on it are found once, as bounds on t."""
    from scipy.optimize import elementwise  # slow to import

    looks, sign = np.arange(minimum, maximum + 1.0), jzs.sign_of(test.alternative)

    def excess(asinh_t: Floats, n: Floats, target: Floats) -> Floats:
        return test.log_bayes_factors((sign or 1) * np.sinh(asinh_t), n) - target

    targets = np.array([[math.log(bound)], [-math.log(bound)]])
    roots = elementwise.find_root(
        excess, (-12.0 * abs(sign), 12.0), args=(looks, targets), tolerances={"xatol": 1e-8}
    )
    upper, lower = np.where(roots.success, np.sinh(roots.x), np.nan)
    return Boundaries(looks, upper, lower, sign)


def simulate_until_stopped(
    rule: Boundaries, truth: Populations, maximum: int, trials: int, rng: np.random.Generator
) -> Outcomes:
    """One study from each population, as it stands when it stops."""
    sd = np.sqrt(truth.score_variance(trials))[:, None]
    errors = sd * rng.standard_normal((len(sd), maximum))
    looks = rule.looks[rule.looks <= maximum]
    sums = np.cumsum(errors, axis=1)[:, -len(looks) :]
    squares = np.cumsum(errors**2, axis=1)[:, -len(looks) :] - sums**2 / looks
    se = np.sqrt(squares / (looks - 1) / looks)
    t = (truth.effect[:, None] + sums / looks) / se
    lead = rule.sign * t if rule.sign else np.abs(t)
    stops = (lead > rule.upper[: len(looks)]) | (lead < rule.lower[: len(looks)])
    last = (stops | (looks == maximum)).argmax(axis=1)
    at = np.arange(len(last)), last
    return Outcomes(t[at], se[at], looks[last])
