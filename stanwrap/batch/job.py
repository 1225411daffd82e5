"""A task at work, in a worker.

Files come and go as bytes. So a cluster needs no shared disk, and only the process that holds
the output folder's lock ever writes there.
"""

import tempfile
import threading
import time
import traceback
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from stanwrap.batch import keys
from stanwrap.batch.task import Task
from stanwrap.errors import StanwrapError, StanwrapWarning
from stanwrap.report import export
from stanwrap.tables.frames import distinct_names
from stanwrap.tables.table import Table

if TYPE_CHECKING:
    from matplotlib.figure import Figure

ANSWER = "answer.txt"  # shown on the index page
SYNTHETIC = "Synthetic data: draw no scientific conclusion from them."

# Warning filters belong to the whole process, so its threads take turns.
_ONE_AT_A_TIME = threading.Lock()
_loaded_versions = cache(keys.versions)  # a worker keeps the code that it first imported


@dataclass(frozen=True)
class Job:
    """What a task's function is given. What it writes is labelled if the data are synthetic."""

    task: Task
    seed: int
    inputs: Mapping[str, Path]  # the needed files, by the name of the task that wrote each
    folder: Path

    @property
    def table(self) -> Table:
        assert self.task.data is not None
        return self.task.data.table

    @property
    def is_synthetic(self) -> bool:
        return self.task.data is not None and self.task.data.is_synthetic

    def write_table(self, name: str, frame: pd.DataFrame) -> None:
        if self.is_synthetic:
            column = distinct_names([*frame.columns, "data"])[-1]
            frame = frame.assign(**{column: "synthetic"})
        export.write_csv(frame, self.folder / f"{name}.csv")

    def write_figure(self, name: str, figure: "Figure") -> None:
        if self.is_synthetic:
            figure.supxlabel(SYNTHETIC, fontsize="small", style="italic")
        (self.folder / f"{name}.png").write_bytes(export.png(figure, dpi=120))

    def write_answer(self, text: str) -> None:
        label = f"{SYNTHETIC}\n\n" if self.is_synthetic and "are synthetic" not in text else ""
        (self.folder / ANSWER).write_text(f"{label}{text}\n", encoding="utf-8")


@dataclass(frozen=True)
class Product:
    files: dict[str, bytes]
    warnings: tuple[str, ...]
    versions: dict[str, str]  # the worker's, which on a cluster may not be ours
    seconds: float


def perform(task: Task, seed: int, inputs: Mapping[str, bytes]) -> Product:
    with (
        _ONE_AT_A_TIME,
        tempfile.TemporaryDirectory(prefix="stanwrap-") as scratch,
        _own_warnings() as caught,
    ):
        start, versions = time.monotonic(), _loaded_versions()
        paths = {name: Path(scratch, f"{name}.input") for name in inputs}
        for name, path in paths.items():
            path.write_bytes(inputs[name])
        (folder := Path(scratch, "output")).mkdir()
        _run(task.run, Job(task, seed, paths, folder))
        return Product(
            {path.name: path.read_bytes() for path in sorted(folder.iterdir())},
            tuple(dict.fromkeys(caught)),
            versions,
            time.monotonic() - start,
        )


@contextmanager
def _own_warnings() -> Iterator[list[str]]:
    """Collect ours from this thread. Another thread may be the one that runs the batch."""
    caught, thread, show = list[str](), threading.get_ident(), warnings.showwarning

    def collect(message: Warning | str, category: type[Warning], *rest: Any, **named: Any) -> None:
        if category is StanwrapWarning and threading.get_ident() == thread:
            caught.append(str(message))
        else:
            show(message, category, *rest, **named)

    with warnings.catch_warnings(action="always", category=StanwrapWarning):
        warnings.showwarning = collect
        yield caught


def _run(function: Callable[[Job], Any], job: Job) -> None:
    try:
        function(job)
    except StanwrapError:
        raise
    except Exception as error:  # said here, where the traceback is
        place = traceback.extract_tb(error.__traceback__)[-1]
        raise StanwrapError(
            f"Unexpected {type(error).__name__} at line {place.lineno} of "
            f"{Path(place.filename).name}: {error}"
        ) from error
