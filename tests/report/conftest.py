import itertools
import re
import warnings
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest

import stanwrap as sw

HOSTILE = {
    "outcome": "$\\frac{cost$ <img src=x onerror=\"document.title='run'\">",
    "factor": "_" + "a_very_long_name_without_spaces_" * 3,
    "levels": ["</p><script>document.title='run'</script>", "{{ 7 * 7 }} $x^$ & {0}"],
}


class Page(HTMLParser):
    """A report as a reader gets it: each section's text, and every tag."""

    def __init__(self, path):
        super().__init__()
        self.path, self.source = path, path.read_text(encoding="utf-8")
        self.tags, self.sections, self._title = [], {}, None
        self.feed(self.source)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))
        if tag in ("h2", "nav"):
            self._title = "" if tag == "h2" else None

    def handle_data(self, data):
        if self._title == "":
            self._title, self.sections[data] = data, ""
        elif self._title:
            self.sections[self._title] += data

    def __getitem__(self, title):
        return re.sub(r"\s+", " ", self.sections[title])

    def all(self, name):
        return [attributes for tag, attributes in self.tags if tag == name]


@pytest.fixture(scope="session")
def page_of(tmp_path_factory):
    def write(subject, **options):
        path = tmp_path_factory.mktemp("report") / "report.html"
        subject.report(path, **options)
        return Page(path)

    return write


@pytest.fixture(scope="session")
def sleep():
    data = sw.example("sleep")
    return sw.dependent_test(data, outcome="extra", subject="ID", within="group", seed=1)


@pytest.fixture(scope="session")
def hostile(tmp_path_factory):
    """Synthetic skewed trials with labels that are markup, read from a file in a private folder."""
    cells = itertools.product(range(20), HOSTILE["levels"], range(12))
    data = pd.DataFrame(cells, columns=["id", HOSTILE["factor"], "trial"])
    rng = np.random.default_rng(1)
    times = rng.normal(500, 40, 20)[data["id"]] + rng.exponential(60, len(data))
    data[HOSTILE["outcome"]] = np.where(data.index == 5, np.nan, times)
    data["id"] = "person-" + data["id"].astype(str)
    data["email"] = "someone@example.org"
    path = tmp_path_factory.mktemp("private-folder") / "trials.parquet"
    data.to_parquet(path)
    with warnings.catch_warnings(action="ignore", category=sw.StanwrapWarning):
        return sw.dependent_test(
            path,
            outcome=HOSTILE["outcome"],
            subject="id",
            within=HOSTILE["factor"],
            seed=1,
        )


@pytest.fixture(scope="session")
def hostile_labels():
    return HOSTILE


@pytest.fixture(scope="session")
def hostile_page(hostile, page_of):
    return page_of(hostile)
