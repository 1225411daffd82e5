"""`stanwrap run`: a study file's analyses."""

import argparse
import sys
from typing import TYPE_CHECKING, Any

from stanwrap.base.errors import warn
from stanwrap.cli.arguments import OVERWRITE

if TYPE_CHECKING:
    from stanwrap.batch.runner import Run


def add_parser(subparsers: Any) -> None:
    parser = subparsers.add_parser(
        "run",
        help="run the analyses that a study file declares",
        description="Check a study file, then run whatever in it has no current results.",
    )
    parser.set_defaults(run=run)
    parser.add_argument("study", help="a TOML file of data, designs, models and comparisons")
    parser.add_argument("--out", required=True, metavar="DIR", help="the folder for the results")
    parser.add_argument("--overwrite", **OVERWRITE)
    add = parser.add_mutually_exclusive_group().add_argument
    add("--workers", type=int, metavar="N", help="local processes (default: one for each core)")
    add("--scheduler", metavar="ADDRESS", help="run on a Dask cluster, such as tcp://HOST:8786")


def run(arguments: argparse.Namespace) -> int:
    from stanwrap.batch.runner import run_batch
    from stanwrap.batch.study import read_study_file

    batch = read_study_file(arguments.study)
    done = run_batch(
        batch,
        arguments.out,
        workers=arguments.workers,
        executor=arguments.scheduler,
        overwrite=arguments.overwrite,
    )
    for text in done.warnings:
        warn(text)
    return exit_status(done)


def exit_status(done: "Run") -> int:
    """Say how the run went. It is 1 if any analysis failed."""
    for name, reason in done.failed.items():
        print(f"stanwrap: error: {name} failed: {reason}", file=sys.stderr)
    print(done)
    return 1 if done.failed else 0
