"""A study file's text as TOML. A slip is shown on its line, with what to write instead."""

import re
import tomllib
from typing import Any

from stanwrap.base.errors import StanwrapError
from stanwrap.syntax.tree import Place, Source

_PLACE = re.compile(r"\(at line (\d+), column (\d+)\)$")
_QUOTED = re.compile(r""""(?:[^"\\]|\\.)*"|'[^']*'""")
_GENERAL = 'Each line is a heading such as [designs.main], or a key with its value: outcome = "rt".'
# In order: what the parser said, what the line has outside its quotes, and the advice.
_ADVICE = (
    ("twice|overwrite|Duplicate|redefine", "", "This is given twice. Keep one of the two."),
    ("", "[\u2018\u2019\u201c\u201d]", 'Use straight quotes, as in "rt", not a word processor\'s.'),
    (r"Unescaped|hex value|Unicode", "", 'Write a path with forward slashes: "C:/study/data.csv".'),
    ("", "[\"']", "Close the quotation marks. Put labels within a rule as in \"task == 'easy'\"."),
    ("", r"^\s*\[[^=]*$", "Write a heading as [designs.main]: closed, and with no spaces."),
    ("", r"^[^=]*:|<-", 'Put = between a key and its value, as in outcome = "rt".'),
    ("", r"\{[^=]*:", 'Within braces use = and not a colon: { phase = ["pre", "post"] }.'),
    ("", r"\b(True|False|TRUE|FALSE)\b", "Write true or false in small letters."),
    ("", r"=\s*(None|NULL|null|NA)?\s*$", "Give this key a value, or leave the line out."),
    ("", r"=\s*c?\(", 'Write a list in square brackets, as in ["a", "b"].'),
    ("", r"[=\[,]\s*-?\.\d|=\s*\d+,\d", "Write a number with a point and a digit before it: 0.5."),
    ("Invalid value", r"=", 'Put text in quotes, as in outcome = "rt" or within = ["a", "b"].'),
    ("array", "", 'Part a list with commas and close it, as in ["a", "b"].'),
    ("inline table|initial character", "[{}]", 'Keep braces on one line: { a = "x", b = "y" }.'),
    ("newline", "", 'Give one value, with text in quotes. Several go in brackets: ["a", "b"].'),
)


def parse_toml(text: str, title: str, error_type: type[StanwrapError]) -> dict[str, Any]:
    text = text.replace("\r\n", "\n")
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        said = str(error)
    except (RecursionError, ValueError):
        raise error_type(f"{title} has lists too deep, or a number too long, to be TOML.") from None
    lines = text.rstrip().split("\n")
    number, column = len(lines), len(lines[-1]) + 1  # unless the parser names a place
    if (place := _PLACE.search(said)) and int(place[1]) <= len(lines):
        number, column = int(place[1]), int(place[2])
    if "array" in said and not lines[number - 1][: column - 1].strip():
        # A list that was not closed is only noticed at whatever comes next.
        number = max((n for n in range(1, number) if lines[n - 1].strip()), default=1)
        column = len(lines[number - 1]) + 1
    line = lines[number - 1]
    bare = _QUOTED.sub("_", line[:1000]).partition("#")[0]
    fitting = (a for fault, has, a in _ADVICE if re.search(fault, said) and re.search(has, bare))
    source = Source(line, f"{title}, line {number}", error_type)
    raise Place(source, column - 1, column).error(
        f"This is not a valid TOML line. {next(fitting, _GENERAL)}"
    )
