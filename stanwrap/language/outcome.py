"""The family, and the outcome as that family needs it: numbers, 0 and 1, or ranks."""

from math import gcd, isfinite

import numpy as np
import pandas as pd

from stanwrap.arrays import Floats
from stanwrap.errors import DataError, ModelError, listing, suggest
from stanwrap.families import FAMILIES
from stanwrap.families.family import Argument, Arguments, Family, Given, Support
from stanwrap.language.arithmetic import Arithmetic
from stanwrap.language.rows import Rows, column_of, with_numbers
from stanwrap.model.expression import Coding, Column, Number, evaluate
from stanwrap.model.model import Outcome
from stanwrap.syntax.tree import Node
from stanwrap.tables.cells import fold
from stanwrap.tables.columns import find_column, has_codes, is_numeric, numbers, with_labels
from stanwrap.tables.levels import Level, as_level, levels_of
from stanwrap.tables.table import Table

type Bounds = tuple[float, float] | None

_MAX_CATEGORIES = 101  # a rating from 0 to 100


def find_family(name: str) -> Family:
    plain = str(name).lower().removesuffix("()")
    for family in FAMILIES.values():
        if plain in (family.name, *family.other_names):
            return family
    raise ModelError(f"There is no family '{name}'. {suggest(plain, FAMILIES)}")


def trials_argument(family: Family) -> Argument | None:
    return family.argument_for(Given.TRIALS)


def choose_link(family: Family, link: str | None) -> str:
    """The link of the first argument or, for ordered categories, that of the thresholds."""
    cuts = family.cutpoints
    links = cuts.links if cuts and family.support is Support.ORDERED else family.arguments[0].links
    if link is not None and link not in links:
        raise ModelError(f"The {family.name} family has no link '{link}'. Use {listing(links)}.")
    return link or links[0]


def outcome_from_text(node: Node, rows: Rows, family: Family, bounds: Bounds) -> Outcome:
    """A column, or a transform of one such as `log(RT)`."""
    if node.kind == "name":
        name = column_of(rows.table, node)
        rows.table, outcome = read_outcome(rows.table, name, family, bounds)
        return outcome
    columns = {column_of(rows.table, part) for part in node.walk() if part.kind == "name"}
    if len(columns) != 1 or family.is_discrete or any(p.kind == "index" for p in node.walk()):
        allowed = "a column" if family.is_discrete else "one column or a transform of one"
        raise node.error(f"The outcome must be {allowed}. Add '{node}' to the data as a column.")
    expression = Arithmetic(rows.number, rows).translate(node)
    if isinstance(expression, Number):
        raise node.error(f"'{node}' is one number, but the outcome needs a value for each row.")
    return Outcome(str(node), expression, _checked_bounds(family, bounds))


def read_outcome(
    table: Table, column: str, family: Family, bounds: Bounds = None
) -> tuple[Table, Outcome]:
    """The table with the column cleaned. Rows where it is missing must be gone already."""
    name, bounds = find_column(table, column), _checked_bounds(family, bounds)
    is_binary = family.support in (Support.BINARY, Support.SUCCESSES)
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
    levels = levels_of(table.frame[name])
    if len(levels) == 1:
        raise _constant(name, repr(levels[0]))
    if len(levels) > 2:
        raise DataError(
            f"The outcome '{name}' must have two labels, but has {len(levels):,}: "
            f"{listing(map(repr, levels))}. Recode it, or leave out the other rows."
        )
    if not declared and [fold(level) for level in levels] != ["false", "true"]:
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
    scale = list(dict.fromkeys(scale))
    used = [scale.index(level) for level in seen]
    levels = tuple(scale[min(used) : max(used) + 1])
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


def checked_values(
    table: Table, family: Family, outcome: Outcome, given: Arguments, *, alone: bool = False
) -> Floats:
    """The outcome's values. `alone` is for a model that a single observation can inform."""
    y = evaluate(outcome.expression, table.frame)
    for name, trials in given.items():
        if (bad := (trials.value < 0) | (trials.value % 1 != 0)).any():
            raise DataError(
                f"The number of trials, {name}, must be a whole number from 0 up, but is "
                f"{trials.value[bad][0]:g} in {table.name_rows(table.frame.index[bad])}."
            )
    if (bad := ~np.broadcast_to(family.is_allowed(y, given, outcome), y.shape)).any():
        ends = f" With bounds={outcome.bounds}," if outcome.bounds else ""
        raise DataError(
            f"For the {family.name} family the outcome must be {family.allowed}.{ends} "
            f"'{outcome.name}' is not in {table.name_rows(table.frame.index[bad])}, where the "
            f"first value is {y[bad][0]:g}. Correct or leave out those rows, or change the family."
        )
    is_count_of_many = any((trials.value > 1).any() for trials in given.values())
    if np.ptp(y) == 0 and not is_count_of_many and not (alone and len(y) == 1):
        raise _constant(outcome.name, repr(outcome.levels[0]) if outcome.levels else f"{y[0]:g}")
    return y


def _constant(name: str, value: str) -> DataError:
    return DataError(
        f"The outcome '{name}' is constant: it is {value} in every row used, so there is nothing "
        "to model. Check that this is the right column, and any filter on the rows."
    )
