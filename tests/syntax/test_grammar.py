import numpy as np
import pytest

from stanwrap.base.errors import DataError
from stanwrap.syntax.calculation import calculate
from stanwrap.syntax.grammar import parse_rule, parse_statement, split_statements


def bracketed(node):
    """With brackets around every step, so that precedence shows."""
    inside = [bracketed(child) for child in node.children]
    if node.kind == "chain":
        return f"({inside[0]}{''.join(map(' {} {}'.format, node.operators, inside[1:]))})"
    if node.kind == "brackets":
        return inside[0]
    return (
        f"{node.text if node.kind == 'call' else node.kind}({', '.join(inside)})"
        if inside
        else node.text
    )


@pytest.mark.parametrize(
    ("text", "tree"),
    [
        ("a or b and not c < 1 + 2*d", "(a | (b & not((c < (1 + (2 * d))))))"),
        ("a || b && !c", "(a | (b & not(c)))"),
        ("0.2 < rt <= 2", "(0.2 < rt <= 2)"),
        ("x<-1", "(x < negative(1))"),
        ("acc = 1 and (id = 1.10)", "((acc == 1) & (id == 1.10))"),
        ("lag(x, n=2)", "lag(x, keyword(2))"),
        ("g not in ['a', \"it's\",]", "not(among(g, a, it's))"),
        ("g %in% c(1, -2)", "among(g, 1, negative(2))"),
        ("missing is not missing", "not(missing(missing))"),
        ("by > in", "(by > in)"),
        ("-x^2", "negative((x ^ 2))"),
    ],
)
def test_rules_have_rs_precedence(text, tree):
    assert bracketed(parse_rule(text).expression) == tree


def test_a_rule_keeps_its_groups_and_the_users_own_text():
    rule = parse_rule("abs( scale(`RT (ms)`) ) < 2.5 and (a in (1, 2)) by pno, `the block`")
    assert [column.text for column in rule.by] == ["pno", "the block"]
    parts = [part.written for part in rule.expression.children]
    assert parts == ["abs( scale(`RT (ms)`) ) < 2.5", "(a in (1, 2))"]


def test_a_formula_has_rs_precedence():
    [words] = split_statements("k | trials(n) ~ a*b:c^2 + (1 + x | p | by)")
    statement = parse_statement(words)
    assert bracketed(statement.left) == "(k | trials(n))"
    assert bracketed(statement.right) == "((a * (b : (c ^ 2))) + ((1 + x) | p | by))"


@pytest.mark.parametrize(
    ("text", "message"),
    [("rt <", "not complete"), ("a b", r"operator.*\n    a b\n      \^"), (" ", "is empty")],
)
def test_a_faulty_rule_is_a_data_error(text, message):
    with pytest.raises(DataError, match=message):
        parse_rule(text)


def test_calculation_agrees_with_python():
    x = np.array([0.5, 2.0])
    value = calculate(parse_rule("1 - 2^-x/4*3 - (log(x) - -x)").expression, lambda node: x)
    np.testing.assert_allclose(value, 1 - 2**-x / 4 * 3 - (np.log(x) + x))
