import json
import pickle
from math import inf

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

from stanwrap.base.errors import StanwrapError
from stanwrap.families.likelihood import log_likelihood
from stanwrap.language.build import build_model
from stanwrap.language.describe import priors_in_words
from stanwrap.model.expression import Number, Reference, evaluate, linear_form
from stanwrap.model.factor import NO_INDEX
from stanwrap.model.priors import Prior

LINES = [
    "y ~ dnorm(mu, sigma)",
    "mu <- a[id] + b*(x - 3)",
    "a[id] ~ dnorm(400, 100)",
    "b ~ dnorm(-1, 10)",
    "sigma ~ dunif(0, 1000)",
]
AB = "a ~ dnorm(0, 1); b ~ dnorm(0, 1)"


def essence(model):
    return model.outcome, model.predictors, set(model.parameters), model.groups


def test_likelihood_is_the_one_written(data):
    model = build_model(LINES, data)
    assert model.labels == (*(f"a[s{i}]" for i in range(1, 7)), "b", "sigma")
    a = np.arange(400.0, 406)
    mu = a[data["id"].str[1].astype(int) - 1] + 2 * (data["x"] - 3)
    expected = stats.norm.logpdf(data["y"], mu, 70).sum()
    assert log_likelihood(model, np.array([[*a, 2, 70]]))[0] == pytest.approx(expected)
    assert essence(pickle.loads(pickle.dumps(model))) == essence(model)


@pytest.mark.parametrize(
    "text",
    [
        LINES[::-1],
        "; ".join(LINES),
        "\r\n".join(LINES),
        "\ufeffflist <- alist(  # it's (the model\n  " + ", # so\n  ".join(LINES) + ",\n)\n",
        "alist(" + "\n".join(LINES) + ")",
        "\n".join(LINES).replace("-", "\u2212").replace("~", "\u223c").replace(" ", "\u00a0"),
        "\n".join(LINES).replace("x", "\u201cx\u201d").replace("<-", "\u2190"),
        "\n".join(LINES).replace(" + ", " +\n").replace(", ", ",\n"),
        "\n".join(LINES).replace(" + ", "\n + ").replace("<-", "="),
        ["y ~ dnorm(sd = sigma, a[id] + b*(x - 3))", *LINES[2:]],
        [LINES[0], f"save> vector[N]:{LINES[1]}", LINES[2], f"real:{LINES[3]}", LINES[4]],
        [*LINES[:1], "mu <- a[ID] + t", "t <- b*u", "u <- x - 6/2", *LINES[2:]],
        [*LINES[:3], "b ~ dnorm(sd = w^2 + 1, mean = -1^2)", "w <- sqrt(9)", LINES[4]],
    ],
)
def test_other_spellings_give_the_same_model(data, text):
    assert essence(build_model(text, data)) == essence(build_model(LINES, data))


def test_a_definition_keeps_its_brackets(data, value_at):
    model = build_model(f"y ~ dnorm(2*mu, 1); mu <- a - b*x/4/z; {AB}", data)
    expected = 2 * (5 - 7 * data["x"] / 4 / data["z"])
    np.testing.assert_allclose(value_at(model, "mu", {"a": 5, "b": 7}), expected)


def test_nonlinear_equations_pass_through(data, value_at):
    model = build_model(f"y ~ dnorm(a*exp(-b*(x - mean(x))^2), 1); {AB}", data)
    assert linear_form(model.predictors["mu"].expression) is None
    expected = 5 * np.exp(-0.1 * (data["x"] - data["x"].mean()) ** 2)
    np.testing.assert_allclose(value_at(model, "mu", {"a": 5, "b": 0.1}, data[:4]), expected[:4])


