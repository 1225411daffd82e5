"""The keys of a study file. A field's description completes "KEY must be ..."."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from stanwrap.errors import suggest

_Number = Annotated[float, Field(allow_inf_nan=False)]
_Level = str | int | _Number
_Text = Annotated[str, Field(description="text in quotes")]
_MaybeText = Annotated[str | None, Field(description="text in quotes")]
_Texts = Annotated[str | list[str], Field(description="text in quotes, or a list of such texts")]
_Whole = Annotated[int, Field(ge=0, description="a whole number, zero or more")]
_Flag = Annotated[bool, Field(description="true or false, without quotes")]
_Range = Annotated[
    Annotated[list[_Number], Field(min_length=2, max_length=2)] | None,
    Field(description="two numbers, such as [0, 100]"),
]
_Priors = Annotated[dict[str, str], Field(description='a table, such as { b = "dnorm(0, 10)" }')]
_Cells = Annotated[
    dict[str, _Level | list[_Level]] | list[str] | None,
    Field(description='a table of columns with their levels, such as { pre = "before", ... }'),
]
_Sections = Annotated[dict[str, Any], Field(description="named sections, as in [models.NAME]")]


class Section(BaseModel):
    model_config = ConfigDict(strict=True, frozen=True)


class StudySection(Section):
    title: _MaybeText = None
    seed: _Whole = 1
    data: _Sections = {}
    models: _Sections = {}
    designs: _Sections = {}
    comparisons: _Sections = {}


class ReaderOptions(Section):
    decimal: _MaybeText = None
    na_labels: _MaybeText = None
    sheet: _MaybeText = None
    header: Annotated[int | None, Field(description="a line's number")] = None
    delimiter: _MaybeText = None
    encoding: _MaybeText = None


class DataSection(ReaderOptions):
    file: _MaybeText = None
    example: _MaybeText = None
    synthetic: _Flag = False
    cells: _Cells = None
    outcome: _MaybeText = None
    within: _Texts = []
    subject: _MaybeText = None
    where: _Texts = []


class FitSection(Section):
    """What models and designs have in common."""

    data: _MaybeText = None
    where: _Texts = []
    priors: _Priors = {}
    link: _MaybeText = None
    bounds: _Range = None
    draws: _Whole = 4000
    report: _Flag = True
    keep: _Texts = []


class ModelSection(FitSection):
    model: _Texts
    family: _MaybeText = None
    method: _Text = "auto"
    means: _Texts = []


class DesignSection(FitSection):
    outcome: _Text
    subject: _MaybeText = None
    within: _Texts
    between: _Texts = []
    covariates: _Texts = []
    item: _MaybeText = None
    cells: _Cells = None
    family: _Text = "gaussian"
    trials: Annotated[str | int | None, Field(description="a column or a whole number")] = None
    scale: Annotated[_Number | None, Field(description="a number")] = None
    alternative: Annotated[
        Literal["two-sided", "greater", "less"],
        Field(description='"two-sided", "greater" or "less"'),
    ] = "two-sided"
    null: _Range = None
    individuals: Annotated[bool | str, Field(description="true, or an effect's name")] = False
    plan: Annotated[
        dict[str, Any] | None, Field(description="a table, such as { subjects = [40, 80] }")
    ] = None


class ComparisonSection(Section):
    models: Annotated[list[str], Field(min_length=2, description="a list of two or more names")]
    criterion: Annotated[Literal["loo", "waic"], Field(description='"loo" or "waic"')] = "loo"
    unit: _MaybeText = None


def read_section[S: Section](kind: type[S], given: Any) -> tuple[S | None, list[str]]:
    """The section and its mistakes. It is None only where a key that it needs is unusable."""
    if not isinstance(given, dict):
        return None, [f"This must be a named section with keys under it, not {given!r:.60}."]
    fields = kind.model_fields
    mistakes = [
        f"Unknown key '{key}'. {suggest(key, fields)}" for key in given if key not in fields
    ]
    try:
        return kind.model_validate(given), mistakes
    except ValidationError as invalid:
        wrong = dict.fromkeys(str(error["loc"][0]) for error in invalid.errors())
    for key in wrong:
        expected = fields[key].description
        mistakes.append(
            f"{key} must be {expected}, not {given[key]!r:.60}."
            if key in given
            else f"The key '{key}' is missing. It must be {expected}."
        )
    if any(fields[key].is_required() or key in ("data", "file", "example") for key in wrong):
        return None, mistakes
    return kind.model_validate({k: v for k, v in given.items() if k not in wrong}), mistakes
