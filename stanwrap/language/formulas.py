"""Formulas in the notation of lme4 and brms, to Regressions and from those to a Model."""

from collections.abc import Iterator
from functools import partial

from stanwrap.families import FAMILIES
from stanwrap.families.family import Family
from stanwrap.language.arithmetic import TRUTH_VALUES, Arithmetic
from stanwrap.language.assemble import assemble
from stanwrap.language.checks import check_effects_per_level, check_population_size
from stanwrap.language.coding import Coder, factor_column
from stanwrap.language.expansion import Expansion, expand
from stanwrap.language.options import Options
from stanwrap.language.outcome import find_family, outcome_from_text, trials_argument
from stanwrap.language.regression import GroupTerms, Regression
from stanwrap.language.rows import Rows, column_of
from stanwrap.model.expression import add
from stanwrap.model.model import Model
from stanwrap.syntax.tree import Node, Statement, bind
from stanwrap.tables.table import Table


def formula_model(text: str, statements: list[Statement], table: Table, options: Options) -> Model:
    if defined := [statement for statement in statements if statement.operator != "~"]:
        raise defined[0].left.error("A formula has ~ between its two sides, as in `y ~ x`.")
    main, *further = statements
    response, trials = _response_and_trials(main.left)
    family = _family(options.family, trials)
    sides = {family.arguments[0].name: main.right}
    for statement in further:
        sides[_argument(statement.left, family, list(sides))] = statement.right
    expansions = {name: expand(side) for name, side in sides.items()}

    predictors = [name for side in sides.values() for name in _names(side)]
    outcome_names = list(_names(response))
    rows = Rows(table, [*outcome_names, *(_names(trials) if trials else ()), *predictors])
    taken = {column_of(table, name) for name in outcome_names}
    if repeated := [name for name in predictors if column_of(table, name) in taken]:
        raise repeated[0].error(f"The outcome '{repeated[0]}' cannot predict itself.")

    outcome = outcome_from_text(response, rows, family, options.bounds)
    arithmetic = Arithmetic(rows.number, rows)
    size = arithmetic.translate(trials) if trials else None
    regressions = _regressions(expansions, rows, arithmetic)
    first = regressions.pop(family.arguments[0].name)
    return assemble(
        text,
        rows.table,
        family,
        outcome,
        first,
        others=regressions,
        trials=size,
        priors=options.priors,
        link=options.link,
    )


def _names(tree: Node) -> Iterator[Node]:
    """The names that stand for columns: all but the TRUE of `raw=TRUE`."""
    switches = {id(node.children[0]) for node in tree.walk() if node.kind == "keyword"}
    for node in tree.walk():
        if node.kind == "name" and not (id(node) in switches and node.text in TRUTH_VALUES):
            yield node


def _response_and_trials(left: Node) -> tuple[Node, Node | None]:
    if left.is_chain("|", "||"):
        if len(left.children) != 2 or not left.children[1].is_call("trials"):
            raise left.children[1].error("Only trials(n) can follow the outcome and its bar.")
        return left.children[0], bind(left.children[1], ("n",))["n"]
    if not left.is_call("cbind"):
        return left, None
    bound = bind(left, ("successes", "failures"))
    successes, failures = bound["successes"], bound["failures"]
    if failures.operators == ("-",) and failures.children[1] == successes:
        return successes, failures.children[0]  # so that new data needs no outcome
    return successes, Node("chain", "", left.place, (successes, failures), ("+",))


def _family(name: str | None, trials: Node | None) -> Family:
    if trials is None:
        return find_family("gaussian" if name is None else name)
    counting = next(family for family in FAMILIES.values() if trials_argument(family))
    family = counting if name is None else find_family(name)
    if not trials_argument(family):
        raise trials.error(f'The {name} family has no trials. Use family="{counting.name}".')
    return family


def _argument(left: Node, family: Family, done: list[str]) -> str:
    free = [a for a in family.arguments if not a.is_data and a.name not in done]
    for argument in free:
        if left.kind == "name" and left.text in (argument.name, *argument.aliases):
            return argument.name
    choices = " or ".join(argument.name for argument in free)
    raise left.error(
        f"'{left}' cannot have a formula here. A model has one outcome, and in the {family.name} "
        + (f"family a further formula can be for {choices}." if free else "family nothing is left.")
    )


def _regressions(
    expansions: dict[str, Expansion], rows: Rows, arithmetic: Arithmetic
) -> dict[str, Regression]:
    offsets = {name: add(*map(arithmetic.translate, e.offsets)) for name, e in expansions.items()}
    lists = [terms for e in expansions.values() for terms in (e.terms, *(b.terms for b in e.bars))]
    coder = Coder((node for terms in lists for term in terms for node in term), rows, arithmetic)
    regressions = {}
    for name, expansion in expansions.items():
        groups = []
        for bar in expansion.bars:
            factor = rows.factor(map(factor_column, bar.factor), ids=True)
            terms = coder.terms(bar.terms, partial(check_effects_per_level, factor=factor.name))
            groups.append(GroupTerms(factor, tuple(terms), bar.correlated))
        terms = coder.terms(expansion.terms, check_population_size)
        regressions[name] = Regression(tuple(terms), tuple(groups), offsets[name])
    return regressions
