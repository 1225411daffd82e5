"""The pieces of the summary, in Markdown, from the files that the tasks wrote."""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lecture import slides
from lecture.steps import VALUES
from stanwrap.batch.task import Outcome

type Row = tuple[str, str, int]  # the words, the value's name, and its decimals


class NoResult(Exception):
    """A task has no current results."""


@dataclass(frozen=True)
class Results:
    folder: Path
    outcomes: Mapping[str, Outcome]

    def text(self, task: str, file: str) -> str:
        outcome = self.outcomes[task]
        if outcome.receipt is None:
            raise NoResult(f"No results: `{task}` ({outcome.status}). See [the index](index.html).")
        return (self.folder / task / file).read_text(encoding="utf-8")

    def values(self, task: str) -> dict[str, Any]:
        return json.loads(self.text(task, VALUES))

    def both(self, study: str) -> tuple[dict[str, Any], dict[str, Any]]:
        return self.values(f"{study}-quap"), self.values(f"{study}-exact")

    def side_by_side(self, study: str, rows: Iterable[Row]) -> str:
        quap, exact = self.both(study)
        return value_table({"quap": quap, "Exact": exact}, rows)

    def problems(self, study: str) -> list[str]:
        """Those of the exact fits, but for WPmodel1's, which are the subject of step 5."""
        if self.outcomes[task := f"{study}-exact"].receipt is None:
            return []
        values = self.values(task)
        return [
            f"> Warning on {name}: {plain(problem)}"
            for name in slides.TEXTS
            for problem in values.get(f"{name} problems", ())
            if name != "WPmodel1"
        ]

    def ranking(self, study: str, step: int) -> str:
        lines = []
        for kind, criterion, fits in (("quap", "waic", "quap"), ("exact", "loo", "the exact fits")):
            values, name = self.values(f"{study}-{kind}"), f"step {step} {criterion}"
            best, *others = verdicts = values[name]
            close = ", ".join(other for other in others if verdicts[other] != "worse")
            verdict = f"leads, but cannot be told apart from {close}" if close else "clearly leads"
            doubt = f" {criterion.upper()} is unreliable for some rows." * values[f"{name} doubted"]
            link = f"{study}-{kind}/step{step:02}-{criterion}.csv"
            lines.append(f"- [{criterion.upper()} on {fits}]({link}): {best} {verdict}.{doubt}")
        return "\n".join(lines)


def value_table(ours: Mapping[str, Mapping[str, Any]], rows: Iterable[Row]) -> str:
    columns = {"Slide": slides.VALUES, **ours}
    cells = [
        [plain(words), *(_number(own.get(name), decimals) for own in columns.values())]
        for words, name, decimals in rows
    ]
    return table(["Quantity", *columns], cells)


def table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    """Aligned, so that it reads as plain text too."""
    widths = [max(3, *map(len, column)) for column in zip(header, *rows, strict=True)]
    rule = ["-" * widths[0], *("-" * (width - 1) + ":" for width in widths[1:])]
    sides = "<" + ">" * (len(widths) - 1)
    lines = (map("{:{}{}}".format, row, sides, widths) for row in (header, rule, *rows))
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def model_rows(*names: str) -> list[Row]:
    """All that the slides print for these models."""
    rows = []
    for name in names:
        rows += [(f"{name}: {label}", f"{name} {label}", 2) for label in slides.MODES[name]]
        rows.append((f"{name}: log-likelihood", f"{name} log-likelihood", 2))
        rows.append((f"{name}: WAIC", f"{name} WAIC", 1))
    return rows


def figures(study: str, name: str) -> str:
    return " ".join(f"![{name}, {kind}]({study}-{kind}/{name}.png)" for kind in ("quap", "exact"))


def plain(text: object) -> str:
    """Text from the user's files, as text."""
    return re.sub(r"[\\`*|$]|<(?! )|\](?=\()", r"\\\g<0>", " ".join(str(text).split()))


def block(text: str) -> str:
    return "\n".join(f"    {line}".rstrip() for line in text.strip().splitlines())


def _number(value: float | str | None, decimals: int) -> str:
    if value is None or isinstance(value, str):
        return value or ""
    return f"{value:z.{decimals}f}"
