"""Limits, and what holds for any text at all."""

import contextlib
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stanwrap.base.errors import StanwrapError
from stanwrap.families import FAMILIES
from stanwrap.language.build import build_model
from stanwrap.language.describe import priors_in_words

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=150)
PRIORS = "; a ~ dnorm(0, 1); b[id] ~ dnorm(0, 1)"
PIECES = "y x z f id a b mu 0 1 2.5 ~ <- = + - * / ^ : | || , ; ( ) [ ] ` # log( c( dnorm( alist("


def trees(leaves, operators, functions):
    return st.recursive(
        st.sampled_from(leaves.split()),
        lambda inner: st.one_of(
            st.tuples(inner, st.sampled_from(operators.split()), inner).map(" ".join),
            st.builds("{}({})".format, st.sampled_from(["", "", "-", *functions.split()]), inner),
        ),
        max_leaves=6,
    )


sums = trees("x z f a b[id] a 0 2 1e300", "+ - * / ^", "log exp scale mean sd sqrt inv_logit")
terms = trees("x z f g id run 0 1 2", "+ + - * / : ^ | || ,", "I log factor poly offset scale")
outcomes = st.sampled_from(["y", "hit", "rating", "f", "log(y)", "mean(y)", "k|trials(n)", "1"])
texts = st.one_of(
    st.text(max_size=30),
    st.lists(st.sampled_from([*PIECES.split(), "\n"]), max_size=12).map(" ".join),
    st.builds(("y ~ dnorm(a + b[id] + {}, {})" + PRIORS).format, sums, sums),
    st.builds(("y ~ dnorm(c + b[id], a); c ~ dnorm({}, {})" + PRIORS).format, sums, sums),
    st.builds("{} ~ {}".format, outcomes, terms),
    st.builds("{} ~ {}".format, terms, terms),
    st.builds("y ~ ({} | id); sigma ~ {}".format, terms, terms),
)


@pytest.mark.filterwarnings("error")
@settings(seeded, max_examples=500)
@given(texts, st.none() | st.sampled_from(list(FAMILIES)))
def test_any_text_gives_a_model_or_our_own_error(data, text, family):
    with contextlib.suppress(StanwrapError):
        model = build_model(text, data, family=family)
        assert len(set(model.labels)) == len(model.labels)
        assert priors_in_words(model)


@seeded
@given(st.text(max_size=20) | st.builds("dnorm({}, {})".format, sums, sums))
def test_any_prior_is_read_or_gives_our_own_error(data, text):
    with contextlib.suppress(StanwrapError):
        assert build_model("y ~ 1", data, priors={"sigma": text}).priors["sigma"].mass > 0


@settings(seeded, max_examples=10)
@given(st.integers(0, 1000))
def test_row_order_changes_nothing(data, seed):
    text = "y ~ f*g + x + (f|id)"
    model, shuffled = (
        build_model(text, data),
        build_model(text, data.sample(frac=1, random_state=seed)),
    )
    assert shuffled.labels == model.labels
    assert priors_in_words(shuffled) == priors_in_words(model)


DOUBLING = [f"t{i} <- t{i + 1}*t{i + 1}" for i in range(24)]


@pytest.mark.parametrize(
    ("text", "what"),
    [
        ("y ~ " + "*".join(f"v{i}" for i in range(60)), "population-level"),
        ("y ~ (" + "+".join(f"v{i}" for i in range(60)) + ")^1e9", "population-level"),
        ("y ~ factor(u):factor(v)", "population-level"),
        ("y ~ (factor(u)|v)", "effects for each level"),
        ("y ~ " + "(" * 5000 + "u" + ")" * 5000, "nesting"),
        ("y ~ " + "I(" * 50 + "-u" + ")" * 50 + "+v", "nesting"),
        ("y ~ I(" + "u^" * 5000 + "u)", "nesting"),
        ("y ~ dnorm(" + "-" * 5000 + "u, 1)", "nesting"),
        ("y ~ " + "u + " * 20_000 + "u", "characters"),
    ],
    ids=range(9),
)
def test_past_a_limit_is_refused_before_memory_is_taken(text, what):
    frame = pd.DataFrame({"y": np.arange(1500.0), "u": range(1500), "v": range(1500)})
    build_model("y ~ u", frame)  # imports are not what is measured
    tracemalloc.start()
    try:
        with pytest.raises(StanwrapError, match=f"{what}.* over the limit"):
            build_model(text, frame)
        assert tracemalloc.get_traced_memory()[1] < 30e6
    finally:
        tracemalloc.stop()


def test_definitions_that_double_at_each_step_are_refused(data):
    with pytest.raises(StanwrapError, match=r"written out.* over the limit"):
        build_model(["y ~ dnorm(t0, 1)", *DOUBLING, "t24 ~ dnorm(0, 1)"], data)


def test_a_long_sum_is_not_a_deep_one(data):
    assert "x" in build_model("y ~ " + "x + " * 3000 + "x", data).labels
    assert build_model("y ~ dnorm(" + "a*x + " * 3000 + "b[id], 1)" + PRIORS, data).labels[0] == "a"


@pytest.mark.parametrize("text", ["", " # nothing\n", None, [1], "alist()"])
def test_no_model(data, text):
    with pytest.raises(StanwrapError, match="The model"):
        build_model(text, data)


@pytest.mark.parametrize("name", ["normal", "Gaussian", "gaussian()"])
def test_a_family_goes_by_its_other_names(data, name):
    assert build_model("y ~ x", data, family=name).family == "gaussian"


def test_a_formula_can_be_pasted_from_brms(data):
    pasted = build_model("bf(y ~ x + (1|id),\n   sigma ~ f)", data)
    assert pasted.labels == build_model("y ~ x + (1|id); sigma ~ f", data).labels


def test_a_half_distribution_is_not_mistaken_for_another(data):
    with pytest.raises(StanwrapError, match="cut at zero"):
        build_model("y ~ x", data, priors={"sigma": "dhalfnorm(0, 1)"})


def test_a_group_with_one_row_for_each_level_is_noted(data):
    [note] = build_model("y ~ x + (1|row)", data.assign(row=range(len(data)))).table.notes
    assert "'row' has a single row" in note
    assert not build_model("y ~ x + (1|id)", data).table.notes
