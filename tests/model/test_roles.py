import numpy as np
import pandas as pd
import pytest

from stanwrap.base.errors import ModelError
from stanwrap.families.likelihood import noise_parameters
from stanwrap.language.build import build_model
from stanwrap.model.model import Kind


@pytest.fixture(scope="module")
def data():
    """Synthetic: 6 monkeys in 3 conditions, twice."""
    cells = [list("ABCDEF"), ["p", "q", "r"], [0, 1]]
    frame = pd.MultiIndex.from_product(cells, names=["Monkey", "subject", "x"]).to_frame(
        index=False
    )
    return frame.assign(y=np.random.default_rng(1).normal(size=36), age=np.arange(36.0))


def roles(model):
    return {p.name: (p.kind, p.argument, p.term, p.group) for p in model.parameters}


def test_a_formulas_parameters_know_their_kind_term_and_group(data):
    model = build_model("y ~ subject + (log(age + 1) || Monkey); sigma ~ 1", data)
    assert roles(model) == {
        "Intercept (centred)": (Kind.INTERCEPT, "mu", "Intercept", ""),
        "subject[q]": (Kind.COEFFICIENT, "mu", "subject", ""),
        "subject[r]": (Kind.COEFFICIENT, "mu", "subject", ""),
        "sd(Intercept|Monkey)": (Kind.GROUP_SD, "mu", "Intercept", "Monkey"),
        "sd(log(age + 1)|Monkey)": (Kind.GROUP_SD, "mu", "log(age + 1)", "Monkey"),
        "sigma_Intercept": (Kind.INTERCEPT, "sigma", "Intercept", ""),
    }
    assert model.named(Kind.COEFFICIENT, term="subject") == ["subject[q]", "subject[r]"]
    assert noise_parameters(model) == []


def test_roles_in_equations_do_not_go_by_names(data):
    text = """y ~ dnorm(a + sigma[Monkey]*x, s); sigma[Monkey] ~ dnorm(m, t)
              c(a, m, s, t) ~ dnorm(0, 1)"""
    model = build_model(text, data)
    assert roles(model) == {
        "a": (Kind.INTERCEPT, "mu", "Intercept", ""),
        "m": (Kind.COEFFICIENT, "mu", "x", ""),
        "s": (Kind.ARGUMENT, "sigma", "", ""),
        "t": (Kind.GROUP_SD, "mu", "x", "Monkey"),
    }
    assert noise_parameters(model) == ["s"]


@pytest.mark.parametrize(
    ("terms", "stated", "sampled"),
    [
        (["a[Monkey]", "b*x"], None, ("Monkey",)),
        (["a[Monkey]", "b[subject]"], None, ("Monkey",)),
        (["a[subject]", "b*x"], None, ()),
        (["a[Monkey]", "b*age"], None, ()),  # as in an analysis of covariance with six groups
        (["a[subject]", "b*x"], "subject", ("subject",)),
        (["a[Monkey]", "b*x"], [], ()),
    ],
)
def test_an_index_is_a_sample_by_the_design_or_as_stated(data, terms, stated, sampled):
    priors = [f"{term.split('*')[0]} ~ dnorm(0, 1)" for term in terms]
    model = build_model([f"y ~ dnorm({' + '.join(terms)}, 1)", *priors], data, sampled=stated)
    assert model.sampled == sampled


def test_only_an_index_can_be_a_sample(data):
    with pytest.raises(ModelError, match=r"no parameter such as a\[x\]"):
        build_model("y ~ x", data, sampled=["x"])
