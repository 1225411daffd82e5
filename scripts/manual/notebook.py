"""docs/lecture.ipynb, made from the tutorial. It holds no output: a student runs it."""

import ast
import re

import nbformat
from nbformat import v4

from .page import ROOT

TUTORIAL, NOTEBOOK = ROOT / "docs" / "tutorial.md", ROOT / "docs" / "lecture.ipynb"

_EXAMPLE = re.compile(
    r"^```python\n(.*?)\n```\n(?:\n*```text\n.*?^```\n)?", re.MULTILINE | re.DOTALL
)
_KERNEL = {"name": "python3", "display_name": "Python 3", "language": "python"}


def notebook() -> str:
    parts = _EXAMPLE.split(TUTORIAL.read_text(encoding="utf-8"))
    cells = []
    for number, part in enumerate(parts):
        if number % 2:
            cells.append(v4.new_code_cell(_displayed(part), id=f"cell-{number}"))
        elif part.strip():
            cells.append(v4.new_markdown_cell(part.strip(), id=f"cell-{number}"))
    return nbformat.writes(v4.new_notebook(cells=cells, metadata={"kernelspec": _KERNEL})) + "\n"


def _displayed(source: str) -> str:
    """A closing `print(table)` becomes `table`, which a notebook sets as a real table."""
    match last := ast.parse(source).body[-1]:
        case ast.Expr(ast.Call(ast.Name("print"), [shown], [])) if not isinstance(
            shown, ast.JoinedStr
        ):
            before = source.splitlines()[: last.lineno - 1]
            return "\n".join([*before, str(ast.get_source_segment(source, shown))])
    return source
