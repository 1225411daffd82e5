"""What was left out, in people as well as rows, and whether conditions lost alike.

`with_people` completes a table's exclusions once the subject is known, and `count_losses` tabulates
them. Both read the rows that were left out, which no saved file has, so an analysis calls them
while it prepares its rows and keeps what they return.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from math import comb

import numpy as np
import numpy.typing as npt
import pandas as pd

from stanwrap.tables.cells import fold
from stanwrap.tables.columns import find_column, has_order
from stanwrap.tables.frames import VALUE_CODES, Mask
from stanwrap.tables.levels import Level, as_level, levels_of
from stanwrap.tables.missing import lacks_value
from stanwrap.tables.rules import read_rule, spelled_columns
from stanwrap.tables.spellings import Spellings, looks_like_ids
from stanwrap.tables.table import Exclusion, Table

type Codes = npt.NDArray[np.intp]

NO_CONDITION = "(missing)"
_MIN_GAP = 5.0  # percentage points between two conditions' losses that count as much
_IMBALANCE_ALPHA = 0.01  # every factor is tested
_DROPOUT_ALPHA = 0.05


@dataclass(frozen=True)
class Dropout:
    """People who have no outcome from some level of a factor onwards."""

    factor: str
    people: int  # who dropped out
    started: int
    remaining: tuple[tuple[Level, int], ...]  # people with an outcome at each level

    def __str__(self) -> str:
        counts = ", ".join(f"{count:,} at {level}" for level, count in self.remaining)
        return (
            f"Of {_people(self.started)}, {self.people:,} dropped out before the last "
            f"{self.factor}, which left {counts}."
        )


@dataclass(frozen=True)
class Imbalance:
    """A factor whose levels lost very different shares of their rows."""

    factor: str
    most: Level
    most_percent: float
    least: Level
    least_percent: float
    p: float  # of a rank test on each person's shares

    def __str__(self) -> str:
        return (
            f"The share of observations left out differs by {self.factor}: "
            f"{self.most_percent:.0f}% for {self.most} against {self.least_percent:.0f}% for "
            f"{self.least}. What remains of the conditions may not be comparable."
        )


@dataclass(frozen=True, eq=False)
class Losses:
    """Both tables have the same columns, and rules in the order in which they applied.

    `rows` were left out, which is `percent` of all that there were at first. `people` lost their
    last row, in that condition or altogether, and `people_affected` lost any.
    """

    by_rule: pd.DataFrame  # indexed by `rule`, with a further column, `cause`
    by_condition: pd.DataFrame  # indexed by `rule` and each factor
    rows_before: int
    people_before: int
    imbalances: tuple[Imbalance, ...]
    dropout: Dropout | None


def with_people(
    table: Table,
    subject: str | None,
    *,
    outcome: str | None = None,
    within: Sequence[str] = (),
    ids: Collection[str] = (),
) -> Table:
    """The table with people counted in its exclusions, and no trace of anyone excluded by ID.

    Call it after the last exclusion. Given `outcome` and `within`, it tells dropout from other
    missing values. With no subject nobody is counted, but IDs are still hidden: those of the
    columns in `ids`, and of any that look like IDs.
    """
    if table.unfiltered is None:
        return table
    subject = None if subject is None else find_column(table, subject)
    whole = table.whole
    person = None if subject is None else _person_codes(table, subject)
    exclusions = list(table.exclusions)
    if person is not None and outcome is not None:
        exclusions = _naming_dropout(table, person, outcome, within)
    hidden = set()
    for position, exclusion in enumerate(exclusions):
        columns = [
            c for c in exclusion.label_columns if c in ids or _names_people(whole, c, person)
        ]
        if columns:
            hidden.update(columns)
            exclusions[position] = _by_id(table, exclusion, columns[0], subject, person)
    table = replace(table, exclusions=tuple(exclusions))
    if person is not None:
        last = pd.Series(_steps(table)[person >= 0]).groupby(person[person >= 0]).max()
        counted = (replace(e, people=int((last == i).sum())) for i, e in enumerate(exclusions))
        table = replace(table, exclusions=tuple(counted))
    return _without_traces(table, hidden) if hidden else table


def names_people(table: Table, rule: str, subject: str | None) -> bool:
    """Whether the text of a `where` or `derive` spells out IDs, and so must not be quoted."""
    person = None if subject is None else _person_codes(table, find_column(table, subject))
    columns = spelled_columns(table.whole, read_rule(rule).expression)
    return any(_names_people(table.whole, name, person) for name in columns)


def count_losses(
    table: Table,
    subject: str,
    *,
    outcome: str | None = None,
    within: Sequence[str] = (),
    between: Sequence[str] = (),
) -> Losses:
    """Rows and people left out, by rule and by condition, from what `with_people` returned."""
    factors = [find_column(table, name) for name in (*within, *between)]
    person, steps = _person_codes(table, find_column(table, subject)), _steps(table)
    conditions = pd.DataFrame(
        {n: _shared_conditions(table, n, person) for n in factors}, range(len(steps))
    )
    everyone = np.zeros(len(steps), dtype=np.intp)
    cell, cells = everyone, pd.DataFrame(index=[0])
    if factors:
        cell = conditions.groupby(factors, observed=True).ngroup().to_numpy()
        cells = conditions.iloc[np.unique(cell, return_index=True)[1]]
    # One reason can come twice, as when two rules each meet a missing time.
    rule, rules = pd.factorize(np.array([e.reason for e in table.exclusions], dtype=object))
    cause_of = {exclusion.reason: exclusion.cause for exclusion in table.exclusions}

    by_rule = _tabulate(steps, rule, person, everyone).set_axis(pd.Index(rules, name="rule"))
    keys = [rules.repeat(len(cells)), *(np.tile(cells[name], len(rules)) for name in factors)]
    index = pd.MultiIndex.from_arrays(keys, names=["rule", *factors])
    kept = steps == len(table.exclusions)
    analysed = np.isin(cell, cell[kept]) & (person >= 0)
    return Losses(
        by_rule.assign(cause=[cause_of[reason] for reason in rules]),
        _tabulate(steps, rule, person, cell).set_axis(index),
        len(steps),
        len(np.unique(person[person >= 0])),
        tuple(_imbalances(conditions[analysed], person[analysed], ~kept[analysed])),
        None if outcome is None else _find_dropout(table, person, outcome, within)[0],
    )


def _people(count: int) -> str:
    return f"{count:,} {'person' if count == 1 else 'people'}"


def _steps(table: Table) -> Codes:
    """Each row's exclusion, by position. Rows that are kept come one step after the last."""
    index = table.whole.frame.index
    steps = np.full(len(index), len(table.exclusions), dtype=np.intp)
    for position, exclusion in enumerate(table.exclusions):
        steps[index.get_indexer(exclusion.rows)] = position
    return steps


