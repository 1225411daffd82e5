from dataclasses import replace

import numpy as np
import pytest

from stanwrap.api.fitting import Fit
from stanwrap.base.errors import StanwrapError
from stanwrap.inference.posterior import Quadratic
from stanwrap.posterior.intervals import hpdi


def test_each_row_describes_its_labels_draws(pen_fit):
    table = pen_fit.summary(0.5)
    assert list(table.columns) == ["mean", "sd", "lower", "upper", "ess"]
    assert list(table.index) == ["b1", "b2", "d", "sigma", *(f"a[{i}]" for i in range(1, 22))]
    own = pen_fit.posterior.values[:, pen_fit.posterior.model.labels.index("a[17]")]
    assert list(table.loc["a[17]"]) == pytest.approx(
        [own.mean(), own.std(ddof=1), *hpdi(own, 0.5), 2000]
    )
    assert np.array_equal(pen_fit.draws("a[17]"), own)
    assert np.array_equal(pen_fit.draws("a").sel(Participant=17), own)


def test_a_formula_shows_its_intercept_and_not_the_centred_one(made_up, study):
    fit = made_up("y ~ Age + Item + (x|Subject)", study)
    labels = list(fit.summary().index)
    assert labels[0] == "Intercept"
    assert labels.index("cor(Intercept,x|Subject)") < labels.index("x|Subject[1]")
    assert sum("Intercept" in label and "|" not in label for label in labels) == 1
    assert list(fit.draws("Item").level) == ["q", "r", "s"]
    assert np.array_equal(fit.draws("Item").sel(level="r"), fit.draws("Item[r]"))


def test_changing_the_draws_that_were_handed_out_leaves_the_fit_alone(pen_fit):
    before = pen_fit.summary()
    for name in ("a", "b1"):
        pen_fit.draws(name)[:] = 0
    assert pen_fit.summary().equals(before)


def test_an_unknown_name_gets_a_suggestion(pen_fit):
    with pytest.raises(StanwrapError, match="Did you mean 'sigma'"):
        pen_fit.draws("sigam")


def test_quap_reports_its_exact_normal(pen_fit):
    labels = pen_fit.posterior.model.labels
    mode = np.arange(len(labels), dtype=float)
    quadratic = Quadratic(mode, mode + 0.5, -12.0)
    fit = Fit(replace(pen_fit.posterior, method="quap", quadratic=quadratic))
    place = labels.index("b2")
    assert list(fit.summary().loc["b2", ["mean", "sd", "ess"]]) == [place, place + 0.5, 2000]
    assert (fit.mode["b2"], fit.log_likelihood) == (place, -12.0)


def test_other_methods_have_no_mode(pen_fit):
    with pytest.raises(StanwrapError, match='method="quap"'):
        _ = pen_fit.mode
    assert not hasattr(pen_fit, "log_likelihood")


def test_ess_follows_the_method(pen_fit):
    posterior = pen_fit.posterior
    assert set(Fit(replace(posterior, importance_ess=321.0)).means("Condition").ess) == {321.0}
    repeated = np.repeat(posterior.values, 4, axis=0)  # 8,000 draws that are worth 2,000
    nuts = Fit(replace(posterior, method="nuts", chains=4, values=repeated))
    assert nuts.summary().ess.median() == pytest.approx(2000, rel=0.1)
