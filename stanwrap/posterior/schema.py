"""What a saved fit's record holds, key by key, and how earlier formats become the present one.

Each class lists the keys of one JSON object. All are required and no other is allowed, so a value
is never dropped or defaulted in silence. The keys belong to the format and not to the code:

- If a record's field is renamed, rename it here too and keep the old key with `Field(alias=...)`.
- If a record gains or loses a field, that is a new format: raise FORMAT, add a step to `upgraded`,
  and make fixtures with tests/fixtures/make_saved_fits.py.
"""

from typing import Annotated, Any, ClassVar, Literal

import numpy as np
from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from stanwrap.inference import posterior
from stanwrap.model import covariance, expression, factor, model, priors, serial
from stanwrap.tables import table
from stanwrap.tables.levels import Level

FORMAT = 3

SCHEMAS: dict[type, type["Schema"]] = {}  # by the record that each describes


class Schema(BaseModel):
    """The keys of one JSON object, which is the record `of` less its fields that are `apart`."""

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)
    record: ClassVar[type | None] = None
    apart: ClassVar[tuple[str, ...]] = ()

    def __init_subclass__(cls, of: type | None = None, apart: tuple[str, ...] = ()) -> None:
        cls.record, cls.apart = of, apart
        if of:
            SCHEMAS[of] = cls

    def built(self, **apart: Any) -> Any:
        assert self.record is not None
        return self.record(**{name: _built(value) for name, value in self}, **apart)


def _built(value: Any) -> Any:
    if isinstance(value, Schema):
        return value.built()
    if isinstance(value, dict):
        return {key: _built(item) for key, item in value.items()}
    return tuple(map(_built, value)) if isinstance(value, tuple) else value


def plain(value: Any) -> Any:
    """For `json.dumps(default=...)`: a record as its schema's keys, or an array as lists."""
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    keys = SCHEMAS[type(value)].model_fields.items()
    return {key.alias or name: getattr(value, name) for name, key in keys}


_Vector = Annotated[list[float], AfterValidator(np.array)]
_Matrix = Annotated[list[list[bool | int | float]], AfterValidator(np.array)]
_Expression = Annotated["Number | Column | Coding | Reference | Call", Field(discriminator="kind")]
_Kind = Literal["intercept", "coefficient", "group_sd", "argument", "other"]


class Number(Schema, of=expression.Number):
    kind: Literal["number"]
    value: float


class Column(Schema, of=expression.Column):
    kind: Literal["column"]
    name: str


class Coding(Schema, of=expression.Coding):
    kind: Literal["coding"]
    name: str
    levels: tuple[Level, ...]
    weights: tuple[float, ...]


class Reference(Schema, of=expression.Reference):
    kind: Literal["reference"]
    name: str


class Call(Schema, of=expression.Call):
    kind: Literal["call"]
    function: str
    arguments: tuple[_Expression, ...]


class Factor(Schema, of=factor.Factor):
    columns: tuple[str, ...]
    combinations: tuple[tuple[Level, ...], ...]


class Prior(Schema, of=priors.Prior):
    distribution: str
    arguments: tuple[float, ...]
    lower: float
    upper: float


class Parameter(Schema, of=model.Parameter):
    name: str
    prior: Prior
    factor: Factor
    shown: bool
    kind: Annotated[_Kind, AfterValidator(lambda kind: model.Kind(kind))]
    argument: str
    term: str
    group: str


class Effect(Schema, of=model.Effect):
    name: str
    sd: Number | Reference
    mean: _Expression
    argument: str
    term: str


class Correlation(Schema, of=model.Correlation):
    names: tuple[str, ...]
    eta: float


class Group(Schema, of=model.Group):
    factor: Factor
    effects: tuple[Effect, ...]
    correlation: Correlation | None


class Thresholds(Schema, of=model.Thresholds):
    name: str
    levels: tuple[str, ...]
    prior: Prior
    link: str
    shown: bool


class Derived(Schema, of=model.Derived):
    name: str
    expression: _Expression


class Predictor(Schema, of=model.Predictor):
    expression: _Expression
    link: str


class Outcome(Schema, of=model.Outcome):
    name: str
    expression: _Expression
    bounds: tuple[float, float] | None
    response: Coding | None
    censored: _Expression | None


class Covariance(Schema, of=covariance.Covariance):
    subject: Factor
    between: Factor
    within: Factor
    prior_subjects: tuple[float, ...]
    prior_covariances: tuple[tuple[float, ...], ...]
    trials: tuple[float, ...]
    noise_scale: float | None


class Serial(Schema, of=serial.Serial):
    series: tuple[str, ...]
    time: str
    step: Annotated[int, Field(ge=1)]


