"""A formula's words to a tree, through the parser of the `formulae` package.

Its parser gets our own tokens, which know their place in the text and R's `^`, `||` and `1e3`.
Nothing else of that package is used, since the rest evaluates text as Python.
"""

from typing import Any

from formulae import expr
from formulae.parser import ParseError, Parser
from formulae.token import Token

from stanwrap.language.grammar import Word, misplaced, unfinished
from stanwrap.language.syntax import Node, Statement, check_depth

_KINDS = {
    "NAME": "IDENTIFIER",
    "QUOTED": "IDENTIFIER",
    "OPEN": "LEFT_PAREN",
    "CLOSE": "RIGHT_PAREN",
    "CARET": "STAR_STAR",
    "EQUALS": "EQUAL",
    "BAR": "PIPE",
}
_EQUAL_PRECEDENCE = {"-": "+", "/": "*", "||": "|"}


def parse_formula(words: list[Word]) -> Statement:
    tokens = [Token(_KINDS.get(word.type, word.type), word.text, word) for word in words]
    parser = Parser([*tokens, Token("EOF", "")])
    signs = 0
    for word in words:  # the parser recurses on each sign of a run
        signs = signs + 1 if word.type in ("PLUS", "MINUS") else 0
        if signs > 2:
            raise misplaced(word)
    try:
        tree = parser.parse()
    except ParseError:
        tree = None
    if not parser.at_end():
        word = words[parser.current]
        if word.type == "BAR":
            raise word.place.error("A group term needs brackets around it, as in (1|Subject).")
        raise misplaced(word)
    if not isinstance(tree, expr.Binary) or tree.operator.kind != "TILDE":
        raise unfinished(words)
    return Statement(_node(tree.left, words[0]), "~", _node(tree.right, tree.operator.literal))


def _node(tree: Any, near: Word, depth: int = 0) -> Node:
    """`near` is the closest word so far, to point at where the tree keeps no token."""
    check_depth(depth)

    def below(part: Any) -> Node:
        return _node(part, near, depth + 1)

    match tree:
        case expr.Variable():
            return tree.name.literal.node("name")
        case expr.Literal():
            return tree.value.node("number")
        case expr.Grouping():
            inside = below(tree.expression)
            return Node("brackets", "", inside.place, (inside,))
        case expr.Unary():
            operand = below(tree.right)
            sign = tree.operator.literal
            return operand if sign.type == "PLUS" else sign.node("negative", operand)
        case expr.Assign():
            return tree.name.name.literal.node("keyword", below(tree.value))
        case expr.Call() if isinstance(tree.callee, expr.Variable):
            return tree.callee.name.literal.node("call", *map(below, tree.args))
        case expr.Binary():
            operands, operators = _flattened(tree)
            near = operators[0]
            return _chain([below(operand) for operand in operands], operators)
    raise near.place.error("An operator is missing between two terms near here.")


def _flattened(tree: Any) -> tuple[list[Any], list[Word]]:
    """A run of operators of one precedence, which the parser nests to the left."""

    def rank(binary: Any) -> str:
        return _EQUAL_PRECEDENCE.get(binary.operator.lexeme, binary.operator.lexeme)

    wanted, operands, operators = rank(tree), [], []
    while isinstance(tree, expr.Binary) and rank(tree) == wanted:
        operands.append(tree.right)
        operators.append(tree.operator.literal)
        tree = tree.left
    return [tree, *reversed(operands)], operators[::-1]


def _chain(operands: list[Node], operators: list[Word]) -> Node:
    if operators[0].type == "TILDE":
        raise misplaced(operators[0])
    if operators[0].type != "CARET":
        return Node(
            "chain", "", operands[0].place, tuple(operands), tuple(o.text for o in operators)
        )
    power = operands[-1]
    for base in reversed(operands[:-1]):
        power = _power(base, power)
    return power


def _power(base: Node, exponent: Node) -> Node:
    """As in R, and unlike in the parser, -x^2 is -(x^2)."""
    if base.kind == "negative":
        return Node("negative", "-", base.place, (_power(base.children[0], exponent),))
    return Node("chain", "", base.place, (base, exponent), ("^",))
