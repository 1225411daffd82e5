"""The largest inputs stanwrap accepts. Each is checked before the memory for it is taken."""

from stanwrap.base.errors import StanwrapError

ROWS = 5_000_000
COLUMNS = 20_000
CELLS = 200_000_000
FILE_BYTES = 1_000_000_000  # after decompression
FILES = 100_000  # of a pattern, or in an archive
LINE_BYTES = 100_000_000
WORKBOOK_MEMORY = 8_000_000_000  # for the process that reads one
PARAMETERS = 100_000
POPULATION_PARAMETERS = 2_000  # those without an index
EFFECTS_PER_LEVEL = 64  # intercept and slopes of one subject or item
STORED_VALUES = 500_000_000  # draws times parameters, or draws times predicted rows: 4 GB
FACTORS = 6  # within plus between, in one design
WITHIN_FACTORS = 4  # each doubles the subjects' slopes, and a fifth makes the work 30 times longer
GROUPS = 64  # between subjects; each has a covariance of its own
CONDITIONS = 256  # groups times within-subject conditions
MODEL_CHARACTERS = 50_000
EXPRESSION_DEPTH = 50


def check(count: int, limit: int, what: str, advice: str) -> None:
    if count > limit:
        raise StanwrapError(f"{count:,} {what} is over the limit of {limit:,}. {advice}")
