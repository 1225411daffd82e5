"""Everything public has a numpydoc docstring, whose examples run, and is in the API reference."""

import doctest

import matplotlib.pyplot as plt
import pytest

import stanwrap as sw
from scripts.manual import api

ENTRIES = list(api.entries())
MAIN = {"sw.dependent_test", "sw.fit", "sw.compare", "sw.plan", "sw.read_data"}


def each(entries):
    return pytest.mark.parametrize("entry", entries, ids=lambda entry: entry.name)


@each(ENTRIES)
def test_the_docstring_says_what_goes_in_and_what_comes_out(entry):
    sections = entry.sections
    assert sections[""].strip().endswith((".", "?")), "It needs a summary."
    if signature := entry.signature:
        described = api.items(sections.get("Parameters", ""))
        names = [name for head, _ in described for name in head.split(" : ")[0].split(", ")]
        assert sorted(name.lstrip("*") for name in names) == sorted(signature.parameters)
        assert ("Returns" in sections) == (signature.return_annotation is not None)
    assert "Examples" in sections or entry.name not in MAIN


@pytest.mark.filterwarnings("ignore::stanwrap.StanwrapWarning")
@each([entry for entry in ENTRIES if ">>>" in entry.docstring])
def test_the_examples_in_the_docstring_are_true(entry, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")
    test = doctest.DocTestParser().get_doctest(entry.docstring, {"sw": sw}, entry.name, None, 0)
    runner = doctest.DocTestRunner(
        optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE, verbose=False
    )
    failed = runner.run(test).failed
    plt.close("all")
    assert not failed


def test_the_reference_is_complete_and_up_to_date():
    names = {entry.name for entry in ENTRIES}
    assert {f"sw.{name}" for name in sw.__all__} | {"Fit.means", "Result.contrasts"} <= names
    advice = "run scripts/refresh_manual.py docs/api.md"
    assert api.PAGE.read_text(encoding="utf-8") == api.reference(), advice