def _person_codes(table: Table, subject: str) -> Codes:
    return Spellings.of(table.whole.frame[subject], ids=True).categorical().codes.astype(np.intp)


def _conditions(table: Table, name: str) -> pd.Categorical:
    """Every row's level, spelled and ordered as in the analysis, with any others at the end."""
    written = Spellings.of(table.whole.frame[name], ids=False).categorical()
    analysed = levels_of(table.frame[name])
    by_fold = {fold(level): level for level in analysed}
    levels = [as_level(level) for level in written.categories]
    levels = [level if level in analysed else by_fold.get(fold(level), level) for level in levels]
    order = list(dict.fromkeys([*analysed, *levels, NO_CONDITION]))
    position = {level: code for code, level in enumerate(order)}
    codes = np.array([position[level] for level in (*levels, NO_CONDITION)])[written.codes]
    return pd.Categorical.from_codes(codes, pd.Index(order, dtype=object))


def _shared_conditions(table: Table, name: str, person: Codes) -> pd.Categorical:
    """As `_conditions`, but a label that only one excluded person has is not repeated."""
    conditions = _conditions(table, name)
    people = pd.Series(person).groupby(conditions, observed=True).nunique()
    analysed = (*levels_of(table.frame[name]), NO_CONDITION)
    if not (lone := [level for level in people.index[people == 1] if level not in analysed]):
        return conditions
    return conditions.remove_categories(lone).fillna(NO_CONDITION)


