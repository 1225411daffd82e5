import numpy as np
import pytest
from scipy import linalg

from stanwrap.base.errors import StanwrapError
from stanwrap.families import FAMILIES
from stanwrap.families.likelihood import log_likelihood
from stanwrap.language.assemble import assemble
from stanwrap.language.build import build_model
from stanwrap.language.describe import priors_in_words
from stanwrap.language.outcome import read_outcome
from stanwrap.language.regression import INTERCEPT, GroupTerms, Regression, Term
from stanwrap.model.expression import Coding, linear_form
from stanwrap.model.factor import Factor
from stanwrap.model.predictors import design, value_of
from stanwrap.model.prior_density import draw_prior, log_prior
from stanwrap.model.priors import Prior
from stanwrap.tables.table import as_table

OUTCOMES = {"bernoulli": "hit", "binomial": "k|trials(n)", "ordinal": "rating", "poisson": "k"}
OUTCOMES |= {"negative_binomial": "k", "ordered_beta": "slider"}
OUTCOMES |= {"wiener": "y|dec(hit)", "signal_detection": "hit|signal(run)"}


@pytest.mark.parametrize("family", FAMILIES)
def test_every_family_has_proper_defaults(data, family):
    bounds = (0, 100) if family == "ordered_beta" else None
    text = f"{OUTCOMES.get(family, 'y')} ~ f + x + (f|id)"
    model = build_model(text, data, family=family, bounds=bounds)
    values = draw_prior(model, 50, np.random.default_rng(1))
    assert np.isfinite(log_prior(model, values)).all()
    assert np.isfinite(np.median(log_likelihood(model, values)))
    assert any("Intercept" in d.name for d in model.derived) == (family != "ordinal")


def test_defaults_in_the_units_of_the_data(data):
    model = build_model("y ~ x", data)
    y, x = data["y"].to_numpy(), data["x"].to_numpy()
    assert model.priors["x"].arguments == pytest.approx((0, 2.5 * y.std() / x.std()))
    assert model.priors["Intercept (centred)"].arguments == pytest.approx((y.mean(), 2.5 * y.std()))


@pytest.mark.parametrize("right", ["f*x + (x|id)", "0 + g + x", "x; sigma ~ f"])
def test_units_change_no_prior_prediction(data, right):
    def predictions(frame):
        model = build_model(f"y ~ {right}", frame)
        values = draw_prior(model, 20, np.random.default_rng(1))
        return value_of(model, model.predictors["mu"].expression, values, model.data)

    changed = data.assign(y=data["y"] * 1000 + 1e9, x=data["x"] / 60)
    np.testing.assert_allclose((predictions(changed) - 1e9) / 1000, predictions(data), atol=1e-5)


def test_a_predictor_far_from_zero_keeps_its_interaction(data):
    frame = data.assign(year=2000 + data["x"], y=data["x"] * (data["f"] == "up") + data["z"])
    model = build_model("y ~ year*f", frame)
    matrix = design(model, linear_form(model.predictors["mu"].expression), model.data)[1]
    least_squares = np.linalg.lstsq(matrix.toarray()[:, :4], model.y)[0]
    mean, sd = np.array([p.prior.arguments for p in model.parameters[:4]]).T
    assert (np.abs(least_squares - mean) < sd).all()


def test_priors_by_label_term_and_class(data):
    priors = {
        "g": "dnorm(0, 1)",
        "g[r]": "dcauchy(0, 2)",
        "Intercept": "dnorm(300, 3)",
        "sd": "dexp(4)",
        "sd(g | id)": "dnorm(0, 5)",
        "cor": "dlkjcorr(6)",
        "sigma": Prior("dnorm", (0, 7)),
    }
    model = build_model("y ~ g + (g|id)", data, priors=priors)
    assert priors_in_words(model) == [
        "Intercept ~ dnorm(300, 3)",
        "g[q] ~ dnorm(0, 1)",
        "g[r] ~ dcauchy(0, 2)",
        "sd(Intercept|id) ~ dexp(4)",
        "sd(g[q]|id) ~ dnorm(0, 5), above 0",
        "sd(g[r]|id) ~ dnorm(0, 5), above 0",
        "sigma ~ dnorm(0, 7), above 0",
        "cor(Intercept,g[q]|id) and 2 more ~ dlkjcorr(6)",
    ]
    assert not model.derived


@pytest.mark.parametrize(
    ("priors", "message"),
    [
        ({"sd(x|idd)": "dexp(1)"}, r"Did you mean 'sd\(x\|id\)'"),
        ({"x": "dnorm(0, tau)"}, "The prior for 'x': A number is needed"),
        ({"x": 3}, "one distribution as text"),
        ({"cor": "dnorm(0, 1)"}, "LKJ"),
        (["x"], "dictionary"),
    ],
)
def test_bad_priors(data, priors, message):
    with pytest.raises(StanwrapError, match=message):
        build_model("y ~ x + (x|id)", data, priors=priors)


def test_contrasts_share_an_sd_and_a_prior_whatever_their_order(data):
    def assembled(levels):
        weights = linalg.helmert(3).tolist()
        term = Term("g", {f"g{k}": Coding("g", levels, tuple(w)) for k, w in enumerate(weights)})
        table, outcome = read_outcome(as_table(data[7:]), "y", FAMILIES["gaussian"])
        group = GroupTerms(Factor.of(data, "id"), (INTERCEPT, term), False, shared_sd=True)
        regression = Regression((INTERCEPT, term), (group,))
        return assemble("", table, FAMILIES["gaussian"], outcome, regression)

    one, other = assembled(("p", "q", "r")), assembled(("r", "p", "q"))
    sds = [effect.sd.name for effect in one.groups[0].effects]
    assert sds == ["sd(Intercept|id)", "sd(g|id)", "sd(g|id)"]
    for name, prior in one.priors.items():
        assert prior.arguments == pytest.approx(other.priors[name].arguments)
