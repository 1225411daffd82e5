"""A whole result in a saved fit's file: the fit, and under the key `design` what was asked of it.

Everything else is worked out again from these. The keys follow the rules of posterior/schema.py.
"""

import json
from collections.abc import Iterable
from dataclasses import MISSING, fields, replace
from os import PathLike
from typing import Annotated, Any, Literal

import pandas as pd
from pydantic import AfterValidator, Field, create_model

from stanwrap.dependent import hypothesis, request
from stanwrap.dependent.analysis import Analysis
from stanwrap.posterior import storage
from stanwrap.posterior.schema import Schema, plain
from stanwrap.tables import exclusions
from stanwrap.tables.levels import Level, levels_of

Request: Any = create_model(
    "Request",
    __base__=Schema,
    __cls_kwargs__={"of": request.Request},
    **{  # type: ignore[arg-type]
        each.name: (each.type, ... if each.default is MISSING else each.default)
        for each in fields(request.Request)
    },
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


class Design(Schema):
    request: Request
    hypothesis: Hypothesis
    losses: Losses | None
    prob: Annotated[float, Field(gt=0, lt=1)]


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
    }
    design = json.loads(json.dumps(record, default=_plain))
    Design.model_validate(design)  # never write what cannot be read
    # A model of cell means, or of one row a person, reads fewer columns than its design has.
    storage.save(analysis.posterior, path, [*keep, *asked.columns], design, overwrite)


def restored(saved: storage.Saved) -> Analysis:
    design = Design.model_validate(saved.design)
    losses = design.losses.built() if design.losses else None
    asked, tested = design.request.built(), design.hypothesis.built()
    return Analysis.restored(saved.posterior, asked, losses, tested, design.prob)


def _plain(value: Any) -> Any:
    if not isinstance(value, pd.DataFrame):
        return plain(value)
    index = {name: value.index.get_level_values(name).tolist() for name in value.index.names}
    is_multi_index = isinstance(value.index, pd.MultiIndex)
    return {"index": index, "is_multi_index": is_multi_index, "columns": value.to_dict("list")}
