"""A study's fit, and the variants of it that some questions need, each made once and when asked."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

from stanwrap.base.errors import warn
from stanwrap.dependent.study import Study
from stanwrap.inference.infer import infer
from stanwrap.inference.posterior import Posterior
from stanwrap.model.model import Kind, Model
from stanwrap.model.priors import Prior


@dataclass(frozen=True, eq=False)
class Fits:
    study: Study
    draws: int
    seed: int
    loaded: Posterior | None = None  # the main fit of a saved result
    _by_priors: dict[tuple[Prior, ...], Posterior] = field(default_factory=dict)

    @cached_property
    def main(self) -> Posterior:
        return self.loaded or infer(self.study.model, draws=self.draws, seed=self.seed)

    @property
    def wide(self) -> Posterior:
        """With the default priors on the effects, which leave their likelihood as it is."""
        effects = (p for p in self.study.model.parameters if p.name in self.study.stated_priors)
        kinds = (Kind.COEFFICIENT, Kind.INTERCEPT)
        defaults = self.study.default_priors
        names = [p.name for p in effects if p.kind in kinds and p.name in defaults]
        return self.with_priors({name: defaults[name] for name in names})

    @cached_property
    def multilevel(self) -> Posterior:
        """With an effect for each subject, which a model of cell means does not have."""
        study = self.study
        if study.model.covariance is None:
            return self.main
        return self.refit(study.structure.simple_model(study.request.priors), "Subjects' own means")

    def with_priors(self, priors: Mapping[str, Prior]) -> Posterior:
        model = self.study.model
        parameters = tuple(replace(p, prior=priors.get(p.name, p.prior)) for p in model.parameters)
        if parameters == model.parameters:
            return self.main
        key = tuple(parameter.prior for parameter in parameters)
        if key not in self._by_priors:
            changed = replace(model, parameters=parameters)
            self._by_priors[key] = self.refit(changed, "The model with other priors")
        return self._by_priors[key]

    def refit(self, model: Model, name: str) -> Posterior:
        posterior = infer(model, draws=self.draws, seed=self.seed, name=name)
        for problem in posterior.problems:
            warn(f"{name}: {problem}")
        return posterior
