"""What a page is made of. Text is escaped when it is rendered, unless it is `Markup`."""

from base64 import b64encode
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import ClassVar

import pandas as pd
from matplotlib.figure import Figure

from stanwrap.errors import StanError, StanwrapError, warn
from stanwrap.report.export import png
from stanwrap.report.plots.estimates import row_name
from stanwrap.report.plots.style import percent
from stanwrap.report.rounding import rounder, share_text

MOST_ROWS = 60


@dataclass(frozen=True)
class Text:
    kind: ClassVar[str] = "text"
    text: str
    role: str = "plain"  # a CSS class: "answer", "paste", "problem" or "note"


@dataclass(frozen=True)
class Heading:
    kind: ClassVar[str] = "heading"
    text: str


@dataclass(frozen=True)
class Items:
    kind: ClassVar[str] = "items"
    items: Sequence[str]


@dataclass(frozen=True)
class Code:
    kind: ClassVar[str] = "code"
    text: str
    folded_as: str = ""  # the line to click on, for code that starts hidden


@dataclass(frozen=True)
class Table:
    kind: ClassVar[str] = "table"
    caption: str
    head: Sequence[str]
    rows: Sequence[Sequence[str]]  # each starts with its name


@dataclass(frozen=True)
class Picture:
    kind: ClassVar[str] = "picture"
    base64: str
    alt: str
    caption: str


type Block = Text | Heading | Items | Code | Table | Picture
type Sections = dict[str, list[Block]]  # by title


def picture(figure: Figure, alt: str, caption: str) -> Picture:
    return Picture(b64encode(png(figure)).decode(), alt, caption)


def table(caption: str, corner: str, columns: dict[str, pd.Series]) -> Table:
    """From columns of text that share an index."""
    frame = pd.DataFrame(columns)
    rows = [[row_name(key), *cells] for key, *cells in frame.head(MOST_ROWS).itertuples()]
    if len(frame) > MOST_ROWS:
        caption += f" These are the first {MOST_ROWS} of {len(frame):,} rows."
    return Table(caption, [corner, *columns], rows)


def estimate_columns(estimates: pd.DataFrame, prob: float) -> dict[str, pd.Series]:
    """A table of means and intervals as text, each row to the digits that its sd supports."""
    rows = [
        [*map(rounder(sd), (mean, sd, lower, upper))]
        for mean, sd, lower, upper in estimates[["mean", "sd", "lower", "upper"]].to_numpy()
    ]
    text = pd.DataFrame(rows, estimates.index)
    columns = {"Mean": text[0], "SD": text[1], f"{percent(prob)} HPDI": text[2] + " to " + text[3]}
    if "p_above_0" in estimates:
        columns["P(> 0)"] = estimates["p_above_0"].map(share_text)
    return columns


def estimates_in_words(estimates: pd.DataFrame, most: int = 6) -> str:
    """For a picture's alternative text."""
    cells = estimate_columns(estimates.head(most), 0.5).values()
    named = zip(map(row_name, estimates.index), *cells, strict=False)
    parts = [f"{name}: {mean} ({interval})" for name, mean, _, interval, *_ in named]
    return "; ".join(parts) + (", and more in the table." if len(estimates) > most else ".")


def attempt[T](what: str, compute: Callable[[], T]) -> T | Text:
    """The result, or a note that says why there is none."""
    try:
        return compute()
    except StanError as error:  # its message names folders of this computer
        warn(f"{what} could not be worked out for the report. {error}")
        return Text(f"{what} could not be worked out, because Stan failed.", "note")
    except StanwrapError as error:
        return Text(f"{what} could not be worked out. {error}", "note")


def part(what: str, blocks: Iterable[Block]) -> list[Block]:
    """All that a generator yields, and if it cannot finish, why not."""
    found: list[Block] = []
    failure = attempt(what, lambda: found.extend(blocks))
    return [*found, failure] if failure else found
