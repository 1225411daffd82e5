"""The family, and what it observes in each row.

That is the outcome as numbers, as 0 and 1, or as ranks, and for some families a response, a signal,
a number of trials or a censoring flag.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from math import gcd, isfinite
from numbers import Real

import numpy as np
import pandas as pd

from stanwrap.base.errors import DataError, ModelError, listing, suggest
from stanwrap.families import FAMILIES
from stanwrap.families.family import Family, Given, Support
from stanwrap.language.arithmetic import Arithmetic
from stanwrap.language.rows import Rows, column_of, plain_column, with_numbers
from stanwrap.model.expression import Coding, Column, Expression, Number, evaluate
from stanwrap.model.model import Outcome
from stanwrap.model.predictors import known_arguments
from stanwrap.numerics.arrays import Floats
from stanwrap.syntax.tree import Node, bind
from stanwrap.tables.cells import fold
from stanwrap.tables.columns import (
    find_column,
    has_codes,
    is_missing,
    is_numeric,
    numbers,
    with_labels,
)
from stanwrap.tables.filters import drop_missing
from stanwrap.tables.levels import Level, as_level, levels_of
from stanwrap.tables.table import Table

type Bounds = tuple[float, float] | None

DEC, CENS = "dec", "cens"  # brms's names for the response and the censoring flag

_MAX_CATEGORIES = 101  # a rating from 0 to 100
_CENSORING_WORDS = {"none": 0.0, "right": 1.0, "false": 0.0, "true": 1.0}
_ADDITIONS = {
    Given.TRIALS.value: "trials",
    Given.SIGNAL.value: "signal",
    DEC: "response",
    CENS: "censoring",
}


@dataclass(frozen=True)
class LeftSide:
    """What stands before the tilde, such as `rt | dec(correct) + cens(late)`."""

    outcome: Node
    additions: dict[str, Node]  # each function's argument

    @classmethod
    def of(cls, left: Node) -> "LeftSide":
        outcome, *rest = left.children if left.is_chain("|", "||") else (left,)
        additions: dict[str, Node] = {}
        if outcome.is_call("cbind"):
            outcome, additions[Given.TRIALS.value] = _successes_and_trials(outcome)
        for part in rest:
            is_sum = set(part.operators) == {"+"}
            for call in part.children if is_sum else (part,):
                if not call.is_call(*_ADDITIONS) or call.text in additions:
                    raise call.error(
                        "Only trials(n), signal(is_old), dec(response) and cens(late) can follow "
                        "the outcome and its bar, each once, with + between them."
                    )
                additions[call.text] = bind(call, ("x",))["x"]
        return cls(outcome, additions)

    @property
    def names(self) -> Iterator[Node]:
        """Of the columns that the model explains."""
        further = (self.additions[name] for name in (DEC, CENS) if name in self.additions)
        trees = (self.outcome, *further)
        return (node for tree in trees for node in tree.walk() if node.kind == "name")

    @property
    def required(self) -> list[Node]:
        """Those of them without which a row is left out. A time-out has no response."""
        return [] if CENS in self.additions else list(self.names)

    def check(self, family: Family) -> None:
        for name, node in self.additions.items():
            if name not in _additions_of(family):
                raise node.error(_lacks(family, name))

    def implied_family(self) -> Family:
        """The first that takes all the additions: Gaussian, if there are none."""
        suited = (f for f in FAMILIES.values() if set(self.additions) <= _additions_of(f))
        if family := next(suited, None):
            return family
        raise self.outcome.error(f"No family takes {' with '.join(self.additions)}.")


def _successes_and_trials(cbind: Node) -> tuple[Node, Node]:
    bound = bind(cbind, ("successes", "failures"))
    successes, failures = bound["successes"], bound["failures"]
    if failures.operators == ("-",) and failures.children[1] == successes:
        return successes, failures.children[0]  # so that new data needs no outcome
    return successes, Node("chain", "", cbind.place, (successes, failures), ("+",))


def _additions_of(family: Family) -> set[str]:
    traits = {DEC: family.response_chance, CENS: family.log_survival}
    given = {argument.given.value for argument in family.arguments if argument.given}
    return given | {name for name, trait in traits.items() if trait}


def _lacks(family: Family, addition: str) -> str:
    able = [f'"{f.name}"' for f in FAMILIES.values() if addition in _additions_of(f)]
    return (
        f"The {family.name} family has no {_ADDITIONS[addition]}. Use family={' or '.join(able)}."
    )


def find_family(name: str) -> Family:
    plain = str(name).lower().removesuffix("()")
    for family in FAMILIES.values():
        if plain in (family.name, *family.other_names):
            return family
    raise ModelError(f"There is no family '{name}'. {suggest(plain, FAMILIES)}")


def choose_link(family: Family, link: str | None) -> str:
    """The link of the first argument or, for ordered categories, that of the thresholds."""
    cuts = family.cutpoints
    links = cuts.links if cuts and family.support is Support.ORDERED else family.arguments[0].links
    if link is not None and link not in links:
        raise ModelError(f"The {family.name} family has no link '{link}'. Use {listing(links)}.")
    return link or links[0]


def outcome_from_text(left: LeftSide, rows: Rows, family: Family, bounds: Bounds) -> Outcome:
    """Of a column, or of a transform of one such as `log(RT)`."""
    node = left.outcome
    columns = {column_of(rows.table, part) for part in node.walk() if part.kind == "name"}
    is_index = any(part.kind == "index" for part in node.walk())
    if len(columns) != 1 or is_index or (family.is_discrete and node.kind != "name"):
        allowed = "a column" if family.is_discrete else "one column or a transform of one"
        raise node.error(f"The outcome must be {allowed}. Add '{node}' to the data as a column.")
    response, censored = (
        plain_column(rows.table, left.additions[name]) if name in left.additions else None
        for name in (DEC, CENS)
    )
    [name] = columns
    rows.table, outcome = read_outcome(
        rows.table, name, family, bounds, response=response, censored=censored
    )
    if node.kind == "name":
        return outcome
    expression = Arithmetic(rows.number, rows).translate(node)
    if isinstance(expression, Number):
        raise node.error(f"'{node}' is one number, but the outcome needs a value for each row.")
    frame = rows.table.frame
    if censored and (np.diff(evaluate(expression, frame.sort_values(name))) < 0).any():
        raise node.error(
            f"A censored row is later than its value, so the outcome must rise with '{name}', and "
            f"'{node}' does not. For a speed, write -1/{name}."
        )
    return replace(outcome, name=str(node), expression=expression)


def read_outcome(
    table: Table,
    column: str,
    family: Family,
    bounds: Bounds = None,
    *,
    response: str | None = None,
    censored: str | None = None,
    deadline: float | None = None,
) -> tuple[Table, Outcome]:
    """The table with these columns cleaned, and without the rows that lack a value in them.

    Times are censored by a column of flags, or at a deadline. A censored row needs no response.
    """
    name = find_column(table, column)
    is_censored = censored is not None or deadline is not None
    for addition, is_given in {DEC: response is not None, CENS: is_censored}.items():
        if is_given and addition not in _additions_of(family):
            raise ModelError(_lacks(family, addition))
    if family.response_chance and response is None:
        raise ModelError(
            f"The {family.name} family needs the response of each trial as well as its time. "
            f'Write `{name} | dec(correct) ~ ...`, or in a design pass response="correct".'
        )
    if deadline is not None:
        table, censored = _with_deadline(table, name, deadline)
    flag = coding = None
    if censored is not None:
        table, flag = _censoring_flag(table, name, find_column(table, censored))
    table = drop_missing(table, [name])
    if response is not None:
        table, coding = _response(table, find_column(table, response), flag)
    table, outcome = _outcome(table, name, family, _checked_bounds(family, bounds))
    return table, replace(outcome, response=coding, censored=flag)


def read_signal(table: Table, column: str) -> tuple[Table, Coding]:
    """The later of the column's two levels is the signal. No row may lack a value."""
    name = find_column(table, column)
    table = with_labels(table, [name])
    levels = _two_levels(table, name, "signal column")
    if not _needs_no_telling(levels):
        table = table.noting(
            f"The signal is {levels[1]!r} and the noise is {levels[0]!r}. If it is the other way "
            f"round, d' has the wrong sign: list the levels of '{name}' with the signal last."
        )
    return table, Coding(name, levels, (0.0, 1.0))