@pytest.mark.parametrize(
    ("written", "reference"),
    [
        ("dgamma(2, 4)", stats.gamma(2, scale=0.25)),
        ("dgamma(2, scale = 4)", stats.gamma(2, scale=4)),
        ("dlaplace(1, lambda = 3)", stats.laplace(1, 3)),
        ("dstudent(4, 1, 3)", stats.t(4, 1, 3)),
        ("dexp(1/4)", stats.expon(scale=4)),
        ("dlnorm(log(2), 1e-1)", stats.lognorm(0.1, scale=2)),
        ("dgamma2(6, 2)", stats.gamma(3, scale=2)),
        ("dbeta2(theta = 10, 0.3)", stats.beta(3, 7)),
        ("normal(1, 2)", stats.norm(1, 2)),
    ],
)
def test_priors_follow_the_conventions_of_r(data, written, reference):
    prior = build_model(f"y ~ dnorm(a, 1); a ~ {written}", data).priors["a"]
    assert prior.log_density(np.array(0.7)) == pytest.approx(reference.logpdf(0.7))


def test_a_parameter_takes_the_range_of_its_role(data):
    dummies = data.assign(lo=data["f"] == "lo", up=data["f"] == "up")
    for sigma, bounded in [("a*lo + b*up", True), ("a + b*up", False), ("exp(a + b*up)", False)]:
        priors = build_model(f"y ~ dnorm(0, {sigma}); c(a, b) ~ dnorm(0, 9)", dummies).priors
        assert priors == dict.fromkeys("ab", Prior("dnorm", (0, 9), 0 if bounded else -inf))
    assert build_model("y ~ dnorm(0, s[g]); s[g] ~ dflat()", data).priors["s"].bounds == (0, inf)
    globe = build_model("w ~ dbinom(9, p); p ~ dnorm(0, 1)", {"w": [6]})
    assert globe.priors["p"].bounds == (0, 1)


@pytest.mark.parametrize(
    ("text", "argument", "link", "inverse"),
    [
        ("hit ~ dbinom(1, p); logit(p) <- a + b*x", "p", "logit", special.expit),
        ("hit ~ dbern(logistic(a + b*x))", "p", "logit", special.expit),
        ("k ~ dbinom(prob = p, size = n); probit(p) <- a + b*x", "p", "probit", special.ndtr),
        ("k ~ dpois(exp(a + b*x))", "lambda", "log", np.exp),
        ("y ~ dstudent(4, 0, s); log(s) <- a + b*x", "sigma", "log", np.exp),
        ("y ~ dnorm(m, 1); logit(m) <- a + b*x", "mu", "identity", special.expit),
    ],
)
def test_links(data, value_at, text, argument, link, inverse):
    model = build_model(f"{text}; {AB}", data)
    assert model.predictors[argument].link == link
    expected = inverse(0.2 * data["x"] - 1)
    np.testing.assert_allclose(value_at(model, argument, {"a": -1, "b": 0.2}), expected)


def test_adaptive_priors_become_groups(data):
    model = build_model(
        """y ~ dnorm(a[id] + s[id]*x + b*z, 1)
        a[id] ~ dnorm(a_bar, tau); s[id] ~ dnorm(a_bar/2, 3); b ~ dnorm(0, tau)
        c(a_bar, tau) ~ dnorm(0, 5)""",
        data,
    )
    subjects, single = model.groups
    assert [(e.name, e.sd) for e in subjects.effects] == [("a", Reference("tau")), ("s", Number(3))]
    assert (subjects.factor.size, single.factor) == (6, NO_INDEX)
    assert priors_in_words(model) == [
        "a_bar ~ dnorm(0, 5)",
        "tau ~ dnorm(0, 5), above 0",
        "a[id] ~ dnorm(a_bar, tau)",
        "s[id] ~ dnorm(a_bar/2, 3)",
        "b ~ dnorm(0, tau)",
    ]


def test_thresholds(data):
    priors = "b ~ dnorm(0, 1); cuts ~ dnorm(0, 1.5)"
    model = build_model(f"rating ~ dordprobit(b*x, cuts); {priors}", data)
    assert model.labels == ("b", "cuts[1|2]", "cuts[2|3]", "cuts[3|4]", "cuts[4|5]")
    assert (model.thresholds.link, model.thresholds.prior) == ("probit", Prior("dnorm", (0, 1.5)))
    text = f"slider ~ dordbeta(inv_logit(b*x), 5, cuts); {priors}"
    assert build_model(text, data, bounds=(0, 100)).thresholds.levels == ("lower", "upper")


