import numpy as np
import pytest

import stanwrap as sw

WEAPON = ["WPmodel0b", "WPmodel1b", "WPmodel0", "WPmodel0c", *(f"WPmodel{k}" for k in (1, 2, 3, 4))]
ALL = [*WEAPON, *(f"FFmodel{k}" for k in range(4))]


@pytest.mark.parametrize("name", ALL)
def test_quap_matches_the_slides_and_rethinking(name, lecture, lecture_fit):
    slides, rethinking = lecture[name]["slides"], lecture[name]["rethinking_on_standin"]
    fit = lecture_fit(name, "quap")
    # The slides' optimiser stopped early on WPmodel0c.
    tolerance = 0.1 if name == "WPmodel0c" else 0.05
    assert dict(fit.mode[list(slides["mode"])]) == pytest.approx(slides["mode"], abs=tolerance)
    assert fit.log_likelihood == pytest.approx(slides["log_likelihood"], abs=0.05)
    sds = fit.summary()["sd"][list(rethinking["sd"])]
    assert dict(sds) == pytest.approx(rethinking["sd"], rel=0.01)


@pytest.mark.filterwarnings("ignore:WAIC is unreliable")
@pytest.mark.parametrize("name", ALL)
def test_waic_matches_rethinking(name, lecture, lecture_fit):
    rethinking = lecture[name]["rethinking_on_standin"]
    fit = lecture_fit(name, "quap", rethinking["draws"])
    row = sw.compare(fit, criterion="waic").iloc[0]
    assert row["WAIC"] == pytest.approx(rethinking["waic"], abs=1.0)
    assert row["SE"] == pytest.approx(rethinking["waic_se"], abs=0.5)
    assert row["pWAIC"] == pytest.approx(rethinking["p_waic"], abs=0.6)


def test_the_twelve_models_need_two_programs(lecture_fit):
    fits = (lecture_fit(name, method) for name in ALL for method in ("quap", "auto"))
    assert len({fit.posterior.stan_code for fit in fits}) == 2


def test_an_overconfident_quap_says_so(lecture):
    model = lecture["WPmodel2"]
    with pytest.warns(sw.StanwrapWarning, match="far from the true posterior"):
        fit = sw.fit(model["model"], model["data"], method="quap", seed=1)
    assert len(fit.problems) == 1


@pytest.mark.parametrize("name", ["WPmodel0c", "WPmodel1b", "FFmodel1"])
def test_a_good_quap_has_no_problem(name, lecture_fit):
    assert lecture_fit(name, "quap").problems == []


@pytest.mark.filterwarnings("ignore::stanwrap.StanwrapWarning")
def test_the_mode_does_not_depend_on_the_seed(lecture):
    model = lecture["WPmodel1"]
    fits = (sw.fit(model["model"], model["data"], method="quap", seed=s) for s in range(20))
    assert np.ptp([fit.mode for fit in fits], axis=0).max() < 1e-3


def test_a_multilevel_model_has_no_joint_mode():
    with pytest.raises(sw.StanwrapError, match="quap cannot fit a multilevel model"):
        sw.fit("Reaction ~ Days + (1|Subject)", sw.example("sleepstudy"), method="quap")


def test_a_mode_on_its_bound_claims_no_sd():
    text = "y ~ dnorm(mu, sigma); mu ~ dnorm(0, 100); sigma ~ dunif(0, 2)"
    with pytest.warns(sw.StanwrapWarning, match="against its prior's bound of 2"):
        fit = sw.fit(text, {"y": [-9.0, 4, 12, -3, 7, 0]}, method="quap", seed=1)
    sd = dict(zip(fit.posterior.model.labels, fit.posterior.quadratic.sd, strict=True))
    assert np.isnan(sd["sigma"])
    assert sd["mu"] == pytest.approx(2 / np.sqrt(6), rel=0.01)