def _with_deadline(table: Table, name: str, deadline: float) -> tuple[Table, str]:
    """With times cut off at the deadline, and a new column that says where."""
    if isinstance(deadline, bool) or not isinstance(deadline, Real) or not isfinite(deadline):
        raise ModelError(f"deadline must be a number in the units of '{name}', not {deadline!r}.")
    times = numbers(table, name)
    is_late, is_empty = times >= deadline, np.isnan(times)
    if (is_late | is_empty).all():
        raise DataError(
            f"No '{name}' is before the deadline of {deadline:g}. Give it in the same units."
        )
    if is_empty.any():
        if deadline > 3 * np.nanmax(times):
            raise DataError(
                f"The deadline of {deadline:g} is far beyond the slowest '{name}', "
                f"{np.nanmax(times):g}, so the rows without a time cannot be time-outs. Give it in "
                "the same units, or leave those rows out."
            )
        is_late |= is_empty
        table = table.noting(
            f"Rows with no '{name}' count as time-outs at {deadline:g}: "
            + table.note_rows(table.frame.index[is_empty])
            + ". Leave out any that are not."
        )
    elif not is_late.any():
        table = table.noting(f"No '{name}' reaches the deadline of {deadline:g}.")
    flag = "timed out"
    while flag in table.frame:
        flag += "*"
    table = table.with_column(name, np.where(is_late, deadline, times))
    return table.with_column(flag, is_late.astype(float)), flag


