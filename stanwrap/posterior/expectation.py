"""The expected outcome, with some groups' effects averaged over their distribution.

Where effects enter the first argument linearly, that argument is normal across subjects, whatever
the number of effects and groups. So the average over subjects is an integral in one dimension.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import special

from stanwrap.arrays import Floats, chunks
from stanwrap.families import FAMILIES
from stanwrap.families.family import Arguments
from stanwrap.model.expression import (
    Call,
    Column,
    Expression,
    Number,
    Reference,
    linear_form,
    references,
)
from stanwrap.model.links import Linked
from stanwrap.model.model import Group, Model, Outcome
from stanwrap.model.predictors import THRESHOLDS, arguments_of, value_of, varies_by_row
from stanwrap.model.prior_density import effect_distribution

_WIDEST_SD = 12.0  # on the link's scale; past it the quadrature gets no finer
# A mean of draws is steady if even a draw this rare is at most so many times the median one.
_RARE = 1e-5
MOST_INFLATION = 20.0


class _Watched(dict[str, Linked]):
    def __init__(self, arguments: Mapping[str, Linked]) -> None:
        super().__init__(arguments)
        self.read: set[str] = set()

    def __getitem__(self, name: str) -> Linked:
        self.read.add(name)
        return super().__getitem__(name)


class Expectation:
    """The family's mean as a function of rows, for new members of the `averaged` groups.

    With `link_scale`, it is the first argument's linear predictor in place of the mean.
    """

    def __init__(
        self, model: Model, values: Floats, averaged: Sequence[Group], link_scale: bool = False
    ) -> None:
        self.model, self.values, self.averaged = model, values, averaged
        family = FAMILIES[model.family]
        self.first = first = family.arguments[0].name
        self.mean: Callable[[Arguments, Outcome], Floats] = (
            (lambda arguments, _: arguments[first].eta) if link_scale else family.mean
        )

        # One call shows which arguments a family's mean needs, and whether it is just the first.
        trial = _Watched(arguments_of(model, values[:1], model.data.iloc[:1]))
        self.is_first_argument = self.mean(trial, model.outcome) is trial[self.first].eta
        self.is_exponential = not link_scale and (
            model.predictors[first].link == "log" or model.family.endswith("lognormal")
        )
        own = {n: p.expression for n, p in model.predictors.items() if n in trial.read}

        centres: dict[Expression, Expression] = {
            Reference(effect.name): effect.mean for group in averaged for effect in group.effects
        }
        self.centred = {name: _substitute(expression, centres) for name, expression in own.items()}
        self.multipliers = _multipliers(own[self.first], averaged)
        self.is_possible = self.multipliers is not None and all(
            self.centred[name] == own[name] for name in own if name != self.first
        )

    @property
    def expressions(self) -> list[Expression]:
        """All that is evaluated on the rows."""
        spreading = {} if self.is_first_argument else self.multipliers or {}
        return [*self.centred.values(), *spreading.values()]

    def at(self, rows: pd.DataFrame, typical: bool = False) -> Floats:
        """Shaped (draws, rows). A `typical` member has each effect at its distribution's centre."""
        model, shape = self.model, (len(self.values), len(rows))
        arguments = {
            name: Linked(model.predictors[name].link, value_of(model, own, self.values, rows))
            for name, own in self.centred.items()
        }
        if cuts := model.thresholds:
            arguments[THRESHOLDS] = Linked(cuts.link, self.values[:, model.slices[cuts.name]])
        if typical and self.has_unsteady_noise:
            arguments["sigma"] = Linked("identity", np.zeros((1, 1)))
        if typical or self.is_first_argument or not self.multipliers:
            return np.broadcast_to(self.mean(arguments, model.outcome), shape)
        centre, total = arguments[self.first], np.zeros(shape)
        sd = np.sqrt(sum(self._variance(group, rows) for group in self.averaged))
        for node, weight in zip(*_normal_quadrature(float(sd.max())), strict=True):
            arguments[self.first] = Linked(centre.link, centre.eta + node * sd)
            total += weight * self.mean(arguments, model.outcome)
        return total

    def is_steady(self, rows: pd.DataFrame) -> bool:
        """Whether the draws of an exponential average have a mean that other seeds repeat.

        On a log scale the average is exp(variance / 2) times the typical member's value. With few
        members, the variance has a tail so long that one draw can outweigh all the others.
        """
        if not self.is_possible or self.has_unsteady_noise:
            return False
        for part in chunks(len(rows), len(self.values)):
            excess = sum(
                _rare_excess(self._variance(group, rows.iloc[part]), group.factor.size)
                for group in self.averaged
            )
            if np.max(excess) / 2 > np.log(MOST_INFLATION):
                return False
        return True

    @cached_property
    def has_unsteady_noise(self) -> bool:
        """The same of a lognormal's sigma, with few rows. A typical trial is then the median."""
        model = self.model
        if not (model.family.endswith("lognormal") and self.is_exponential):
            return False
        sigma = model.predictors["sigma"]
        if varies_by_row(model, sigma.expression):
            return False
        draws = Linked(sigma.link, value_of(model, sigma.expression, self.values, model.data))
        spare_rows = len(model.y) - sum(p.factor.size for p in model.parameters) + 2
        return bool(_rare_excess(draws.value**2, spare_rows)[0] / 2 > np.log(MOST_INFLATION))

    def _variance(self, group: Group, rows: pd.DataFrame) -> Floats:
        assert self.multipliers is not None
        factor = effect_distribution(self.model, group, self.values)[1]
        multipliers = np.zeros((len(self.values), len(group.effects), len(rows)))
        for place, effect in enumerate(group.effects):
            own = self.multipliers.get(effect.name, Number(0.0))
            multipliers[:, place] = value_of(self.model, own, self.values, rows)
        return ((factor.mT @ multipliers) ** 2).sum(axis=1)


