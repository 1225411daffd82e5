"""The manual's examples run, show their real output, and link to what exists."""

import re

import pytest

from scripts.manual.page import PAGES, examples_in
from scripts.manual.run import is_stale, outputs_of

OTHER_SEEDS = 8


def read(page):
    return page.read_text(encoding="utf-8")


def anchors(page):
    """As GitHub makes them from headings."""
    prose = re.sub(r"```.*?```", "", read(page), flags=re.S)
    headings = re.findall(r"^#+ (.*)", prose, re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize(
    "page", [page for page in PAGES if any(examples_in(read(page)))], ids=lambda page: page.name
)
def test_the_examples_run_and_show_their_real_output(page):
    text = read(page)
    examples = list(examples_in(text))
    runs = {example.line: [] for example in examples}
    needed = examples
    for shift in range(1 + OTHER_SEEDS):
        for example, output in zip(needed, outputs_of(needed, page, 100 * shift), strict=True):
            runs[example.line].append(output)
        stale = [e for e in needed if is_stale(e, text, runs[e.line])]
        if not stale:
            return
        needed = examples[: examples.index(stale[-1]) + 1]
    advice = f"{page.name}:{stale[0].line} is out of date: run scripts/refresh_manual.py"
    shown = text[stale[0].shown] if stale[0].shown else ""
    assert shown == runs[stale[0].line][0].text, advice


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`]*`", "", read(page), flags=re.S)
    broken = []
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(f"{path}#{anchor}")
    assert broken == []
