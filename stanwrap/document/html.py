"""Blocks as HTML: for a notebook, and as one page that loads nothing and runs nothing."""

from base64 import b64encode
from collections.abc import Iterable, Sequence
from html import escape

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
    Style,
    Table,
    Text,
    characters,
    label_of,
    note_of,
    spans_of,
)

_TAGS = {Style.ITALIC: "i", Style.BOLD: "b", Style.SUBSCRIPT: "sub"}
_DPI = 160


def as_html(groups: Iterable[Sequence[Block]]) -> str:
    """For a notebook, where the classes keep text between dollar signs from being mathematics."""
    body = "".join(_block(block) for group in groups for block in group)
    return f'<div class="tex2jax_ignore mathjax_ignore">{body}</div>'


def render(document: Document) -> bytes:
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("stanwrap.document", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    template = environment.get_template("page.html")
    return template.render(document=document, html=_block, appendix=APPENDIX).encode(
        errors="replace"
    )


def _text(text: Text) -> str:
    parts = ((_TAGS.get(span.style), escape(characters(span))) for span in spans_of(text))
    return "".join(f"<{tag}>{shown}</{tag}>" if tag else shown for tag, shown in parts)


def _block(block: Block) -> str:
    match block:
        case Paragraph(text, role):
            return f'<p class="{role}">{_text(text)}</p>'
        case Heading(text):
            return f"<h3>{_text(text)}</h3>"
        case Items(items, title):
            lead = f"<p><b>{_text(title)}</b></p>" if title else ""
            return f"{lead}<ul>{''.join(f'<li>{_text(item)}</li>' for item in items)}</ul>"
        case Code(text):
            return f"<pre>{escape(text)}</pre>"
        case Attachment(title, _, code):
            return f"<details><summary>{_text(title)}</summary>{_block(code)}</details>"
        case Table():
            return _figure(block, f'<div class="scrolls" tabindex="0">{_table(block)}</div>')
        case Picture():
            source = f"data:image/png;base64,{b64encode(block.image('png', _DPI)).decode()}"
            return _figure(block, f'<img alt="{_text(block.alt)}" src="{source}">')


def _figure(block: Table | Picture, content: str) -> str:
    if not block.number:
        title, note = (
            f"<p>{_text(text)}</p>" if text else "" for text in (block.title, block.note)
        )
        return title + content + note
    caption = f"<figcaption><b>{label_of(block)}</b> <i>{_text(block.title)}</i></figcaption>"
    note = f'<p class="footnote">{_text(note_of(block))}</p>' if block.note else ""
    return f"<figure>{caption}\n{content}\n{note}</figure>"


def _table(table: Table) -> str:
    def cell(text: Text, column: int, scope: str) -> str:
        style = ' style="text-align: left"' * table.is_left_aligned(column)
        if scope:
            return f'<th scope="{scope}"{style}>{_text(text)}</th>'
        return f"<td{style}>{_text(text)}</td>"

    head = "".join(cell(text, k, "col") for k, text in enumerate(table.head))
    rows = (
        "".join(cell(text, k, "row" * (k < table.stubs)) for k, text in enumerate(row))
        for row in table.rows
    )
    body = "".join(f"<tr>{row}</tr>\n" for row in rows)
    return f"<table><thead><tr>{head}</tr></thead>\n<tbody>\n{body}</tbody></table>"
