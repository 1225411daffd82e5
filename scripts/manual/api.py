"""docs/api.md, made from the numpydoc docstrings of everything public."""

import inspect
import re
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import stanwrap as sw

from .page import ROOT, WIDTH

PAGE = ROOT / "docs" / "api.md"

_HEADING = re.compile(r"^(\w[\w ]*)\n-{3,}\n", re.MULTILINE)
_ITEM = re.compile(r"^(\S.*)\n?((?:(?: +.*)?\n)*)", re.MULTILINE)
_OPENING = """\
# API reference

Every public name, after `import stanwrap as sw`. `help(sw.fit)` shows the same text, from which
this page is made. For a first analysis, start with the [tutorial](tutorial.md).
"""


@dataclass(frozen=True)
class Entry:
    name: str  # such as "sw.fit" or "Fit.means"
    thing: Any

    @property
    def docstring(self) -> str:
        return inspect.cleandoc(self.thing.__doc__ or "") + "\n"

    @property
    def sections(self) -> dict[str, str]:
        """By their headings. The opening has an empty one."""
        parts = ["", *_HEADING.split(self.docstring)]
        return dict(zip(parts[::2], parts[1::2], strict=True))

    @property
    def signature(self) -> inspect.Signature | None:
        if not inspect.isfunction(self.thing):
            return None
        signature = inspect.signature(self.thing)
        parameters = [p for name, p in signature.parameters.items() if name != "self"]
        return signature.replace(parameters=parameters)


def entries() -> Iterator[Entry]:
    """The functions; then the classes, and any that those return, each with its members."""
    public = [getattr(sw, name) for name in sw.__all__]
    classes = [thing for thing in public if inspect.isclass(thing)]

    def entry(name: str, thing: Any) -> Entry:
        returned = thing.__annotations__.get("return") if inspect.isfunction(thing) else None
        if inspect.isclass(returned) and _is_ours(returned) and returned not in classes:
            classes.append(returned)
        return Entry(name, thing)

    yield from (entry(f"sw.{thing.__name__}", thing) for thing in public if thing not in classes)
    for kind in classes:  # which grows meanwhile
        yield Entry(f"sw.{kind.__name__}" if kind in public else kind.__name__, kind)
        members = {
            n: m for base in kind.__mro__[::-1] if _is_ours(base) for n, m in vars(base).items()
        }
        for name, member in members.items():
            is_documented = inspect.isfunction(member) or isinstance(
                member, property | cached_property
            )
            if is_documented and not name.startswith("_"):
                yield entry(f"{kind.__name__}.{name}", member)


def items(section: str) -> list[tuple[str, str]]:
    """Each unindented line, such as "prob : float", with the text that is indented below it."""
    return [(head, " ".join(text.split())) for head, text in _ITEM.findall(section)]


def reference() -> str:
    every = list(entries())
    index = (
        f"| [`{entry.name}`](#{entry.name.replace('.', '').lower()}) | {_summary(entry)} |"
        for entry in every
        if entry.name.startswith("sw.")
    )
    table = "\n".join(["| Name | What it is |", "|---|---|", *index])
    blocks = (block.strip("\n") for entry in every for block in _described(entry))
    return "\n\n".join([_OPENING.strip(), table, *blocks]) + "\n"


def _is_ours(kind: type) -> bool:
    return kind.__module__.startswith("stanwrap.")


def _summary(entry: Entry) -> str:
    return " ".join(entry.docstring.split("\n\n")[0].split()).replace("|", r"\|")


def _described(entry: Entry) -> Iterator[str]:
    is_member = "." in entry.name and not entry.name.startswith("sw.")
    yield f"{'###' if is_member else '##'} {entry.name}"
    if signature := entry.signature:
        bare = [p.replace(annotation=p.empty) for p in signature.parameters.values()]
        call = f"{entry.name}{inspect.Signature(bare)}"
        yield f"```text\n{_filled(call, '    ')}\n```"
    for heading, text in entry.sections.items():
        if heading in ("Parameters", "Attributes"):
            yield "\n".join(_item(*item) for item in items(text))
        elif heading in ("Returns", "Raises", "Warns"):
            yield from (_filled(f"{heading} {_typed(*item)}") for item in items(text))
        elif heading == "Examples":
            yield f"```pycon\n{text.strip()}\n```"
        else:
            yield f"{heading}: {text}" if heading else text


def _item(head: str, text: str) -> str:
    names, _, kind = head.partition(" : ")
    quoted = ", ".join(f"`{name}`" for name in names.split(", "))
    return _filled(f"- {quoted}{f' ({kind})' * bool(kind)}{f': {text}' * bool(text)}", "  ")


def _typed(kind: str, text: str) -> str:
    return f"`{kind}`. {text}".strip()


def _filled(text: str, indent: str = "") -> str:
    return textwrap.fill(text, WIDTH, subsequent_indent=indent, break_on_hyphens=False)
