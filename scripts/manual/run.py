"""Run a page's examples as a reader would: in order, in a folder with nothing but data/."""

import io
import re
import shlex
import shutil
import tempfile
import warnings
from collections.abc import Iterable, Iterator
from contextlib import chdir, redirect_stderr, redirect_stdout
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt

from stanwrap import StanwrapWarning
from stanwrap.cli.main import main

from .page import ROOT, Command, Example, File

_SEED = re.compile(r"(\bseed ?= ?|--seed )(\d+)")


def outputs_of(examples: Iterable[Example], page: Path, seed_shift: int = 0) -> Iterator[str]:
    """What each example prints, warnings included. `seed_shift` is added to every seed."""
    namespace: dict[str, Any] = {"__name__": "__main__"}
    plt.switch_backend("agg")
    with tempfile.TemporaryDirectory() as temporary, chdir(temporary):
        folder = Path.cwd()
        shutil.copytree(ROOT / "data", "data")
        for example in examples:
            source = _SEED.sub(lambda seed: f"{seed[1]}{int(seed[2]) + seed_shift}", example.source)
            with redirect_stdout(io.StringIO()) as printed:
                if isinstance(example, File):
                    Path(example.name).parent.mkdir(parents=True, exist_ok=True)
                    Path(example.name).write_text(source, encoding="utf-8")
                elif isinstance(example, Command):
                    _run_command(source)
                else:
                    _run_python("\n" * (example.line - 1) + source, page, namespace, example)
            plt.close("all")
            yield printed.getvalue().replace(str(folder), ".")


def _run_python(source: str, page: Path, namespace: dict[str, Any], example: Example) -> None:
    def show(message: Warning | str, category: type[Warning], *_: object, **__: object) -> None:
        if issubclass(category, StanwrapWarning):
            print(f"StanwrapWarning: {message}")
            shown.append(message)

    shown: list[Warning | str] = []
    with warnings.catch_warnings(action="always", category=StanwrapWarning):
        warnings.showwarning = show
        exec(compile(source, page, "exec"), namespace)
    if shown and not example.shown:
        raise AssertionError(f"{page}:{example.line} shows no output, but it warns: {shown[0]}")


def _run_command(command: str) -> None:
    """Progress, and notices such as that of a first compile, are left out."""
    program, *arguments = shlex.split(command.replace("\\\n", " "), comments=True)
    assert program == "stanwrap", f"Only stanwrap is run, so this belongs in `sh`: {command}"
    with (
        redirect_stdout(io.StringIO()) as printed,
        redirect_stderr(io.StringIO()) as notices,
        warnings.catch_warnings(action="always", category=StanwrapWarning),
    ):
        main(arguments)
    problems = re.findall(r"^stanwrap: (?:warning|error):.*\n", notices.getvalue(), re.MULTILINE)
    print(*problems, printed.getvalue(), sep="", end="")
