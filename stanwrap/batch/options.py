"""The options that a study file and the command line share with Python, each described once.

An option is an argument of `read_data`, `dependent_test` or `fit`, under the same name and with the
same default. Its form says how to write its value: schema.py has that for TOML, and
cli/arguments.py for the command line.
"""

from dataclasses import dataclass
from enum import Enum, auto


class Form(Enum):
    TEXT = auto()
    TEXTS = auto()  # one or several
    WHOLE = auto()
    NUMBER = auto()
    RANGE = auto()
    COLUMN_OR_COUNT = auto()
    NAMED_TEXTS = auto()
    LEVELS = auto()
    CELLS = auto()
    CODES = auto()


@dataclass(frozen=True)
class Option:
    name: str
    form: Form
    metavar: str | tuple[str, str]
    help: str


_RANGE = ("LOW", "HIGH")

READING = (
    Option("decimal", Form.TEXT, "MARK", "the decimal mark: . or ,"),
    Option("na_labels", Form.TEXT, "MEANING", "what NA means among labels: missing or keep"),
    Option("sheet", Form.TEXT, "NAME", "a workbook's sheet"),
    Option("header", Form.WHOLE, "LINE", "the line with the column names"),
    Option("names", Form.TEXTS, "NAME", "the column names, for a file that has none"),
    Option("delimiter", Form.TEXT, "CHARACTER", "what stands between cells"),
    Option("encoding", Form.TEXT, "NAME", "such as cp1250"),
)
DESIGN = (
    Option("outcome", Form.TEXT, "COLUMN", "what was measured"),
    Option("subject", Form.TEXT, "COLUMN", "who was measured; optional with one row a person"),
    Option("within", Form.TEXTS, "COLUMN", "within-subject factors"),
    Option("between", Form.TEXTS, "COLUMN", "between-subject factors"),
    Option("covariates", Form.TEXTS, "COLUMN", "measurements or labels to adjust for"),
    Option("item", Form.TEXT, "COLUMN", "the stimuli, if they are a sample too"),
    Option("against", Form.NUMBER, "VALUE", "test the mean against this, such as chance"),
    Option("levels", Form.LEVELS, "COLUMN=LEVEL,...", "their order, as in phase=pre,post"),
)
ROWS = (
    Option(
        "cells",
        Form.CELLS,
        "COLUMN[=LEVEL,...]",
        "in a wide table, the columns that hold the outcome, each with its level of every within "
        "factor; --outcome and --within are then new names",
    ),
    Option("missing", Form.CODES, "CODE", "codes for missing values; with none, there are none"),
    Option("derive", Form.NAMED_TEXTS, "NAME=RULE", 'new columns, as in "last=lag(task) by id"'),
    Option("where", Form.TEXTS, "RULE", 'rows to keep, such as "0.2 < rt < 2"'),
)
MODEL = (
    Option("family", Form.TEXT, "NAME", "such as lognormal or wiener (default: by the outcome)"),
    Option("link", Form.TEXT, "NAME", "such as probit"),
    Option("bounds", Form.RANGE, _RANGE, "the ends of a slider"),
    Option("trials", Form.COLUMN_OR_COUNT, "COLUMN|N", "a binomial's trials in each row"),
    Option("response", Form.TEXT, "COLUMN", "the choices, for the diffusion model"),
    Option("signal", Form.TEXT, "COLUMN", "what was shown, for signal detection"),
    Option("deadline", Form.NUMBER, "TIME", "times at or past it are censored"),
    Option("vary", Form.TEXTS, "PARAMETER", "those that the design moves, such as mu tau"),
    Option("priors", Form.NAMED_TEXTS, "NAME=PRIOR", 'such as "Prime=dnorm(0, 50)"'),
)
TEST = (
    Option("evidence", Form.TEXT, "KIND", "default, or jasp for JASP's Bayes factors"),
    Option("scale", Form.NUMBER, "WIDTH", "of the Bayes factor's default prior"),
    Option("alternative", Form.TEXT, "CLAIM", 'a direction: "post > pre", greater or less'),
    Option("null", Form.RANGE, _RANGE, "negligible effect sizes, to test against"),
    Option("prob", Form.NUMBER, "P", "the probability in every interval (default: 0.89)"),
    Option("seed", Form.WHOLE, "N", "to get the same numbers again"),
    Option("draws", Form.WHOLE, "N", "posterior draws (default: 4000)"),
)
OF_DEPENDENT_TEST = DESIGN + ROWS + MODEL + TEST


def named(*names: str) -> tuple[Option, ...]:
    return tuple(option for option in OF_DEPENDENT_TEST if option.name in names)


OF_FIT = (
    Option("model", Form.TEXTS, "LINE", "a formula, or equations"),
    Option("method", Form.TEXT, "NAME", "auto, laplace, nuts or quap"),
    Option("sampled", Form.TEXTS, "COLUMN", "the indexes that are people or items"),
    *named("family", "link", "bounds", "priors", "seed", "draws"),
    *named("levels", "missing", "derive", "where"),
)
