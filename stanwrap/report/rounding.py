"""Numbers for reading, in any units."""

import math
from collections.abc import Callable


def rounder(sd: float) -> Callable[[float], str]:
    """Writes numbers to two digits of their uncertainty, `sd`."""
    places = max(0, 1 - math.floor(math.log10(sd))) if 0 < sd < math.inf else 2
    return lambda value: f"{value:z.{places}f}" if places < 9 else f"{value:.3g}"
