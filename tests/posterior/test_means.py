from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, special, stats

from stanwrap.base.errors import StanwrapError, StanwrapWarning
from stanwrap.posterior.means import Scope, condition_means

pytestmark = pytest.mark.filterwarnings("error")


def get(fit, *names):
    return [fit.draws(name).to_numpy() for name in names]


def equations(mu, *priors):
    return "\n".join(["y ~ dnorm(mu, sigma)", f"mu <- {mu}", "sigma ~ dexp(1)", *priors])


def test_a_condition_seen_through_its_dummies(pen_fit, pens):
    a, b1, b2, d = get(pen_fit, "a", "b1", "b2", "d")
    base = a.mean(axis=1) + d * pens.Trial.mean()
    draws = pen_fit.mean_draws("Condition")
    assert list(draws.Condition) == ["NoPen", "PenInLips", "PenInTeeth"]
    assert_allclose(draws, np.column_stack([base, base + b2, base + b1]))
    assert_allclose(pen_fit.mean_draws(), base + (b1 + b2) / 3)
    table = pen_fit.means("condition")
    assert table.loc["PenInLips", "mean"] == pytest.approx((base + b2).mean())
    assert set(table.describes) == {"this sample"}


def test_dummies_that_exclude_each_other_are_not_crossed(pen_fit):
    by_condition = pen_fit.mean_draws("Condition").to_numpy()
    by_dummy = pen_fit.mean_draws("PenInTeeth").to_numpy()
    assert_allclose(by_dummy[:, 1], by_condition[:, 2])
    assert_allclose(by_dummy[:, 0], by_condition[:, :2].mean(axis=1))
    assert list(pen_fit.means(["PenInTeeth", "PenInLips"]).index) == [(0, 0), (0, 1), (1, 0)]


def test_a_between_column_outside_the_model_averages_its_own_subjects(pen_fit, pens):
    a, b1, d = get(pen_fit, "a", "b1", "d")
    draws = pen_fit.mean_draws(["Site", "Condition"]).sel(Condition="PenInTeeth")
    own = np.column_stack([a[:, :5].mean(axis=1), a[:, 5:].mean(axis=1)])
    assert_allclose(draws, own + (b1 + d * pens.Trial.mean())[:, None])


def test_a_numeric_column_at_its_own_or_at_chosen_values(pen_fit):
    (d,) = get(pen_fit, "d")
    each = pen_fit.mean_draws("Trial")
    assert list(each.Trial) == list(range(1, 34))
    assert_allclose(each.sel(Trial=11) - each.sel(Trial=1), 10 * d)
    chosen = pen_fit.mean_draws("Trial", at={"Trial": [100, 0.5]})
    assert_allclose(chosen.diff("Trial").squeeze(), 99.5 * d)
    assert_allclose(pen_fit.mean_draws(at={"Trial": 7}), each.sel(Trial=7))


def test_a_product_of_dummies_follows_its_parts(made_up, study):
    data = study.assign(Both=(2 * study.IsSquare - 1) * (2 * study.IsMono - 1))
    mu = "s*IsSquare + m*IsMono + i*Both"
    fit = made_up(equations(mu, "c(s, m, i) ~ dnorm(0, 1)"), data)
    s, m, i = get(fit, "s", "m", "i")
    cells = fit.mean_draws(["shape", "ink"]).to_numpy().reshape(-1, 4)
    assert_allclose(cells, np.column_stack([i, m - i, s - i, s + m + i]))


def test_contrast_codes_follow_their_factor(made_up, study):
    trend = study.Item.map({"p": -3, "q": -1, "r": 1, "s": 3})
    data = study.assign(trend=trend, Word=study.Item)
    fit = made_up(equations("b*trend", "b ~ dnorm(0, 1)"), data)
    assert_allclose(fit.mean_draws("Word"), np.outer(fit.draws("b"), [-3, -1, 1, 3]))


def test_an_index_shows_a_coarser_column(made_up, study):
    data = study.assign(cell=1 + 2 * study.IsSquare + study.IsMono)
    fit = made_up(equations("b[cell]", "b[cell] ~ dnorm(0, 1)"), data)
    assert_allclose(fit.mean_draws("shape"), get(fit, "b")[0].reshape(-1, 2, 2).mean(axis=2))
    assert set(fit.means("shape").describes) == {"population"}


def test_an_age_that_one_subject_has_does_not_fix_their_group(made_up, study):
    fit = made_up("y ~ Age + Group + (1|Subject)", study)
    ages = fit.mean_draws("Age")
    assert_allclose(ages.diff("Age"), np.outer(fit.draws("Age"), np.diff(ages.Age)), atol=1e-9)


