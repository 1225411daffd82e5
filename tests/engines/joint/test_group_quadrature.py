"""Each subject's marginal likelihood, against brute force and closed forms."""

import numpy as np
import pytest
from scipy import special, stats

from stanwrap.base.errors import ModelError
from stanwrap.families.likelihood import row_log_likelihood
from stanwrap.model.factor import Factor
from stanwrap.model.prior_density import draw_effects


def some_values(engine, draws=3):
    rng = np.random.default_rng(5)
    return engine.values(rng.standard_normal((draws, engine.size)), rng)


def by_subject(engine, values):
    return engine.unit_log_predictive(values, Factor.of(engine.model.data, "subject"))


def brute_force(model, draw, own_parameters=(), count=60_000):
    """Average each subject's likelihood over draws from the prior of what is theirs alone."""
    rng = np.random.default_rng(6)
    values = np.tile(draw, (count, 1))
    for group in model.groups:
        if "subject" in group.factor.columns:
            effects = draw_effects(model, group, values, group.factor.size, rng)
            values[:, model.columns(e.name for e in group.effects)] = effects.reshape(count, -1)
    for name in own_parameters:
        local = values[:, model.slices[name]]
        local[:] = model.priors[name].quantile(rng.random(local.shape))
    rows = row_log_likelihood(model, values, slice(None))
    totals = [rows[:, model.data["subject"].astype(int) == s].sum(axis=1) for s in range(1, 9)]
    return special.logsumexp(totals, axis=1) - np.log(count)


@pytest.mark.parametrize(
    "text, family",
    [
        ("correct ~ x + (x|subject) + (1|item)", "bernoulli"),
        ("time ~ x + (1|subject)", "exgaussian"),
        ("time ~ x + (1|subject)", "shifted_lognormal"),
        ("rating ~ x + (x + trial|subject)", "ordinal"),
        ("errors ~ x + (1|subject) + (1|subject:x)", "negative_binomial"),
        ("correct ~ x + (1|subject) + (1|subject:trials) + (0 + x|subject)", "bernoulli"),
        ("errors ~ x", "poisson"),
    ],
)
def test_group_effects_match_brute_force(engine_of, text, family):
    engine = engine_of(text, family=family)
    values = some_values(engine)
    assert by_subject(engine, values)[1] == pytest.approx(
        brute_force(engine.model, values[1]), abs=0.08
    )


@pytest.mark.parametrize(
    "text, local",
    [
        (
            "correct ~ dbern(p); logit(p) <- a[subject] + b*x;"
            "a[subject] ~ dnorm(0, 10); b ~ dnorm(0, 1)",
            ["a"],
        ),
        (
            "score ~ dnorm(a[subject], s[subject]); a[subject] ~ dnorm(m, t); m ~ dnorm(50, 10);"
            "t ~ dexp(0.1); s[subject] ~ dlnorm(2, 0.5)",
            ["s"],
        ),
        ("correct ~ dbern(p); logit(p) <- a + b*first; c(a, b) ~ dstudent(4, 0, 2)", ["b"]),
    ],
)
def test_a_parameter_that_one_subject_informs_is_integrated_over_its_prior(
    engine_of, study, text, local
):
    data = study.assign(
        first=1 * (study.subject == 1), correct=study.correct | (study.subject == 2)
    )
    engine = engine_of(text, data)
    values = some_values(engine)
    assert by_subject(engine, values)[0] == pytest.approx(
        brute_force(engine.model, values[0], local), abs=0.08
    )


def test_a_chance_for_each_subject_gives_the_beta_function(engine_of, study):
    engine = engine_of("correct ~ dbern(p[subject])\np[subject] ~ dunif(0, 1)")
    right = study.groupby("subject").correct.sum().to_numpy()
    expected = special.betaln(right + 1, 12 - right + 1)
    assert by_subject(engine, some_values(engine))[0] == pytest.approx(expected, abs=0.03)


def test_gaussian_subjects_are_multivariate_normal(engine_of, study):
    engine = engine_of(
        "score ~ dnorm(a[subject] + b*x, sigma)\na[subject] ~ dnorm(500, 500)\n"
        "b ~ dnorm(0, 20)\nsigma ~ dunif(0, 100)"
    )
    values = some_values(engine)
    for draw, scores in zip(values, by_subject(engine, values), strict=True):
        b, sigma = (draw[engine.model.slices[name]].item() for name in ("b", "sigma"))
        normal = stats.multivariate_normal(np.full(12, 500), 500**2 + sigma**2 * np.eye(12))
        residuals = (study.score - b * study.x).to_numpy().reshape(8, 12)
        assert scores == pytest.approx(normal.logpdf(residuals), abs=0.04)


def test_the_draws_of_a_subjects_own_effects_play_no_part(engine_of):
    engine = engine_of("correct ~ x + (x|subject)", family="bernoulli")
    values = some_values(engine)
    moved = values.copy()
    moved[:, engine.model.columns(e.name for e in engine.model.groups[0].effects)] += 9
    assert by_subject(engine, moved) == pytest.approx(by_subject(engine, values))


def test_a_flat_prior_on_a_subjects_own_parameter_is_refused(engine_of):
    engine = engine_of("errors ~ dpois(r)\nlog(r) <- a[subject]\na[subject] ~ dflat()")
    with pytest.raises(ModelError, match="proper prior"):
        by_subject(engine, some_values(engine))
