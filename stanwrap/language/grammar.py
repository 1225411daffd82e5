"""Text to tokens, tokens to statements, and the grammar of equations."""

from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from typing import Any

from lark import Lark, Token, Transformer, UnexpectedCharacters, UnexpectedToken, v_args

from stanwrap import limits
from stanwrap.errors import ModelError
from stanwrap.language.syntax import Kind, Node, Place, Statement, check_depth

# Slides and word processors turn minus signs, tildes, arrows and quotes into look-alikes.
_GRAMMAR = r"""
    statement: sum (TILDE | ARROW | EQUALS) sum
    ?sum: product ((PLUS | MINUS) product)*
    ?product: signed ((STAR | SLASH) signed)*
    ?signed: power | MINUS signed -> negative | PLUS signed -> positive
    ?power: atom (CARET signed)?
    ?atom: NUMBER -> number
         | name
         | NAME OPEN (argument (COMMA argument)*)? CLOSE -> call
         | atom OPEN_INDEX sum (COMMA sum)* CLOSE_INDEX -> index
         | OPEN sum CLOSE -> brackets
    ?argument: sum | name EQUALS sum -> keyword
    name: NAME | QUOTED
    other_tokens: NEWLINE SEMICOLON COLON BAR

    NUMBER.2: /([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+\u2212]?[0-9]+)?L?/
    NAME: /([^\W\d]|\.)[\w.\u0300-\u036f]*/
    QUOTED: /`[^`\n]+`|["\u201c\u201d][^"\u201c\u201d\n]+["\u201c\u201d]/
          | /['\u2018\u2019][^'\u2018\u2019\n]+['\u2018\u2019]/
    TILDE: /[~\u223c\u02dc\uff5e\u2053]/
    ARROW: /<[-\u2010-\u2014\u2212]|\u2190/
    MINUS: /[-\u2010-\u2014\u2212]/
    CARET.2: /[\^\u02c6]|\*\*/
    STAR: /[*\u00d7\u2217\u00b7]/
    BAR: /\|\|?/
    PLUS: "+"
    SLASH: "/"
    EQUALS: "="
    COLON: ":"
    COMMA: ","
    SEMICOLON: ";"
    OPEN: "("
    CLOSE: ")"
    OPEN_INDEX: "["
    CLOSE_INDEX: "]"
    NEWLINE: "\n"
    %ignore /([^\S\n]|[\u200b\ufeff])+/
    %ignore /#[^\n]*/
"""

_SPELLINGS = {"TILDE": "~", "ARROW": "<-", "MINUS": "-", "CARET": "^", "STAR": "*"}
_OPERATORS = {*_SPELLINGS, "PLUS", "SLASH", "EQUALS", "COLON", "BAR"}
_CLOSERS = {"OPEN": "CLOSE", "OPEN_INDEX": "CLOSE_INDEX"}


@dataclass(frozen=True)
class Word:
    """A token in its plain spelling."""

    type: str
    text: str
    place: Place

    def node(self, kind: Kind, *children: Node) -> Node:
        return Node(kind, self.text, self.place, children)


def split_statements(text: str, title: str | None = None) -> list[list[Word]]:
    """The words of each statement. A line that starts or ends with an operator is continued."""
    words = _unwrapped(_words(text, title))
    statements: list[list[Word]] = [[]]
    opened: list[Word] = []
    line_ended = False
    for word in words:
        current = statements[-1]
        if word.type == "NEWLINE":
            line_ended = not opened
            continue
        if word.type in ("COMMA", "SEMICOLON") and not opened:
            statements.append([])
        elif line_ended and current and not {current[-1].type, word.type} & _OPERATORS:
            statements.append([word])
        else:
            current.append(word)
        line_ended = False
        _track_brackets(word, opened)
    if opened:
        raise opened[0].place.error("This bracket is never closed.")
    return [statement for statement in statements if statement]


def _words(text: str, title: str | None) -> list[Word]:
    limits.check(len(text), limits.MODEL_CHARACTERS, "characters of model text", "Shorten it.")
    text = "\n".join(text.lstrip("\r\n").splitlines())
    try:
        tokens = list(_parser().lex(text))
    except UnexpectedCharacters as error:
        raise Place(text, error.pos_in_stream or 0, title).error(
            f"{error.char!r} cannot be used here. Put a column name with unusual characters "
            "between backticks, and make a column for anything that needs a comparison."
        ) from None
    return [Word(t.type, _plain(t), Place(text, t.start_pos or 0, title)) for t in tokens]


