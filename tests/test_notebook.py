"""The lecture's notebook is the tutorial, and runs in a real kernel."""

import re

import nbformat
import pytest
from nbclient import NotebookClient

from scripts.manual.notebook import NOTEBOOK, TUTORIAL, notebook
from scripts.manual.page import examples_in


@pytest.fixture(scope="module")
def cells(tmp_path_factory):
    """The code cells, after a run."""
    folder = tmp_path_factory.mktemp("class")
    lecture = nbformat.read(NOTEBOOK, as_version=4)
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("MPLBACKEND", raising=False)
        patch.setenv("IPYTHONDIR", str(folder / "ipython"))
        NotebookClient(lecture, timeout=900, resources={"metadata": {"path": folder}}).execute()
    return [cell for cell in lecture.cells if cell.cell_type == "code"]


def warnings_in(text):
    """Each by its first words."""
    return re.findall(r"\w*Warning: \S+ \S+ \S+", text)


def shown_as(cell, kind):
    return [output for output in cell.outputs if kind in output.get("data", {})]


def test_the_notebook_is_made_from_the_tutorial():
    advice = "run scripts/refresh_manual.py docs/tutorial.md"
    assert NOTEBOOK.read_text(encoding="utf-8") == notebook(), advice


def test_each_warning_comes_once_and_where_the_tutorial_shows_it(cells):
    text = TUTORIAL.read_text(encoding="utf-8")
    shown = [warnings_in(text[e.shown]) if e.shown else [] for e in examples_in(text)]
    printed = ("".join(output.get("text", "") for output in cell.outputs) for cell in cells)
    assert list(map(warnings_in, printed)) == shown
    every = [warning for warnings in shown for warning in warnings]
    assert len(every) == len(set(every)) == 3


def test_each_figure_is_drawn_once_and_every_result_is_a_table(cells):
    for cell in cells:
        assert len(shown_as(cell, "image/png")) == cell.source.count("figure = "), cell.source
        results = [output for output in cell.outputs if output.output_type == "execute_result"]
        assert all("<table" in result.data["text/html"] for result in results), cell.source
