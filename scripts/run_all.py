"""The whole lecture, and then the analyses that improve on it. Read results/summary.md after."""

import argparse
import sys
from collections.abc import Callable
from pathlib import Path

from lecture import data
from lecture.batch import lecture_batch

from stanwrap.base.errors import StanwrapError
from stanwrap.batch.runner import run_batch
from stanwrap.cli.run import exit_status
from stanwrap.inference.infer import checked_seed


def parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    results = Path(__file__).resolve().parents[1] / "results"
    add("--out", default=results, metavar="DIR", help="default: results/ in the checkout")
    add("--seed", type=int, default=1, help="default: 1")
    add("--workers", type=int, metavar="N", help="local processes (default: one for each core)")

    add = parser.add_argument_group(
        "the weapon study, in place of its synthetic stand-in"
    ).add_argument
    add(
        "--weapon-prime",
        metavar="FILE",
        help="a row for each subject and prime, or for each subject",
    )
    _names(add, "--weapon-columns", data.WEAPON_COLUMNS, "its columns, if it is long")
    _names(
        add, "--weapon-levels", data.PRIMES, "the primes' labels or, if it is wide, their columns"
    )

    add = parser.add_argument_group(
        "the pen study, in place of its synthetic stand-in"
    ).add_argument
    add("--facial-feedback", metavar="FILE", help="a row for each rating")
    _names(add, "--facial-columns", data.PEN_COLUMNS, "its columns")
    _names(add, "--facial-levels", data.PENS, "the conditions' labels")
    return parser


def _names(add: Callable[..., object], option: str, names: tuple[str, ...], what: str) -> None:
    add(
        option,
        nargs=len(names),
        default=names,
        metavar=tuple(name.upper() for name in names),
        help=f"{what} (default: {' '.join(names)})",
    )


def run() -> int:
    given = parser().parse_args()
    batch = lecture_batch(
        data.weapon_data(given.weapon_prime, given.weapon_columns, given.weapon_levels),
        data.pen_data(given.facial_feedback, given.facial_columns, given.facial_levels),
        checked_seed(given.seed),
    )
    return exit_status(run_batch(batch, given.out, workers=given.workers))


if __name__ == "__main__":
    try:
        sys.exit(run())
    except StanwrapError as error:
        print(f"run_all.py: error: {error}", file=sys.stderr)
        sys.exit(2)
    except KeyboardInterrupt:
        sys.exit(130)
