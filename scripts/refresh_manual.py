"""Run the examples of the manual's pages, and put their real output into the pages."""

import argparse
import os
from pathlib import Path

from manual.page import PAGES, examples_in, with_outputs
from manual.run import outputs_of


def refresh(page: Path) -> None:
    text = page.read_text(encoding="utf-8")
    examples, outputs = list(examples_in(text)), []
    before = sum(os.times()[:4])
    for example, output in zip(examples, outputs_of(examples, page), strict=True):
        outputs.append(output)
        now = sum(os.times()[:4])
        print(f"{page.name}:{example.line}: {now - before:.1f} s of CPU")
        before = now
    page.write_text(with_outputs(text, outputs), encoding="utf-8", newline="\n")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pages", nargs="*", type=Path, default=PAGES, help="default: all")
    for page in parser.parse_args().pages:
        refresh(page.resolve())
