import numpy as np
import pandas as pd
import pytest

from stanwrap.base.errors import StanwrapError
from stanwrap.language.build import build_model
from stanwrap.model.expression import Column, evaluate, linear_form
from stanwrap.model.predictors import design


def coefficients(model):
    return [p.name.removesuffix(" (centred)") for p in model.parameters if p.name != "sigma"]


def columns_of(model, rows=None):
    form = linear_form(model.predictors["mu"].expression)
    matrix = design(model, form, model.data if rows is None else rows)[1].toarray()
    return matrix[:, : len(coefficients(model))]


@pytest.mark.parametrize(
    ("right", "labels"),
    [
        ("1", "Intercept"),
        ("f*x", "Intercept f[up] x f[up]:x"),
        ("x:f + x", "Intercept x x:f[up]"),
        ("f/x", "Intercept f[up] f[lo]:x f[up]:x"),
        ("0 + f + g", "f[lo] f[up] g[q] g[r]"),
        ("-1 + x + f", "x f[lo] f[up]"),
        ("x + x - 1", "x"),
        ("(x + z + f)^2 - x:z", "Intercept x z f[up] x:f[up] z:f[up]"),
        ("f + f:g", "Intercept f[up] f[lo]:g[q] f[lo]:g[r] f[up]:g[q] f[up]:g[r]"),
        ("factor(run) + log(z) + I(x^2)", "Intercept run[2] log(z) I(x^2)"),
        ("(0 + f):x", "f[lo]:x f[up]:x"),
        ("(f - 1)*g", "f[lo] f[up] g[q] g[r] f[up]:g[q] f[up]:g[r]"),
        ("z + x*(z*(-1 + n))", "z x n z:n z:x x:n z:x:n"),
        ("(x + z - 1)^2 + 1", "Intercept x z x:z"),
        ("x + ((0 + z):x|id)", "Intercept x sd(x:z|id)"),
        ("flag*x", "Intercept flag x flag:x"),
        ("0 + flag + f", "flag[False] flag[True] f[up]"),
        ("x:flag", "Intercept x:flag[False] x:flag[True]"),
        ("C(run) +\n X", "Intercept run[2] x"),
    ],
)
def test_terms_follow_the_rules_of_r(data, right, labels):
    model = build_model(f"y ~ {right}", data.assign(flag=data["run"] == 2))
    assert coefficients(model) == labels.split()


def test_true_and_false_without_an_intercept_are_two_means(data):
    flags = pd.Series([True, False, None, *(data["run"][3:] == 2)])
    model = build_model("y ~ 0 + flag", data.assign(flag=flags))
    means = np.linalg.lstsq(columns_of(model), model.y)[0]
    np.testing.assert_allclose(means, data.groupby(flags)["y"].mean())


def test_a_polynomial_can_be_scaled(data):
    model = build_model("y ~ scale(poly(x, 2, raw=TRUE))", data)
    assert coefficients(model)[2] == "scale(poly(x, 2, raw=TRUE))[2]"
    squares = data["x"] ** 2
    np.testing.assert_allclose(columns_of(model)[:, 2], (squares - squares.mean()) / squares.std())


@pytest.mark.parametrize(
    "right",
    [
        *("f*g*x", "0 + f:g", "f:g", "f/g", "f:x + f:g", "x + g:x + f:z", "0 + x:g + f"),
        *("f + g:id", "g + f:g:id", "x + x:f:g", "f:g + f:id + g:id", "f:g + f:g:id:x"),
    ],
)
def test_columns_span_what_full_dummy_coding_spans(data, right):
    model = build_model(f"y ~ {right}", data)
    terms = {"f*g*x": "f:g + f:g:x", "f/g": "f:g"}.get(right, right).split(" + ")
    blocks = [] if "0" in terms else [np.ones((len(data), 1))]
    for term in set(terms) - {"0"}:
        block = np.ones((len(data), 1))
        for name in term.split(":"):
            part = pd.get_dummies(data[[name]]).to_numpy(float)
            block = (block[:, :, None] * part[:, None, :]).reshape(len(data), -1)
        blocks.append(block)
    full, ours = np.hstack(blocks), columns_of(model)
    rank = np.linalg.matrix_rank
    assert ours.shape[1] == rank(ours) == rank(full) == rank(np.hstack([full, ours]))
    assert not model.table.notes


