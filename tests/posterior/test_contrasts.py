import numpy as np
import pandas as pd
import pytest

from stanwrap.base.errors import StanwrapError


def test_all_pairs_are_later_minus_earlier(pen_fit):
    b1, b2 = (pen_fit.draws(name).to_numpy() for name in ("b1", "b2"))
    table = pen_fit.contrasts("Condition", rope=(-0.2, 0.5))
    expected = {
        "PenInLips - NoPen": b2,
        "PenInTeeth - NoPen": b1,
        "PenInTeeth - PenInLips": b1 - b2,
    }
    assert list(table.index) == list(expected)
    for label, draws in expected.items():
        assert list(table.loc[label, ["mean", "sd", "p_above_0", "p_in_rope"]]) == pytest.approx(
            [draws.mean(), draws.std(ddof=1), np.mean(draws > 0), np.mean(abs(draws - 0.15) < 0.35)]
        )


def test_simple_effects_and_an_interaction(made_up, study):
    fit = made_up("y ~ shape*ink + (1|Subject)", study)
    means = fit.summary()["mean"]
    main, both = means["shape[square]"], means["shape[square]:ink[mono]"]
    assert fit.contrasts("shape", within="ink")["mean"].to_dict() == pytest.approx(
        {("color", "square - round"): main, ("mono", "square - round"): main + both}
    )
    assert fit.contrasts("shape")["mean"].item() == pytest.approx(main + both / 2)
    interaction = fit.contrasts(["shape", "ink"], weights={"interaction": [1, -1, -1, 1]})
    assert interaction["mean"].to_dict() == pytest.approx({"interaction": both})
    one = fit.contrasts(["shape", "ink"], weights={("square", "color"): 1, "round:color": -1})
    assert one["mean"].to_dict() == pytest.approx({"square:color - round:color": main})


def test_weights_by_level_make_their_own_label(pen_fit):
    b1, b2 = pen_fit.summary()["mean"][["b1", "b2"]]
    table = pen_fit.contrasts(
        "Condition", weights={"NoPen": -0.5, "PenInLips": -0.5, "PenInTeeth": 1}
    )
    assert table["mean"].to_dict() == pytest.approx(
        {"PenInTeeth - 0.5*NoPen - 0.5*PenInLips": b1 - b2 / 2}
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"weights": {"NoPan": 1}}, "Did you mean 'NoPen'"),
        ({"weights": [1, -1]}, "a number for each level"),
        ({"weights": [0, 0, 0]}, "not all zero"),
        ({"weights": {"NoPen": "x"}}, "a number for each level"),
        ({"rope": (1, -1)}, "rope is"),
        ({"rope": -1}, "rope is"),
        ({"within": "Condition"}, "nothing to compare"),
    ],
)
def test_bad_requests(pen_fit, arguments, message):
    with pytest.raises(StanwrapError, match=message):
        pen_fit.contrasts("Condition", **arguments)


def test_trends_over_declared_levels_have_the_textbooks_weights(made_up, study):
    data = study.assign(step=pd.Categorical(study.Item, list("qpsr"), ordered=True))
    fit = made_up("y ~ step", data)
    weights = {"linear": [-3, -1, 1, 3], "quadratic": [1, -1, -1, 1], "cubic": [-1, 3, -3, 1]}
    table = fit.contrasts("step", weights="poly")
    assert table.drop(columns="coding").equals(fit.contrasts("step", weights=weights))
    assert table.coding["linear"] == "-3, -1, 1, 3"


def test_trends_over_numbers_are_least_squares_coefficients(made_up, study):
    doses = [0, 1, 2.5, 10]
    data = study.assign(dose=study.Item.map(dict(zip("pqrs", doses, strict=True))))
    fit = made_up("y ~ factor(dose)", data)
    means = fit.means("dose")["mean"]
    leading = [np.polyfit(doses, means, degree)[0] for degree in (1, 2, 3)]
    assert list(fit.contrasts("dose", weights="poly")["mean"]) == pytest.approx(leading)


def test_interaction_contrasts_multiply_those_of_each_column(made_up, study):
    fit = made_up("y ~ shape*step", study.assign(step=study.Subject % 3))
    step = np.diff(fit.means(["step", "shape"])["mean"].to_numpy().reshape(3, 2))[:, 0]
    table = fit.contrasts(["step", "shape"], weights="interaction")
    assert table["mean"]["(2 - 0) x (square - round)"] == pytest.approx(step[2] - step[0])
    assert len(table) == 3
    table = fit.contrasts(["step", "shape"], weights=["poly", {"round": 1, "square": -1}])
    assert table["mean"]["linear x (round - square)"] == pytest.approx((step[0] - step[2]) / 2)


@pytest.mark.parametrize(
    ("by", "weights", "message"),
    [
        ("Condition", "poly", "levels="),
        ("Condition", "interaction", "two or more columns"),
        ("Condition", "polly", "Did you mean 'poly'"),
        ("Condition", [[1, -1, 0], [0, 1, -1]], "name them"),
        (["PenInTeeth", "PenInLips"], "interaction", "1:1 does not occur"),
    ],
)
def test_weights_that_do_not_suit_the_columns(pen_fit, by, weights, message):
    with pytest.raises(StanwrapError, match=message):
        pen_fit.contrasts(by, weights=weights)
