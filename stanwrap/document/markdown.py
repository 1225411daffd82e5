"""A document as Markdown, with the pipe tables that GitHub, Pandoc and Quarto read."""

import re
from collections.abc import Iterator

from stanwrap.document.blocks import (
    APPENDIX,
    Attachment,
    Block,
    Code,
    Document,
    Heading,
    Items,
    Paragraph,
    Picture,
    Role,
    Span,
    Style,
    Table,
    Text,
    characters,
    label_of,
    note_of,
    spans_of,
)

_MARKUP = {Style.ITALIC: "*{}*", Style.BOLD: "**{}**", Style.SUBSCRIPT: "<sub>{}</sub>"}
# With Pandoc's citations, superscripts and mathematics. "< .001" and "a & b" can start nothing.
_SPECIAL = re.compile(r"[\\`*_\[\]|~^$@#{}]|[<&](?! )|:(?=//)|(?<=www)\.")
_BLOCK_START = re.compile(r"^(\d+(?=[.)])|(?=[-+=>:]))")
_DPI = 300


def render(document: Document, folder: str) -> tuple[bytes, dict[str, bytes]]:
    """The text, and by name the files that it expects in `folder`."""
    files: dict[str, bytes] = {}
    parts = []
    for title, sections in ((document.title, document.main), (APPENDIX, document.appendix)):
        parts += [f"# {_text(title)}"] * bool(sections)
        for section in sections:
            parts.append(f"## {_text(section.title)}")
            parts += [part for block in section.blocks for part in _block(block, folder, files)]
    return ("\n\n".join(filter(None, parts)) + "\n\n").encode(), files


def _text(text: Text) -> str:
    def marked(span: Span) -> str:
        return _MARKUP.get(span.style, "{}").format(_SPECIAL.sub(r"\\\g<0>", characters(span)))

    return "".join(map(marked, spans_of(text))).strip()


def _line(text: Text) -> str:
    """Text that starts a line, where "1." or "-" would start a list."""
    return _BLOCK_START.sub(r"\1\\", _text(text))


def _block(block: Block, folder: str, files: dict[str, bytes]) -> Iterator[str]:
    match block:
        case Paragraph(text, role):
            yield "> " * (role is Role.PROBLEM) + _line(text)
        case Heading(text):
            yield f"### {_text(text)}"
        case Items(items, title):
            yield _line(title)
            yield "\n".join(f"- {_line(item)}" for item in items)
        case Code():
            fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", block.text))])
            yield "\n".join([fence, *block.lines, fence])
        case Attachment(title, name, code):
            files[name] = code.text.encode(errors="replace")
            yield f"{_text(title)}: [{name}]({folder}/{name})"
        case Table() | Picture():
            yield f"**{label_of(block)}**"
            yield f"_{_text(block.title)}_"
            if isinstance(block, Table):
                yield _table(block)
            else:
                files[name := f"figure-{block.number}.png"] = block.image("png", _DPI)
                yield f"![{_text(block.alt)}]({folder}/{name})"
            yield _text(note_of(block))


def _table(table: Table) -> str:
    rule = [":--" if table.is_left_aligned(k) else "--:" for k in range(len(table.head))]
    head, *rows = (list(map(_text, row)) for row in (table.head, *table.rows))
    return "\n".join(f"| {' | '.join(row)} |" for row in (head, rule, *rows))
