"""Run the examples of the manual's pages, and put their real output into the pages.

docs/api.md is made anew from the docstrings, and docs/lecture.ipynb from the tutorial.
"""

import argparse
from pathlib import Path

from manual import api, notebook
from manual.page import PAGES, examples_in, with_outputs
from manual.run import outputs_of


def refresh(page: Path) -> None:
    if page == api.PAGE:
        page.write_text(api.reference(), encoding="utf-8", newline="\n")
    text = page.read_text(encoding="utf-8")
    examples = list(examples_in(text))
    outputs = outputs_of(examples, page)
    for example, output in zip(examples, outputs, strict=True):
        print(f"{page.name}:{example.line}: {output.cpu_seconds:.1f} s of CPU")
        if output.warns and not example.shown:
            raise SystemExit(f"It shows no output, but it warns:\n{output.text}")
    text = with_outputs(text, [output.text for output in outputs])
    page.write_text(text, encoding="utf-8", newline="\n")
    if page == notebook.TUTORIAL:
        notebook.NOTEBOOK.write_text(notebook.notebook(), encoding="utf-8", newline="\n")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pages", nargs="*", type=Path, default=PAGES, help="default: all")
    for page in parser.parse_args().pages:
        refresh(page.resolve())