def _censoring_flag(table: Table, name: str, flag: str) -> tuple[Table, Column]:
    table = drop_missing(table, [flag])
    if _holds_words(table, flag) and not has_codes(table, flag):
        is_late = np.array([_CENSORING_WORDS.get(fold(v), np.nan) for v in table.frame[flag]])
    else:
        is_late = numbers(table, flag)
    index = table.frame.index
    if (bad := ~np.isin(is_late, (0, 1))).any():
        raise DataError(
            f"'{flag}' must be 1 where '{name}' was cut off and 0 elsewhere, but is "
            f"{as_level(table.frame[flag][bad].iloc[0])!r} in {table.name_rows(index[bad])}. "
            "Only censoring on the right is supported."
        )
    if (bad := is_missing(table, name) & (is_late == 1)).any():
        raise DataError(
            f"'{name}' has no value in {table.name_rows(index[bad])}, which '{flag}' marks as "
            "censored. Fill in the deadline there: the time that the response is known to exceed."
        )
    if is_late.all():
        raise DataError(f"'{flag}' marks every row as censored. It must be 1 only for time-outs.")
    return table.with_column(flag, is_late), Column(flag)


def _response(table: Table, name: str, flag: Column | None) -> tuple[Table, Coding]:
    """A censored row is given the first level, which the likelihood never reads."""
    if flag:
        table = table.with_column(name, table.frame[name].mask(table.frame[flag.name] == 1))
    is_late = table.frame[flag.name].to_numpy() == 1 if flag else np.False_
    table = table.without(is_missing(table, name) & ~is_late, f"{name} is missing", "missing")
    table = with_labels(table, [name])
    levels = levels_of(table.frame[name])
    if levels in ((0,), (1,), (1, 0)):  # 1 is the upper boundary, even if nobody erred
        levels = (False, True) if isinstance(levels[0], bool) else (0, 1)
        table = table.with_column(name, pd.Categorical(table.frame[name].astype(object), levels))
    else:
        levels = _two_levels(table, name, "response")
    if not _needs_no_telling(levels):
        table = table.noting(
            f"The upper boundary is {levels[1]!r}, so a positive drift is towards it and away from "
            f"{levels[0]!r}. To choose, list the levels of '{name}' with the upper one last."
        )
    table = table.with_column(name, table.frame[name].fillna(levels[0]))
    return table, Coding(name, levels, (0.0, 1.0))


