"""A whole result in a saved fit's file: the fit, and under the key `design` what was asked of it.

With it go the answers that the result has given, so that no later release changes them. Format 2
held none, and its answers are worked out again. The keys follow posterior/schema.py.
"""

import json
from collections.abc import Iterable
from dataclasses import MISSING, fields, replace
from os import PathLike
from typing import Annotated, Any, Literal

import pandas as pd
from pydantic import AfterValidator, Field, create_model

from stanwrap.dependent import classical, hypothesis, ledger, request
from stanwrap.dependent.analysis import Analysis
from stanwrap.dependent.fits import Fits
from stanwrap.dependent.likelihoods import Likelihoods
from stanwrap.dependent.measure import Measure
from stanwrap.dependent.study import study_of
from stanwrap.evidence import answer, jzs, priors
from stanwrap.posterior import storage
from stanwrap.posterior.schema import Prior, Schema, plain
from stanwrap.tables import exclusions
from stanwrap.tables.levels import Level, levels_of

_ARGUMENTS: dict[str, Any] = {
    each.name: (each.type, ... if each.default is MISSING else each.default)
    for each in fields(request.Request)
}
Request: Any = create_model(
    "Request", __base__=Schema, __cls_kwargs__={"of": request.Request}, **_ARGUMENTS
)


class Hypothesis(Schema, of=hypothesis.Hypothesis):
    scale: float | None
    alternative: Literal["two-sided", "greater", "less"]
    null: tuple[float, float] | None
    location: float
    df: float
    directed: tuple[str, ...] | None
    method: Annotated[Literal["default", "jasp"], AfterValidator(hypothesis.Method.named)]


class Imbalance(Schema, of=exclusions.Imbalance):
    factor: str
    most: Level
    most_percent: float
    least: Level
    least_percent: float
    p: float


class Dropout(Schema, of=exclusions.Dropout):
    factor: str
    people: int
    started: int
    remaining: tuple[tuple[Level, int], ...]


class Counts(Schema):
    """A small DataFrame, column by column."""

    index: dict[str, list[Level]]
    is_multi_index: bool  # which may have a single level
    columns: dict[str, list[Level]]

    def built(self, **apart: Any) -> pd.DataFrame:
        levels = [pd.Index(values, name=name) for name, values in self.index.items()]
        index = pd.MultiIndex.from_arrays(levels) if self.is_multi_index else levels[0]
        return pd.DataFrame(self.columns, index)


class Losses(Schema, of=exclusions.Losses):
    by_rule: Counts
    by_condition: Counts
    rows_before: int
    people_before: int
    imbalances: tuple[Imbalance, ...]
    dropout: Dropout | None


class Estimate(Schema, of=answer.Estimate):
    mean: float
    sd: float
    lower: float
    upper: float
    p_above_0: float
    ess: float


class EffectSizePrior(Schema, of=jzs.EffectSizePrior):
    scale: float
    side: int
    null: tuple[float, float] | None
    location: float
    df: float


class StatedPrior(Schema, of=priors.StatedPrior):
    priors: tuple[Prior, ...]
    loadings: tuple[tuple[float, ...], ...]
    side: int


class AnovaPrior(Schema, of=priors.AnovaPrior):
    scale: float


class Evidence(Schema, of=answer.Evidence):
    log_bf10: float
    error: float
    prior: EffectSizePrior | StatedPrior | AnovaPrior
    log_bf10_without: float | None
    is_unfounded: bool


class Basis(Schema, of=classical.Basis):
    subjects: int
    incomplete_subjects: int
    averages_trials: bool
    covariates: tuple[str, ...]
    is_welch: bool
    is_of_logs: bool


class RankTest(Schema, of=classical.RankTest):
    name: str
    symbol: str
    statistic: float
    df: int | None
    p: float
    n: int


class ClassicalTests(Schema, of=classical.ClassicalTests):
    table: Counts
    basis: Basis | None
    modelled: tuple[str, ...]


class Ledger(Schema, of=ledger.Ledger):
    estimates: dict[str, Estimate]
    evidence: dict[str, Evidence]
    numbers: dict[str, float]
    classical: dict[str, ClassicalTests]
    ranks: dict[str, RankTest | None]


class Design(Schema):
    request: Request
    hypothesis: Hypothesis
    losses: Losses | None
    prob: Annotated[float, Field(gt=0, lt=1)]
    ledger: Ledger | None = None  # format 2 has none
    is_recomputed: bool = True


def save(
    analysis: Analysis, path: str | PathLike[str], keep: Iterable[str] = (), overwrite: bool = False
) -> None:
    study = analysis.study
    asked = study.request
    frame = study.model.table.frame  # a level that no row has may be an excluded person
    levels = {name: levels_of(frame[name]) for name in asked.levels or () if name in asked.columns}
    record = {
        "request": replace(asked, levels=levels or None),
        "hypothesis": analysis.hypothesis,
        "losses": study.losses,
        "prob": analysis.prob,
        "ledger": analysis.ledger,
        "is_recomputed": analysis.is_recomputed,
    }
    design = json.loads(json.dumps(record, default=_plain))
    Design.model_validate(design)  # never write what cannot be read
    # A model of cell means, or of one row a person, reads fewer columns than its design has.
    storage.save(analysis.posterior, path, [*keep, *asked.columns], design, overwrite)


def restored(saved: storage.Saved) -> Analysis:
    design = Design.model_validate(saved.design)
    losses = design.losses.built() if design.losses else None
    asked, tested = design.request.built(), design.hypothesis.built()
    fit, model = saved.posterior, saved.posterior.model
    study = replace(study_of(model.table, asked, Measure.of(model, asked), losses), model=model)
    likelihoods = Likelihoods(Fits(study, len(fit.values), fit.seed, fit))
    answers = design.ledger.built() if design.ledger else ledger.Ledger()
    return Analysis(likelihoods, tested, design.prob, answers, design.is_recomputed)


def _plain(value: Any) -> Any:
    if not isinstance(value, pd.DataFrame):
        return plain(value)
    index = {name: value.index.get_level_values(name).tolist() for name in value.index.names}
    is_multi_index = isinstance(value.index, pd.MultiIndex)
    return {"index": index, "is_multi_index": is_multi_index, "columns": value.to_dict("list")}
