"""Plans from a pilot study: each simulated study comes from one draw of what the pilot leaves open.

The effect is a draw of the fit's coefficients. The variance v of subjects' contrast scores comes
from the pilot's cell means, as its posterior given that draw under a flat prior on log v:

    v = (the scores' sum of squares about the drawn effect) / chi-squared

The scatter of trials within cells says how much of v is noise, which more trials would average
away. The rest, which may be nothing, is the variance of subjects' true effects.
"""

from functools import reduce

import numpy as np
import pandas as pd

from stanwrap.base import limits
from stanwrap.base.errors import DataError, ModelError, listing
from stanwrap.dependent import jasp
from stanwrap.dependent.analysis import Analysis
from stanwrap.dependent.design import Design, Term, label
from stanwrap.dependent.hypothesis import Method
from stanwrap.dependent.planning import design_analysis
from stanwrap.dependent.planning.options import Counts, Options, checked_sizes, require_one_trial
from stanwrap.dependent.planning.simulation import EffectTest, FactorSizes, Populations
from stanwrap.dependent.terms import coding, coefficient_names, find_effect
from stanwrap.evidence import jzs
from stanwrap.inference.infer import checked_seed
from stanwrap.numerics.arrays import Floats

_MULTIPLES = (1, 2, 4, 8)  # of the pilot's subjects, when none are given
_MIN_DRAWS = 50
_MAX_LOG_WIDTH = 3.0  # such an interval's ends are a factor of 20 apart


def plan_from_pilot(
    analysis: Analysis,
    options: Options,
    subjects: Counts | None = None,
    trials: Counts | None = None,
    effect: str | None = None,
) -> pd.DataFrame:
    """See `Result.plan`."""
    test, subjects, trials = checked_plan(analysis, options, subjects, trials, effect)
    seed = analysis.fits.seed if options.seed is None else checked_seed(options.seed)
    scenario = _scenario(analysis, test, np.random.default_rng(seed))
    return design_analysis.plan(scenario, subjects, trials, options, seed)


