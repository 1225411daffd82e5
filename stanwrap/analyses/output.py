"""A `Record` on the screen, as a report, as JSON, and in a saved file."""

import json
from dataclasses import replace
from functools import cache
from typing import Annotated, Any

from pydantic import ConfigDict, Field, TypeAdapter

from stanwrap.analyses.combination import Combination
from stanwrap.analyses.correlation import Correlation
from stanwrap.analyses.mediation import Mediation
from stanwrap.analyses.record import Record
from stanwrap.document.blocks import (
    Block,
    Document,
    Items,
    Paragraph,
    Role,
    Section,
    Text,
    joined,
    references,
)
from stanwrap.report import apa, exhibits, prose

type _Saved = Annotated[Correlation | Mediation | Combination, Field(discriminator="kind")]

_SYNTHETIC = "The data are synthetic: draw no scientific conclusion from them."


def overview(record: Record) -> list[list[Block]]:
    sample = record.sample
    opening = [joined([record.design(), *(f"{line}." for line in sample.left_out)])]
    closing = ["Note: " + note for note in sample.notes] + _cautions(record)
    closing += [f"Seed {record.seed}."] * (record.seed is not None)
    return [
        list(map(Paragraph, opening)),
        [record.table()],
        [Paragraph(joined(record.model())), *map(Paragraph, closing)],
    ]


def document(record: Record) -> Document:
    from stanwrap.analyses.plots import plot

    sample, results = record.sample, list(record.results())
    figure, note = plot(record)
    seed = f", with seed {record.seed}" * (record.seed is not None)
    closing: list[Text] = [
        f"Estimates are posterior means with {apa.percent(record.prob)} highest posterior density "
        "intervals (HPDIs).",
        prose.EVIDENCE_WORDS,
        f"We used stanwrap {record.version}{seed}.",
    ]
    failed = "The analysis did not pass all of its checks, so these results are provisional."
    cautions = [failed * bool(record.problems), "These data are synthetic." * sample.is_synthetic]
    answer: list[Block] = [Paragraph(results[0], Role.ANSWER)]
    answer += [Paragraph(text, Role.PROBLEM) for text in _cautions(record)]
    exhibited: list[Block] = [
        replace(record.table(), title=record.title, note=exhibits.HPDI),
        *record.details(),
        exhibits.picture(figure, record.title, note, str(results[0])),
    ]
    method = [sample.exclusions, record.design()], [*record.model(), *closing]
    main = [
        Section("Answer", answer),
        Section("Method", prose.to_paste(*method)),
        Section("Results", [*prose.to_paste([*results, *cautions]), *exhibited]),
    ]
    notes = Section("Notes on the data", [Items(sample.notes)] if sample.notes else [])
    return Document(record.title, [*main, Section("References", references(main))], [notes])


def as_json(record: Record) -> str:
    """Strict JSON: a Bayes factor too large for a float is null, beside its finite log."""
    facts = _adapter().dump_python(record, exclude={"answers", "models", "studies", "points"})
    facts |= {name: each.reset_index().to_dict("records") for name, each in record.frames().items()}
    return json.dumps(json.loads(json.dumps(facts), parse_constant=lambda _: None), indent=2)


def dump(record: Record) -> bytes:
    return _adapter().dump_json(record)


def restored(content: bytes) -> Record:
    return _adapter().validate_json(content)


def _cautions(record: Record) -> list[str]:
    return [_SYNTHETIC] * record.sample.is_synthetic + ["Problem: " + p for p in record.problems]


@cache
def _adapter() -> TypeAdapter[Any]:
    return TypeAdapter(_Saved, config=ConfigDict(extra="forbid", ser_json_inf_nan="constants"))
