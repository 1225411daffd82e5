import numpy as np
import pytest

from stanwrap import StanwrapError
from stanwrap.dependent.find_design import find_design
from stanwrap.dependent.request import Request

ROLES = {"outcome": "y", "subject": "s", "within": ["a", "b"]}


def design_of(data, rows_are_counts=False, **roles):
    return find_design(data, Request(**roles), rows_are_counts)


def test_the_highest_slope_needs_repeated_trials_or_counts(study):
    lower = ((), ("a",), ("b",))
    assert design_of(study(), **ROLES).subject.terms == lower
    assert design_of(study(trials=2), **ROLES).subject.terms == (*lower, ("a", "b"))
    assert design_of(study(), **ROLES, rows_are_counts=True).subject.terms[-1] == ("a", "b")


def test_slopes_are_for_what_varies_within_a_subject_or_item(study):
    data = study(trials=4).assign(word=lambda d: d.i + 10 * d.a, position=lambda d: d.i**2)
    design = design_of(data, **ROLES, between=["g"], item="word", covariates=["age", "position"])
    assert design.subject.terms == ((), ("a",), ("b",), ("a", "b"), ("position",))
    assert design.item.terms == ((), ("b",), ("g",), ("b", "g"), ("age",))


def test_counts_and_means_follow_ids(study):
    data = study(trials=3, keep=0.5).sample(frac=1, random_state=1)
    design = design_of(data, **ROLES)
    cells = data.pivot_table("y", "s", ["a", "b"], aggfunc=["mean", "count"])
    np.testing.assert_allclose(design.cell_means(), cells["mean"])
    np.testing.assert_array_equal(design.counts(), cells["count"].fillna(0))


@pytest.mark.parametrize(
    ("change", "roles", "message"),
    [
        (lambda d: d[d.s == 3], {}, r"'s' has only one subject \(3\)"),
        (lambda d: d[d.b == 1], {}, "'b' has only one level"),
        (lambda d: d.assign(y=4.0), {}, "'y' is 4 in every row"),
        (lambda d: d, {"within": ["a", "g"]}, "'g' never varies within a 's'"),
        (lambda d: d.assign(g=d.g.mask(d.index == 7, 1)), {"between": ["g"]}, "'s' 1 is in more"),
        (lambda d: d, {"between": ["age"]}, "belongs in continuous"),
        (lambda d: d[(d.a != 2) | (d.b != 0)], {}, "No row has a / b = 2 / 0"),
        (lambda d: d.assign(x=1), {"covariates": ["x"]}, "'x' is 1 in every row"),
        (lambda d: d.assign(x=2 * d.age + d.a), {"covariates": ["age", "x"]}, "'x' is collinear"),
        (lambda d: d.assign(i=d.index), {"item": "i"}, "Every 'i' occurs once"),
        (lambda d: d[(d.a + d.b + d.s) % 2 == 0].query("a < 2"), {}, 'period="b"'),
        (lambda d: d.assign(k=d.a), {"cluster": "k"}, r'subject=\["k", "s"\]'),
        (lambda d: d.assign(k=d.g), {"between": ["g"], "cluster": "k"}, "is a single 'k'"),
        (lambda d: d, {"within": list("abcdefg")}, "7 factors is over the limit"),
        (lambda d: d, {"within": list("abcde")}, "5 within factors is over the limit of 4"),
    ],
)
def test_an_unusable_design_is_explained(study, change, roles, message):
    with pytest.raises(StanwrapError, match=message):
        design_of(change(study()), **{**ROLES, **roles})
