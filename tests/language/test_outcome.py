import numpy as np
import pandas as pd
import pytest

from stanwrap.base.errors import StanwrapError
from stanwrap.language.build import build_model

WORDS = ["never", "sometimes", "often", "always"]


def build(y, family, **options):
    return build_model("y ~ 1", {"y": y}, family=family, **options)


@pytest.mark.parametrize(
    ("y", "expected", "noted"),
    [
        ([True, False, True], [1, 0, 1], False),
        ([True, None, False], [1, 0], False),
        (["yes", "no", "yes"], [1, 0, 1], True),
        (pd.Categorical(["hit", "miss"], ["miss", "hit"]), [1, 0], False),
        (pd.Categorical([1, 0]), [1, 0], False),
    ],
)
@pytest.mark.parametrize("family", ["bernoulli", "binomial"])
def test_two_valued_outcomes(y, expected, noted, family):
    model = build(y, family)
    assert (list(model.y), bool(model.table.notes)) == (expected, noted)


@pytest.mark.parametrize(
    ("y", "levels", "ranks"),
    [
        ([5, 1, 3], (1, 2, 3, 4, 5), [5, 1, 3]),
        ([-1.0, 1.0], (-1, 0, 1), [1, 3]),
        ([0, 75, 25], (0, 25, 50, 75), [1, 4, 2]),
        (pd.Categorical(["often", "never"], WORDS), tuple(WORDS), [3, 1]),
        (pd.Categorical([1, 3], [3, 2, 1], ordered=True), (3, 2, 1), [3, 1]),
    ],
)
def test_ordered_categories(y, levels, ranks):
    model = build(y, "ordinal", link="probit")
    assert (model.outcome.levels, list(model.y)) == (levels, ranks)
    assert (len(model.thresholds.levels), model.thresholds.link) == (len(levels) - 1, "probit")


@pytest.mark.parametrize(
    ("y", "family", "options", "message"),
    [
        ([1, 0, 2], "lognormal", {}, "row 1 "),
        ([1, 2, 2.5], "poisson", {}, "row 2 "),
        ([1, 2, 1], "bernoulli", {}, "row 1 "),
        ([1, np.inf, 2], "gaussian", {}, "infinite value .* row 1 "),
        ([1, 2, 1], "binomial", {}, r"trials\(n\)"),
        ([0, 50, 101], "ordered_beta", {"bounds": (0, 100)}, "row 2 "),
        ([0, 50, 100], "ordered_beta", {}, "bounds="),
        ([0, 1], "ordered_beta", {"bounds": (1, 0)}, "two ends"),
        ([0, 1], "gaussian", {"bounds": (0, 1)}, "does not use"),
        ([1, 2.5], "ordinal", {}, "whole numbers"),
        ([1, 2, 1e15], "ordinal", {}, "categories, over the limit"),
        (WORDS, "ordinal", {}, "order of the labels"),
        (pd.Categorical(WORDS), "ordinal", {}, "order of the labels"),
        (WORDS, "bernoulli", {}, "two labels"),
        (WORDS, "gaussian", {}, "has labels"),
        ([0.1, 0.1, 0.1], "gaussian", {}, "is constant"),
        ([1, 1, 1], "bernoulli", {}, "is constant"),
        ([3, 3], "ordinal", {}, "is constant"),
        ([1e300, -1e300], "gaussian", {}, "Rescale"),
        ([-1, -2], "gaussian", {"link": "log"}, "mean is above zero"),
        ([1, 2], "poisson", {"link": "logit"}, "no link 'logit'"),
        ([1, 2], "gausian", {}, "Did you mean 'gaussian'"),
    ],
)
def test_unusable_outcomes(y, family, options, message):
    with pytest.raises(StanwrapError, match=message):
        build(y, family, **options)