def _rare_excess(variances: Floats, members: int) -> Floats:
    """How far a rare draw of each column lies above the median.

    The largest draws change with the seed, so this extends the 95% quantile along the inverse
    chi-square tail that the variance of so many members has.
    """
    middle, high = np.quantile(variances, [0.5, 0.95], axis=0)
    tail = 1 / special.gammaincinv(max(members - 1, 1) / 2, [0.5, 0.05, _RARE])
    return (high - middle) * (tail[2] - tail[0]) / (tail[1] - tail[0])


def _normal_quadrature(sd: float) -> tuple[Floats, Floats]:
    """Evenly spaced nodes, which unlike Gauss-Hermite's stay accurate for a steep sigmoid.

    They reach further as the sd grows, because an exponential's mass lies `sd` from the centre.
    """
    sd = min(sd, _WIDEST_SD)
    step = 0.8 / np.hypot(1, sd)
    reach = np.ceil((6 + sd) / step)
    nodes = step * np.arange(-reach, reach + 1)
    weights = np.exp(-(nodes**2) / 2)
    return nodes, weights / weights.sum()


def _multipliers(expression: Expression, groups: Sequence[Group]) -> dict[str, Expression] | None:
    """What multiplies each of the groups' effects, or None if they do not enter linearly."""
    others = references(expression) - {e.name for group in groups for e in group.effects}
    as_data: dict[Expression, Expression] = {Reference(n): Column(f"\0{n}") for n in others}
    form = linear_form(_substitute(expression, as_data))
    back = {column: reference for reference, column in as_data.items()}
    if form is None:
        return None
    return {name: _substitute(own, back) for name, own in form.multipliers.items()}


def _substitute(expression: Expression, swaps: Mapping[Expression, Expression]) -> Expression:
    if isinstance(expression, Call):
        return Call(expression.function, tuple(_substitute(a, swaps) for a in expression.arguments))
    return swaps.get(expression, expression)