def test_pooled_effects_describe_the_population_or_the_sample(made_up, study):
    priors = "a[Subject] ~ dnorm(a_bar, tau)", "c(a_bar, b) ~ dnorm(0, 1)", "tau ~ dexp(1)"
    fit = made_up(equations("a[Subject] + b*IsPatient", *priors), study)
    a, a_bar, b = get(fit, "a", "a_bar", "b")
    assert_allclose(fit.mean_draws("Group"), np.column_stack([a_bar, a_bar + b]))
    own = np.column_stack([a[:, 4:].mean(axis=1), a[:, :4].mean(axis=1) + b])
    assert_allclose(fit.mean_draws("Group", sample=True), own)
    assert_allclose(fit.mean_draws("Subject").sel(Subject=2), a[:, 1] + b)
    described = [fit.means("Group"), fit.means("Group", sample=True), fit.means("Subject")]
    assert [t.describes.iloc[0] for t in described] == ["population", "this sample", "this sample"]


def test_a_group_that_the_model_lacks_shows_through_pooled_subjects(made_up, study):
    fit = made_up("y ~ 1 + (1|Subject) + (1|Item)", study)
    intercept, own = get(fit, "Intercept", "Intercept|Subject")
    assert_allclose(fit.mean_draws("Group")[:, 1], intercept + own[:, :4].mean(axis=1))
    assert set(fit.means("Group").describes) == {"this sample"}


def test_a_column_with_no_bearing_on_the_model_is_said_to_have_none(made_up, study):
    fit = made_up("y ~ x + (1|Subject)", study)
    with pytest.warns(StanwrapWarning, match="does not depend on shape"):
        table = fit.contrasts("shape", sample=True)
    assert list(table.iloc[0][["mean", "sd"]]) == [0, 0]


@pytest.mark.parametrize(("family", "outcome"), [("gaussian", "y"), ("bernoulli", "hit")])
def test_sample_means_are_the_average_of_a_full_grid(made_up, study, family, outcome):
    text = f"{outcome} ~ shape*ink + x + (shape|Subject) + (1|Item)"
    fit = made_up(text, study, family=family)
    names = ["Subject", "Item", "shape", "ink"]
    grid = pd.MultiIndex.from_product([study[name].unique() for name in names], names=names)
    grid = grid.to_frame(index=False).assign(x=study.x.mean())
    expected = fit.predict(grid)["mean"].groupby(grid["shape"]).mean()
    assert_allclose(fit.means("shape", sample=True)["mean"], expected)


def test_a_lognormal_population_mean_has_its_closed_form(made_up, study):
    sds = ["sigma", "sd(Intercept|Subject)", "sd(x|Subject)", "sd(Intercept|Item)"]
    priors = dict.fromkeys(sds, "dunif(0.2, 0.3)")
    priors["sd(Intercept|Item)"] = "dunif(1, 1.001)"  # four items need an sd that is well known
    fit = made_up("y ~ x + (x|Subject) + (1|Item)", study, family="lognormal", priors=priors)
    sigma, s0, s1, item, r, a, b = get(fit, *sds, "cor(Intercept,x|Subject)", "Intercept", "x")
    variance = sigma**2 + s0**2 + 4 * r * s0 * s1 + 4 * s1**2 + item**2
    assert_allclose(fit.mean_draws(at={"x": 2}), np.exp(a + 2 * b + variance / 2), rtol=1e-7)
    on_link = condition_means(fit.posterior, at={"x": 2}, link_scale=True)
    assert_allclose(on_link.values[:, 0], a + 2 * b)


def counts_fit(made_up, study, subjects, sd, seed):
    """With the inverse chi-square posterior that the variance of so many subjects has."""
    data = study.assign(Subject=np.arange(len(study)) % subjects)
    priors = {"Intercept": "dnorm(1, 0.1)"}
    fit = made_up("rating ~ 1 + (1|Subject)", data, family="poisson", priors=priors, draws=4000)
    values, rng = fit.posterior.values.copy(), np.random.default_rng(seed)
    slices = fit.posterior.model.slices
    variances = sd**2 * (subjects - 1) / rng.chisquare(subjects - 1, (4000, 1))
    values[:, slices["sd(Intercept|Subject)"]] = np.sqrt(variances)
    values[:, slices["Intercept|Subject"]] = rng.normal(0, sd, subjects)
    return replace(fit, posterior=replace(fit.posterior, values=values, seed=seed))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("subjects", "sd", "describes"),
    [(30, 0.8, "population"), (8, 0.2, "population"), (8, 0.8, "typical Subject")],
)
def test_a_mean_that_one_draw_would_decide_gives_way_to_the_typical_subjects(
    made_up, study, subjects, sd, describes, seed
):
    fit = counts_fit(made_up, study, subjects, sd, seed)
    a, tau = get(fit, "Intercept", "sd(Intercept|Subject)")
    assert list(fit.means().describes) == [describes]
    assert_allclose(fit.mean_draws(), np.exp(a + (describes == "population") * tau**2 / 2), 1e-7)


