import numpy as np
import pytest

from stanwrap.base.errors import StanwrapError
from stanwrap.posterior.probability import probability

a, b, c = np.random.default_rng(0).normal(size=(3, 1000))
DRAWS = {
    **{"a": a, "b": b, "c": c, "a[17]": b, "a[1]": c, "sd(Days|Subject)": a, "note": a},
    **{"cor(Intercept,Days|Subject)": b, "temp[warm]:x": c, "pen in lips": a, "high-load": b},
    **{"1": a, "-1": b, "2 s": c, "log": c, "größe": a},
}


@pytest.mark.parametrize(
    ("statement", "truth"),
    [
        ("a > b", a > b),
        ("a>b>=c", (a > b) & (b >= c)),
        ("a[17] > a[1]", b > c),
        ("a - b - c < -1", a - b - c < -1),
        ("a/2*b + 1e-1 > -c^2", a / 2 * b + 0.1 > -(c**2)),
        ("2**-a > 1.5", 2**-a > 1.5),
        ("abs(a - b) < .5", abs(a - b) < 0.5),
        ("a > 0 or b > 0 and c > 0", (a > 0) | ((b > 0) & (c > 0))),
        ("(a > 0 | b > 0) & not c > 1", ((a > 0) | (b > 0)) & ~(c > 1)),
        ("sd(Days|Subject) > cor(Intercept,Days|Subject)", a > b),
        ("temp[warm]:x < note", c < a),
        ("pen in lips > high-load > 2 s", (a > b) & (b > c)),
        ("`1` - '-1' > 1", a - b > 1),
        ("log(abs(größe)) > log", np.log(abs(a)) > c),
        (" + ".join(["a"] * 3000) + " > 0", a > 0),
    ],
    ids=lambda value: value[:40] if isinstance(value, str) else "",
)
def test_agrees_with_numpy(statement, truth):
    assert probability(statement, DRAWS) == truth.mean()


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("", "Write a comparison"),
        ("a >", "Write a comparison"),
        ("a + b", "needs a comparison"),
        ("a == b", "about equal"),
        ("notes > 0", "Did you mean 'note'"),
        ("a[18] > 0", r"no single quantity 'a\[18\]'"),
        ("temp > 0", "Name one level"),
        ("2 > 1", "backticks"),
        ("sqrt(a) > 1", "undefined"),
        ("(a > 0) + 1 > 0", "cannot be used as a number"),
        ("print(a) > 0", "no single quantity"),
        ("(" * 99 + "a > 0" + ")" * 99, "levels of nesting"),
        (None, "as text"),
    ],
)
def test_bad_statements(statement, message):
    with pytest.raises(StanwrapError, match=message):
        probability(statement, DRAWS)


def test_on_condition_means(pen_fit):
    ordering = pen_fit.probability("PenInTeeth > NoPen > PenInLips", by="Condition")
    assert ordering == pen_fit.probability("b1 > 0 > b2") == pytest.approx(0.25, abs=0.03)
    assert pen_fit.probability("Trial[2] > Trial[1]", by="Trial") == pen_fit.probability("d > 0")
