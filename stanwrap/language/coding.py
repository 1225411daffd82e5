"""A formula's terms as columns: transforms, polynomials, and treatment coding of factors."""

from collections.abc import Callable, Iterable, Sequence
from itertools import product
from math import prod

import numpy as np

from stanwrap.errors import DataError
from stanwrap.language.arithmetic import KNOWN_FUNCTIONS, Arithmetic, constant, is_true
from stanwrap.language.expansion import Variables
from stanwrap.language.regression import INTERCEPT, Term
from stanwrap.language.rows import Rows, column_of
from stanwrap.model.expression import Call, Coding, Expression, Number, add, multiply
from stanwrap.model.factor import Factor
from stanwrap.syntax.tree import Node, bind, unknown
from stanwrap.tables.columns import is_numeric

_AS_FACTOR = ("factor", "as.factor", "C")
_FUNCTIONS = (*KNOWN_FUNCTIONS, *_AS_FACTOR, "poly", "offset")
_HIGHEST_DEGREE = 10

type _Columns = dict[str, Expression]


def factor_column(node: Node) -> Node:
    """The column in `g` or `factor(g)`."""
    column = bind(node, ("x",))["x"] if node.is_call(*_AS_FACTOR) else node
    if column.kind != "name":
        raise column.error(f"A column's name is needed here. Add '{column}' to the data as one.")
    return column


class Coder:
    def __init__(self, variables: Iterable[Node], rows: Rows, arithmetic: Arithmetic) -> None:
        self._rows, self._arithmetic = rows, arithmetic
        every = dict.fromkeys(variables)
        labelled = [node for node in every if self._is_factor(node)]
        self._numeric = {node: self._numbers(node) for node in every if node not in labelled}
        self._factors = {node: self._factor(node) for node in labelled}

    def terms(self, terms: Sequence[Variables], check_size: Callable[[int], None]) -> list[Term]:
        """`check_size` gets the number of columns so far, before each term's are made."""
        coded, count = [], 0
        earlier: dict[frozenset[Node], list[set[Node]]] = {}
        for term in terms:
            factors = {node for node in term if node in self._factors}
            # A factor leaves out its first level where an earlier term already covers the rest.
            alike = earlier.setdefault(frozenset(term) - factors, [])
            skipped = {f: any(factors - {f} <= other for other in alike) for f in factors}
            alike.append(factors)
            count += prod(
                self._factors[node].size - skipped[node]
                if node in factors
                else len(self._numeric[node])
                for node in term
            )
            check_size(count)
            parts = [self._numeric.get(n) or self._dummies(n, skipped[n]) for n in term]
            columns = {
                ":".join(label for label, _ in cell): multiply(*(column for _, column in cell))
                for cell in product(*(part.items() for part in parts))
            }
            coded.append(Term(":".join(map(self._name, term)), columns) if term else INTERCEPT)
        return coded

    def _name(self, node: Node) -> str:
        if node.kind == "name" or node.is_call(*_AS_FACTOR):
            return column_of(self._rows.table, factor_column(node))
        return str(node)

    def _is_factor(self, node: Node) -> bool:
        if node.kind == "name":
            return not is_numeric(self._rows.table, self._name(node))
        if node.text not in _FUNCTIONS:
            raise unknown(node, "function", _FUNCTIONS)
        return node.is_call(*_AS_FACTOR)

    def _factor(self, node: Node) -> Factor:
        factor = self._rows.factor([factor_column(node)], ids=False)
        if factor.size == 1:
            raise DataError(
                f"'{factor.name}' has a single level, {factor.levels[0]!r}, in the rows used, so "
                "it has no effect to estimate. Take it out of the formula, or check the data."
            )
        return factor

    def _dummies(self, node: Node, skip_first: bool) -> _Columns:
        factor = self._factors[node]
        levels, zeros = factor.levels, (0.0,) * factor.size
        return {
            label: Coding(factor.name, levels, (*zeros[:at], 1.0, *zeros[at + 1 :]))
            for at, label in enumerate(factor.labels(factor.name))
            if at or not skip_first
        }

    def _numbers(self, node: Node) -> _Columns:
        if node.is_call("poly"):
            return self._polynomial(node)
        return {self._name(node): self._arithmetic.translate(node)}

    def _polynomial(self, node: Node) -> _Columns:
        """As R's poly: columns that are orthonormal in these rows, unless `raw=TRUE`."""
        bound = bind(node, ("x", "degree"), optional=("raw",))
        x, degree = self._arithmetic.translate(bound["x"]), constant(bound["degree"])
        values = self._arithmetic.values(x)
        if degree not in range(1, min(_HIGHEST_DEGREE + 1, len(np.unique(values)))):
            raise bound["degree"].error(
                f"The degree must be a whole number from 1 to {_HIGHEST_DEGREE}, and below the "
                f"number of different values of '{bound['x']}'."
            )
        orders = range(1, int(degree) + 1)
        if "raw" in bound and is_true(bound["raw"]):
            return {f"{node}[{k}]": _power(x, k) for k in orders}
        z = multiply(add(x, Number(-float(values.mean()))), Number(2 / float(np.ptp(values))))
        powers = np.vander(self._arithmetic.values(z), len(orders) + 1, increasing=True)
        triangle = np.linalg.qr(powers, mode="r")
        weights = (np.linalg.inv(triangle) * np.sign(np.diag(triangle))).tolist()
        return {
            f"{node}[{k}]": add(
                *(multiply(Number(weights[j][k]), _power(z, j)) for j in range(k + 1))
            )
            for k in orders
        }


def _power(x: Expression, order: int) -> Expression:
    return (Number(1.0), x)[order] if order < 2 else Call("pow", (x, Number(float(order))))
