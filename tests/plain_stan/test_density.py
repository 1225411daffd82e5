"""The plain program has our log density, up to a constant, and our log-likelihood exactly.

It is built on Stan's own distributions, so this also checks each family independently. To compile
once, the programs are joined into one, with a switch between their model blocks.
"""

import json
import re
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from cmdstanpy import CmdStanModel
from scipy import stats

from stanwrap.dependent.prepare import prepare
from stanwrap.families import FAMILIES, correlated, serial
from stanwrap.families.likelihood import log_likelihood, row_log_likelihood
from stanwrap.language.build import build_model
from stanwrap.model.covariance import NOISE_PRIOR_DF
from stanwrap.model.predictors import value_of
from stanwrap.model.prior_density import effect_distribution, log_prior, log_top_prior
from stanwrap.plain_stan.program import stan_code, stan_data, variables_of
from stanwrap.stan import build

EVERY_PRIOR = """
    score ~ dnorm(mu, s[dose])
    log(mu) <- a[subject] + (b + d - e + f + g + h + k + z)*x/10
    a[subject] ~ dnorm(1 - m/2, 0.5); m ~ dflat(); s[dose] ~ dnorm(1, 2); z ~ dnorm(m, g)
    b ~ dunif(-3, 9); d ~ dcauchy(0, 2); e ~ dstudent(4, 1, 2); f ~ dlnorm(0, 1)
    g ~ dgamma(2, 3); h ~ dbeta(2, 5); k ~ dlaplace(0, 2)
    ratio <- -(b - d)/(2*f) + 1/3
"""
EVERY_FUNCTION = """
    score ~ dnorm(mu, sqrt(v + 1))
    mu <- top[subject, old] - gap*exp(-rate*x) + 2^b - x^2/(1 + abs(b))/3 + rest
    rest <- log(rate) + log2(x) - log10(rate) + log1p(v)*sin(b)*cos(gap) - tanh(-b) + odds
    odds <- logit(inv_logit(b)/2) - (Phi(gap) - scale(x))
    c(b, gap) ~ dnorm(0, 1); top[subject, old] ~ dnorm(1, 2); c(rate, v) ~ dexp(1)
"""
MULTI_NORMAL = """
    score ~ normal(a[subject] + b[subject]*x, 1)
    c(a, b)[subject] ~ multi_normal(c(a_bar, b_bar), Rho, tau)
    c(a_bar, b_bar) ~ normal(0, 5); tau ~ exponential(1); Rho ~ lkj_corr(2)
"""
CASES = {
    "correlated": (
        "score ~ dose*x + (x + old|subject) + (1|item)", {"priors": {"cor": "dlkjcorr(2)"}}
    ),
    "distributional": ("log(time) ~ poly(x, 2) + (x||subject); sigma ~ dose + (1|item)", {}),
    "multi_normal": (MULTI_NORMAL, {}),
    "every prior": (EVERY_PRIOR, {}),
    "every function": (EVERY_FUNCTION, {}),
    "ar": ("score ~ x + (1|subject) + ar(day, subject)", {}),
    "ar, lognormal": ("time ~ ar(day, subject); sigma ~ old", {"family": "lognormal"}),
    "student_t": ("score ~ x", {"family": "student_t"}),
    "lognormal": ("time ~ 1", {"family": "lognormal"}),
    "shifted_lognormal": ("time ~ x", {"family": "shifted_lognormal"}),
    "a shift each": (
        "time ~ dshifted_lnorm(0, 1, shift[subject]); shift[subject] ~ dnorm(2, 1)",
        {},
    ),
    "exgaussian": ("time ~ x; tau ~ old", {"family": "exgaussian"}),
    "bernoulli": ("correct ~ x", {"family": "bernoulli"}),
    "probit": ("correct ~ x", {"family": "bernoulli", "link": "probit"}),
    "binomial": ("hits | trials(n) ~ x", {"family": "binomial"}),
    "a rate each": ("hits ~ dbinom(6, p[subject]); p[subject] ~ dbeta(2, 2)", {}),
    "ordinal": ("rating ~ x", {"family": "ordinal"}),
    "latent scales": ("rating ~ x; disc ~ old", {"family": "ordinal"}),
    "bounded thresholds": ("rating ~ dordprobit(0, cuts); cuts ~ dunif(-2, 3)", {}),
    "ordered_beta": (
        "slider ~ x; phi ~ old; disc ~ x", {"family": "ordered_beta", "bounds": (0, 100)}
    ),
    "poisson": ("errors ~ x + offset(log(n))", {"family": "poisson"}),
    "negative_binomial": ("errors ~ x", {"family": "negative_binomial"}),
    "signal_detection": (
        "correct | signal(old) ~ x + (1|p|subject); criterion ~ (1|p|subject)",
        {"family": "signal_detection"},
    ),
    "counts of yes": ("hits | signal(old) + trials(n) ~ 1", {"family": "signal_detection"}),
    "wiener": ("time | dec(correct) + cens(late) ~ x; bias ~ old", {"family": "wiener"}),
    "no lapses, in ms": ("ms | dec(correct) ~ x; lapse = 0", {"family": "wiener"}),
    **{
        f"censored {name}": ("time | cens(late) ~ x", {"family": name})
        for name, family in FAMILIES.items()
        if family.log_survival and not family.response_chance
    },
    # Near any start, since Stan's normal_lccdf underflows at 8 sds.
    "censored gaussian": ("score | cens(late) ~ x", {}),
}  # fmt: skip
# For dependent_test, which learns a covariance: the design, and the rows to take.
DESIGNS = {
    "one row a cell": ({"outcome": "score", "within": "dose"}, "item <= 3"),
    "trials, groups and a gap": (
        {"outcome": "time", "within": "old", "between": "team", "family": "lognormal"},
        "subject != 'person4' or old == 1",
    ),
    "a thin cell, and no within factor": (
        {"outcome": "score", "between": "team", "against": 1}, "subject != 'person4' or item == 1"
    ),
}  # fmt: skip
BLOCKS = (
    "functions",
    "data",
    "transformed data",
    "parameters",
    "transformed parameters",
    "model",
    "generated quantities",
)
POINTS = 3