def _two_levels(table: Table, name: str, role: str) -> tuple[Level, ...]:
    levels = levels_of(table.frame[name])
    if len(levels) != 2:
        raise DataError(
            f"The {role} '{name}' must have two labels, but has {len(levels):,}: "
            f"{listing(map(repr, levels))}. "
            + ("Recode it, or leave out the other rows." if levels[2:] else "Check the column.")
        )
    return levels


def _needs_no_telling(levels: tuple[Level, ...]) -> bool:
    """Whether it is plain which of two levels counts as 1."""
    return [fold(level) for level in levels] in (["0", "1"], ["false", "true"])


def _outcome(table: Table, name: str, family: Family, bounds: Bounds) -> tuple[Table, Outcome]:
    is_binary = family.support.is_yes_or_no
    if family.support is Support.ORDERED:
        table, levels = _ordered_categories(table, name)
        return table, Outcome(name, Coding(name, levels, _counting(levels, start=1)))
    if is_binary and _holds_words(table, name):
        table, levels = _two_labels(table, name)
        return table, Outcome(name, Coding(name, levels, _counting(levels, start=0)))
    if not has_codes(table, name) and _holds_words(table, name):
        labels = listing(map(repr, levels_of(table.frame[name])))
        raise DataError(
            f"The outcome '{name}' should hold numbers for the {family.name} family, but has "
            f'labels: {labels}. Two labels suit family="bernoulli", and ordered ones '
            'family="ordinal".'
        )
    return with_numbers(table, name), Outcome(name, Column(name), bounds)


def _counting(levels: tuple[Level, ...], start: int) -> tuple[float, ...]:
    return tuple(map(float, range(start, start + len(levels))))


def _holds_words(table: Table, name: str) -> bool:
    column = table.frame[name]
    if isinstance(column.dtype, pd.CategoricalDtype):
        return pd.to_numeric(pd.Series(levels_of(column)), errors="coerce").isna().any()
    return not is_numeric(table, name)


def _checked_bounds(family: Family, bounds: Bounds) -> Bounds:
    if family.support is not Support.BOUNDED:
        if bounds is not None:
            raise ModelError(f"bounds are the ends of a slider, which {family.name} does not use.")
        return None
    try:
        low, high = map(float, (0, 1) if bounds is None else bounds)
    except (TypeError, ValueError):
        low = high = np.nan
    if not (low < high and isfinite(high - low)):
        raise ModelError(f"bounds must be the scale's two ends, such as (0, 100), not {bounds!r}.")
    return low, high


def _two_labels(table: Table, name: str) -> tuple[Table, tuple[Level, ...]]:
    declared = isinstance(table.frame[name].dtype, pd.CategoricalDtype)
    table = with_labels(table, [name])
    if len(levels := levels_of(table.frame[name])) == 1:
        raise _constant(name, repr(levels[0]))
    levels = _two_levels(table, name, "outcome")
    if not declared and not _needs_no_telling(levels):
        table = table.noting(
            f"The model is of the probability that '{name}' is {levels[1]!r}, not {levels[0]!r}. "
            "To choose, code the column as 0 and 1, or as a categorical with the success last."
        )
    return table, levels


def _ordered_categories(table: Table, name: str) -> tuple[Table, tuple[Level, ...]]:
    column = table.frame[name]
    levels: tuple[Level, ...]
    if not _holds_words(table, name) and not getattr(column.dtype, "ordered", False):
        levels = _whole_number_scale(table, name)
        return with_numbers(table, name), levels
    declared = tuple(map(as_level, getattr(column.dtype, "categories", ())))
    # astype("category") sorts its labels, which is nobody's choice of order.
    by_alphabet = list(declared) == sorted(declared, key=str)
    if by_alphabet and not getattr(column.dtype, "ordered", False) and not has_codes(table, name):
        raise DataError(
            f"The order of the labels in '{name}' is not known: "
            f"{listing(map(repr, levels_of(column)), most=9)}. Code them as 1, 2, 3, ..., or use "
            "pandas.Categorical(values, categories=[lowest, ..., highest], ordered=True)."
        )
    table = with_labels(table, [name])
    seen = levels_of(table.frame[name])
    spelled = {fold(level): level for level in seen}
    scale = [level if level in seen else spelled.get(fold(level), level) for level in declared]
    levels = tuple(dict.fromkeys(scale))  # even those that nobody chose, or the ranks would shift
    _check_categories(name, len(levels))
    return table, levels


