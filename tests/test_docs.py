"""Every Python example in the manual runs, page by page, in an empty folder."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def examples(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(encoding="utf-8"), re.S | re.M)


@pytest.mark.filterwarnings("ignore::stanwrap.StanwrapWarning")
@pytest.mark.parametrize("page", [*filter(examples, PAGES)], ids=lambda page: page.name)
def test_the_examples_run(page, tmp_path, monkeypatch):
    import matplotlib.pyplot as plt

    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")
    namespace = {}
    for example in examples(page):
        exec(compile(example, page.name, "exec"), namespace)
    plt.close("all")
    assert "sw" in namespace


def test_the_readme_shows_real_output(capsys, tmp_path, monkeypatch):
    """The words must be the same. Digits may differ a little between processors."""
    shown = re.search(r"^```text\n(.*?)^```", PAGES[0].read_text(encoding="utf-8"), re.S | re.M)[1]
    monkeypatch.chdir(tmp_path)  # the example writes a report
    exec(examples(PAGES[0])[0], {})
    printed, number = capsys.readouterr().out, re.compile(r"-?\d*\.?\d+")
    assert number.sub("", printed).split() == number.sub("", shown).split()
    found, expected = (list(map(float, number.findall(text))) for text in (printed, shown))
    assert found == pytest.approx(expected, abs=0.2)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    text = re.sub(r"```.*?```|`[^`]*`", "", page.read_text(encoding="utf-8"), flags=re.S)
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", text)
    assert [target for target in targets if not (page.parent / target).exists()] == []