@pytest.mark.parametrize("trials", ["W + L", "N"])
def test_the_outcome_may_count_towards_its_trials(trials):
    lines = ["p ~ dunif(0, 1)", f"W ~ dbinom({trials}, p)", *["N <- W + L"] * (trials == "N")]
    model = build_model(lines, {"W": [6], "L": [3]})
    assert log_likelihood(model, np.array([[0.5]])) == pytest.approx(stats.binom.logpmf(6, 9, 0.5))


@pytest.mark.parametrize(
    "line", ["delta <- a - b", "gq> delta <- a - b", "gq> real:delta <<- a - b"]
)
def test_a_spare_definition_is_reported(data, line):
    (delta,) = build_model(f"y ~ dnorm(a*x + b*z, 1)\n{line}\n{AB}", data).derived
    assert delta.name == "delta"
    assert evaluate(delta.expression, data, {"a": 5.0, "b": 2.0}.get) == 3


def test_awkward_names_stay_the_users_own(data):
    frame = data.rename(columns={"y": "RT (ms)", "x": "a.b", "z": "a_b", "id": "target"})
    text = "`RT (ms)` ~ dnorm(b.1*a.b + b_1*a_b + real[target], 1)"
    model = build_model([text, "c(b.1, b_1, real[target]) ~ dnorm(0, 1)"], frame)
    assert (model.outcome.name, *model.labels[:3]) == ("RT (ms)", "b.1", "b_1", "real[s1]")


def test_a_column_can_be_an_index_and_a_number(data, value_at):
    frame = data.assign(run=data["run"].astype(str))
    model = build_model("y ~ dnorm(a[run] + b*run, 1); c(a[run], b) ~ dnorm(0, 1)", frame)
    assert list(value_at(model, "mu", {"a[1]": 10, "a[2]": 20, "b": 1})[:2]) == [11, 22]


def test_only_used_columns_drop_rows(data):
    frame = data.assign(x=data["x"].mask(data.index < 2), z=np.nan)
    frame.loc[frame["id"] == "s6", "y"] = np.nan
    before = frame.copy()
    model = build_model(LINES, frame)
    assert [(e.reason, e.count) for e in model.table.exclusions] == [
        ("y is missing", 12),
        ("x is missing", 2),
    ]
    assert "a[s6]" not in model.labels
    assert list(model.data.columns) == list(frame.columns)
    pd.testing.assert_frame_equal(frame, before)


def test_a_parameter_that_hides_a_column_is_noted(data):
    assert "column 'z'" in build_model("y ~ dnorm(z, 1); z ~ dnorm(0, 1)", data).table.notes[0]


def test_priors_can_be_overridden(data):
    model = build_model(LINES, data, priors={"a": "dnorm(1, 2)", "sigma": "dcauchy(0, 3)"})
    assert model.priors["a"] == Prior("dnorm", (1, 2))
    assert model.priors["sigma"] == Prior("dcauchy", (0, 3), lower=0)
    with pytest.raises(StanwrapError, match="Did you mean 'sigma'"):
        build_model(LINES, data, priors={"sigm": "dexp(1)"})


def test_an_error_quotes_its_line(data):
    with pytest.raises(StanwrapError) as caught:
        build_model("\n    y ~ dnorm(mu, 1)\n    mu <- b*ratng\n    b ~ dnorm(0, 1)", data)
    first, line, caret = str(caught.value).split("\n")
    assert first.startswith("Line 2: 'ratng'")
    assert first.endswith("Did you mean 'rating'?")
    assert (line.strip(), caret.index("^")) == ("mu <- b*ratng", line.index("ratng"))


