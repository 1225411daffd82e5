"""Declared studies, run reproducibly."""

from os import PathLike
from typing import TYPE_CHECKING, Any

from stanwrap.errors import warn

if TYPE_CHECKING:
    from stanwrap.batch.runner import Run


def run_study(
    path: str | PathLike[str],
    out: str | PathLike[str],
    *,
    workers: int | None = None,
    executor: Any = None,
    progress: bool = True,
) -> "Run":
    """Run the analyses of a study file into the folder `out`, skipping those that are unchanged.

    They run in `workers` local processes, or on `executor`: a Dask scheduler's address, a Dask
    client, or a `concurrent.futures.Executor`. Mistakes in the file raise an error before any work.
    An analysis that fails gives a warning and is listed in `failed`, and the others go on.
    """
    from stanwrap.batch.runner import run_batch
    from stanwrap.batch.study import read_study_file

    run = run_batch(
        read_study_file(path), out, workers=workers, executor=executor, progress=progress
    )
    for text in run.warnings:
        warn(text)
    for name, reason in run.failed.items():
        warn(f"{name} failed: {reason}")
    return run
