"""The evidence for each model of a design with normal noise, under default priors."""

import math
from dataclasses import dataclass

import numpy as np
from threadpoolctl import threadpool_limits
from tqdm import tqdm

from stanwrap.arrays import Floats
from stanwrap.dependent import gprior, jzs
from stanwrap.dependent.classical import paired_t
from stanwrap.dependent.design import Design
from stanwrap.dependent.inclusion import Evidence, Terms, candidate_models
from stanwrap.errors import ModelError

FIXED_SCALE = 0.5
RANDOM_SCALE = 1.0
COVARIATE_SCALE = math.sqrt(2) / 4


@dataclass(frozen=True)
class Hypothesis:
    """What is tested against what. See `jzs_bayes_factor`; no `scale` means the default."""

    scale: float | None = None
    alternative: jzs.Alternative = "two-sided"
    null: tuple[float, float] | None = None
    location: float = 0.0
    df: float = 1.0

    def __post_init__(self) -> None:
        if isinstance(self.null, list | np.ndarray):  # a hypothesis is used as a key
            object.__setattr__(self, "null", tuple(self.null))


def default_scale(design: Design) -> float:
    return jzs.DEFAULT_SCALE if design.is_paired else FIXED_SCALE


def default_evidence(design: Design, hypothesis: Hypothesis, seed: int) -> Evidence:
    """Give the result to `inclusion_table` or `model_table`."""
    scale = default_scale(design) if hypothesis.scale is None else hypothesis.scale
    if design.is_paired:
        test = paired_t(design)
        factor = jzs.jzs_bayes_factor(test.t, test.n, **{**vars(hypothesis), "scale": scale})
        return {design.effects: (factor.log_bf10, factor.error), (): (0.0, 0.0)}
    jzs.check_scale(scale)
    require_point_null(hypothesis)
    sign = one_sided_sign(design, hypothesis.alternative)
    with threadpool_limits(1):  # the matrices are tiny, and threads only fight over them
        return _g_prior_evidence(design, scale, sign, seed)


def require_point_null(hypothesis: Hypothesis) -> None:
    if (hypothesis.null, hypothesis.location, hypothesis.df) != (None, 0, 1):
        raise ModelError(
            "null, location and df are for the default paired test: two conditions, one row each, "
            "normal noise. Here, use rope in contrasts, or state your own priors."
        )


def one_sided_sign(design: Design, alternative: str) -> int:
    sign = jzs.sign_of(alternative)
    if sign and not design.has_two_conditions:
        raise ModelError(
            "A one-sided Bayes factor needs a design of two conditions. "
            "Here, ask for the probability of an ordering."
        )
    return sign


def _g_prior_evidence(design: Design, scale: float, sign: int, seed: int) -> Evidence:
    from stanwrap.dependent import integrate  # slow to import, and the paired test does without

    sums = gprior.cross_products(design)
    costly = sums.random_count
    models = candidate_models(design)
    start = np.zeros(costly)
    evidence: dict[Terms, tuple[float, float]] = {}
    rngs = np.random.default_rng(seed).spawn(len(models))
    # Seen only where there are many models, and only once they have taken a while.
    shown = tqdm(models, "Weighing models", leave=False, delay=5, disable=len(models) < 10)
    for terms, rng in zip(shown, rngs, strict=True):
        effects = [term for term in terms if term not in sums.covariates]
        scales = np.array(
            [RANDOM_SCALE] * costly
            + [COVARIATE_SCALE] * (len(effects) < len(terms))
            + [scale] * len(effects)
        )

        def log_density(log_g: Floats, terms: Terms = terms, scales: Floats = scales) -> Floats:
            side = sign if design.effects[0] in terms else 0
            prior = jzs.log_variance_prior(log_g, scales).sum(axis=1)
            return prior + gprior.log_likelihood(sums, terms, log_g, side)

        guess = np.append(start, 2 * np.log(scales[costly:]))
        peak, curvature = integrate.find_peak(log_density, guess, costly)
        start = peak[:costly]
        evidence[terms] = integrate.log_integral(log_density, peak, curvature, costly, rng)
    return evidence