def _plain(token: Token) -> str:
    if token.type == "NUMBER":
        return token.replace("\u2212", "-").removesuffix("L")
    return token[1:-1] if token.type == "QUOTED" else _SPELLINGS.get(token.type, str(token))


def _unwrapped(words: list[Word]) -> list[Word]:
    """What is inside `alist( ... )` or `flist <- alist( ... )`, or brms's `bf( ... )`."""
    solid = [at for at, word in enumerate(words) if word.type not in ("NEWLINE", "SEMICOLON")]
    for rank, (at, following) in enumerate(pairwise(solid)):
        wrapper = words[at].text
        if wrapper in ("alist", "bf", "brmsformula") and words[following].type == "OPEN":
            if rank and not (rank == 2 and words[solid[1]].type in ("ARROW", "EQUALS")):
                raise words[at].place.error(f"Give only {wrapper}( ... ), with no code around it.")
            if words[solid[-1]].type != "CLOSE":
                raise words[solid[-1]].place.error(f"The model should end with {wrapper}'s ')'.")
            return words[following + 1 : solid[-1]]
    return words


def _track_brackets(word: Word, opened: list[Word]) -> None:
    if word.type in _CLOSERS:
        opened.append(word)
        check_depth(len(opened))
    elif word.type in _CLOSERS.values() and (
        not opened or _CLOSERS[opened.pop().type] != word.type
    ):
        raise word.place.error("This bracket has no opening bracket to match it.")


def parse_equation(words: list[Word]) -> Statement:
    return _parse(words, "statement")


def parse_expression(words: list[Word]) -> Node:
    return _parse(words, "sum")


def _parse(words: list[Word], start: str) -> Any:
    parser = _parser().parse_interactive(start=start)
    for word in words:
        try:
            parser.feed_token(Token(word.type, word))
        except UnexpectedToken:
            raise misplaced(word) from None
    try:
        return parser.feed_eof()
    except UnexpectedToken:
        raise unfinished(words) from None


def misplaced(word: Word) -> ModelError:
    if word.type == "EQUALS":
        return word.place.error("'=' was not expected here. For a comparison, make a 0/1 column.")
    operand = word.type in ("NAME", "QUOTED", "NUMBER", "OPEN")
    advice = " Is an operator or a comma missing before it? A name with spaces needs backticks."
    return word.place.error(f"'{word.text}' was not expected here.{advice if operand else ''}")


def unfinished(words: list[Word]) -> ModelError:
    return words[-1].place.error(
        "This is not complete. A formula reads like `y ~ x`, and an equation like "
        "`y ~ dnorm(mu, sigma)` or `mu <- a + b*x`."
    )


@v_args(wrapper=lambda rule, _, items, __: rule(*(getattr(i, "value", i) for i in items)))
class _Nodes(Transformer):
    """Each rule gets its tokens as the Words that they carry."""

    def statement(self, left: Node, operator: Word, right: Node) -> Statement:
        return Statement(left, "~" if operator.type == "TILDE" else "<-", right)

    def sum(self, first: Node, *rest: Any) -> Node:
        if not rest:
            return first
        return Node(
            "chain", "", first.place, (first, *rest[1::2]), tuple(o.text for o in rest[::2])
        )

    product = power = sum

    def negative(self, sign: Word, operand: Node) -> Node:
        return sign.node("negative", operand)

    def positive(self, _: Word, operand: Node) -> Node:
        return operand

    def number(self, word: Word) -> Node:
        return word.node("number")

    def name(self, word: Word) -> Node:
        return word.node("name")

    def call(self, function: Word, *rest: Any) -> Node:
        return function.node("call", *(item for item in rest if isinstance(item, Node)))

    def index(self, base: Node, *rest: Any) -> Node:
        indices = rest[1::2]
        if base.is_call("c"):  # c(a, b)[Subject] is c(a[Subject], b[Subject])
            members = tuple(self.index(member, *rest) for member in base.children)
            return Node("call", "c", base.place, members)
        if base.kind != "name":
            raise rest[0].place.error("Only a parameter's name can take an index.")
        return Node("index", base.text, base.place, indices)

    def brackets(self, bracket: Word, inside: Node, _: Word) -> Node:
        return Node("brackets", "", bracket.place, (inside,))

    def keyword(self, name: Node, _: Word, value: Node) -> Node:
        return Node("keyword", name.text, name.place, (value,))


@cache
def _parser() -> Lark:
    starts = ["statement", "sum", "other_tokens"]
    return Lark(_GRAMMAR, parser="lalr", lexer="basic", start=starts, transformer=_Nodes())
