"""Responses, signals and censoring flags, as formulas, equations and designs give them."""

import numpy as np
import pandas as pd
import pytest

from stanwrap.base.errors import StanwrapError
from stanwrap.families import FAMILIES
from stanwrap.language.build import build_model
from stanwrap.language.describe import priors_in_words
from stanwrap.language.outcome import read_outcome
from stanwrap.model.expression import Number, evaluate
from stanwrap.tables.table import as_table

PRIORS = "; v ~ dnorm(0, 3); c(a, t) ~ dexp(1)"


def further(model):
    return {name: list(evaluate(e, model.data)) for name, e in model.outcome.further.items()}


@pytest.mark.parametrize(
    ("left", "family"),
    [
        ("y | dec(hit)", "wiener"),
        ("y | cens(hit)", "gaussian"),
        ("hit | signal(f)", "signal_detection"),
        ("k | signal(f) + trials(n)", "signal_detection"),
    ],
)
def test_the_left_side_implies_the_family(data, left, family):
    assert build_model(f"{left} ~ x", data).family == family


def test_bias_is_fixed_unless_it_has_a_formula_or_a_prior(data):
    text = "y | dec(hit) ~ f"
    model = build_model(text, data)
    assert model.predictors["bias"].expression == Number(0.5)
    assert {"bias = 0.5", "lapse ~ dbeta(2, 98)"} <= set(priors_in_words(model))
    assert "bias_Intercept" in build_model(f"{text}; bias ~ 1", data).labels
    assert "bias" in build_model(text, data, priors={"bias": "dbeta(2, 2)"}).labels
    fixed = build_model(f"bf({text}, bias = 2/3, lapse = 0)", data)
    assert fixed.labels == ("Intercept (centred)", "f[up]", "boundary", "ndt")
    assert fixed.predictors["bias"].expression == Number(2 / 3)


def test_milliseconds_change_only_the_ndt(data):
    text = "y | dec(hit) ~ f + (1|id); boundary ~ f"
    slow, fast = (build_model(text, data.assign(y=data["y"] / unit)) for unit in (1, 1000))
    for name in slow.priors.keys() - {"ndt"}:
        assert slow.priors[name].arguments == pytest.approx(fast.priors[name].arguments)
    assert slow.priors["ndt"].quantile(0.3) == pytest.approx(
        1000 * fast.priors["ndt"].quantile(0.3)
    )


def test_one_wild_time_does_not_set_the_window_of_lapses(data):
    model = build_model("y | dec(hit) ~ 1", data.assign(y=[1e7, *data["y"][1:]]))
    assert model.predictors["lapse_window"].expression.value < 10 * data["y"].median()


def test_diffusion_in_equations_has_stans_order_and_lapses(data):
    model = build_model(f"y | dec(hit) ~ dwiener(a, t, 0.4, v){PRIORS}", data)
    roles = {p.name: p.argument for p in model.parameters}
    assert roles == {"v": "drift", "a": "boundary", "t": "ndt", "lapse": "lapse"}
    text = f"y | dec(hit) ~ dwiener(drift=v, boundary=a, ndt=t, bias=0.5, lapse=0){PRIORS}"
    assert build_model(text, data).labels == ("v", "a", "t")


@pytest.mark.parametrize(
    ("responses", "coded", "is_noted"),
    [
        ([True, False, True], [1, 0, 1], False),
        ([1, 1, 1], [1, 1, 1], False),
        (pd.Categorical([1, 0, 1], [1, 0]), [1, 0, 1], False),
        ([-1, 1, 1], [0, 1, 1], True),
        (["word", "nonword", None], [1, 0], True),
    ],
)
def test_the_later_response_is_the_upper_boundary(responses, coded, is_noted):
    model = build_model("rt | dec(key) ~ 1", {"rt": [0.4, 0.6, 0.5], "key": responses})
    assert (further(model)["response"], bool(model.table.notes)) == (coded, is_noted)


@pytest.mark.parametrize("late", [[0, 0, 1, 1], ["none", "none", "right", "right"]])
def test_a_time_out_needs_no_response(late):
    data = {"rt": [0.4, 0.6, 1.5, 1.5], "key": ["f", "j", None, "too slow"], "late": late}
    model = build_model("rt | dec(key) + cens(late) ~ 1", data)
    assert further(model) == {"response": [0, 1, 0, 0], "censored": [0, 0, 1, 1]}