def test_three_subjects_on_a_log_scale_describe_only_themselves(made_up, study):
    fit = counts_fit(made_up, study, 3, 0.5, 0)
    pd.testing.assert_frame_equal(fit.means(), fit.means(sample=True))
    assert list(fit.means().describes) == ["this sample"]


def test_a_new_subjects_prediction_is_the_median_only_where_the_mean_is_unsteady(made_up, study):
    new = {"Subject": [0, 99]}
    few, many = (counts_fit(made_up, study, subjects, 0.8, 0) for subjects in (6, 60))
    with pytest.warns(StanwrapWarning) as caught:
        unsteady, steady = few.predict(new), many.predict(new)
    assert ["is the median" in str(own.message) for own in caught] == [False, True, False]
    assert unsteady["mean"][0] == pytest.approx(few.means("Subject")["mean"][0])
    assert unsteady["mean"][1] == pytest.approx(np.e, rel=0.05)
    assert steady["mean"][1] == pytest.approx(np.exp(1 + 0.8**2 / 2), rel=0.05)


def test_a_lognormal_of_five_rows_describes_the_median_trial(made_up, study):
    fit = made_up("y ~ 1", study.head(), family="lognormal", priors={"sigma": "dexp(1)"})
    assert list(fit.means().describes) == ["typical trial"]
    assert_allclose(fit.mean_draws(), np.exp(fit.draws("Intercept")))
    with pytest.warns(StanwrapWarning, match="is the median"):
        fit.predict()


def test_whom_a_table_describes_is_said_in_words():
    assert Scope(typical=("Subject",)).in_words == "for a typical Subject"
    assert Scope(True, ("Item",)).in_words == "in this sample, for a typical Item"


@pytest.mark.parametrize(("link", "invert"), [("logit", special.expit), ("probit", special.ndtr)])
def test_a_population_probability_is_the_integral_over_subjects(made_up, study, link, invert):
    priors = {"sd(Intercept|Subject)": "dunif(0, 10)"}
    fit = made_up("hit ~ 1 + (1|Subject)", study, family="bernoulli", link=link, priors=priors)

    def integral(centre, sd):
        return integrate.quad(lambda z: invert(centre + sd * z) * stats.norm.pdf(z), -9, 9)[0]

    centres, sds = get(fit, "Intercept", "sd(Intercept|Subject)")
    assert_allclose(fit.mean_draws()[:6], list(map(integral, centres[:6], sds[:6])), atol=1e-7)


def test_effects_that_enter_nonlinearly_describe_a_typical_subject(made_up, study):
    priors = "k[Subject] ~ dnorm(centre, t)", "centre ~ dnorm(0, 1)", "t ~ dexp(9)"
    fit = made_up(equations("abs(k[Subject])*x", *priors), study)
    k, centre = get(fit, "k", "centre")
    assert_allclose(fit.mean_draws(at={"x": 2}), 2 * abs(centre))
    assert list(fit.means().describes) == ["typical Subject"]
    assert_allclose(fit.mean_draws(at={"x": 2}, sample=True), 2 * abs(k).mean(axis=1))


@pytest.fixture(scope="module")
def slow_tail(made_up, study):
    text = "y ~ shape + (shape|Subject)\ntau ~ shape + (1|Subject)"
    priors = {"sd(tau_Intercept|Subject)": "dunif(0.4, 0.45)"}
    return made_up(text, study, family="exgaussian", priors=priors)


def test_a_formula_for_tau_still_describes_new_people(slow_tail):
    a, b, tau, step, sd = get(
        slow_tail,
        *("Intercept", "shape[square]", "tau_Intercept", "tau_shape[square]"),
        "sd(tau_Intercept|Subject)",
    )
    mus = np.column_stack([a, a + b])
    taus = np.exp(np.column_stack([tau, tau + step]) + sd[:, None] ** 2 / 2)
    assert_allclose(slow_tail.mean_draws("shape", parameter="mu"), mus)
    assert_allclose(slow_tail.mean_draws("shape", parameter="tau"), taus, rtol=1e-7)
    assert_allclose(slow_tail.mean_draws("shape"), mus + taus, rtol=1e-6, atol=1e-6)
    table = slow_tail.contrasts("shape", parameter="tau")
    assert table["mean"].item() == pytest.approx(np.diff(taus).mean())
    assert {*table.describes, *slow_tail.contrasts("shape").describes} == {"population"}
    on_link = condition_means(slow_tail.posterior, "shape", parameter="tau", link_scale=True)
    assert_allclose(np.diff(on_link.values)[:, 0], step)


