"""The derivative of an expression in one of its variables, by the chain rule."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from logitkit.design.columns import Numbers
from logitkit.design.formulas.evaluation import Basis, Evaluator
from logitkit.design.formulas.expressions import Apply, Learned, Node, Variable
from logitkit.typedefs import Array

# From a function's arguments, its derivative in each. One that is not here is a step function.
# At a corner, the two sides are averaged.
_PARTIALS: dict[Any, Callable[..., tuple[Any, ...]]] = {
    np.add: lambda a, b: (1.0, 1.0),
    np.subtract: lambda a, b: (1.0, -1.0),
    np.multiply: lambda a, b: (b, a),
    np.divide: lambda a, b: (1 / b, -a / b**2),
    np.mod: lambda a, b: (1.0, -np.floor(a / b)),
    np.power: lambda a, b: (b * a ** (b - (b != 0)), np.where(a == 0, 0.0, a**b * np.log(a))),
    np.negative: lambda x: (-1.0,),
    np.positive: lambda x: (1.0,),
    np.log: lambda x: (1 / x,),
    np.log2: lambda x: (1 / (x * math.log(2)),),
    np.log10: lambda x: (1 / (x * math.log(10)),),
    np.log1p: lambda x: (1 / (1 + x),),
    np.exp: lambda x: (np.exp(x),),
    np.exp2: lambda x: (np.exp2(x) * math.log(2),),
    np.expm1: lambda x: (np.exp(x),),
    np.sqrt: lambda x: (0.5 / np.sqrt(x),),
    np.cbrt: lambda x: (1 / (3 * np.cbrt(x) ** 2),),
    np.square: lambda x: (2 * x,),
    np.absolute: lambda x: (np.sign(x),),
    np.sin: lambda x: (np.cos(x),),
    np.cos: lambda x: (-np.sin(x),),
    np.tan: lambda x: (1 / np.cos(x) ** 2,),
    np.arcsin: lambda x: (1 / np.sqrt(1 - x**2),),
    np.arccos: lambda x: (-1 / np.sqrt(1 - x**2),),
    np.arctan: lambda x: (1 / (1 + x**2),),
    np.sinh: lambda x: (np.cosh(x),),
    np.cosh: lambda x: (np.sinh(x),),
    np.tanh: lambda x: (1 / np.cosh(x) ** 2,),
    np.arcsinh: lambda x: (1 / np.hypot(1, x),),
    np.hypot: lambda a, b: (a / np.hypot(a, b), b / np.hypot(a, b)),
    np.arctan2: lambda a, b: (b / (a**2 + b**2), -a / (a**2 + b**2)),
    np.minimum: lambda a, b: (_above(b, a), _above(a, b)),
    np.maximum: lambda a, b: (_above(a, b), _above(b, a)),
    np.clip: lambda x, low, high: (
        _above(x, low) * _above(high, x), _above(low, x), _above(x, high),
    ),
    np.where: lambda test, a, b: (None, test != 0, test == 0),
}  # fmt: skip


def slope(evaluator: Evaluator, node: Node, variable: str) -> Array | Basis | None:
    """In each row; None if the expression moves with the variable only in steps, or not at all."""
    match node:
        case Variable(name) if name == variable and isinstance(evaluator.columns[name], Numbers):
            return np.ones(len(evaluator.columns[name]))
        case Apply(function, arguments) if function in _PARTIALS:
            inner = [slope(evaluator, argument, variable) for argument in arguments]
            if all(part is None for part in inner):
                return None
            outer = _PARTIALS[function](*(_numbers(evaluator, argument) for argument in arguments))
            pairs = zip(outer, inner, strict=True)
            parts = [_chained(o, i) for o, i in pairs if o is not None and i is not None]
            return sum(parts[1:], parts[0]) if parts else None
        case Learned(transform, argument, slot):
            if (part := slope(evaluator, argument, variable)) is None:
                return None
            own = transform.slope(_numbers(evaluator, argument), evaluator.states[slot])
            if isinstance(own, dict):
                return {field: _chained(column, part) for field, column in own.items()}
            return None if own is None else _chained(own, part)
    return None


def _chained(outer: Any, inner: Any) -> Array:
    """A branch that is not taken counts for nothing, though it may be undefined."""
    return np.where((outer == 0) | (inner == 0), 0.0, outer * inner)


def _above(a: Array, b: Array) -> Array:
    return np.asarray((a > b) + 0.5 * (a == b))


def _numbers(evaluator: Evaluator, node: Node) -> Array:
    values = evaluator.values(node)
    assert isinstance(values, Numbers)
    return values.values.astype(np.float64, copy=False)
