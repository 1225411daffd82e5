"""`stanwrap correlate`, `stanwrap mediation` and `stanwrap combine`."""

import argparse
from typing import Any

from stanwrap.analyses.request import KINDS
from stanwrap.batch import options
from stanwrap.cli.arguments import add_options, given
from stanwrap.cli.test import add_output, check_targets


def add_parser(subparsers: Any) -> None:
    for kind in KINDS:
        parser = subparsers.add_parser(kind.name, help=kind.about, description=kind.about)
        parser.set_defaults(run=run, kind=kind)
        parser.add_argument("data", help='a file of data, or a pattern in quotes, as "raw/*.csv"')
        add_options(parser, "analysis", kind.options)
        add_options(parser, "for a file that can be read in two ways", options.READING)
        add_output(parser)


def run(arguments: argparse.Namespace) -> None:
    from stanwrap.api.answers import answered
    from stanwrap.tables.table import read_table

    check_targets(arguments)
    data = read_table(arguments.data, **given(arguments, options.READING))
    result = answered(arguments.kind, data, given(arguments, arguments.kind.options))
    if arguments.save is not None:
        result.save(arguments.save, overwrite=arguments.overwrite)
    print(result.to_json() if arguments.json else result)
    for path in arguments.report or ():
        result.report(path, overwrite=arguments.overwrite)