@pytest.fixture(scope="module")
def models(study):
    models = {name: build_model(text, study, **options) for name, (text, options) in CASES.items()}
    for name, (design, rows) in DESIGNS.items():
        models[name] = prepare(study.query(rows), subject="subject", **design).study.model
    return models


def joined(programs, stanc):
    """One program, in which each one's variables have the prefix m0_, m1_, ..."""
    bodies = {block: [] for block in BLOCKS} | {"data": ["int which;"]}
    for number, program in enumerate(programs):
        info = json.loads(stanc(program, "--info"))
        kinds = ("inputs", "parameters", "transformed parameters", "generated quantities")
        declared = [name for kind in kinds for name in info[kind]]
        program = re.sub(r" *//.*", "", program)
        blocks = dict(re.findall(r"^([a-z ]+) \{\n(.*?)^\}", program, re.MULTILINE | re.DOTALL))
        if (functions := blocks.pop("functions", "")) not in bodies["functions"]:
            bodies["functions"].append(functions)
        for block, body in blocks.items():
            body = re.sub(rf"\b({'|'.join(declared)})\b", rf"m{number}_\1", body)
            bodies[block].append(
                f"if (which == {number}) {{\n{body}}}" if block == "model" else body
            )
    return "".join(f"{block} {{\n{'\n'.join(body)}\n}}\n" for block, body in bodies.items())