def _whole_number_scale(table: Table, name: str) -> tuple[int, ...]:
    values = numbers(table, name)
    if (broken := values % 1 != 0).any():
        raise DataError(
            f"The outcome '{name}' must be whole numbers or ordered labels, but is "
            f"{values[broken][0]:g} in {table.name_rows(table.frame.index[broken])}."
        )
    low, high = int(values.min()), int(values.max())
    # 0, 25, 50 is a scale in steps. 1, 3, 5 is one whose 2 and 4 nobody chose.
    step = gcd(*map(int, np.unique(values)))
    step = step if step >= 5 else 1
    _check_categories(name, (high - low) // step + 1)
    return tuple(range(low, high + 1, step))


def _check_categories(name: str, count: int) -> None:
    if count > _MAX_CATEGORIES:
        raise DataError(
            f"The outcome '{name}' spans {count:,} categories, over the limit of "
            f"{_MAX_CATEGORIES}. Look for a code that means missing, or use a continuous family."
        )


def known_expressions(
    table: Table,
    family: Family,
    outcome: Outcome,
    given: Mapping[Given, Expression | None],
    *,
    alone: bool = False,
) -> dict[str, Expression]:
    """The family's arguments that are data, once they and the outcome are found to be in range.

    `alone` is for a model that a single observation can inform.
    """
    y, known = evaluate(outcome.expression, table.frame), {}
    for role, expression in given.items():
        if argument := family.argument_for(role):
            known[argument.name] = expression or _left_out(role, family, outcome, y)
        elif expression:
            raise ModelError(_lacks(family, role.value))
    trials = np.broadcast_to(evaluate(given[Given.TRIALS] or Number(1.0), table.frame), y.shape)
    if (bad := (trials < 0) | (trials % 1 != 0)).any():
        raise DataError(
            "The number of trials must be a whole number from 0 up, but is "
            f"{trials[bad][0]:g} in {table.name_rows(table.frame.index[bad])}."
        )
    _check_range(table, family, outcome, known, y)
    if np.ptp(y) == 0 and trials.max() <= 1 and not (alone and len(y) == 1):
        value = table.frame[outcome.name].iloc[0] if outcome.levels else y[0]
        raise _constant(outcome.name, repr(as_level(value)))
    return known | {a.name: Number(a.from_outcome(y)) for a in family.arguments if a.from_outcome}


def _left_out(role: Given, family: Family, outcome: Outcome, y: Floats) -> Expression:
    if role is Given.SIGNAL:
        raise ModelError(
            f"The {family.name} family needs to know which trials had the signal. Write "
            f'`{outcome.name} | signal(is_old) ~ ...`, or in a design pass signal="is_old".'
        )
    if y.max() > 1:
        raise ModelError(
            f"The {family.name} family needs the number of trials for counts above 1. Write "
            f"`{outcome.name} | trials(n) ~ ...`, where n is a column or a number, or in a design "
            "pass trials. Code single answers as 0 and 1."
        )
    return Number(1.0)


def _check_range(
    table: Table, family: Family, outcome: Outcome, known: dict[str, Expression], y: Floats
) -> None:
    given = known_arguments(known, table.frame)
    if (bad := ~np.broadcast_to(family.is_allowed(y, given, outcome), y.shape)).any():
        ends = f" With bounds={outcome.bounds}," if outcome.bounds else ""
        remedy = "give the scale's ends as bounds=" if outcome.bounds else "change the family"
        raise DataError(
            f"For the {family.name} family the outcome must be {family.allowed}.{ends} "
            f"'{outcome.name}' is not in {table.name_rows(table.frame.index[bad])}, where the "
            f"first value is {y[bad][0]:g}. Correct or leave out those rows, or {remedy}."
        )


def _constant(name: str, value: str) -> DataError:
    return DataError(
        f"The outcome '{name}' is constant: it is {value} in every row used, so there is nothing "
        "to model. Check that this is the right column, and any filter on the rows."
    )
