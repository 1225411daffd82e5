"""A study's fit, and the variants of it that some questions need, each made once and when asked."""

from dataclasses import dataclass, replace
from functools import cached_property

from stanwrap.base.errors import warn
from stanwrap.dependent.study import Study
from stanwrap.inference.infer import infer
from stanwrap.inference.posterior import Posterior
from stanwrap.model.model import Kind, Model


@dataclass(frozen=True, eq=False)
class Fits:
    study: Study
    draws: int
    seed: int
    loaded: Posterior | None = None  # the main fit of a saved result

    @cached_property
    def main(self) -> Posterior:
        return self.loaded or infer(self.study.model, draws=self.draws, seed=self.seed)

    @property
    def has_run(self) -> bool:
        return "main" in vars(self)

    @cached_property
    def wide_model(self) -> Model:
        """With the default priors on the effects, which leave their likelihood as it is."""
        study, kinds = self.study, (Kind.COEFFICIENT, Kind.INTERCEPT)
        defaults = {n: p for n, p in study.default_priors.items() if n in study.stated_priors}
        parameters = tuple(
            replace(p, prior=defaults.get(p.name, p.prior)) if p.kind in kinds else p
            for p in study.model.parameters
        )
        is_same = parameters == study.model.parameters
        return study.model if is_same else replace(study.model, parameters=parameters)

    @cached_property
    def wide(self) -> Posterior:
        if self.wide_model is self.study.model:
            return self.main
        return self.refit(self.wide_model, "The model with wide priors")

    @cached_property
    def multilevel(self) -> Posterior:
        """With an effect for each subject, which a model of cell means does not have."""
        study = self.study
        if study.model.covariance is None:
            return self.main
        return self.refit(study.structure.simple_model(study.request.priors), "Subjects' own means")

    def refit(self, model: Model, name: str) -> Posterior:
        posterior = infer(model, draws=self.draws, seed=self.seed, name=name)
        for problem in posterior.problems:
            warn(f"{name}: {problem}")
        return posterior
