"""The tree that equations and formulas are both read into. Nodes know their place in the text."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from stanwrap import limits
from stanwrap.errors import ModelError, suggest

_SHOWN = 70  # characters quoted on either side of a fault


@dataclass(frozen=True)
class Place:
    source: str = field(repr=False)
    position: int
    title: str | None = None  # for text that is not the model's own, such as a value of `priors`

    def error(self, message: str) -> ModelError:
        """The message, then the user's line with a caret under the fault."""
        before = self.source[: self.position].split("\n")
        left = before[-1].lstrip()[-_SHOWN:]
        right = self.source[self.position :].split("\n")[0].rstrip()[:_SHOWN]
        title = self.title or f"Line {len(before)}"
        line = (left + right).replace("\t", " ")
        return ModelError(f"{title}: {message}\n    {line}\n    {' ' * len(left)}^")


type Kind = Literal[
    "name",
    "number",
    "index",  # text[children]
    "call",  # text(children)
    "keyword",  # text = child, among a call's arguments
    "brackets",
    "negative",
    "chain",  # children with operators between them, all of one precedence
]


@dataclass(frozen=True)
class Node:
    kind: Kind
    text: str
    place: Place = field(compare=False)
    children: tuple["Node", ...] = ()
    operators: tuple[str, ...] = ()
    depth: int = field(init=False, compare=False)

    def __post_init__(self) -> None:
        # Checked as the tree grows, so that nothing that walks it can run out of stack.
        depth = max((child.depth + 1 for child in self.children), default=0)
        check_depth(depth)
        object.__setattr__(self, "depth", depth)

    def __str__(self) -> str:
        """In a regular spelling, which is what labels are made of."""
        inside = [str(child) for child in self.children]
        if self.kind == "chain":
            spaced = [o if o in "^:*/" else f" {o} " for o in self.operators]
            return inside[0] + "".join(map(str.__add__, spaced, inside[1:]))
        forms = {"index": "{}[{}]", "call": "{}({})", "keyword": "{}={}", "brackets": "{}({})"}
        return forms.get(self.kind, "{}{}").format(self.text, ", ".join(inside))

    def error(self, message: str) -> ModelError:
        return self.place.error(message)

    def is_call(self, *functions: str) -> bool:
        return self.kind == "call" and self.text in functions

    def is_chain(self, *operators: str) -> bool:
        return self.kind == "chain" and self.operators[0] in operators

    def walk(self) -> Iterator["Node"]:
        """This node and all below it, in the order of the text."""
        pending = [self]
        while pending:
            yield (node := pending.pop())
            pending.extend(reversed(node.children))


@dataclass(frozen=True)
class Statement:
    left: Node
    operator: str  # "~" or "<-"
    right: Node


def check_depth(depth: int) -> None:
    limits.check(depth, limits.EXPRESSION_DEPTH, "levels of nesting", "Simplify the model.")


def bind(
    call: Node,
    names: Sequence[str],
    aliases: Mapping[str, str] | None = None,
    optional: Sequence[str] = (),
) -> dict[str, Node]:
    """A call's arguments by name. As in R, named ones are placed first and the rest fill in."""
    known = {name: name for name in (*names, *optional)} | dict(aliases or {})
    usage = f"{call.text}({', '.join(names)})"
    bound: dict[str, Node] = {}
    for argument in call.children:
        if argument.kind != "keyword":
            continue
        if argument.text not in known:
            raise argument.error(f"{usage} has no argument '{argument.text}'.")
        if known[argument.text] in bound:
            raise argument.error(f"{usage} is given '{known[argument.text]}' twice.")
        bound[known[argument.text]] = argument.children[0]
    free = [name for name in names if name not in bound]
    unnamed = [argument for argument in call.children if argument.kind != "keyword"]
    if len(unnamed) > len(free):
        raise unnamed[len(free)].error(f"This is one argument too many for {usage}.")
    if len(unnamed) < len(free):
        raise call.error(f"{usage} needs a value for '{free[len(unnamed)]}'.")
    return bound | dict(zip(free, unnamed, strict=True))


def unknown(node: Node, what: str, known: Sequence[str]) -> ModelError:
    return node.error(f"There is no {what} '{node.text}'. {suggest(node.text, known)}")
