"""Evidence where g-priors do not apply, from the marginal likelihoods of refitted models.

That is for families without normal noise, and wherever the user gave a prior. The fit's own priors
on effects are too wide to test with, so an effect without a prior of the user's gets a normal one
about as wide as the default Cauchy: each difference has an sd of one unit of noise.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np
from scipy import special

from stanwrap.arrays import Floats
from stanwrap.dependent.default_evidence import (
    COVARIATE_SCALE,
    FIXED_SCALE,
    Hypothesis,
    one_sided_sign,
    require_point_null,
)
from stanwrap.dependent.design import Term, label
from stanwrap.dependent.estimates import residual_sd
from stanwrap.dependent.inclusion import Evidence, Terms, candidate_models, top_down_models
from stanwrap.dependent.jzs import check_scale
from stanwrap.dependent.study import Study
from stanwrap.dependent.terms import coefficient_names, without
from stanwrap.errors import ModelError
from stanwrap.inference.infer import infer
from stanwrap.inference.posterior import Posterior
from stanwrap.model.priors import Prior
from stanwrap.posterior.bridge_sampling import marginal_likelihood
from stanwrap.posterior.loo import efficiency

type EffectPriors = Mapping[str, Prior]  # by coefficient

_LEAST_SHARE = 0.25  # of the draws' worth that reweighting must keep, or the model is fitted again


def check_hypothesis(study: Study, hypothesis: Hypothesis) -> None:
    require_point_null(hypothesis)
    one_sided_sign(study.design, hypothesis.alternative)
    if hypothesis.scale is not None:
        check_scale(hypothesis.scale)
        tested = (coefficient_names(study.model, study.design, t) for t in study.design.effects)
        if all(name in study.own_priors for names in tested for name in names):
            raise ModelError("scale sets the default prior's width, and priors has replaced it.")


@dataclass(frozen=True, eq=False)
class Refits:
    study: Study
    posterior: Posterior
    fits: dict[tuple[Terms, tuple[Prior, ...]], Posterior] = field(default_factory=dict)

    @property
    def problems(self) -> list[str]:
        found = (f"{own.name}: {text}" for own in self.fits.values() for text in own.problems)
        return list(dict.fromkeys(found))

    def test_priors(self, hypothesis: Hypothesis) -> dict[str, Prior]:
        """The prior of every tested coefficient."""
        check_hypothesis(self.study, hypothesis)
        model, design = self.study.model, self.study.design
        has_sigma = "sigma" in model.priors
        unit = float(np.median(residual_sd(self.study, self.posterior))) if has_sigma else 1.0
        priors = {}
        for term in design.terms:
            if term[0] in design.covariates:
                width = COVARIATE_SCALE / float(model.data[term[0]].std(ddof=0))
            else:
                width = (hypothesis.scale or FIXED_SCALE) * math.sqrt(2) ** len(term)
            default = Prior("dnorm", (0.0, math.sqrt(2) * width * unit))
            for name in self._names(term):
                priors[name] = model.priors[name] if name in self.study.own_priors else default
        if sign := one_sided_sign(design, hypothesis.alternative):
            [name] = self._names(design.effects[0])
            whole = priors[name]
            priors[name] = replace(whole, lower=0.0) if sign > 0 else replace(whole, upper=0.0)
            if not priors[name].mass > 1e-9:
                raise ModelError(f"The prior on {name} has no weight on that side of zero.")
        return priors

    def evidence(self, hypothesis: Hypothesis, wanted: EffectPriors | None = None) -> Evidence:
        """Under the hypothesis' priors or, by reweighting its fits, under the `wanted` ones."""
        design, priors = self.study.design, self.test_priors(hypothesis)
        models = candidate_models if self.study.has_normal_noise else top_down_models
        evidence = {}
        for terms in models(design):
            posterior, log_ratios = self.reweighted(terms, priors, wanted or priors)
            found = marginal_likelihood(posterior)
            shift = special.logsumexp(log_ratios) - math.log(len(log_ratios))
            variance = np.var(np.exp(log_ratios - shift)) / len(log_ratios) / efficiency(posterior)
            evidence[terms] = (found.log_likelihood + shift, math.hypot(found.error, variance**0.5))
        return evidence

    def reweighted(
        self, terms: Terms, priors: EffectPriors, wanted: EffectPriors
    ) -> tuple[Posterior, Floats]:
        """A fit, and the log weights that turn it into one under the `wanted` priors."""
        posterior = self.fit(terms, priors)
        log_ratios = np.zeros(len(posterior.values))
        for name in (name for term in terms for name in self._names(term)):
            draws = posterior.values[:, posterior.model.slices[name].start]
            log_ratios += wanted[name].log_density(draws) - priors[name].log_density(draws)
        if 1 / np.sum(special.softmax(log_ratios) ** 2) > _LEAST_SHARE * len(log_ratios):
            return posterior, log_ratios
        return self.fit(terms, wanted), np.zeros(len(log_ratios))

    def fit(self, terms: Terms, priors: EffectPriors) -> Posterior:
        """The model with only these terms, and these priors in place of the main fit's."""
        dropped = [term for term in self.study.design.terms if term not in terms]
        model = without(self.study.model, {name for t in dropped for name in self._names(t)})
        parameters = [replace(p, prior=priors.get(p.name, p.prior)) for p in model.parameters]
        if not dropped and tuple(parameters) == model.parameters:
            return self.posterior
        key = (terms, tuple(parameter.prior for parameter in parameters))
        if key not in self.fits:
            # A seed of its own, or the two sides of a Bayes factor would share their errors.
            entropy = [self.posterior.seed, *map(self.study.design.terms.index, terms), len(terms)]
            self.fits[key] = infer(
                replace(model, parameters=tuple(parameters)),
                draws=len(self.posterior.values),
                seed=int(np.random.default_rng(entropy).integers(2**31)),
                name=f"The model without {', '.join(map(label, dropped))}"
                if dropped
                else "The full model with the test's priors",
            )
        return self.fits[key]

    def _names(self, term: Term) -> list[str]:
        return coefficient_names(self.study.model, self.study.design, term)
