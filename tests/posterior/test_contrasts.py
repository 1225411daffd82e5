import numpy as np
import pytest

from stanwrap.errors import StanwrapError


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
