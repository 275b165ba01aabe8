"""Wald intervals, and the table of coefficients."""

import math
from numbers import Real
from statistics import NormalDist

import numpy as np

from logitkit.errors import InputError, quoted
from logitkit.typedefs import Array


def quantile(level: float) -> float:
    """How many standard errors an interval reaches to each side."""
    if not (isinstance(level, Real) and 0 < level < 1):
        raise InputError(f"level must lie between 0 and 1, such as 0.95, not {quoted(level)}.")
    return -NormalDist().inv_cdf((1 - level) / 2)


def interval(estimate: Array, se: Array, level: float) -> Array:
    half = quantile(level) * se
    return np.stack([estimate - half, estimate + half], axis=-1)


def p_values(z: Array) -> Array:
    return np.array([math.erfc(abs(value) / math.sqrt(2)) for value in z.tolist()])


def coefficient_columns(coef: Array, se: Array, z: Array, bounds: Array) -> dict[str, Array]:
    """For flat coefficients. The bounds become those of the odds ratio."""
    with np.errstate(all="ignore"):
        lower, upper = np.exp(bounds).T
        return {
            "coef": coef,
            "se": se,
            "z": z,
            "p_value": p_values(z),
            "odds_ratio": np.exp(coef),
            "lower": lower,
            "upper": upper,
        }
