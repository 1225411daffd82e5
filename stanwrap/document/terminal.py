"""Blocks as plain text."""

import textwrap
from collections.abc import Callable, Iterable, Iterator, Sequence

from stanwrap.base.private import Private, named
from stanwrap.document.blocks import (
    Block,
    Code,
    Heading,
    Items,
    Paragraph,
    Table,
    Text,
    printable,
)

WIDTH = 100
_GAP = "  "


def as_text(groups: Iterable[Sequence[Block]]) -> Private:
    """With an empty line between groups. Pictures and attachments are left out."""
    every = list(map(list, groups))

    def worded(wording: Callable[[Text], str]) -> str:
        texts = ("\n".join(line for b in blocks for line in _lines(b, wording)) for blocks in every)
        return "\n\n".join(filter(None, texts))

    return Private(worded(str), worded(lambda t: named(t) if isinstance(t, str) else str(t)))


def _lines(block: Block, wording: Callable[[Text], str]) -> Iterator[str]:
    match block:
        case Paragraph(text) | Heading(text):
            yield from _wrapped(wording(text))
        case Items(items, title):
            yield from [f"{title}:"] * bool(title)
            yield from (f"  {printable(wording(item))}" for item in items)
        case Code():
            yield from block.lines
        case Table():
            yield from _wrapped(block.title)
            yield from _table(block)
            yield from _wrapped(block.note)


def _wrapped(text: Text) -> list[str]:
    line = printable(str(text))
    return textwrap.wrap(line, WIDTH, subsequent_indent="  ", break_on_hyphens=False)


def _table(table: Table) -> Iterator[str]:
    """One that is too wide comes in parts, each with the columns that name the rows."""
    rows = [[printable(str(cell)) for cell in row] for row in (table.head, *table.rows)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    stubs = list(range(table.stubs))
    parts = [stubs.copy()]
    for column in range(table.stubs, len(widths)):
        used = sum(widths[k] + len(_GAP) for k in parts[-1])
        if used + widths[column] > WIDTH and parts[-1] != stubs:
            parts.append(stubs.copy())
        parts[-1].append(column)
    for index, part in enumerate(parts):
        yield from [""] * (index > 0)
        for row in rows:
            cells = (
                f"{row[k]:{'<' if table.is_left_aligned(k) else '>'}{widths[k]}}" for k in part
            )
            yield _GAP.join(cells).rstrip()
