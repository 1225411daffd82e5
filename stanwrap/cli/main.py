"""The `stanwrap` command.

Each subcommand is a module with `add_parser(subparsers)`. That adds its parser and calls
`set_defaults(run=function)`; the function takes the parsed arguments and returns the exit status,
or None for success.
"""

import argparse
import importlib
import importlib.metadata
import os
import sys
import warnings
from collections.abc import Sequence

from stanwrap.errors import StanwrapError

_COMMANDS = [
    "test",
    "plan",
    "run",
    "doctor",
]


def main(argv: Sequence[str] | None = None) -> int:
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            arguments = _parser().parse_args(argv)
            status = arguments.run(arguments)
            sys.stdout.flush()
            return status or 0
    except StanwrapError as error:
        # A message has more than one line only where it points into the user's own text.
        print(f"stanwrap: error: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        # The reader has gone, as `head` does. Python would try the pipe again at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="stanwrap",
        description="Bayesian analysis of paired and repeated-measures experiments.",
    )
    version = importlib.metadata.version("stanwrap")
    parser.add_argument("--version", action="version", version=f"stanwrap {version}")
    subparsers = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name in _COMMANDS:
        importlib.import_module(f"stanwrap.cli.{name}").add_parser(subparsers)
    return parser


def _show_warning(message: Warning | str, *_source: object, **_named: object) -> None:
    print("stanwrap: warning:", *str(message).split(), file=sys.stderr)
