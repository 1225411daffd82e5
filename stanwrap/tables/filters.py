"""Leave rows out, and count each by its reason. Conditions are parsed, never run as code."""

import operator
from collections.abc import Iterable, Sequence
from functools import cache
from itertools import accumulate
from typing import Any

import numpy as np
from lark import Lark, Token, Tree, UnexpectedInput

from stanwrap import limits
from stanwrap.errors import DataError, suggest
from stanwrap.tables.cells import Cells, Floats, fold, number_in, tidy
from stanwrap.tables.columns import (
    find_column,
    has_codes,
    is_missing,
    is_numeric,
    numbers_or_infinities,
)
from stanwrap.tables.levels import as_level
from stanwrap.tables.table import Mask, Table

_GRAMMAR = r"""
?either: both (("or" | "|") both)*
?both: test (("and" | "&") test)*
?test: operand (COMPARE operand)+ -> comparison
     | column "in" values -> among
     | column "not" "in" values -> not_among
     | column "is" "missing" -> missing
     | column "is" "not" "missing" -> not_missing
     | "(" either ")" -> group
values: "[" value ("," value)* ","? "]" | "(" value ("," value)* ","? ")"
?operand: column | value
?column: NAME | QUOTED_NAME
?value: NUMBER | TEXT | TRUTH

COMPARE: "==" | "!=" | "<=" | ">=" | "<" | ">" | "="
TRUTH.2: /(?i:true|false)(?![\w.])/
NAME: /[^\W\d][\w.]*/
QUOTED_NAME: /`[^`]+`/
NUMBER: /[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?/
TEXT: /'[^']*'|"[^"]*"/
%ignore /\s+/
"""
_ORDERINGS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


def keep(table: Table, where: str | Sequence[str]) -> Table:
    """The rows that meet every condition. A row is counted under the first that it fails."""
    conditions = (
        list(where) if isinstance(where, Sequence) and not isinstance(where, str) else [where]
    )
    whole = table
    for text in conditions:
        tree = parse_condition(text)
        for part in tree.children if tree.data == "both" else [tree]:
            wording = tidy(text[part.meta.start_pos : part.meta.end_pos])
            failed = ~_Tester(table, whole).passes(part)
            if part.data != "missing":
                for name in _columns_in(part, table):
                    absent = failed & is_missing(table, name)
                    table, failed = (
                        table.without(absent, f"{name} is missing", "missing"),
                        failed[~absent],
                    )
            table = table.without(failed, f"did not meet {wording}", "rule")
            _require_rows(table)
    return table


def drop_missing(table: Table, columns: Iterable[str]) -> Table:
    """The rows with a value in all these columns. A row is counted under the first it lacks."""
    whole = table
    for name in columns:
        name = find_column(table, name)
        absent = is_missing(whole, name)[whole.frame.index.get_indexer(table.frame.index)]
        table = table.without(absent, f"{name} is missing", "missing")
    _require_rows(table)
    return table


def parse_condition(text: str) -> Tree:
    if not isinstance(text, str):
        kind = type(text).__name__
        raise DataError(f'A condition on rows is text, such as "rt < 2", not a {kind}.')
    limits.check(len(text), limits.MODEL_CHARACTERS, "characters in a condition", "Shorten it.")
    depth = max(accumulate((c == "(") - (c == ")") for c in text), default=0)
    limits.check(depth, limits.EXPRESSION_DEPTH, "nested brackets", "Simplify the condition.")
    try:
        return _parser().parse(text)
    except UnexpectedInput as error:
        ended = getattr(getattr(error, "token", None), "type", None) == "$END"
        place = "ends too soon" if ended else f"goes wrong at '{text[error.pos_in_stream :][:20]}'"
        raise DataError(
            f'The condition "{text[:200]}" {place}. Write conditions like these: acc == 1; '
            "0.2 < rt < 2; block != 'practice'; group in ['a', 'b']; `RT (ms)` < 2000."
        ) from None


@cache
def _parser() -> Lark:
    return Lark(_GRAMMAR, start="either", parser="lalr", propagate_positions=True)


def _require_rows(table: Table) -> None:
    if table.frame.empty:
        raise DataError(f"No rows are left to analyse. {'; '.join(map(str, table.exclusions))}.")


