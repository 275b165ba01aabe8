"""Wald tests and intervals."""

from __future__ import annotations

import math
from numbers import Real
from statistics import NormalDist

import numpy as np

from logitkit.errors import InputError, quoted
from logitkit.typedefs import Array


def interval(coef: Array, se: Array, level: float) -> Array:
    if not (isinstance(level, Real) and 0 < level < 1):
        raise InputError(f"level must lie between 0 and 1, such as 0.95, not {quoted(level)}.")
    half = -NormalDist().inv_cdf((1 - level) / 2) * se
    return np.stack([coef - half, coef + half], axis=-1)


def coefficient_columns(coef: Array, se: Array, level: float) -> dict[str, Array]:
    """The columns of the coefficient table. The bounds are those of the odds ratio."""
    coef, se = coef.ravel(), se.ravel()
    with np.errstate(all="ignore"):
        z = coef / se
        lower, upper = np.exp(interval(coef, se, level)).T
        return {
            "coef": coef,
            "se": se,
            "z": z,
            "p_value": np.array([math.erfc(abs(value) / math.sqrt(2)) for value in z]),
            "odds_ratio": np.exp(coef),
            "lower": lower,
            "upper": upper,
        }
