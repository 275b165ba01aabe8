"""The families' `row_terms`, compiled, for the matrix kernels to call on a tile of rows.

Numba's own exp and log1p handle one number at a time. The series here vectorise, and
are as accurate on the ranges that `row_terms` needs.

Numba's cache does not notice edits to the families: touch this file after one.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numba import uint64
from numba.extending import overload, register_jitable

from logitkit.compiler import OPTIONS, row_function
from logitkit.family import binomial, multinomial

_EXP_SERIES = np.array([1 / math.factorial(k) for k in range(12, -1, -1)])
_ATANH_SERIES = np.array([1 / (2 * k + 1) for k in range(15, -1, -1)])
_LN2 = math.log(2)

# Reordering would let the compiler cancel the steps that keep tiny values exact.
_IN_ORDER = {**OPTIONS, "fastmath": {"contract"}, "forceinline": True}


@overload(binomial.decay, jit_options=_IN_ORDER, strict=False)  # type: ignore[untyped-decorator]
def _decay(z: Any) -> Callable[[float], float]:
    def series(z: float) -> float:
        # e^x = 2^k e^r with |r| <= ln(2)/2; 2^k is built from its exponent bits.
        x = max(-abs(z), -708.0)
        k = np.floor(x * (1 / _LN2) + 0.5)
        r = x - k * _LN2
        total = 0.0
        for term in range(13):
            total = total * r + _EXP_SERIES[term]
        power: Any = np.int64((np.int64(k) + 1023) << 52).view(np.float64)
        return total * power if x > -708.0 else 0.0

    return series


@overload(binomial.log1p, jit_options=_IN_ORDER, strict=False)  # type: ignore[untyped-decorator]
def _log1p(small: Any) -> Callable[[float], float]:
    def series(small: float) -> float:
        # ln(1 + s) = 2 atanh(t), where t = s / (2 + s) is at most 1/3.
        t = small / (2.0 + small)
        total = 0.0
        for term in range(16):
            total = total * (t * t) + _ATANH_SERIES[term]
        return 2.0 * t * total

    return series


@overload(binomial.copysign, jit_options=_IN_ORDER, strict=False)  # type: ignore[untyped-decorator]
def _copysign(size: Any, z: Any) -> Callable[[float, float], float]:
    return lambda size, z: np.copysign(size, z)


@overload(multinomial.log1p, jit_options=_IN_ORDER, strict=False)  # type: ignore[untyped-decorator]
def _log1p_of_any(rest: Any) -> Callable[[float], float]:
    def series(rest: float) -> float:
        # 1 + rest = 2^k m with m from 1 to 2. The last term is what that sum rounded away.
        whole = 1.0 + rest
        bits: Any = np.float64(whole).view(np.int64)
        mantissa: Any = np.int64(bits & (1 << 52) - 1 | 1023 << 52).view(np.float64)
        power = ((bits >> 52) - 1023) * _LN2
        return power + binomial.log1p(mantissa - 1.0) + (rest - (whole - 1.0)) / whole  # type: ignore[no-any-return]

    return series


register_jitable(**_IN_ORDER)(binomial.row_terms)
register_jitable(**_IN_ORDER)(multinomial.own_terms)


@row_function
def binomial_loss(scores: Any, y: Any, weights: Any, count: int, n_scores: int) -> float:
    total = 0.0
    for i in range(count):
        loss, residual, _ = binomial.row_terms(scores[i], y[i])
        total += weights[i] * loss
        scores[i] = weights[i] * residual
    return total


@row_function
def multinomial_loss(scores: Any, y: Any, weights: Any, count: int, n_scores: int) -> float:
    n = uint64(count)
    top, gap, own, others = np.empty(n), np.empty(n), np.empty(n), np.zeros(n)
    for i in range(n):
        top[i] = scores[i]
    for k in range(uint64(n_scores)):
        for i in range(n):
            top[i] = max(top[i], scores[k * n + i])
    for i in range(n):
        gap[i] = scores[uint64(y[i]) * n + i] - top[i]
    for k in range(uint64(n_scores)):
        for i in range(n):
            scores[k * n + i] = odds = binomial.decay(scores[k * n + i] - top[i])
            others[i] += odds if y[i] != k else 0.0
    for i in range(n):
        own[i] = scores[uint64(y[i]) * n + i]
    total, scale = 0.0, top
    for i in range(n):
        loss, inverse = multinomial.own_terms(gap[i], own[i], others[i])
        total += weights[i] * loss
        scale[i] = weights[i] * inverse
    for k in range(uint64(n_scores)):
        for i in range(n):
            scores[k * n + i] = scale[i] * (scores[k * n + i] if y[i] != k else -others[i])
    return total


@row_function
def weighted_scores(scores: Any, y: Any, weights: Any, count: int, n_scores: int) -> float:
    """With curvatures for weights, this turns a pass into a product with the Hessian."""
    for i in range(count):
        scores[i] *= weights[i]
    return 0.0