def _is_column(token: Any) -> bool:
    return token.type in ("NAME", "QUOTED_NAME")


def _columns_in(tree: Tree, table: Table) -> list[str]:
    tokens = tree.scan_values(_is_column)
    return list(dict.fromkeys(find_column(table, token.strip("`")) for token in tokens))


class _Tester:
    def __init__(self, table: Table, whole: Table) -> None:
        self.table = table
        self.whole = whole  # a label is not misspelt just because an earlier condition removed it

    def passes(self, tree: Tree) -> Mask:
        parts: list = tree.children
        match tree.data:
            case "either":
                return np.logical_or.reduce([self.passes(part) for part in parts])
            case "both" | "group":
                return np.logical_and.reduce([self.passes(part) for part in parts])
            case "among" | "not_among":
                found = self._holds(self._name(parts[0]), parts[1].children)
                return found if tree.data == "among" else ~found
            case "missing" | "not_missing":
                found = is_missing(self.table, self._name(parts[0]))
                return found if tree.data == "missing" else ~found
        links = (self._compare(*parts[i : i + 3]) for i in range(0, len(parts) - 1, 2))
        return np.logical_and.reduce(list(links))

    def _name(self, token: Token) -> str:
        try:
            return find_column(self.table, token.strip("`"))
        except DataError as error:
            raise DataError(f"{error} If it is a label, put it in quotes: '{token}'.") from None

    def _compare(self, left: Token, sign: Token, right: Token) -> Mask:
        if not _is_column(left) and not _is_column(right):
            raise DataError(
                f"The condition {left} {sign} {right} names no column. A column name with spaces "
                "or signs goes between backticks: `RT (ms)` < 2000."
            )
        if sign in _ORDERINGS:
            return _ORDERINGS[sign](self._quantity(left), self._quantity(right))
        if not _is_column(left):
            left, right = right, left
        if _is_column(right):
            equal = self._agree(self._name(left), self._name(right))
        else:
            equal = self._holds(self._name(left), [right])
        return ~equal if sign == "!=" else equal

    def _quantity(self, token: Token) -> Floats | float:
        if _is_column(token):
            return numbers_or_infinities(self.table, self._name(token))
        if np.isnan(value := _number(token)):
            raise DataError(f"Only numbers can be compared by size, and {token} is not one.")
        return value

    def _agree(self, first: str, second: str) -> Mask:
        both = [Cells.of(self.table.frame[name]) for name in (first, second)]
        left, right = (_keys(cells)[cells.codes] for cells in both)
        return (left == right) & ~is_missing(self.table, first)

    def _holds(self, name: str, values: list[Token]) -> Mask:
        """Rows where the column has one of the values."""
        column = self.table.frame[name]
        sizes = [_number(value) for value in values]
        unquoted = all(value.type != "TEXT" for value in values)
        if not np.isnan(sizes).any() and (
            column.dtype.kind in "biuf"
            or (unquoted and (is_numeric(self.table, name) or has_codes(self.table, name)))
        ):
            if column.dtype.kind == "f":  # 0.1 in single precision is not 0.1 in double
                with np.errstate(over="ignore"):
                    sizes = list(np.array(sizes).astype(column.dropna().to_numpy().dtype))
            return np.isin(numbers_or_infinities(self.table, name), sizes)
        cells, known = Cells.of(column), Cells.of(self.whole.frame[name])
        known_keys = _keys(known)
        found = np.zeros(len(cells.values), dtype=bool)
        for value, size in zip(values, sizes, strict=True):
            if value.type == "NUMBER" and known.is_number.any():
                found |= cells.by_point == size
                continue
            label = value[1:-1] if value.type == "TEXT" else str(value)
            if fold(label) not in known_keys and label.strip():
                raise DataError(
                    f"Column '{name}' has no value '{label}'. "
                    f"{suggest(label, map(as_level, known.values[:1000]))}"
                )
            found |= _keys(cells) == fold(label)
        return found[cells.codes]


def _keys(cells: Cells) -> np.ndarray:
    return np.array([fold(as_level(value)) for value in cells.values], dtype=object)


def _number(token: Token) -> float:
    text = fold(token.strip("'\""))
    return {"true": 1.0, "false": 0.0}.get(text, number_in(text, "."))
