"""Several reports as one document, in which a method that they share is said once."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from stanwrap.document.blocks import (
    Attachment,
    Block,
    Document,
    Heading,
    Paragraph,
    Phrase,
    Role,
    Section,
    Span,
    Text,
    references,
    spans_of,
)
from stanwrap.report import apa, prose


def merged(reports: Mapping[str, Document], title: str) -> Document:
    methods = {name: list(map(_sentences, _part(each, "Method"))) for name, each in reports.items()}
    users: dict[Phrase, dict[str, None]] = {}
    for name, paragraphs in methods.items():
        for paragraph in paragraphs[1:] or paragraphs:  # the first of several is on its own data
            for sentence in paragraph:
                users.setdefault(sentence, {})[name] = None
    shared: dict[tuple[str, ...], list[Text]] = {}
    for sentence, names in users.items():
        if len(names) > 1:
            opening = "all analyses" if len(names) == len(reports) else apa.listed(names, 99)
            shared.setdefault(tuple(names), [f"In {opening}:"]).append(sentence)
    main, appendix = [Section("General method", prose.to_paste(*shared.values()))], []
    for number, (name, report) in enumerate(reports.items(), 1):
        own = ([s for s in each if len(users.get(s, ())) < 2] for each in methods[name])
        notices = [b for b in _part(report, "Answer") if getattr(b, "role", 0) is Role.PROBLEM]
        blocks = [Heading("Method"), *prose.to_paste(*own), Heading("Results"), *notices]
        main.append(Section(name, [*blocks, *_part(report, "Results")]))
        appendix += [
            Section(f"{name}: {section.title}", [_numbered(b, number) for b in section.blocks])
            for section in report.appendix
        ]
    return Document(title, [*main, Section("References", references([*main, *appendix]))], appendix)


def _part(report: Document, title: str) -> Sequence[Block]:
    return next(section.blocks for section in report.main if section.title == title)


def _sentences(paragraph: Block) -> list[Phrase]:
    """The parts that `to_paste` joined: it puts a span of one space after each full stop."""
    assert isinstance(paragraph, Paragraph)
    sentences: list[list[Span]] = [[]]
    for span in spans_of(paragraph.text):
        if span == Span(" ") and sentences[-1] and sentences[-1][-1].text.endswith("."):
            sentences.append([])
        else:
            sentences[-1].append(span)
    return [Phrase(tuple(spans)) for spans in sentences]


def _numbered(block: Block, number: int) -> Block:
    """So that one analysis's file does not replace another's."""
    if isinstance(block, Attachment):
        return replace(block, file_name=f"analysis{number}-{block.file_name}")
    return block
