"""Numbers, statistics and lists as APA style writes them, in any units."""

import math
from collections.abc import Callable, Iterable

import pandas as pd

from stanwrap.document.blocks import Phrase, Style, Text, italic, joined, styled, subscript
from stanwrap.evidence.verdict import is_only_bounded, surely_past
from stanwrap.posterior.bridge_sampling import MAX_BRIDGE_ERROR

BF10 = "BF" + subscript("10")
BF01 = "BF" + subscript("01")
PARTIAL_ETA2 = "η" + subscript("p") + "²"
GENERALIZED_ETA2 = "η" + subscript("G") + "²"
TIMES = " \N{MULTIPLICATION SIGN} "


def rounder(sd: float) -> Callable[[float], str]:
    """Writes numbers to two digits of their uncertainty, `sd`."""
    places = max(0, 1 - math.floor(math.log10(sd))) if 0 < sd < math.inf else 2

    def write(value: float) -> str:
        if math.isnan(value):
            return ""
        return f"{value:z.{places}f}" if places < 9 and abs(value) < 1e15 else f"{value:.3g}"

    return write


def fixed(value: float) -> str:
    """A test statistic or an effect size."""
    return rounder(0.1)(value)


def figures(value: float) -> str:
    """A setting, such as a prior's width."""
    return f"{float(f'{value:.3g}'):zg}"


def share(value: float) -> str:
    """Of what cannot pass 1. No test shows that anything is certain, or impossible."""
    if math.isnan(value):
        return ""
    return "> .999" if value > 0.999 else "< .001" if value < 0.001 else f"{value:.3f}"[1:]


def two_places(value: float) -> str:
    """Of a share of variance."""
    return fixed(value).removeprefix("0")


def percent(prob: float) -> str:
    return f"{round(100 * prob, 6):g}%"


def evidence(log_bf10: float, error: float, symbol: Text = BF10) -> Phrase:
    relation = [] if is_only_bounded(log_bf10, error) else ["="]
    return joined([symbol, *relation, bayes_factor(log_bf10, error)])


def relative_error(error: float) -> str:
    if error > MAX_BRIDGE_ERROR:
        return f">{MAX_BRIDGE_ERROR:.0%}"
    return f"{error:.1%}" if error > 5e-4 else "<0.1%" if error >= 0 else "unknown"


def equals(symbol: Text, value: Text) -> Phrase:
    return joined([symbol, "=", value])


def p_value(p: float) -> Phrase:
    return joined([italic("p"), "=" * bool(0.001 <= p <= 0.999), share(p)])


def degrees(*df: float) -> str:
    return ", ".join(f"{round(value, 2):.10g}" for value in df)


def bayes_factor(log_bf10: float, error: float = 0.0) -> Text:
    """Three figures, also past the largest float; or a bound, if only its size is known."""
    exponent = log_bf10 / math.log(10)
    if not math.isfinite(exponent):
        return "unknown"
    if is_only_bounded(log_bf10, error):
        power = math.floor(surely_past(log_bf10, error) / math.log(10))
        sign, power = (">", power) if log_bf10 > 0 else ("<", -power)
        return f"{sign} 1" + styled(str(power), Style.POWER_OF_TEN)
    if -3 < exponent < 4:
        return f"{10**exponent:#.3g}" if exponent < 1.9997 else f"{10**exponent:.0f}"
    mantissa, carry = f"{10 ** (exponent % 1):.1e}".split("e")
    return mantissa + styled(str(math.floor(exponent) + int(carry)), Style.POWER_OF_TEN)


def interval(lower: float, upper: float, write: Callable[[float], str] = fixed) -> str:
    return "" if math.isnan(lower) else f"[{write(lower)}, {write(upper)}]"


def estimate(row: pd.Series, prob: float) -> str:
    """From a row of `mean`, `sd`, `lower` and `upper`."""
    write = rounder(row["sd"])
    ends = interval(row["lower"], row["upper"], write)
    return f"{write(row['mean'])}, {percent(prob)} HPDI {ends}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def series(parts: Iterable[Text], separator: str = ",") -> Phrase:
    """As "a, b, and c". Parts that hold commas themselves need ";"."""
    *others, last = list(parts) or [""]
    if len(others) < 2 and separator == ",":
        return joined([*others, last], " and ")
    return joined([*others, "and " * bool(others) + last], f"{separator} ")


def listed(names: Iterable[object], most: int = 8) -> str:
    texts = list(map(str, names))
    if len(texts) > most:
        texts[most - 1 :] = [f"{len(texts) - most + 1:,} more"]
    return str(series(texts))
