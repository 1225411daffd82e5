"""A Markdown page's examples, and the output that it shows for them.

A `python` block runs, unless `<!-- not run -->` stands before it, and a `text` block directly after
it is its output. A `console` block holds `$ stanwrap ...` lines, each followed by its output. Any
block after `<!-- file: NAME -->` is written to that file.
"""

import re
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PAGES = (ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md")))
WIDTH = 100

_BLOCK = re.compile(
    r"(?:^<!-- (?:(?P<skipped>not run)|file: (?P<file>\S+)) -->\n+)?"
    r"^```(?P<language>\w*)\n(?P<body>.*?)^```\n",
    re.MULTILINE | re.DOTALL,
)
_OUTPUT = re.compile(r"\n*```text\n(?P<shown>.*?)^```", re.MULTILINE | re.DOTALL)
_COMMAND = re.compile(r"^\$ (?P<command>(?:.*\\\n)*.*)\n(?P<shown>(?:(?!\$ ).*\n)*)", re.MULTILINE)


@dataclass(frozen=True)
class Example:
    line: int
    source: str
    shown: slice | None = None  # where in the page its output stands


class Python(Example):
    pass


class Command(Example):
    pass


@dataclass(frozen=True, kw_only=True)
class File(Example):
    name: str


def examples_in(text: str) -> Iterator[Example]:
    for block in _BLOCK.finditer(text):
        start, end = block.span("body")
        line = text.count("\n", 0, start) + 1
        if block["skipped"]:
            continue
        if block["file"]:
            yield File(line, block["body"], name=block["file"])
        elif block["language"] == "python":
            output = _OUTPUT.match(text, block.end())
            yield Python(line, block["body"], slice(*output.span("shown")) if output else None)
        elif block["language"] == "console":
            for match in _COMMAND.finditer(text, start, end):
                line = text.count("\n", 0, match.start()) + 1
                yield Command(line, match["command"], slice(*match.span("shown")))


def with_outputs(text: str, outputs: Sequence[str]) -> str:
    """The page, with one new output for each of its examples."""
    for example, output in reversed(list(zip(examples_in(text), outputs, strict=True))):
        if example.shown:
            text = text[: example.shown.start] + _wrapped(output) + text[example.shown.stop :]
    return text


def _wrapped(output: str) -> str:
    """Long sentences are folded. A table's rows, which have runs of spaces, are not."""
    lines = (line.rstrip() for line in output.strip("\n").splitlines())
    return "".join(
        (line if "  " in line else textwrap.fill(line, WIDTH, break_on_hyphens=False)) + "\n"
        for line in lines
    )