class Model(Schema, of=model.Model, apart=("table",)):
    text: str
    outcome: Outcome
    family: str
    predictors: dict[str, Predictor]
    parameters: tuple[Parameter, ...]
    groups: tuple[Group, ...]
    thresholds: Thresholds | None
    derived: tuple[Derived, ...]
    sampled: tuple[str, ...]
    covariance: Covariance | None
    serial: Serial | None


class Quadratic(Schema, of=posterior.Quadratic):
    mode: _Vector
    sd: _Vector
    log_likelihood: float


class Posterior(Schema, of=posterior.Posterior, apart=("model", "values")):
    name: str
    method: Literal["quap", "laplace", "nuts"]
    seed: Annotated[int, Field(ge=0)]
    stan_code: str
    versions: dict[str, str]
    problems: tuple[str, ...]
    checks: dict[str, float]
    chains: Annotated[int, Field(ge=1)]
    sampler: dict[str, _Matrix]
    importance_ess: float | None
    quadratic: Quadratic | None


class Fit(Schema):
    """The variable `record`."""

    model: Model
    posterior: Posterior
    variables: dict[str, str]  # each shown quantity's name in the group /posterior
    order: Literal["C", "F"]  # sums round by the order in memory, and must give the same numbers
    design: dict[str, Any] | None  # of a whole result, which has a schema of its own


class Exclusion(Schema, of=table.Exclusion):
    reason: str
    rows: tuple[int, ...]
    cause: Literal["rule", "missing", "dropout", "other"]
    label_columns: tuple[str, ...]
    people: int | None
    by_id: bool


class Reliability(Schema, of=table.Reliability):
    condition: str
    alpha: float | None
    people: int
    items: int


class Table(Schema):
    """The first line of the variable `table`. The columns' keys are in table_json.py."""

    index: dict[str, Any]
    synthetic: bool
    value_codes: dict[str, dict[str, Level]]
    marks: dict[str, Any]
    marks_name: Any
    marks_are_index: bool
    phrases: tuple[str, ...]
    phrase_codes: list[int]
    exclusions: tuple[Exclusion, ...]
    notes: tuple[str | tuple[str, str], ...]  # a pair is a `Private`: anonymous, then named
    ambiguous: dict[str, str]
    is_trimmed: bool
    reliability: tuple[Reliability, ...] = ()  # which earlier formats never had


def upgraded(record: Any, version: int) -> Fit:
    """The record of a file in any format. That of format 1 still needs `with_roles`."""
    if version == 1:
        saved = record["model"]
        _add(record, design=None)
        _add(record["posterior"], sampler=record.pop("sampler"), quadratic=record.pop("quadratic"))
        _add(saved, sampled=[], covariance=None)
        _add(saved["outcome"], response=None, censored=None)
        for parameter in saved["parameters"]:
            _add(parameter, kind="other", argument="", term="", group="")
        for group in saved["groups"]:
            for effect in group["effects"]:
                _add(effect, argument="", term="")
    if version <= 2 and "lapse_window" in (predictors := record["model"]["predictors"]):
        predictors.setdefault("hasty_window", predictors["lapse_window"])  # all lapses had that one
    if version <= 2:
        _add(record["model"], serial=None)
    if version <= 2 and record["model"]["covariance"]:
        _fix_covariance_prior(record["model"])
    if version <= 2 and record["model"]["thresholds"]:  # the latent noise had one scale
        unit = {"expression": {"kind": "number", "value": 1.0}, "link": "identity"}
        record["model"]["predictors"].setdefault("disc", unit)
    return Fit.model_validate(record)


def _fix_covariance_prior(saved: dict[str, Any]) -> None:
    """Format 2 learnt this prior. Its parameters keep their draws, and it is put at its median."""
    learnt = saved["covariance"]
    log_sds = {p["name"]: p["prior"]["arguments"] for p in saved["parameters"]}
    sds = np.exp([log_sds[name][0] for name in learnt.pop("scales")])
    contrasts, groups = np.array(learnt.pop("contrasts")), len(learnt["between"]["combinations"])
    del learnt["log_df"]
    matrix = (contrasts.T * sds**2 @ contrasts).ravel().tolist()
    _add(learnt, prior_subjects=[2.7] * groups, prior_covariances=[matrix] * groups)


def upgraded_table(record: Any, version: int) -> Table:
    if version == 1:
        attrs = record.pop("attrs")  # any others were the user's DataFrame's, and never read
        _add(
            record,
            synthetic=bool(attrs.get("synthetic")),
            value_codes=attrs.get("value_codes", {}),
            marks_are_index=record["phrases"] == ["row {} (by the DataFrame's index)"],
            is_trimmed=False,
        )
        for exclusion in record["exclusions"]:
            _add(exclusion, cause="other", label_columns=[], people=None, by_id=False)
    return Table.model_validate(record)


def _add(record: dict[str, Any], **new: Any) -> None:
    if early := record.keys() & new.keys():
        raise ValueError(f"its format has no key '{min(early)}'")
    record |= new
