"""The options of a study file and of the command line: arguments of `read_data`, `dependent_test`
and `fit`, under the same names and with the same defaults."""

from stanwrap.base.arguments import Form, Option
from stanwrap.dependent import request

READING = (
    Option("decimal", Form.TEXT, "MARK", "the decimal mark: . or ,"),
    Option("na_labels", Form.TEXT, "MEANING", "what NA means among labels: missing or keep"),
    Option("sheet", Form.TEXT, "NAME", "a workbook's sheet"),
    Option("header", Form.WHOLE, "LINE", "the line with the column names"),
    Option("names", Form.TEXTS, "NAME", "the column names, for a file that has none"),
    Option("delimiter", Form.TEXT, "CHARACTER", "what stands between cells"),
    Option("encoding", Form.TEXT, "NAME", "such as cp1250"),
    Option("skip", Form.WHOLES, "LINE", "lines that are no data; alone, says that there are none"),
)
DESIGN, ROWS = request.GROUPS["design"], request.GROUPS["rows"]
OF_DEPENDENT_TEST = request.OPTIONS


def named(*names: str) -> tuple[Option, ...]:
    return tuple(option for option in OF_DEPENDENT_TEST if option.name in names)


OF_FIT = (
    Option("model", Form.TEXTS, "LINE", "a formula, or equations"),
    Option("method", Form.TEXT, "NAME", "auto, laplace, nuts or quap"),
    Option("sampled", Form.TEXTS, "COLUMN", "the indexes that are people or items"),
    *named("family", "link", "bounds", "priors", "seed", "draws"),
    *named("levels", "missing", "derive", "where"),
)
