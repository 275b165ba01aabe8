"""The row-wise functions of a formula, with NumPy's meaning, in the graph's operations.

Databases raise errors outside a function's domain, and differ on rounding, remainders and
NULL, so none of that is left to them.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from logitkit.output.export.graph import Op, apply, as_op, case

# PostgreSQL raises an error on overflow and on underflow. Past e^±600, a result is taken to be
# infinite or zero, which leaves room to multiply it by a coefficient.
_LARGEST_EXPONENT = 600.0
# Below this, two terms of a series are more accurate than adding 1 would be.
_SMALL = 1e-6


def _floor(x: Op) -> Op:
    return apply("floor", x)


def _ceil(x: Op) -> Op:
    return -_floor(-x)


def _snapped(x: Op, step: float) -> Op:
    """To the nearest multiple of a power of two, ties to even: the sum has no finer digits."""
    shift = 1.5 * 2**52 * step
    return (x + shift) - shift


def _round(x: Op, decimals: int = 0) -> Op:
    unit = 10.0 ** abs(decimals)
    return _snapped(x * unit, 1) / unit if decimals >= 0 else _snapped(x / unit, 1) * unit


def _sign(x: Op) -> Op:
    return case((x > 0, 1), (x < 0, -1), (x.equals(0), 0))


def _log(x: Op) -> Op:
    return case((x > 0, apply("ln", x)), (x.equals(0), -math.inf))


def _log_to(base: float, x: Op) -> Op:
    """Whole at the powers of the base, where a floor or a comparison would show any error."""
    return _snapped(_log(x) / math.log(base), 2**-44)


def _exp(x: Op) -> Op:
    far = (x < -_LARGEST_EXPONENT, 0), (x > _LARGEST_EXPONENT, math.inf)
    return case(*far, otherwise=apply("exp", x))


def _sqrt(x: Op) -> Op:
    return case((x >= 0, apply("sqrt", x)))


def _cbrt(x: Op) -> Op:
    root = apply("power", abs(x), 1 / 3)
    whole = _round(root)
    return _sign(x) * case((apply("power", whole, 3).equals(abs(x)), whole), otherwise=root)


def _divide(x: Op, y: Op) -> Op:
    return case((abs(y) > 0, x / y), (y.equals(0), x * math.inf))


def power(x: Op, y: Op) -> Op:
    if y.value is not None and y.value >= 1 and y.value.is_integer():  # the usual case, in short
        reach = math.exp(_LARGEST_EXPONENT / y.value)
        huge = x * math.inf if y.value % 2 else math.inf
        far = (abs(x) < 1 / reach, 0), (abs(x) > reach, huge)
        return x if y.value == 1 else case(*far, otherwise=apply("power", x, y))
    exponent = y * apply("ln", abs(x))
    size = case(
        (x.equals(0), case((y > 0, 0), (y < 0, math.inf), (y.equals(0), 1))),
        (exponent < -_LARGEST_EXPONENT, 0),
        (exponent > _LARGEST_EXPONENT, math.inf),
        (exponent <= _LARGEST_EXPONENT, apply("power", abs(x), y)),
    )
    sign = case((x >= 0, 1), (_floor(y / 2).equals(y / 2), 1), (_floor(y).equals(y), -1))
    return sign * size


def _divmod(x: Op, y: Op) -> tuple[Op, Op]:
    quotient = _floor(_divide(x, y))
    if y.value is not None and y.value.is_integer():
        return quotient, x - quotient * y
    # 1 / 0.1 rounds up to 10, though 0.1 goes into 1 only 9 times. In halves of 26 bits, y
    # multiplies exactly, and the sign of what is left shows that.
    spread = y * (2.0**27 + 1)
    high = spread - (spread - y)
    rest = (x - quotient * high) - quotient * (y - high)
    excess = case((rest * _sign(y) < 0, 1), otherwise=0)
    return quotient - excess, rest + excess * y


def _minimum(x: Op, y: Op) -> Op:
    return case((x <= y, x), (x > y, y))


def _maximum(x: Op, y: Op) -> Op:
    return case((x >= y, x), (x < y, y))


def _clip(x: Op, low: Op, high: Op) -> Op:
    if low.value is not None and high.value is not None and low.value <= high.value:
        return case((x < low, low), (x > high, high), otherwise=x)
    return _minimum(_maximum(x, low), high)


def _hypot(x: Op, y: Op) -> Op:
    return apply("sqrt", _square(x) + _square(y))


def _square(x: Op) -> Op:
    return power(x, as_op(2))


def _sin(x: Op) -> Op:
    return case((abs(x) < math.inf, apply("sin", x)))


def _cos(x: Op) -> Op:
    return case((abs(x) < math.inf, apply("cos", x)))


def _arcsin(x: Op) -> Op:
    return case((abs(x) <= 1, apply("atan", x / (apply("sqrt", (1 - x) * (x + 1)) + 1)) * 2))


def _arctan2(y: Op, x: Op) -> Op:
    angle, turn = apply("atan", y / x), case((y < 0, -math.pi), otherwise=math.pi)
    return case((x > 0, angle), (x < 0, angle + turn), (x.equals(0), _sign(y) * (math.pi / 2)))


def _arcsinh(x: Op) -> Op:
    size = apply("ln", abs(x) + _hypot(x, as_op(1)))
    return case((abs(x) < _SMALL, x), (x < 0, -size), otherwise=size)


def _equal(x: Op, y: Op) -> Op:
    return case((x.equals(y), 1), (x < y, 0), (x > y, 0))


_FUNCTIONS: dict[Any, Callable[..., Op]] = {
    np.add: lambda x, y: x + y,
    np.subtract: lambda x, y: x - y,
    np.multiply: lambda x, y: x * y,
    np.divide: _divide,
    np.floor_divide: lambda x, y: _divmod(x, y)[0],
    np.mod: lambda x, y: _divmod(x, y)[1],
    np.power: power,
    np.negative: lambda x: -x,
    np.positive: lambda x: x,
    # Conditions are 0 or 1 here, and undefined if either side is.
    np.less: lambda x, y: case((x < y, 1), (x >= y, 0)),
    np.less_equal: lambda x, y: case((x <= y, 1), (x > y, 0)),
    np.greater: lambda x, y: case((x > y, 1), (x <= y, 0)),
    np.greater_equal: lambda x, y: case((x >= y, 1), (x < y, 0)),
    np.equal: _equal,
    np.not_equal: lambda x, y: 1 - _equal(x, y),
    np.logical_and: lambda x, y: x * y,
    np.logical_or: lambda x, y: 1 - (1 - x) * (1 - y),
    np.logical_not: lambda x: 1 - x,
    np.where: lambda condition, x, y: case((abs(condition) > 0, x), (condition.equals(0), y)),
    np.log: _log,
    np.log2: partial(_log_to, 2),
    np.log10: partial(_log_to, 10),
    np.log1p: lambda x: case((abs(x) < _SMALL, x / (x / 2 + 1)), otherwise=_log(x + 1)),
    np.exp: _exp,
    np.exp2: lambda x: power(as_op(2), x),
    np.expm1: lambda x: case((abs(x) < _SMALL, x / (1 - x / 2)), otherwise=_exp(x) - 1),
    np.sqrt: _sqrt,
    np.cbrt: _cbrt,
    np.square: _square,
    np.hypot: _hypot,
    np.abs: abs,
    np.sign: _sign,
    np.floor: _floor,
    np.ceil: _ceil,
    np.trunc: lambda x: case((x < 0, _ceil(x)), otherwise=_floor(x)),
    np.rint: _round,
    np.round: _round,
    np.minimum: _minimum,
    np.maximum: _maximum,
    np.clip: _clip,
    np.sin: _sin,
    np.cos: _cos,
    np.tan: lambda x: _divide(_sin(x), _cos(x)),
    np.arcsin: _arcsin,
    np.arccos: lambda x: apply("atan", _sqrt(_divide(1 - x, x + 1))) * 2,
    np.arctan: partial(apply, "atan"),
    np.arctan2: _arctan2,
    np.sinh: lambda x: case((abs(x) < _SMALL, x), otherwise=(_exp(x) - _exp(-x)) / 2),
    np.cosh: lambda x: (_exp(x) + _exp(-x)) / 2,
    np.tanh: partial(apply, "tanh"),
    np.arcsinh: _arcsinh,
}


def call(function: Callable[..., Any], arguments: list[Op]) -> Op:
    """`function` is one that the formula's parser gives."""
    values = [x.value for x in arguments]
    if None not in values:
        with np.errstate(all="ignore"):
            return as_op(function(*values))
    if isinstance(function, partial):
        return _FUNCTIONS[function.func](*arguments, **function.keywords)
    return _FUNCTIONS[function](*arguments)