@pytest.mark.parametrize(
    ("at", "line", "message"),
    [
        (0, "yy ~ dnorm(mu, sigma)", "Line 1: .*Did you mean 'y'"),
        (0, "y ~ dnrom(mu, sigma)", "Line 1: .*Did you mean 'dnorm'"),
        (0, "y ~ dnorm(mu)", "needs a value for 'sigma'"),
        (0, "y ~ dnorm(mu, sigma, 2)", "one argument too many"),
        (0, "y ~ dnorm(mu, sigma", "Line 1: This bracket is never closed"),
        (0, "y ~ dnorm(mu + sigma, -1)", "must be above 0"),
        (0, "y ~ dbinom(sigma, mu)", "trials must be a number or a column"),
        (0, "y ~ dnorm(mu, sigma); k ~ dpois(sigma)", "one outcome"),
        (1, "mu <- a + b*x", r"Line 2: This is 'a', but its prior is for 'a\[id\]'"),
        (1, "mu <- a[id] + b[id]", r"Line 2: This is 'b\[id\]', but its prior is for 'b'"),
        (1, "mu <- a[g] + b", "Index both the same way"),
        (1, "mu <- a[1] + b", "An index must be a column"),
        (1, "mu <- a[id] + b + c[id]", "has no prior"),
        (1, "mu <- a[id] + b x", "Is an operator or a comma missing"),
        (1, "mu <- a[id] + b + N", "'N' is not a column of the data, and has no prior"),
        (1, "mu <- a[id] + b*f", r"holds labels.*b\[f\]"),
        (1, "mu <- a[id] + b*y", "cannot predict itself"),
        (1, "mu <- a[id] + b*log(x)", r"'log\(x\)' is undefined in row"),
        (1, "mu <- a[id] + b*__import__(x)", "no function '__import__'"),
        (1, "mu <- a[id] + b*t; t <- 2*mu", "mu <- t <- mu"),
        (1, "mu <- a[id]", "Line 4: 'b' has a prior, but the likelihood does not use it"),
        (1, "mu <- a[id] + b; t <- b*x", "'t' is defined, but the likelihood does not use it"),
        (2, "a[id] ~ dcauchy(b, 1)", "Only dnorm can have parameters"),
        (2, "a[id] ~ dnorm(b*x, 1)", "This mean must be"),
        (2, "a[id] ~ dnorm(0, exp(b))", "This sd must be"),
        (3, "b ~ dbeta2(2, 10)", "must be below 1"),
        (3, "b ~ dinvgamma(1, 1)", "not available as a prior distribution. Choose"),
        (0, "y ~ dzipois(mu, sigma)", "not available as a likelihood. Choose"),
        (0, "y ~ dgamma2(mu, sigma)", "not available as a likelihood. Choose"),
        (1, "mu <- a[id] + b*poly(x, 2)", "Write powers as"),
        (3, "b ~ dnorm(0, 0)", "sd of dnorm must be above zero"),
        (3, "b ~ dunif(2, 1)", "must be below its max"),
        (3, "b ~ dnorm(0, 1e999)", "not a finite number"),
        (3, "b ~ dnorm(0, 1); b ~ dexp(1)", "already has a prior"),
        (4, "sigma ~ dunif(-2, 0)", "'sigma' must be above 0"),
        (4, "sigma ~ dnorm(b, 1)", "inside a link"),
    ],
)
def test_mistakes_are_explained(data, at, line, message):
    with pytest.raises(StanwrapError, match=message):
        build_model([*LINES[:at], line, *LINES[at + 1 :]], data)


def test_family_and_link_must_agree_with_the_text(data):
    with pytest.raises(StanwrapError, match="dnorm is the gaussian family"):
        build_model(LINES, data, family="poisson")
    with pytest.raises(StanwrapError, match="the equations use 'identity'"):
        build_model(LINES, data, link="log")


def test_rethinkings_own_models_have_its_labels(outside):
    folder = outside / "rethinking"
    for name, case in json.loads((folder / "quap.json").read_text()).items():
        model = build_model(case["model"], folder / f"{name.split('_')[0]}.csv")
        assert set(model.labels) == set(case["mode"])


def test_a_prior_can_use_a_summary_of_the_outcome(data):
    model = build_model("y ~ dnorm(a, s); a ~ dnorm(mean(y), 9); s ~ dexp(1/sd(y))", data)
    assert model.priors["a"].arguments == pytest.approx((data.y.mean(), 9))
    assert model.priors["s"].arguments == pytest.approx((1 / data.y.std(),))


@pytest.mark.parametrize(
    ("term", "advice"),
    [('(f == "up")', "0/1 column"), ("(y - mean(y))", "itself")],
)
def test_a_predictor_that_cannot_be_one_is_explained(data, term, advice):
    with pytest.raises(StanwrapError, match=advice):
        build_model(f"y ~ dnorm(a + b*{term}, 1); {AB}", data)
