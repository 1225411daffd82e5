import pytest

from stanwrap.base.errors import StanwrapError
from stanwrap.batch.toml import parse_toml


@pytest.mark.parametrize("rest", ["", "\n", '\n\nsubject = "id"\n'])
@pytest.mark.parametrize(
    ("slip", "advice"),
    [
        ("outcome = rt", "Put text in quotes"),
        ("within = [a, b]", "Put text in quotes"),
        ('outcome = "rt', "Close the quotation"),
        ("outcome = \u201crt\u201d", "straight quotes"),
        ('outcome: "rt"', "Put = between"),
        ('outcome <- "rt"', "Put = between"),
        ("save = True", "small letters"),
        ("item = None", "leave the line out"),
        ("item =", "leave the line out"),
        ('within = c("a", "b")', "square brackets"),
        ('within = "a", "b"', "Several go in brackets"),
        ('within = ["a" "b"]', "commas"),
        ('within = ["a", "b"', "close it"),
        ("prob = .95", "digit before it"),
        ('levels = {"phase": ["pre"]}', "not a colon"),
        ('derive = { a = "x",', "one line"),
        (r'file = "C:\Users\data.csv"', "forward slashes"),
        ("[designs.my test]", "no spaces"),
        ("[designs.a]", "twice"),
        ("seed = 2", "twice"),
    ],
)
def test_a_slip_is_shown_on_its_line_with_what_to_write(slip, advice, rest):
    with pytest.raises(StanwrapError, match=f"^study.toml, line 3: .*{advice}") as caught:
        parse_toml(f"[designs.a]\r\nseed = 1\r\n{slip}{rest}", "study.toml", StanwrapError)
    assert slip in str(caught.value)
