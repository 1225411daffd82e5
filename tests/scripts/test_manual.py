"""The tools that hold the manual to real output."""

from pathlib import Path

import pytest

from scripts.manual.compare import agrees
from scripts.manual.page import examples_in, with_outputs
from scripts.manual.run import Output, is_stale, outputs_of

PAGE = """\
<!-- file: notes/a.txt -->
```text
seed = 4
```

```python
from stanwrap.base.errors import warn
warn("Look.")
print(open("notes/a.txt").read())
```

```text
stale
```

<!-- not run -->
```python
1 / 0
```

```python
print("not shown")
```

Prose.

```text
no output
```

```console
$ stanwrap test none.csv --outcome y \\
    --subject s --within w
stale
```
"""


def run(text, seed_shift=0):
    return [output.text for output in outputs_of(examples_in(text), Path("page.md"), seed_shift)]


def test_a_refresh_replaces_the_outputs_and_nothing_else():
    outputs = run(PAGE)
    assert outputs[-1].startswith("stanwrap: error:")
    refreshed = with_outputs(PAGE, [*outputs[:-1], "new"])
    expected = PAGE.replace("stale", "StanwrapWarning: Look.\nseed = 4", 1).replace("stale", "new")
    assert refreshed == expected


def test_seeds_are_shifted():
    assert "seed = 104" in run(PAGE, 100)[1]


def test_a_warning_may_not_go_unshown():
    text = PAGE.replace("```text\nstale\n```", "")
    examples = list(examples_in(text))
    warning = outputs_of(examples, Path("page.md"))[1]
    assert is_stale(examples[1], text, [warning, warning])
    assert not is_stale(examples[1], text, [warning, Output("", 0.0)])


SHOWN = "20 rows\n2 - 1  1.57  0.82 to 2.29\nstrong  t(9) = 4.06, p = .003\n"
OTHER_SEED = SHOWN.replace("0.82 to 2.29", "0.84 to 2.28")


@pytest.mark.parametrize(
    ("old", "new", "alone", "given_another_seed"),
    [
        ("  1.57", "     1.57", True, True),
        ("1.57", "1.58", True, True),
        ("2.29", "2.33", False, True),
        ("2.29", "2.45", False, False),
        ("1.57", "-1.57", False, False),
        (".003", ".005", False, False),
        ("20 rows", "21 rows", False, False),
        ("strong", "weak", False, False),
    ],
)
def test_only_monte_carlo_error_is_excused(old, new, alone, given_another_seed):
    shown = SHOWN.replace(old, new)
    assert agrees(shown, [SHOWN]) == alone
    assert agrees(shown, [SHOWN, OTHER_SEED]) == given_another_seed


def test_each_line_may_come_from_another_seed():
    shown = "a  3.1  moderate\nb  2.9  inconclusive\n"
    runs = ["a  3.1  moderate\nb  3.0  moderate\n", "a  2.9  inconclusive\nb  2.9  inconclusive\n"]
    assert not agrees(shown, runs[:1])
    assert agrees(shown, runs)


def test_a_line_that_every_seed_prints_must_be_shown():
    warned = f"Look at 3 rows.\n{SHOWN}"
    assert not agrees(SHOWN, [warned, warned.replace("3 rows", "4 rows")])
    assert agrees(SHOWN, [warned, SHOWN])
