"""Numbers for reading, in any units."""

import math
from collections.abc import Callable


def rounder(sd: float) -> Callable[[float], str]:
    """Writes numbers to two digits of their uncertainty, `sd`."""
    places = max(0, 1 - math.floor(math.log10(sd))) if 0 < sd < math.inf else 2
    return lambda value: (
        f"{value:z.{places}f}" if places < 9 and abs(value) < 1e15 else f"{value:.3g}"
    )


def share_text(share: float) -> str:
    """A few thousand draws cannot show that anything is certain, or impossible."""
    return "> .999" if share > 0.999 else "< .001" if share < 0.001 else f"{share:.3f}"[1:]


def power_of_ten(power: int) -> str:
    """In characters, since markup would make 10^65 into 1065 when pasted as plain text."""
    return "10" + str(power).translate(str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹"))
