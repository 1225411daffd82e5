"""`stanwrap correlate`, `mediation`, `combine` and `write-up`."""

import argparse
import os
from pathlib import Path
from typing import Any

from stanwrap.analyses.request import COMBINE, KINDS
from stanwrap.base.errors import StanwrapError
from stanwrap.batch import options
from stanwrap.cli.arguments import OVERWRITE, add_options, given
from stanwrap.cli.test import add_output, check_targets

_SAVED = 'saved results, each as FILE.nc or "NAME=FILE.nc"'


def add_parser(subparsers: Any) -> None:
    for kind in KINDS:
        parser = subparsers.add_parser(kind.name, help=kind.about, description=kind.about)
        parser.set_defaults(run=run, kind=kind)
        parser.add_argument("data", help='a file of data, or a pattern in quotes, as "raw/*.csv"')
        if kind is COMBINE:
            parser.add_argument("others", nargs="*", help=f"or else, {_SAVED}")
        add_options(parser, "analysis", kind.options)
        add_options(parser, "for a file that can be read in two ways", options.READING)
        add_output(parser)
    parser = subparsers.add_parser("write-up", help="several saved analyses as one document")
    parser.set_defaults(run=write_up)
    parser.add_argument("saved", nargs="+", help=_SAVED)
    parser.add_argument("--report", required=True, metavar="FILE", help=".html, .docx, .tex or .md")
    parser.add_argument("--title", default="Analyses")
    parser.add_argument("--overwrite", **OVERWRITE)


def run(arguments: argparse.Namespace) -> None:
    from stanwrap.api.analyses import answered
    from stanwrap.tables.table import read_table

    check_targets(arguments)
    if others := getattr(arguments, "others", None):
        data: Any = _named([arguments.data, *others])
    else:
        data = read_table(arguments.data, **given(arguments, options.READING))
    result = answered(arguments.kind, data, given(arguments, arguments.kind.options))
    if arguments.save is not None:
        result.save(arguments.save, overwrite=arguments.overwrite)
    print(result.to_json() if arguments.json else result)
    for path in arguments.report or ():
        result.report(path, overwrite=arguments.overwrite)


def write_up(arguments: argparse.Namespace) -> None:
    from stanwrap.api import analyses

    settings = {"title": arguments.title, "overwrite": arguments.overwrite}
    analyses.write_up(_named(arguments.saved), arguments.report, **settings)


def _named(texts: list[str]) -> dict[str, str]:
    paths: dict[str, str] = {}
    for text in texts:
        is_named = "=" in text and not os.path.exists(text)
        name, path = text.split("=", 1) if is_named else (Path(text).stem, text)
        if name in paths:
            raise StanwrapError(f"Two files would be called '{name}'. Write \"NAME={path}\".")
        paths[name] = path
    return paths
