"""From the user's table to the rows of a study, each column found and typed once."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial

from stanwrap.base.errors import DataError, ModelError
from stanwrap.dependent.measure import Measure, read_measure
from stanwrap.dependent.request import Names, Request, RowArguments
from stanwrap.language.rows import with_numbers
from stanwrap.tables.cells import fold
from stanwrap.tables.columns import find_column, is_numeric, with_labels, with_levels
from stanwrap.tables.derive import with_derived
from stanwrap.tables.exclusions import with_people
from stanwrap.tables.fill import filled_down
from stanwrap.tables.filters import drop_missing, keep
from stanwrap.tables.missing import settle_missing, with_missing
from stanwrap.tables.table import Data, Table, as_table
from stanwrap.tables.wide import ROW_SUBJECT, refuse_repeated_ids, to_long

type Derive = Mapping[str, str] | None


def long_table(data: Data, request: Request, rows: RowArguments) -> tuple[Table, Request]:
    """Every row, with every column that the request names, spelled as the table spells it."""
    table, subject = with_missing(as_table(data), rows.missing), request.subject
    table = filled_down(table, subject, request.between, request.covariates)
    if rows.cells is not None:
        if not request.within:
            raise ModelError('With cells, name what the columns differ in, as in within="time".')
        table = to_long(
            table, rows.cells, within=request.within, outcome=request.outcome, subject=subject
        )
    elif subject is None and (request.within or request.item):
        raise ModelError(
            "Name the subject column, by which rows are paired. If each row is one subject, "
            "say which columns are the cells."
        )
    elif subject is None and ROW_SUBJECT not in table.frame:
        table = table.with_column(ROW_SUBJECT, table.frame.index + 1)

    table = with_derived(table, rows.derive, ids=_ids(table, subject, request.item))
    request = replace(request, subject=ROW_SUBJECT if subject is None else subject)
    request = request.with_columns(partial(find_column, table))
    used = request.columns
    if repeated := [name for name in used if used.count(name) > 1]:
        raise DataError(f"'{repeated[0]}' is named twice. Each column can have only one role.")
    return table, request


def chosen_rows(table: Table, request: Request, where: Names) -> tuple[Table, Measure]:
    """Those that the rules keep and that have every value, with labels and numbers made clean."""
    ids = _ids(table, request.subject, request.item)
    table = with_levels(keep(table, where, ids=ids), request.levels)
    refuse_repeated_ids(
        table, request.subject or ROW_SUBJECT, [*request.within, *_ids(table, request.item)]
    )
    # A time-out has no time or response, and is no missing row.
    kept_empty = () if request.deadline is None else (request.outcome, request.response)
    table = drop_missing(table, [name for name in request.columns if name not in kept_empty])
    numeric = [name for name in request.covariates if is_numeric(table, name)]
    table = settle_missing(table, [request.outcome, *numeric])
    for name in numeric:
        table = with_numbers(table, name)
    if isinstance(request.trials, str):
        table = with_numbers(table, request.trials)
        table = table.without(table.frame[request.trials].to_numpy() == 0, f"{request.trials} is 0")
    table, measure = read_measure(table, request)
    table = with_labels(table, ids, ids=True)
    labelled = [name for name in request.covariates if name not in numeric]
    table = with_labels(table, [*request.within, *request.between, *labelled])
    table = with_people(
        table, request.subject, outcome=request.outcome, within=request.within, ids=ids
    )
    return table, measure


def _ids(table: Table, *names: str | None) -> list[str]:
    """Those of the columns that are there: `derive` may yet make one."""
    wanted = {fold(name) for name in names if name is not None}
    return [name for name in table.frame if fold(name) in wanted]
