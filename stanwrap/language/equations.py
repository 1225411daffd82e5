"""Equations in the notation of R's rethinking, to a Model.

    Time ~ dnorm(mu, sigma)
    mu <- a[Subject] + b*IsWeapon
    a[Subject] ~ dnorm(a_bar, tau)
    ...

Definitions such as `mu` are written out into the likelihood's arguments. A name with a prior is a
Parameter, or an Effect if that prior has parameters of its own. Any other name is a column.
"""

from stanwrap.errors import ModelError
from stanwrap.families.family import Support
from stanwrap.language.checks import checked
from stanwrap.language.declarations import (
    family_of,
    sort_statements,
)
from stanwrap.language.options import Options
from stanwrap.language.outcome import (
    checked_values,
    find_family,
    outcome_from_text,
)
from stanwrap.language.priors import (
    Overrides,
)
from stanwrap.language.scope import Scope
from stanwrap.model.expression import (
    references,
)
from stanwrap.model.model import Model, Thresholds
from stanwrap.model.predictors import THRESHOLDS, known_arguments
from stanwrap.syntax.tree import Statement, bind
from stanwrap.tables.table import Table


def equations_model(
    text: str, statements: list[Statement], table: Table, options: Options
) -> Model:
    declared = sort_statements(statements, table, Overrides(options.priors))
    call = declared.likelihood.right
    family, spelling = family_of(call)
    if options.family is not None and find_family(options.family) is not family:
        raise call.error(
            f"{call.text} is the {family.name} family, but family is '{options.family}'."
        )
    aliases = {alias: a.name for a in family.arguments for alias in a.aliases}
    aliases |= dict.fromkeys(family.cutpoints.aliases if family.cutpoints else (), THRESHOLDS)
    nodes = bind(call, spelling.arguments, aliases)

    scope = Scope(declared, table)
    outcome = outcome_from_text(declared.likelihood.left, scope.rows, family, options.bounds)
    predictors = {a.name: scope.predictor(a, nodes[a.name]) for a in family.arguments}
    first = predictors[family.arguments[0].name]
    _check_link(
        options.link, spelling.threshold_link if family.support is Support.ORDERED else first.link
    )
    cutpoints = scope.thresholds_name(nodes[THRESHOLDS]) if THRESHOLDS in nodes else None
    parameters, groups, derived = scope.unknowns()
    thresholds = None
    if cutpoints and family.cutpoints:
        prior = next(p.prior for p in parameters if p.name == cutpoints)
        parameters = tuple(p for p in parameters if p.name != cutpoints)
        levels = family.cutpoints.levels(outcome)
        thresholds = Thresholds(cutpoints, levels, prior, spelling.threshold_link)

    table = scope.rows.table
    known = {a.name: predictors[a.name].expression for a in family.arguments if a.is_data}
    alone = not any(references(predictors[a.name].expression) for a in family.arguments[1:])
    checked_values(table, family, outcome, known_arguments(known, table.frame), alone=alone)
    return checked(
        Model(
            text, table, outcome, family.name, predictors, parameters, groups, thresholds, derived
        )
    )


def _check_link(link: str | None, written: str) -> None:
    if link not in (None, written):
        raise ModelError(
            f"link is '{link}', but the equations use '{written}'. In equations the link is "
            "part of the text, as in `probit(p) <- a + b*x` or dordprobit."
        )