def _tabulate(steps: Codes, rule: Codes, person: Codes, cell: Codes) -> pd.DataFrame:
    """A row for each rule and cell. `rule` gives the rule of each step."""
    n_rules, n_cells = int(rule.max(initial=-1)) + 1, int(cell.max()) + 1
    rule = np.append(rule, n_rules)  # the rows that were kept

    def count(rules: Codes, cells: Codes) -> Codes:
        size = n_rules * n_cells
        return np.bincount(rules * n_cells + cells, minlength=size)[:size]

    rows = pd.DataFrame({"step": steps, "rule": rule[steps], "person": person, "cell": cell})
    last = rows[person >= 0].groupby(["person", "cell"], as_index=False)["step"].max()
    affected = rows.loc[person >= 0, ["rule", "person", "cell"]].drop_duplicates()
    lost = count(rule[steps], cell)
    return pd.DataFrame(
        {
            "rows": lost,
            "percent": 100 * lost / np.tile(np.bincount(cell), n_rules),
            "people": count(rule[last["step"]], last["cell"].to_numpy()),
            "people_affected": count(affected["rule"].to_numpy(), affected["cell"].to_numpy()),
        }
    )


def _imbalances(conditions: pd.DataFrame, person: Codes, lost: Mask) -> Iterator[Imbalance]:
    """People are the unit of the test, since one person's trials are lost together."""
    for name, column in conditions.items():
        level = column.cat.codes.to_numpy()
        percent = 100 * pd.Series(lost).groupby(level).mean()
        if percent.max() - percent.min() < _MIN_GAP:
            continue
        p = _rank_test(pd.Series(lost).groupby([person, level]).mean().unstack())
        if p < _IMBALANCE_ALPHA:
            most, least = column.cat.categories[[percent.idxmax(), percent.idxmin()]]
            yield Imbalance(str(name), most, float(percent.max()), least, float(percent.min()), p)


def _rank_test(shares: pd.DataFrame) -> float:
    """The p value for equal loss, from a table of people by levels."""
    from scipy import stats

    complete = shares.dropna().to_numpy()
    if 2 * len(complete) < len(shares):  # different people in each level
        samples = [column.dropna() for _, column in shares.items()]
        return float(stats.kruskal(*samples).pvalue)
    if (differing := np.ptp(complete, axis=1) > 0).sum() < 2:
        return 1.0
    test = stats.wilcoxon if shares.shape[1] == 2 else stats.friedmanchisquare
    return float(test(*complete[differing].T).pvalue)


def _find_dropout(
    table: Table, person: Codes, outcome: str, within: Sequence[str]
) -> tuple[Dropout | None, Mask]:
    """The dropout along the first factor that has any, and the rows that it left empty.

    Gaps are dropout where nearly all run to the last level, and chance would seldom put them there.
    """
    whole, steps = table.whole, _steps(table)
    answered = ~lacks_value(whole, find_column(whole, outcome))
    # People whom a rule left out did not drop out.
    causes = np.array([*(exclusion.cause for exclusion in table.exclusions), "kept"])
    excluded = np.setdiff1d(person[causes[steps] == "rule"], person[causes[steps] == "kept"])
    enrolled = np.setdiff1d(person[person >= 0], excluded)
    for name in (find_column(table, name) for name in within):
        levels = levels_of(table.frame[name])
        numbered = all(any(map(str.isdigit, str(level))) for level in levels)  # week2, week10
        if len(levels) < 2 or not (numbered or has_order(table, name)):
            continue
        level = _conditions(table, name).codes
        counted = np.isin(person, enrolled) & (level < len(levels))
        row = np.searchsorted(enrolled, person[counted])
        seen = np.zeros((len(enrolled), len(levels)), dtype=bool)
        seen[row[answered[counted]], level[counted][answered[counted]]] = True
        gone = ~np.logical_or.accumulate(seen[:, ::-1], axis=1)[:, ::-1]
        if _gaps_run_to_the_end(seen, gone):
            empty = np.zeros(len(person), dtype=bool)
            empty[counted] = gone[row, level[counted]]
            remaining = tuple(zip(levels, seen.sum(axis=0).tolist(), strict=True))
            return Dropout(name, int(gone[:, -1].sum()), len(enrolled), remaining), empty
    return None, np.zeros(len(person), dtype=bool)


