"""A study, its fit, and the evidence for its effects, each worked out once and only when wanted."""

from dataclasses import dataclass, field, replace

import pandas as pd

from stanwrap.dependent import classical, inclusion
from stanwrap.dependent.default_evidence import Hypothesis, default_evidence
from stanwrap.dependent.design import label
from stanwrap.dependent.inclusion import Evidence
from stanwrap.dependent.refits import Refits, check_hypothesis
from stanwrap.dependent.study import Study
from stanwrap.inference.infer import check_options, checked_seed, infer
from stanwrap.inference.posterior import Posterior
from stanwrap.posterior.bridge_sampling import MAX_BRIDGE_ERROR
from stanwrap.posterior.compare import compare


@dataclass(frozen=True, eq=False)
class Analysis:
    study: Study
    posterior: Posterior
    hypothesis: Hypothesis  # the one that is printed and reported
    refits: Refits
    known: dict[Hypothesis, Evidence] = field(default_factory=dict)

    @property
    def evidence_is_at_hand(self) -> bool:
        """False while the Bayes factors still need slow refits."""
        return self.study.has_normal_noise or self.hypothesis in self.known

    @property
    def problems(self) -> list[str]:
        """Those of the fit, and of the refits and Bayes factors made so far."""
        problems = [*self.posterior.problems, *self.refits.problems]
        if self.hypothesis in self.known:
            errors = self.bayes_factors()["error"]
            if len(rough := errors.index[~(errors < MAX_BRIDGE_ERROR)]):
                problems.append(
                    f"The Bayes factor for {', '.join(rough)} could not be estimated well, and may "
                    "be far out. Go by the estimates and compare(), or ask for more draws."
                )
        return problems

    def evidence(self, hypothesis: Hypothesis | None = None) -> Evidence:
        hypothesis = hypothesis or self.hypothesis
        if hypothesis not in self.known:
            self.known[hypothesis] = (
                default_evidence(self.study.design, hypothesis, self.posterior.seed)
                if self.study.uses_g_priors
                else self.refits.evidence(hypothesis)
            )
        return self.known[hypothesis]

    def bayes_factors(self, hypothesis: Hypothesis | None = None) -> pd.DataFrame:
        return inclusion.inclusion_table(self.study.design, self.evidence(hypothesis))

    def models(self) -> pd.DataFrame:
        return inclusion.model_table(self.study.design, self.evidence())

    def classical(self) -> pd.DataFrame:
        """Raises DataError where too few subjects are complete."""
        return classical.anova(replace(self.study.design, y=self.study.observed))

    def compare(self, criterion: str = "loo") -> pd.DataFrame:
        design = self.study.design
        fits = [replace(self.posterior, name="full")]
        for term, kept in zip(design.terms, inclusion.top_down_models(design)[1:], strict=True):
            fits.append(replace(self.refits.fit(kept, {}), name=f"without {label(term)}"))
        return compare(fits, criterion, design.subject.name)


def analyse(study: Study, hypothesis: Hypothesis, *, draws: int, seed: int | None) -> Analysis:
    seed = checked_seed(seed)
    check_options("auto", draws)
    known = {}
    # Whatever is wrong with the data or the hypothesis shows here, before Stan is asked for.
    if study.uses_g_priors:
        known[hypothesis] = default_evidence(study.design, hypothesis, seed)
    else:
        check_hypothesis(study, hypothesis)
    posterior = infer(study.model, draws=draws, seed=seed)
    return Analysis(study, posterior, hypothesis, Refits(study, posterior), known)