@pytest.mark.parametrize(
    ("times", "kept", "late", "is_noted"),
    [
        ([0.4, 0.9, 1.0, 2.7], [0.4, 0.9, 1, 1], [0, 0, 1, 1], False),
        ([0.4, 0.9, None], [0.4, 0.9, 1], [0, 0, 1], True),
        ([0.4, None, 1.2], [0.4, 1, 1], [0, 1, 1], True),
        ([0.4, 0.9], [0.4, 0.9], [0, 0], True),
    ],
)
def test_a_deadline(times, kept, late, is_noted):
    table = as_table({"rt": times, "timed out": "a column of the user's"})
    table, outcome = read_outcome(table, "rt", FAMILIES["exgaussian"], deadline=1)
    assert (list(table.frame["rt"]), list(evaluate(outcome.censored, table.frame))) == (kept, late)
    assert bool(table.notes) == is_noted


@pytest.mark.parametrize(
    ("family", "deadline", "message"),
    [
        ("gaussian", 0.1, "same units"),
        ("gaussian", 1500, "same units"),
        ("gaussian", "1.5", "must be a number"),
        ("poisson", 1, "has no censoring"),
    ],
)
def test_unusable_deadlines(family, deadline, message):
    with pytest.raises(StanwrapError, match=message):
        read_outcome(as_table({"rt": [0.4, 0.9, None]}), "rt", FAMILIES[family], deadline=deadline)


def test_the_criterion_shares_the_formula_but_not_the_effect_of_a_nested_item(data):
    data = data.assign(item=data["f"] + data["g"])
    model = build_model("hit | signal(f) ~ x + (1|id) + (1|item)", data)
    effects = [effect.name for group in model.groups for effect in group.effects]
    assert effects == ["Intercept|id", "Intercept|item", "criterion_Intercept|id"]
    assert "criterion_x" in model.labels
    assert model.table.notes[0].startswith("The signal is 'up'")
    assert "criterion_x" not in build_model("hit | signal(f) ~ x; criterion ~ 1", data).labels


def test_signal_detection_in_equations(data, value_at):
    model = build_model("k ~ dsdt(d, c, f, trials=n); c(d, c) ~ dnorm(0, 2)", data)
    np.testing.assert_array_equal(value_at(model, "signal", {}), data["f"] == "up")
    np.testing.assert_array_equal(value_at(model, "trials", {}), data["n"])


@pytest.mark.parametrize(
    ("text", "family", "message"),
    [
        ("y ~ x", "wiener", r"y \| dec\(correct\)"),
        ("hit ~ x", "signal_detection", r"hit \| signal"),
        ("y | dec(hit) ~ x", "lognormal", 'no response. Use family="wiener"'),
        ("k | cens(hit) ~ x", "poisson", "no censoring"),
        ("k | trials(n) + dec(hit) ~ x", None, "No family takes"),
        ("y | dec(hit) + dec(f) ~ x", None, "each once"),
        ("y | dec(g) ~ x", None, "response 'g' must have two labels"),
        ("y | dec(1 - hit) ~ x", None, "column's name is needed"),
        ("y | dec(hit) ~ hit", None, "cannot predict itself"),
        ("y | dec(hit) ~ x; bias = 1", None, "between 0 and 1"),
        ("y | dec(hit) ~ x; bias = 0.5; bias ~ 1", None, "cannot have a formula"),
        ("hit | signal(g) ~ x", None, "signal column 'g' must have two"),
        ("hit | signal(f) ~ f", None, "d' itself"),
        ("y | cens(k) ~ x", None, "Only censoring on the right"),
        ("y | cens(f) ~ x", None, "but is 'lo' in row 0"),
        ("y | cens(one) ~ x", None, "every row"),
        ("gap | cens(hit) ~ x", None, "Fill in the deadline"),
        ("1/y | cens(hit) ~ x", None, "must rise with 'y'"),
        ("k | trials(n) ~ dbinom(n, p); p ~ dbeta(1, 1)", None, "argument of dbinom"),
    ],
)
def test_mistakes_are_explained(data, text, family, message):
    data = data.assign(one=1, gap=data["y"].where(data["hit"] == 0))
    with pytest.raises(StanwrapError, match=message):
        build_model(text, data, family=family)