def _gaps_run_to_the_end(seen: Mask, gone: Mask) -> bool:
    from scipy.special import bdtrc

    gaps, n_levels = (~seen).sum(axis=1), seen.shape[1]
    partial = (gaps > 0) & (gaps < n_levels)
    if not partial.any():
        return False
    at_end = int((gone.sum(axis=1) == gaps)[partial].sum())
    chance = np.mean([1 / comb(n_levels, int(count)) for count in gaps[partial]])
    p = bdtrc(at_end - 1, int(partial.sum()), chance)
    return bool(at_end > 0.6 * partial.sum() and p < _DROPOUT_ALPHA)


def _naming_dropout(
    table: Table, person: Codes, outcome: str, within: Sequence[str]
) -> list[Exclusion]:
    dropout, empty = _find_dropout(table, person, outcome, within)
    exclusions = []
    for exclusion in table.exclusions:
        if dropout is None or exclusion.cause != "missing":
            exclusions.append(exclusion)
            continue
        rows = np.array(exclusion.rows)
        left = empty[table.whole.frame.index.get_indexer(rows)]
        reason = f"dropout of {_people(dropout.people)}"
        exclusions.append(Exclusion(reason, tuple(rows[left].tolist()), "dropout"))
        exclusions.append(replace(exclusion, rows=tuple(rows[~left].tolist())))
    return [exclusion for exclusion in exclusions if exclusion.rows]


def _names_people(whole: Table, name: str, person: Codes | None) -> bool:
    """Whether a column is the subject or stands for it, as a name or an e-mail address does."""
    if person is None:
        return looks_like_ids(whole.frame[name])
    label = _person_codes(whole, name)
    known = (label >= 0) & (person >= 0)
    pairs = pd.DataFrame({"label": label[known], "person": person[known]}).drop_duplicates()
    return bool(len(pairs) and (pairs["label"].value_counts() == 1).mean() > 0.8)


def _by_id(
    table: Table, exclusion: Exclusion, column: str, subject: str | None, person: Codes | None
) -> Exclusion:
    whole, steps = table.whole, _steps(table)
    rows = whole.frame.index.get_indexer(exclusion.rows)
    if person is None or not _names_people(whole, column, person):
        count = len(np.unique(_person_codes(whole, column)[rows]))
        reason = f"{count:,} ID{'s' * (count > 1)} in column {column}, named by a rule"
    else:
        people = np.unique(person[rows])
        by = "ID" if column == subject else column
        some = "some rows of " * bool(np.isin(people, person[steps > steps[rows[0]]]).any())
        reason = f"{some}{_people(len(people))}, picked out by {by}"
    return replace(exclusion, reason=reason, by_id=True)


def _without_traces(table: Table, id_columns: Collection[str]) -> Table:
    """An ID lingers as an unused category or an SPSS label."""
    frame = table.frame.copy(deep=False)
    for name in id_columns:
        if isinstance(frame[name].dtype, pd.CategoricalDtype):
            frame[name] = frame[name].cat.remove_unused_categories()
    if stored := frame.attrs.get(VALUE_CODES):
        frame.attrs[VALUE_CODES] = {n: codes for n, codes in stored.items() if n not in id_columns}
    return replace(table, frame=frame)
