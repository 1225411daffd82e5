"""`stanwrap test`: `dependent_test` on a file."""

import argparse
from typing import Any

from stanwrap.errors import StanwrapError

READING = ("decimal", "na_labels", "sheet", "header", "delimiter", "encoding")
_PASSED_ON = (
    *("outcome", "subject", "within", "between", "covariates", "item", "where"),
    *("family", "link", "bounds", "trials", "scale", "alternative", "null", "draws", "seed"),
)


def add_parser(subparsers: Any) -> None:
    parser = subparsers.add_parser(
        "test",
        help="analyse a paired, repeated-measures or mixed design",
        description="Estimates, Bayes factors and classical tests, from the names of the columns.",
    )
    parser.set_defaults(run=run)
    parser.add_argument("data", help='a CSV, Excel, SPSS or Parquet file, or a "quoted/*.glob"')
    several = {"nargs": "+", "action": "extend"}

    add = parser.add_argument_group("design").add_argument
    add("--outcome", required=True, metavar="COLUMN", help="what was measured")
    add("--subject", metavar="COLUMN", help="who was measured; optional with --cells")
    add("--within", required=True, metavar="COLUMN", help="within-subject factors", **several)
    add("--between", metavar="COLUMN", help="between-subject factors", **several)
    add("--covariates", metavar="COLUMN", help="measurements to adjust for", **several)
    add("--item", metavar="COLUMN", help="the stimuli, if they are a sample too")
    add("--where", metavar="CONDITION", help='rows to keep, such as "0.2 < rt < 2"', **several)
    add(
        "--cells",
        metavar="COLUMN[=LEVEL,...]",
        help="in a wide table, the columns that hold the outcome, each with its level of every "
        "within factor; --outcome and --within are then new names",
        **several,
    )

    add = parser.add_argument_group("model and test").add_argument
    add("--family", default="gaussian", help="such as lognormal, bernoulli or ordinal")
    add("--link", help="such as probit")
    add("--bounds", nargs=2, type=float, metavar=("LOW", "HIGH"), help="the ends of a slider")
    add("--trials", type=_column_or_number, help="a binomial's column or number of trials")
    add("--priors", metavar="NAME=PRIOR", help='such as "Prime=dnorm(0, 50)"', **several)
    add("--scale", type=float, help="the width of the Bayes factor's default prior")
    add(
        "--alternative",
        choices=("two-sided", "greater", "less"),
        default="two-sided",
        help="for two conditions: the later minus the earlier",
    )
    add("--null", nargs=2, type=float, metavar=("LOW", "HIGH"), help="negligible effect sizes")
    add("--draws", type=int, default=4000, help="posterior draws (default: 4000)")
    add("--seed", type=int, help="to get the same numbers again")

    add = parser.add_argument_group("for a file that can be read in two ways").add_argument
    add("--decimal", choices=(".", ","), metavar="MARK", help="the decimal mark")
    add("--na-labels", choices=("missing", "keep"), help="what NA means among labels")
    add("--sheet", help="the name of a workbook's sheet")
    add("--header", type=int, metavar="LINE", help="the line with the column names")
    add("--delimiter", help="the character between cells")
    add("--encoding", help="such as cp1250")

    add = parser.add_argument_group("output").add_argument
    add("--json", action="store_true", help="print JSON, unrounded, in place of the text")
    add("--report", metavar="FILE.html", help="also write the full report, as one HTML file")


def run(arguments: argparse.Namespace) -> None:
    from stanwrap.result import dependent_test
    from stanwrap.tables.table import read_table

    if arguments.report is not None:
        from stanwrap.report.page.render import check_page_path

        check_page_path(arguments.report)
    options = vars(arguments)
    result = dependent_test(
        read_table(arguments.data, **{name: options[name] for name in READING}),
        cells=arguments.cells and parse_cells(arguments.cells, len(arguments.within)),
        priors=dict(map(_prior, arguments.priors or ())),
        **{name: options[name] for name in _PASSED_ON},
    )
    print(result.to_json() if arguments.json else result)
    if arguments.report is not None:
        result.report(arguments.report)


def _column_or_number(text: str) -> str | int:
    return int(text) if text.isdecimal() else text


def parse_cells(texts: list[str], factors: int) -> dict[str, list[str]]:
    cells = {}
    for text in texts:
        column, _, levels = text.rpartition("=") if "=" in text else (text, "", text)
        if column in cells:
            raise StanwrapError(f"--cells has the column '{column}' twice.")
        cells[column] = levels.split(",") if factors > 1 else [levels]
    return cells


def _prior(text: str) -> tuple[str, str]:
    name, equals, prior = text.partition("=")
    if not equals:
        raise StanwrapError(
            f'--priors takes NAME=PRIOR, such as "Prime=dnorm(0, 50)", not "{text}".'
        )
    return name.strip(), prior
