"""What a Bayes factor lets one claim. The words follow from this, and never the other way."""

import math
from enum import Enum, auto

from stanwrap.posterior.bridge_sampling import MAX_BRIDGE_ERROR

# Jeffreys' steps, with the names that Lee and Wagenmakers (2013) give them.
_STRENGTHS = {100: "extreme", 30: "very strong", 10: "strong", 3: "moderate"}


class Verdict(Enum):
    FOR = auto()
    AGAINST = auto()
    INCONCLUSIVE = auto()  # from 1/3 to 3: weak evidence is neither an effect nor its absence
    IMPRECISE = auto()  # the Bayes factor could not be estimated well
    WITHHELD = auto()  # it rests on a few wild rows, or takes serial ones for independent


# A verdict without its strength, as a table's column of conclusions has it.
CONCLUSIONS = {
    Verdict.FOR: "evidence for",
    Verdict.AGAINST: "evidence against",
    Verdict.INCONCLUSIVE: "inconclusive",
    Verdict.IMPRECISE: "no verdict",
    Verdict.WITHHELD: "no verdict",
}


def surely_past(log_bf10: float, error: float) -> float:
    """How far from zero the log Bayes factor is at least."""
    return abs(log_bf10) - 3 * error


def is_only_bounded(log_bf10: float, error: float) -> bool:
    """Too rough to quote, but strong whatever its true value."""
    return error >= MAX_BRIDGE_ERROR and surely_past(log_bf10, error) > math.log(10)


def verdict_of(log_bf10: float, error: float = 0.0) -> Verdict:
    is_known = error < MAX_BRIDGE_ERROR or is_only_bounded(log_bf10, error)
    if not (math.isfinite(log_bf10) and is_known):
        return Verdict.IMPRECISE
    if abs(log_bf10) < math.log(min(_STRENGTHS)):
        return Verdict.INCONCLUSIVE
    return Verdict.FOR if log_bf10 > 0 else Verdict.AGAINST


def in_words(verdict: Verdict, log_bf10: float, error: float = 0.0) -> str:
    """Such as "strong evidence for"."""
    match verdict:
        case Verdict.IMPRECISE:
            return "could not be estimated well"
        case Verdict.WITHHELD:
            return "no verdict"
        case Verdict.INCONCLUSIVE:
            return "inconclusive"
    size = surely_past(log_bf10, error) if is_only_bounded(log_bf10, error) else abs(log_bf10)
    strength = next(name for bound, name in _STRENGTHS.items() if size >= math.log(bound))
    return f"{strength} evidence {'for' if verdict is Verdict.FOR else 'against'}"