def test_new_rows_are_coded_like_the_old(data):
    model = build_model("y ~ g + scale(z) + poly(x, 3) + center(n)", data)
    np.testing.assert_allclose(columns_of(model, data[5:6]), columns_of(model)[5:6])
    assert columns_of(model)[:, 3].std(ddof=1) == pytest.approx(1)


def test_polynomials_are_the_classical_ones():
    frame = {"x": np.arange(5.0) + 1e6, "y": [1, 3, 2, 5, 4]}
    table = np.array([[-2, -1, 0, 1, 2], [2, -1, -2, -1, 2], [-1, 2, 0, -2, 1]]).T
    columns = columns_of(build_model("y ~ poly(x, 3)", frame))[:, 1:]
    np.testing.assert_allclose(columns, table / np.linalg.norm(table, axis=0), atol=1e-9)


def test_arithmetic_offsets_and_transformed_outcomes(data, value_at):
    text = "log(y) ~ 0 + I(-z^2^-1 + 1e1) + poly(x, 2, raw=TRUE) + offset(log(n))"
    model = build_model(text, data)
    expected = -np.sqrt(data["z"]) + 10 + data["x"] + data["x"] ** 2 + np.log(data["n"])
    np.testing.assert_allclose(value_at(model, "mu", dict.fromkeys(model.labels, 1.0)), expected)
    assert model.outcome.name == "log(y)"
    np.testing.assert_allclose(model.y, np.log(data["y"]))


@pytest.mark.parametrize(
    ("term", "groups"),
    [
        ("(x|id)", [(6, ["Intercept|id", "x|id"], ("cor(Intercept,x|id)",))]),
        ("(x||id)", [(6, ["Intercept|id", "x|id"], None)]),
        ("(0 + f|id)", [(6, ["f[lo]|id", "f[up]|id"], ("cor(f[lo],f[up]|id)",))]),
        ("(1|id/g)", [(6, ["Intercept|id"], None), (18, ["Intercept|id:g"], None)]),
        ("(1|id:f) + (1|run)", [(12, ["Intercept|id:f"], None), (2, ["Intercept|run"], None)]),
        ("(1|id) + (x - 1|id)", [(6, ["Intercept|id"], None), (6, ["x|id"], None)]),
    ],
)
def test_group_terms(data, term, groups):
    found = [
        (g.factor.size, [e.name for e in g.effects], g.correlation and g.correlation.names)
        for g in build_model(f"y ~ x + {term}", data).groups
    ]
    assert found == groups


def test_terms_with_one_id_are_correlated_across_formulas(data):
    text = "y ~ x + (x|p|id) + (1|p|g); sigma ~ (1|p|id) + (0 + z|q|id)"
    model = build_model(text, data, priors={"cor(x,sigma_Intercept|id)": "dlkjcorr(3)"})
    first, *others = model.groups
    assert [(e.name, e.argument) for e in first.effects] == [
        ("Intercept|id", "mu"),
        ("x|id", "mu"),
        ("sigma_Intercept|id", "sigma"),
    ]
    assert (first.correlation.names[1], first.correlation.eta) == (
        "cor(Intercept,sigma_Intercept|id)",
        3,
    )
    assert [[e.name for e in group.effects] for group in others] == [
        ["Intercept|g"],
        ["sigma_z|id"],
    ]


def test_the_reported_intercept_is_the_value_at_zero(data, value_at):
    model = build_model("y ~ x*f + (x|id)", data)
    unknowns = {"Intercept (centred)": 9.0, "x": 2.0, "f[up]": 3.0, "x:f[up]": -1.0}
    intercept = evaluate(model.derived[0].expression, data, unknowns.get)
    x, up, second = data["x"], data["f"] == "up", data["id"] == "s2"
    expected = intercept + 2 * x + 3 * up - x * up + 5 * x * second
    np.testing.assert_allclose(value_at(model, "mu", unknowns | {"x|id[s2]": 5}), expected)
    assert [p.name for p in model.parameters if not p.shown] == ["Intercept (centred)"]