@pytest.fixture(scope="module")
def in_stan(models, stanc, tmp_path_factory):
    """For a case: Stan's variables at a few random points, and its log density there."""
    source = joined(map(stan_code, models.values()), stanc)
    with mock.patch.object(build, "_MAKE_FLAGS", ("O=0",)):  # it runs for a few steps only
        program = CmdStanModel(exe_file=build.executable(source))
    data = {
        f"m{number}_{name}": values
        for number, model in enumerate(models.values())
        for name, values in json.loads(json.dumps(stan_data(model))).items()
    }
    points = program.sample(
        data | {"which": -1},
        fixed_param=True,
        adapt_engaged=False,
        iter_warmup=0,
        iter_sampling=1,
        chains=POINTS,
        inits=0.6,
        seed=1,
        sig_figs=17,
        show_progress=False,
        output_dir=tmp_path_factory.mktemp("points"),
    )
    variables = points.stan_variables()

    def evaluate(case):
        number = list(models).index(case)
        densities = [
            program.log_prob(
                {name: values[point] for name, values in variables.items()},
                data | {"which": number},
                jacobian=False,
                sig_figs=17,
            )
            for point in range(POINTS)
        ]
        prefix = f"m{number}_"
        of_case = {n.removeprefix(prefix): v for n, v in variables.items() if n.startswith(prefix)}
        return of_case, pd.concat(densities)["lp__"].to_numpy()

    return evaluate


def log_jacobian(model, values):
    """From the plain program's standardised effects and Cholesky factors to our unknowns."""
    total = np.zeros(len(values))
    for group in model.groups:
        factor = effect_distribution(model, group, values)[1]
        diagonal = np.diagonal(factor, axis1=1, axis2=2)
        total += group.factor.size * np.log(diagonal).sum(axis=1)
        of_correlations = diagonal / np.linalg.norm(factor, axis=2)
        total += np.log(of_correlations) @ np.arange(len(group.effects))[::-1]
    return total


def test_every_family_has_a_case(models):
    assert {model.family for model in models.values()} == set(FAMILIES)


@pytest.mark.parametrize("case", CASES | DESIGNS)
def test_stan_accepts_the_program_without_a_warning(case, models, stanc):
    assert set(json.loads(stanc(stan_code(models[case]), "--info"))["inputs"]) == set(
        stan_data(models[case])
    )


@pytest.mark.parametrize("case", CASES)
def test_the_program_is_the_same_model(case, models, in_stan):
    model, (variables, density) = models[case], in_stan(case)
    names = variables_of(model).unknowns
    values = np.hstack([variables[names[name]].reshape(POINTS, -1) for name in model.factors])

    ours = log_prior(model, values) + log_likelihood(model, values) + log_jacobian(model, values)
    assert np.ptp(ours) > 1e-3  # the points differ
    assert np.diff(density) == pytest.approx(np.diff(ours), abs=1e-7)
    of_rows = serial.rows_given_previous if model.serial else row_log_likelihood
    assert variables["log_lik"] == pytest.approx(of_rows(model, values, slice(None)))
    for derived in model.derived:
        expected = value_of(model, derived.expression, values, model.data)[:, 0]
        assert variables[names[derived.name]] == pytest.approx(expected)


@pytest.mark.parametrize("case", DESIGNS)
def test_the_program_has_the_same_learnt_covariance(case, models, in_stan):
    model, (variables, density) = models[case], in_stan(case)
    covariance, names = model.covariance, variables_of(model).unknowns
    shape = POINTS, covariance.between.size, covariance.within.size
    values = np.zeros((POINTS, len(model.labels)))
    for name in model.priors:
        values[:, model.slices[name]] = variables[names[name]].reshape(POINTS, -1)
    matrices = variables["Sigma"].reshape(*shape, -1)
    noise = variables.get("trial_variance", np.zeros(shape)).reshape(shape)
    covariance.store(values, model.slices, matrices, noise)

    ours = log_top_prior(model, values) + log_likelihood(model, values)
    for group, prior in enumerate(zip(*covariance.prior, strict=True)):
        ours += [stats.invwishart(*prior).logpdf(matrix) for matrix in matrices[:, group]]
    if covariance.noise_scale:
        half_df = NOISE_PRIOR_DF / 2
        prior = stats.invgamma(half_df, scale=half_df * covariance.noise_scale**2)
        ours += prior.logpdf(noise).sum(axis=(1, 2))
    assert np.diff(density) == pytest.approx(np.diff(ours), abs=1e-7)
    within_cells = correlated.cell_means(model).log_density_within_cells(model, values)
    of_means = correlated.subject_log_likelihood(model, values) - within_cells
    assert variables["log_lik"] == pytest.approx(of_means)
