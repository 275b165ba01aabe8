"""How numbers are shown in tables."""

import math
from collections.abc import Callable, Iterable


def shown_as(show: Callable[[float], str], values: Iterable[float]) -> list[str]:
    return ["" if math.isnan(value) else show(value) for value in values]


def figure(value: float) -> str:
    """Four significant digits."""
    if value == 0:
        return "0"
    return f"{value:.0f}" if 1e3 <= abs(value) < 1e6 else f"{value:#.4g}"


def ratio(value: float) -> str:
    """A ratio near 1 gets the digits that tell it from 1."""
    gap = abs(value - 1)
    if 0 < gap < 0.01:
        return f"{value:.{min(1 - math.floor(math.log10(gap)), 8)}f}"
    return figure(value)


def p_value(value: float) -> str:
    return "<0.0001" if value < 1e-4 else f"{value:.4f}"