def test_a_formula_for_sigma(data):
    model = build_model("y ~ 1; sigma ~ f + (1|id)", data)
    assert coefficients(model)[1:] == ["sigma_Intercept", "sigma_f[up]", "sd(sigma_Intercept|id)"]
    assert model.predictors["sigma"].link == "log"


@pytest.mark.parametrize("left", ["k | trials(n)", "cbind(k, n - k)", "cbind(k, misses)"])
def test_binomial_trials(data, left):
    model = build_model(f"{left} ~ x", data.assign(misses=data["n"] - data["k"]), link="probit")
    assert (model.family, model.outcome.expression) == ("binomial", Column("k"))
    assert model.predictors["p"].link == "probit"
    np.testing.assert_array_equal(evaluate(model.predictors["size"].expression, model.data), data.n)


def test_columns_named_like_parameters(data):
    frame = data.rename(columns={"x": "sigma", "z": "Intercept", "n": "sd"})
    model = build_model("y ~ sigma + Intercept + sd + (1|id)", frame, priors={"sd": "dnorm(0, 7)"})
    assert {"`sigma`", "`Intercept`", "sigma", "sd"} <= set(model.labels)
    assert [name for name, prior in model.priors.items() if prior.arguments == (0, 7)] == ["sd"]
    with pytest.raises(StanwrapError, match="would be called 'sigma_x'"):
        build_model("y ~ sigma_x; sigma ~ x", data.assign(sigma_x=data["z"]))


@pytest.mark.parametrize("cell", [("lo", "p"), ("up", "r")])
def test_an_empty_cell_costs_one_interaction_column(data, cell):
    model = build_model("y ~ f*g", data[(data["f"] != cell[0]) | (data["g"] != cell[1])])
    assert np.linalg.matrix_rank(columns_of(model)) == len(coefficients(model)) == 5
    assert model.table.notes[0].startswith("f[up]:g[r] cannot be estimated")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("y ~ x + ratng", "Line 1: .*Did you mean 'rating'"),
        ("y ~ lgo(z)", "Did you mean 'log'"),
        ("y ~ x + n + z + I(2*x - z)", r"'I\(2\*x - z\)' follows exactly from 'x', 'z', so"),
        ("y ~ x + one", "'one' is constant"),
        ("y ~ factor(one)", "'one' has a single level"),
        ("y ~ (1|one)", "'one' has a single level"),
        ("log(x) ~ z", r"'log\(x\)' is undefined in row"),
        ("y ~ I(1/hit)", "is infinite in row"),
        ("y ~ x + 1|id", "needs brackets"),
        ("y ~ (x|p||id)", "two around a name"),
        ("y ~ (1 + z):x", "two readings"),
        ("y ~ x - (z - 1)", "keep or drop the intercept"),
        ("y ~ log(poly(z, 2))", r"poly\(\) makes a term"),
        ("y ~ I(2*factor(run))", r"factor\(\) makes a term"),
        ("y ~ x z", "Is an operator or a comma missing"),
        ("y ~ x +", "not complete"),
        ("y ~ x^2", r"write I\(x\^2\)"),
        ("y ~ 2*x", "not a term"),
        ("y ~ x*(1|id)", "can only be added"),
        ("y ~ (x|id) + (z|id)", "'Intercept' varies by 'id' in two group terms"),
        ("y ~ log(y)", "cannot predict itself"),
        ("y ~ x; z ~ x", "a further formula can be for sigma"),
        ("y ~ poly(run, 2)", "below the number of different values"),
        ("y | weights(n) ~ x", "Only trials"),
        ("y + z ~ x", "one column or a transform of one"),
    ],
)
def test_mistakes_are_explained(data, text, message):
    with pytest.raises(StanwrapError, match=message):
        build_model(text, data.assign(one=0.1))