def checked_plan(
    analysis: Analysis,
    options: Options,
    subjects: Counts | None,
    trials: Counts | None,
    effect: str | None,
) -> tuple[EffectTest, list[int], list[int]]:
    """The test, and the numbers of subjects and trials to try. It needs no fit."""
    _require_covered(analysis)
    design, hypothesis = analysis.study.design, analysis.hypothesis
    sizes, term, counts = FactorSizes.of(design), find_effect(design, effect), design.counts()
    pilot_trials = round(float(np.median(counts[counts > 0])))
    if counts.max() == 1 and trials is not None:
        remedy = "Analyse the pilot's single trials"
        require_one_trial(trials, "A pilot with one row per subject and condition", remedy)
    if subjects is None:
        start = sizes.groups * max(4, -(-design.subject.size // sizes.groups))
        largest = max(start, limits.ROWS // (sizes.conditions * pilot_trials))
        subjects = [start * times for times in _MULTIPLES if start * times <= largest]
    if analysis.study.family.is_log_scale and (options.width or 0) > _MAX_LOG_WIDTH:
        raise ModelError(
            f"With the lognormal family, width is on the log scale, where {options.width:g} is "
            f"huge. Divide it by a typical {design.outcome}: 0.02 is a change of about 2%."
        )
    alternative = hypothesis.alternative if hypothesis.side(term) else "two-sided"
    test = EffectTest(sizes, term, hypothesis.prior(term).scale, alternative)
    return test, *checked_sizes(test, subjects, pilot_trials if trials is None else trials, options)


def _scenario(
    analysis: Analysis, test: EffectTest, rng: np.random.Generator
) -> design_analysis.Scenario:
    study, design, term = analysis.study, analysis.study.design, test.effect
    columns = study.model.columns(coefficient_names(study.model, design, term))
    truth = populations(design, term, analysis.posterior.values[:, columns], rng)
    source = f"The effect of {label(term)} and the sds are drawn from the pilot's posterior"
    if sign := jzs.sign_of(test.alternative):
        if len(kept := np.flatnonzero(sign * truth.effect > 0)) < _MIN_DRAWS:
            raise ModelError(
                f"The pilot all but rules out {analysis.hypothesis.claim(design)}, so it cannot "
                "say how large such an effect would be. State a size with stanwrap.plan."
            )
        truth, source = truth.take(kept), f"{source}, on the predicted side of zero"
    source += ". The new study is analysed alone."
    if others := [label(other) for other in design.effects if other != term]:
        source += f" To plan for {listing(others)} instead, name it as effect."
    if wild := analysis.wild_rows:
        source += f" The pilot's wild values, in {wild.where}, are taken as real."
    measured = f"{_contrast(design, term)}, in {'log ' * study.family.is_log_scale}{design.outcome}"
    return design_analysis.Scenario(test, truth, source, measured)


def populations(design: Design, term: Term, draws: Floats, rng: np.random.Generator) -> Populations:
    """One for each of the draws, which are (draws, the term's coefficients)."""
    parts = [
        2 * coding(f) if f.name in term else np.full((f.size, 1), 1 / f.size) for f in design.within
    ]
    weights = reduce(np.kron, parts, np.ones((1, 1)))  # (conditions, a subject's scores)
    variance, df = _score_variance(design, weights)
    # A draw that is far from the estimate implies a larger variance. Under a t distribution:
    deviations = (draws - draws.mean(axis=0)) / draws.std(axis=0)
    squares = df + np.sum(deviations**2, axis=1) * df / max(df - 2, 1)
    variances = variance * squares / rng.chisquare(df + draws.shape[1], len(draws))

    counts = design.counts()
    noise_share = np.mean(1 / counts[counts > 0])
    noise = np.zeros(len(draws))
    if noise_df := len(design.y) - np.count_nonzero(counts):
        scatter = np.sum(design.scatter() ** 2)
        noise = scatter / rng.chisquare(noise_df, len(draws)) * np.sum(weights[:, 0] ** 2)
        noise = np.minimum(noise, variances / noise_share)
    effect = draws[:, 0] if draws.shape[1] == 1 else np.linalg.norm(draws, axis=1)
    return Populations(effect, np.maximum(variances - noise * noise_share, 0), noise)


def _score_variance(design: Design, weights: Floats) -> tuple[float, float]:
    """The mean over groups, since a plan's groups are equal, and its df by Satterthwaite's rule."""
    variances, dfs = [], []
    for _, cells in pd.DataFrame(design.cell_means()).groupby(design.subject_groups()):
        # From the differences between pairs of cells, so that incomplete subjects count too.
        spread = np.array([cells.sub(cells[cell], axis=0).var() for cell in cells])
        cell_variances = cells.var().to_numpy()
        if np.isnan(cell_variances).any():
            continue
        spread[np.isnan(spread)] = np.nanmax(spread)
        covariance = (cell_variances[:, None] + cell_variances - spread) / 2
        variances.append(np.mean(np.diag(weights.T @ covariance @ weights)))
        dfs.append((cells.count().min() - 1) * weights.shape[1])
    if not sum(variances) > 0:
        raise DataError(
            "Too few of the pilot's subjects have data in the same conditions to say how much "
            "their effects differ. State the sizes with stanwrap.plan."
        )
    return float(np.mean(variances)), sum(variances) ** 2 / np.sum(np.square(variances) / dfs)


def _contrast(design: Design, term: Term) -> str:
    if term == design.level_term:
        return "the mean"
    if len(term) > 1:
        return "a difference of differences"
    levels = design.factors_in(term)[0].levels
    return f"{levels[1]} - {levels[0]}" if len(levels) == 2 else "a difference between two levels"


def _require_covered(analysis: Analysis) -> None:
    study, hypothesis, request = analysis.study, analysis.hypothesis, analysis.study.request
    if not study.family.has_normal_noise:
        raise ModelError(
            f"Planning covers the gaussian and lognormal families, not {study.family.name}. For a "
            'rough plan, analyse each subject\'s mean in each condition, with family="gaussian".'
        )
    is_used = {
        "item": request.item is not None,
        "covariates": bool(request.covariates),
        "link": request.link not in (None, "identity"),
        "vary": study.structure.varied != (study.structure.first,),
        "deadline": request.deadline is not None,
        "priors": bool(study.stated_priors),
        "null": hypothesis.null is not None,
        'evidence="jasp"': hypothesis.method is Method.JASP and not jasp.t_test(study.design),
    }
    if used := " or ".join(name for name in is_used if is_used[name]):
        raise ModelError(
            f"Planning does not cover an analysis with {used}. "
            f"To plan the simpler analysis, run the test again without {used}."
        )
