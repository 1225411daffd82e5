import numpy as np
import pytest
from numpy.testing import assert_allclose

from stanwrap.base.errors import StanwrapError, StanwrapWarning
from stanwrap.posterior.intervals import hpdi

pytestmark = pytest.mark.filterwarnings("error")

ROW = {"Participant": [17], "PenInTeeth": [1], "PenInLips": [0], "Trial": [3]}


def test_fitted_rows_keep_the_users_index(pen_fit, pens):
    means = pen_fit.summary()["mean"]
    expected = pens.Participant.map(lambda subject: means[f"a[{subject}]"])
    expected += means.b1 * pens.PenInTeeth + means.b2 * pens.PenInLips + means.d * pens.Trial
    table = pen_fit.predict()
    assert table.index.equals(pens.index)
    assert_allclose(table["mean"], expected)
    assert table.equals(pen_fit.predict(pens))


def test_new_rows_are_cleaned_like_the_old(pen_fit):
    draws = pen_fit.draws("a[17]") + pen_fit.draws("b1") + 3 * pen_fit.draws("d")
    untidy = {"participant": [" 17"], "PenInTeeth": [True], "PenInLips": [0.0], "Trial": ["3"]}
    expected = [draws.mean(), draws.std(ddof=1), *hpdi(draws, 0.5)]
    assert_allclose(pen_fit.predict(untidy, 0.5).iloc[0], expected)


def test_one_level_of_a_factor_is_coded_as_before(made_up, study):
    fit = made_up("y ~ shape", study)
    assert fit.predict({"shape": ["Square"]})["mean"].item() == pytest.approx(
        fit.summary()["mean"][["Intercept", "shape[square]"]].sum()
    )
    with pytest.raises(StanwrapError, match="oval, which the model has not seen"):
        fit.predict({"shape": ["oval"]})


def test_a_new_subject_comes_from_a_fixed_prior(pen_fit):
    rows = {"PenInTeeth": [0], "PenInLips": [0], "Trial": [0]}
    with pytest.warns(StanwrapWarning, match="no column 'Participant'.*new Participant"):
        table = pen_fit.predict(rows)
    assert list(table.iloc[0][["mean", "sd"]]) == pytest.approx([50, 5], abs=0.3)


def test_each_unseen_subject_has_effects_of_their_own(made_up, study):
    priors = {
        "sd(Intercept|Subject)": "dunif(2.999, 3.001)",
        **dict.fromkeys(["Intercept", "sigma"], "dunif(0, 0.001)"),
    }
    fit = made_up("y ~ 1 + (1|Subject)", study, priors=priors, draws=4000)
    with pytest.warns(StanwrapWarning, match="Subject 98, 99 did not occur"):
        simulated = fit.simulate({"Subject": [98, 98, 99, 3]}).to_numpy()
    assert_allclose(simulated[:, 3], fit.draws("Intercept|Subject[3]"), atol=0.01)
    assert_allclose(np.cov(simulated[:, :3].T), [[9, 9, 0], [9, 9, 0], [0, 0, 9]], atol=0.6)


def test_an_indexed_condition_is_no_subject(made_up, study):
    fit = made_up("y ~ dnorm(b[shape], 1)\nb[shape] ~ dnorm(0, 1)", study)
    with pytest.raises(StanwrapError, match="has not seen"):
        fit.predict({"shape": ["oval"]})
    with pytest.raises(StanwrapError, match="needs 'shape'"):
        fit.predict({"x": [1]})


def test_a_missing_predictor_is_located(pen_fit):
    with pytest.raises(StanwrapError, match="'Trial' has no value in row 0"):
        pen_fit.predict(ROW | {"Trial": [np.nan]})


def test_simulations_add_the_likelihoods_noise_and_repeat(pen_fit):
    simulated = pen_fit.simulate(ROW)
    assert simulated.dims == ("draw", "row")
    mu = pen_fit.draws("a[17]") + pen_fit.draws("b1") + 3 * pen_fit.draws("d")
    z = (simulated[:, 0] - mu) / pen_fit.draws("sigma")
    assert [z.mean(), z.std()] == pytest.approx([0, 1], abs=0.06)
    assert simulated.equals(pen_fit.simulate(ROW))
    assert not simulated.equals(pen_fit.simulate(ROW, seed=2))
    assert pen_fit.simulate(draws=7).shape == (7, 485)


def test_prior_simulations_ignore_the_posterior(made_up, study):
    fit = made_up("y ~ dnorm(a, 3)\na ~ dnorm(10, 4)", study)
    fit.posterior.values[:] = 0
    simulated = fit.simulate(prior=True, draws=5000)[:, 0]
    assert [simulated.mean(), simulated.std()] == pytest.approx([10, 5], abs=0.2)


def test_ratings_are_simulated_on_their_own_scale(made_up, study):
    fit = made_up("rating ~ x", study, family="ordinal")
    simulated = fit.simulate()
    assert set(np.unique(simulated)) == {0, 1, 2, 3, 4}
    assert simulated.mean() == pytest.approx(fit.predict()["mean"].mean(), abs=0.03)


def test_too_much_is_refused_with_a_number_that_fits(pen_fit):
    with pytest.raises(StanwrapError, match="Pass draws=1030927 or fewer"):
        pen_fit.simulate(draws=2_000_000)


def test_an_undefined_prediction_names_its_row(made_up, study):
    fit = made_up("y ~ dnorm(b*log(Age), 1)\nb ~ dnorm(0, 1)", study)
    for method in (fit.predict, fit.simulate):
        with pytest.raises(StanwrapError, match="no finite value for row 1"):
            method({"Age": [1, -1]})
