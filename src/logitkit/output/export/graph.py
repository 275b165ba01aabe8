"""The few row-wise operations that every target must spell, as a graph.

A number is a double, which may be infinite or undefined (NULL or NaN). A condition on an
undefined number does not hold, and there is no negation, so no gap can turn into an answer.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, Literal

import numpy as np

from logitkit.typedefs import Array

type Kind = Literal[
    "constant",  # detail: the number
    "number", "text",  # an input; detail: its name
    "+", "-", "*", "/", "power",
    "abs", "floor", "sqrt", "ln", "exp", "sin", "cos", "tanh", "atan",
    "flush",  # its operand, or 0 if that is so small that a product of it could underflow
    "dot",  # detail: an intercept, and a weight for each operand
    "lookup",  # detail: the keys of each operand, and a table with an axis for each
    "case",  # operands: condition, number, condition, number, ..., otherwise
    # Conditions:
    "<", "<=", "=", "all",
    "within",  # every operand is smaller in size than the detail
    "among",  # detail: the keys
    "present",  # the input holds a value of its kind; detail: texts known not to be gaps
]  # fmt: skip
type Keys = tuple[str | float, ...]

_ON_CONSTANTS: dict[Kind, Callable[..., Any]] = {
    "+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide, "power": np.power,
    "abs": np.abs, "floor": np.floor, "sqrt": np.sqrt, "ln": np.log, "exp": np.exp,
    "sin": np.sin, "cos": np.cos, "tanh": np.tanh, "atan": np.arctan,
    "<": np.less, "<=": np.less_equal, "=": np.equal,
}  # fmt: skip


class Op:
    """One operation. Equal only to itself, so a target can remember what it has spelled."""

    __slots__ = ("depth", "detail", "kind", "operands", "size")

    def __init__(self, kind: Kind, operands: Sequence[Op] = (), detail: Any = None) -> None:
        self.kind, self.operands, self.detail = kind, tuple(operands), detail
        # As written out in a language that cannot name a part and use it twice.
        self.size: int = 1 + sum(operand.size for operand in operands)
        self.depth: int = 1 + max((operand.depth for operand in operands), default=0)

    @property
    def value(self) -> float | None:
        """The number, if it is the same in every row."""
        return self.detail if self.kind == "constant" else None

    def __add__(self, other: Op | float) -> Op:
        return self if as_op(other).value == 0 else apply("+", self, other)

    def __sub__(self, other: Op | float) -> Op:
        return self if as_op(other).value == 0 else apply("-", self, other)

    def __rsub__(self, other: float) -> Op:
        return apply("-", other, self)

    def __mul__(self, other: Op | float) -> Op:
        if self.value == 1:
            return as_op(other)
        return self if as_op(other).value == 1 else apply("*", self, other)

    def __truediv__(self, other: Op | float) -> Op:
        return self if as_op(other).value == 1 else apply("/", self, other)

    def __neg__(self) -> Op:
        return self * -1.0

    def __abs__(self) -> Op:
        return apply("abs", self)

    def __lt__(self, other: Op | float) -> Op:
        return apply("<", self, other)

    def __le__(self, other: Op | float) -> Op:
        return apply("<=", self, other)

    def __gt__(self, other: Op | float) -> Op:
        return apply("<", other, self)

    def __ge__(self, other: Op | float) -> Op:
        return apply("<=", other, self)

    def equals(self, other: Op | float) -> Op:
        return apply("=", self, other)


def as_op(x: Op | float) -> Op:
    return x if isinstance(x, Op) else Op("constant", detail=float(x))


def apply(kind: Kind, *arguments: Op | float) -> Op:
    """Constants are worked out here: PostgreSQL would do so even in a branch that no row takes."""
    operands = [as_op(x) for x in arguments]
    if any(x.value is None for x in operands):
        return Op(kind, operands)
    with np.errstate(all="ignore"):
        return as_op(_ON_CONSTANTS[kind](*(x.value for x in operands)))


def case(*branches: tuple[Op, Op | float], otherwise: Op | float = math.nan) -> Op:
    """The number of the first condition that holds."""
    operands: list[Op] = []
    for condition, number in branches:
        if condition.value is None:
            operands += [condition, as_op(number)]
        elif condition.value:
            otherwise = number
            break
    return Op("case", [*operands, as_op(otherwise)]) if operands else as_op(otherwise)


def every(conditions: Sequence[Op]) -> Op:
    if len(conditions) == 1:
        return conditions[0]
    return Op("all", conditions) if conditions else as_op(True)


def dot(intercept: float, terms: Sequence[tuple[float, Op]]) -> Op:
    """The intercept plus the weighted terms. Those of weight zero are left out."""
    weights = [float(weight) for weight, _ in terms if weight]
    if not weights:
        return as_op(intercept)
    return Op("dot", [x for weight, x in terms if weight], (float(intercept), weights))


def lookup(subjects: Sequence[tuple[Op, Keys]], table: Array) -> Op:
    """The table's cell for each row. It is meaningless where a subject is not among its keys."""
    return Op("lookup", [x for x, _ in subjects], ([keys for _, keys in subjects], table))
