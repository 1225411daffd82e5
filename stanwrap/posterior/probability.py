"""The share of draws in which a statement such as `teeth > none > lips` holds.

Labels such as `sd(Days|Subject)` or `pen in lips` hold brackets, operators and spaces, so no
grammar can find their ends. They are found first, as the longest known label at each place, and
the parser sees each as one token.
"""

import re
from collections.abc import Callable, Iterator, Mapping
from functools import cache, reduce
from itertools import accumulate
from typing import Any

import numpy as np
from lark import Lark, Token, Tree, UnexpectedToken

from stanwrap import limits
from stanwrap.arrays import Floats
from stanwrap.errors import StanwrapError, suggest
from stanwrap.model.expression import FUNCTIONS

_GRAMMAR = r"""
?either: both (_OR both)*
?both: negation (_AND negation)*
?negation: NOT+ chain | chain
?chain: sum (COMPARE sum)*
?sum: product (SIGN product)*
?product: signed (TIMES signed)*
?signed: SIGN+ power | power
?power: atom (_POWER exponent)?
?exponent: SIGN+ atom -> signed | atom
?atom: NUMBER | LABEL | FUNCTION _OPEN either _CLOSE -> call | _OPEN either _CLOSE
%declare _OR _AND NOT COMPARE SIGN TIMES _POWER NUMBER LABEL FUNCTION _OPEN _CLOSE
"""
_FUNCTIONS = [name for name in FUNCTIONS if name not in ("add", "multiply", "divide", "pow")]
_TOKEN = re.compile(
    rf"""(?P<_OR>or\b|\|\|?) | (?P<_AND>and\b|&&?) | (?P<NOT>not\b) | (?P<COMPARE>[<>]=?)
    | (?P<SIGN>[+-]) | (?P<_POWER>\^|\*\*) | (?P<TIMES>[*/]) | (?P<_OPEN>\() | (?P<_CLOSE>\))
    | (?P<NUMBER>([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?)
    | (?P<FUNCTION>({"|".join(_FUNCTIONS)})(?=\s*\())""",
    re.VERBOSE,
)
_QUOTED = re.compile(r"`[^`]+`|'[^']+'|\"[^\"]+\"")
_UNKNOWN = re.compile(r"[\w.:|]+(\([^)]*\)|\[[^]]*\])*")
_OPERATORS: dict[str, Callable[..., Any]] = {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": np.divide,
    "<": np.less,
    "<=": np.less_equal,
    ">": np.greater,
    ">=": np.greater_equal,
}


def probability(statement: str, draws: Mapping[str, Floats]) -> float:
    if not isinstance(statement, str):
        raise StanwrapError('Give the statement as text, such as "b1 > b2".')
    limits.check(
        len(statement), limits.MODEL_CHARACTERS, "characters in a statement", "Shorten it."
    )
    tokens = list(_tokens(statement, draws))
    depths = accumulate((token.type == "_OPEN") - (token.type == "_CLOSE") for token in tokens)
    limits.check(max(depths, default=0), limits.EXPRESSION_DEPTH, "nested brackets", "Simplify it.")
    parser = _parser().parse_interactive()
    try:
        for token in tokens:
            parser.feed_token(token)
        tree = parser.feed_eof()
    except UnexpectedToken as error:
        place = len(statement) if error.token.type == "$END" else error.token.start_pos
        raise _error(statement, place, 'Write a comparison, such as "b1 > b2".') from None
    if not any(token.type == "LABEL" for token in tokens):
        raise StanwrapError(
            f'"{statement}" holds only numbers. Write a level that is a number in backticks, as '
            "in `2` > `1`, or after its column, as in group[2] > group[1]."
        )
    with np.errstate(all="ignore"):
        return float(np.mean(_Evaluator(draws).truth(tree)))


@cache
def _parser() -> Lark:
    return Lark(_GRAMMAR, start="either", parser="lalr")


def _tokens(text: str, known: Mapping[str, Floats]) -> Iterator[Token]:
    lengths = sorted({len(label) for label in known if label}, reverse=True)
    start = 0
    while (start := len(text) - len(text[start:].lstrip())) < len(text):
        plain = _TOKEN.match(text, start)
        ends = (start + n for n in lengths if text[start : start + n] in known)
        end = next((e for e in ends if e <= len(text) and not _splits_a_name(text, e)), start)
        label = text[start:end]
        if end > (plain.end() if plain else start) and not re.fullmatch(r"-[0-9.]+", label):
            yield Token("LABEL", label, start)
        elif plain:
            yield Token(str(plain.lastgroup), plain[0], start)
            end = plain.end()
        elif (quoted := _QUOTED.match(text, start)) and quoted[0][1:-1] in known:
            yield Token("LABEL", quoted[0][1:-1], start)
            end = quoted.end()
        elif word := quoted or _UNKNOWN.match(text, start):
            name = word[0].strip("`'\"")
            indexed = next((label for label in known if label.startswith(f"{name}[")), None)
            advice = f"Name one level, such as {indexed}." if indexed else suggest(name, known)
            raise _error(text, start, f"There is no single quantity '{name}'. {advice}")
        else:
            advice = "Compare with < or >. For 'about equal', write abs(b1 - b2) < 1."
            raise _error(text, start, advice)
        start = end


def _splits_a_name(text: str, end: int) -> bool:
    return bool(re.match(r"\w[\w.\[]", text[end - 1 : end + 1]))


def _error(text: str, place: int, advice: str) -> StanwrapError:
    before = text[max(0, place - 60) : place]
    return StanwrapError(
        f"This statement cannot be read. {advice}\n"
        f"    {before}{text[place : place + 60]}\n    {' ' * len(before)}^"
    )


class _Evaluator:
    def __init__(self, draws: Mapping[str, Floats]) -> None:
        self.draws = draws

    def truth(self, node: Any) -> Any:
        match node:
            case Tree(data="either", children=parts):
                return reduce(np.logical_or, map(self.truth, parts))
            case Tree(data="both", children=parts):
                return reduce(np.logical_and, map(self.truth, parts))
            case Tree(data="negation", children=[*nots, inner]):
                return self.truth(inner) ^ bool(len(nots) % 2)
            case Tree(data="chain", children=parts):
                sides = [self.number(side) for side in parts[::2]]
                if any(np.isnan(side).any() for side in sides):
                    raise StanwrapError(
                        "The statement is undefined in some draws, as is the log or root of a "
                        "negative number. Rewrite it so that it holds or fails in every draw."
                    )
                steps = zip(parts[1::2], sides, sides[1:], strict=False)
                return reduce(np.logical_and, (_OPERATORS[str(op)](a, b) for op, a, b in steps))
        raise StanwrapError('Each part of the statement needs a comparison, such as "b > 0".')

    def number(self, node: Any) -> Any:
        match node:
            case Token(type="NUMBER"):
                return float(node)
            case Token(type="LABEL"):
                return np.asarray(self.draws[str(node)], dtype=float)
            case Tree(data="sum" | "product", children=[first, *rest]):
                total = self.number(first)
                for operator, operand in zip(rest[::2], rest[1::2], strict=True):
                    total = _OPERATORS[str(operator)](total, self.number(operand))
                return total
            case Tree(data="signed", children=[*signs, inner]):
                return (-1) ** signs.count("-") * self.number(inner)
            case Tree(data="power", children=[base, exponent]):
                return np.power(self.number(base), self.number(exponent))
            case Tree(data="call", children=[function, argument]):
                return FUNCTIONS[str(function)](self.number(argument))
        raise StanwrapError("A comparison cannot be used as a number. Join them with and, or.")
