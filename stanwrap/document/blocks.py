"""What a document is made of."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from enum import Enum, StrEnum, auto
from itertools import count


class Style(Enum):
    PLAIN = auto()
    ITALIC = auto()
    BOLD = auto()
    SUBSCRIPT = auto()
    POWER_OF_TEN = auto()  # the text is the exponent, and follows a mantissa


@dataclass(frozen=True)
class Span:
    text: str
    style: Style = Style.PLAIN
    cites: "Phrase | None" = None  # its entry in the list of references


@dataclass(frozen=True)
class Phrase:
    """Text in several styles. It is built with `+`, as in `italic("t") + " = 4.06"`."""

    spans: tuple[Span, ...]

    def __add__(self, other: "Text") -> "Phrase":
        return Phrase((*self.spans, *spans_of(other)))

    def __radd__(self, other: str) -> "Phrase":
        return Phrase((*spans_of(other), *self.spans))

    def __bool__(self) -> bool:
        return bool(self.spans)

    def __str__(self) -> str:
        return "".join(
            f"e{int(span.text):+d}" if span.style is Style.POWER_OF_TEN else span.text
            for span in self.spans
        )


type Text = str | Phrase


def spans_of(text: Text) -> tuple[Span, ...]:
    if isinstance(text, Phrase):
        return text.spans
    return (Span(text),) if text else ()


def styled(text: str, style: Style) -> Phrase:
    return Phrase((Span(text, style),))


def italic(text: str) -> Phrase:
    return styled(text, Style.ITALIC)


def bold(text: str) -> Phrase:
    return styled(text, Style.BOLD)


def subscript(text: str) -> Phrase:
    return styled(text, Style.SUBSCRIPT)


def joined(parts: Iterable[Text], separator: str = " ") -> Phrase:
    """Empty parts are skipped."""
    spans = [span for part in parts if part for span in (Span(separator), *spans_of(part))]
    return Phrase(tuple(spans[1:]))


def power_of_ten(power: int | str) -> str:
    """In characters, since markup would make 10^65 into 1065 when pasted as plain text."""
    return "10" + str(power).translate(str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹"))


def characters(span: Span) -> str:
    """What a span shows in a medium that has all of Unicode but cannot hold control codes."""
    if span.style is Style.POWER_OF_TEN:
        return (
            f"\N{NO-BREAK SPACE}\N{MULTIPLICATION SIGN}\N{NO-BREAK SPACE}{power_of_ten(span.text)}"
        )
    return printable(span.text)


def printable(text: str) -> str:
    """On one line. Joiners stay, since Persian and Indic words are spelt with them."""
    return "".join(c if c.isprintable() or c in "\u200c\u200d" else " " for c in text)


class Role(StrEnum):
    PLAIN = auto()
    ANSWER = auto()
    PASTE = auto()  # into a manuscript
    PROBLEM = auto()
    NOTE = auto()
    REFERENCE = auto()


@dataclass(frozen=True)
class Paragraph:
    text: Text
    role: Role = Role.PLAIN


@dataclass(frozen=True)
class Heading:
    text: str


@dataclass(frozen=True)
class Items:
    items: Sequence[Text]
    title: str = ""


@dataclass(frozen=True)
class Code:
    text: str

    @property
    def lines(self) -> list[str]:
        return [printable(line.expandtabs(4)) for line in self.text.splitlines()]


@dataclass(frozen=True)
class Attachment:
    """A file that goes with the document: folded away in it, or written beside it."""

    title: str
    file_name: str
    code: Code


@dataclass(frozen=True)
class Table:
    head: Sequence[Text]
    rows: Sequence[Sequence[Text]]
    title: Text = ""
    note: Text = ""
    stubs: int = 1  # the first columns, which name a row
    worded: tuple[int, ...] = ()  # further columns that hold words, and not numbers
    number: int = 0

    def is_left_aligned(self, column: int) -> bool:
        return column < self.stubs or column in self.worded

    def in_parts(self, room: int) -> list["Table"]:
        """Tables that fit the room with no number broken, each with the columns that name rows."""
        _, least = self._widths()
        stubs = list(range(self.stubs))
        parts = [stubs.copy()]
        for column in range(self.stubs, len(least)):
            if sum(least[k] for k in (*parts[-1], column)) > room and parts[-1] != stubs:
                parts.append(stubs.copy())
            parts[-1].append(column)
        return [
            replace(
                self,
                head=[self.head[k] for k in part],
                rows=[[row[k] for k in part] for row in self.rows],
                worded=tuple(at for at, k in enumerate(part) if k in self.worded),
            )
            for part in parts
        ]

    def _widths(self) -> tuple[list[int], list[int]]:
        """In characters: what each column would like, and the least that it can do with."""
        columns = [
            ["".join(map(characters, spans_of(cell))) for cell in column]
            for column in zip(self.head, *self.rows, strict=True)
        ]
        wanted, least = [], []
        for k, (name, *cells) in enumerate(columns):
            longest = max(map(len, cells), default=0)
            word = max(map(len, " ".join([name, *cells]).split()), default=0)
            wanted.append(max(longest, len(name)) + 3)
            least.append((min(word, 16) if self.is_left_aligned(k) else max(longest, word)) + 3)
        return wanted, least

    def shares_of_width(self, room: int) -> list[float]:
        """For a page `room` characters wide. Words give way before numbers do."""
        wanted, least = self._widths()
        slack = sum(wanted) - sum(least)
        kept = min(1, max(0, room - sum(least)) / slack) if slack else 0
        widths = [low + kept * (high - low) for low, high in zip(least, wanted, strict=True)]
        return [width / sum(widths) for width in widths]


@dataclass(frozen=True)
class Picture:
    image: Callable[[str, int], bytes]  # from a format, "png" or "pdf", and dots per inch
    title: Text
    note: Text
    alt: str
    number: int = 0


type Block = Paragraph | Heading | Items | Code | Attachment | Table | Picture


@dataclass(frozen=True)
class Section:
    title: str
    blocks: Sequence[Block]


@dataclass(frozen=True)
class Document:
    title: str
    main: Sequence[Section]
    appendix: Sequence[Section] = ()

    def numbered(self) -> "Document":
        """With its tables and pictures counted from 1, and without empty sections."""
        counters = {Table: count(1), Picture: count(1)}

        def number(block: Block) -> Block:
            if isinstance(block, Table | Picture):
                return replace(block, number=next(counters[type(block)]))
            return block

        def sections(part: Sequence[Section]) -> list[Section]:
            return [Section(s.title, list(map(number, s.blocks))) for s in part if s.blocks]

        return Document(self.title, sections(self.main), sections(self.appendix))


def references(sections: Iterable[Section]) -> list[Block]:
    """An entry for each source that a paragraph or a note cites, in alphabetical order."""
    blocks = [block for section in sections for block in section.blocks]
    texts = [block.text for block in blocks if isinstance(block, Paragraph)]
    texts += [block.note for block in blocks if isinstance(block, Table | Picture)]
    entries = {span.cites for text in texts for span in spans_of(text) if span.cites}
    return [Paragraph(e, Role.REFERENCE) for e in sorted(entries, key=lambda e: str(e).casefold())]


APPENDIX = "Technical appendix"


def label_of(block: Table | Picture) -> str:
    return f"{'Table' if isinstance(block, Table) else 'Figure'} {block.number}"


def note_of(block: Table | Picture) -> Text:
    """As APA style sets it, under the table or figure."""
    return italic("Note.") + " " + block.note if block.note else ""