def test_a_parameter_must_be_the_familys_and_follow_the_conditions(slow_tail):
    with pytest.raises(StanwrapError, match="ex-Gaussian family has no parameter 'drift'"):
        slow_tail.means("shape", parameter="drift")
    with pytest.warns(StanwrapWarning, match="sigma does not depend on shape"):
        assert slow_tail.contrasts("shape", parameter="sigma")["sd"].item() == 0


def test_two_parameters_that_share_an_effect_are_averaged_together(made_up, study):
    text = """
        y ~ dshifted_lnorm(mu, 0.3, shift)
        mu <- a + u[Subject] + v[Item]
        log(shift) <- -2*u[Subject]
        u[Subject] ~ dnorm(0, 0.3); v[Item] ~ dnorm(0, t); a ~ dnorm(0, 1); t ~ dunif(0.2, 0.21)
    """.replace("dnorm(0, 0.3)", "dnorm(0, s); s ~ dunif(0.3, 0.31)")
    fit = made_up(text, study)
    a, s, t = get(fit, "a", "s", "t")
    exact = np.exp(a + (s**2 + t**2 + 0.09) / 2) + np.exp(2 * s**2)
    assert_allclose(fit.mean_draws(), exact, rtol=1e-7)


def test_a_lognormal_whose_sigma_varies_has_no_population_mean(made_up, study):
    priors = {"sigma_Intercept": "dnorm(-1, 0.1)"}
    fit = made_up("y ~ (1|Subject)\nsigma ~ (1|Subject)", study, family="lognormal", priors=priors)
    a, log_sigma = get(fit, "Intercept", "sigma_Intercept")
    assert list(fit.means().describes) == ["typical Subject"]
    assert_allclose(fit.mean_draws(), np.exp(a + np.exp(2 * log_sigma) / 2))


def test_counts_are_compared_at_one_number_of_trials(made_up, study):
    data = study.assign(n=10 + 10 * study.IsSquare)
    text = "hit ~ dbinom(n, p)\nlogit(p) <- a[shape]\na[shape] ~ dnorm(0, 1)"
    fit = made_up(text, data)
    chances = special.expit(get(fit, "a")[0])
    assert_allclose(fit.mean_draws("shape"), data.n.mean() * chances)
    assert_allclose(fit.mean_draws("shape", at={"n": 1}), chances)


def test_levels_follow_a_categoricals_own_order(made_up, study):
    data = study.assign(Form=pd.Categorical(study["shape"], ["square", "oval", "round"]))
    fit = made_up(equations("b*IsSquare", "b ~ dnorm(0, 1)"), data)
    assert fit.contrasts("Form")["mean"].to_dict() == pytest.approx(
        {"round - square": -float(fit.draws("b").mean())}
    )


def test_many_factors_need_no_full_grid(made_up):
    rng = np.random.default_rng(0)
    names = [f"f{i}" for i in range(30)]
    data = pd.DataFrame(rng.choice(["no", "yes"], (300, 30)), columns=names)
    fit = made_up(f"y ~ {' + '.join(names)}", data.assign(y=rng.normal(size=300)))
    assert_allclose(fit.mean_draws("f3").diff("f3").squeeze(), fit.draws("f3[yes]"))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"by": "Conditon"}, "Did you mean 'Condition'"),
        ({"at": {"Site": 1}}, "numeric predictors"),
        ({"at": {"Trial": "late"}}, "numbers for 'Trial'"),
        ({"at": 3}, "gives columns their values"),
    ],
)
def test_bad_requests(pen_fit, arguments, message):
    with pytest.raises(StanwrapError, match=message):
        pen_fit.means(**arguments)


def test_a_subjects_own_mean_has_their_effects_in_each_condition(made_up, study):
    fit = made_up("y ~ shape + (1|Subject) + (1|Subject:shape)", study)
    cells = pd.DataFrame({"Subject": 3, "shape": ["round", "square"]})
    assert fit.means("Subject").loc[3, "mean"] == pytest.approx(fit.predict(cells)["mean"].mean())


def test_subjects_as_a_fixed_factor_are_this_sample(made_up, study):
    fit = made_up("y ~ shape + Subject", study.astype({"Subject": "category"}))
    assert set(fit.means("shape").describes) == {"this sample"}
