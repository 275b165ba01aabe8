"""A formula's variables and factors, in the graph's operations."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from logitkit.design.columns import BOOLEAN_WORDS, positions
from logitkit.design.encoding import Factor, FormulaEncoding
from logitkit.design.formulas.expressions import (
    LOGICAL,
    Apply,
    IsIn,
    Learned,
    Node,
    Variable,
    parse_expression,
)
from logitkit.design.formulas.transforms import BSpline, NaturalSpline, Polynomial
from logitkit.output.export.bases import Columns, Spline, polynomial
from logitkit.output.export.functions import call
from logitkit.output.export.graph import Keys, Op, as_op, case
from logitkit.typedefs import Label

_COMPARISONS = (np.less, np.less_equal, np.greater, np.greater_equal, np.equal, np.not_equal)


class Coded(NamedTuple):
    """A categorical factor, with a key for each of its levels."""

    subject: Op
    keys: Keys


class Factors:
    """`inputs` has an operation for each variable, and `labels` the levels known to occur in it."""

    def __init__(self, encoding: FormulaEncoding) -> None:
        self.labels: dict[str, Sequence[Label]] = {}
        self._kinds = encoding.variables
        for factor in encoding.factors:
            root = parse_expression(factor.expression).root
            if isinstance(root, Variable) and factor.levels is not None:
                self.labels[root.name] = factor.levels
            for name, values in _compared(root):
                self.labels.setdefault(name, values)
        self.inputs = {
            name: Op("text" if self._is_text(name) else "number", detail=name)
            for name in encoding.variables
        }

    def translate(self, factor: Factor) -> Coded | Columns | Spline:
        root = parse_expression(factor.expression).root
        if isinstance(root, Learned):
            x, transform = self._number(root.argument, factor), root.transform
            if isinstance(transform, Polynomial):
                return polynomial(transform, x, factor.states[root.slot])
            if isinstance(transform, BSpline | NaturalSpline):
                return Spline(factor.name, transform, x, factor.states[root.slot])
        x = self._number(root, factor)
        return Columns([x], x) if factor.levels is None else Coded(x, _keys(x, factor.levels))

    def _is_text(self, name: str) -> bool:
        """Long identifiers are text too, since a double would merge neighbours."""
        return self._kinds[name] == "level" and any(
            isinstance(label, str) or (isinstance(label, int) and abs(label) > 2**53)
            for label in self.labels.get(name, ())
        )

    def _number(self, node: Node, factor: Factor) -> Op:
        match node:
            case Variable(name):
                return self.inputs[name]
            case Apply(function, arguments):
                inner = self._condition if function in LOGICAL else self._number
                return call(function, [inner(argument, factor) for argument in arguments])
            case IsIn(argument, wanted):
                return self._is_in(self._number(argument, factor), wanted)
            case Learned(_, argument, slot):
                x, state = self._number(argument, factor), factor.states[slot]
                scaled = (x - state["center"][0]) / state["scale"][0]
                return scaled if x.kind == "number" else case((abs(x) < np.inf, scaled))
        return as_op(node)

    def _condition(self, node: Node, factor: Factor) -> Op:
        x = self._number(node, factor)
        if isinstance(node, IsIn) or getattr(node, "function", None) in LOGICAL + _COMPARISONS:
            return x
        return case((x.equals(1), 1), (x.equals(0), 0))

    def _is_in(self, x: Op, wanted: Sequence[Label]) -> Op:
        if x.value is not None:
            return as_op(x.value in wanted)
        is_input = x.kind in ("number", "text")
        # As in a prediction, the level "01" is found by the number 1, and the other way round.
        known = self.labels.get(x.detail, ()) if is_input else ()
        found = [v for v, at in zip(known, positions(known, wanted), strict=True) if at >= 0]
        found += [v for v in wanted if x.kind == "text" or not isinstance(v, str)]
        keys = tuple(dict.fromkeys(_keys(x, found)))
        holds = Op("among", [x], keys) if keys else as_op(False)
        return case((holds, 1), otherwise=0) if is_input else case((holds, 1), (abs(x) >= 0, 0))


def order_of(node: Node) -> int:
    """How many inputs an expression multiplies together. Powers guard themselves."""
    match node:
        case Apply(function, arguments):
            orders = map(order_of, arguments)
            return sum(orders) if function is np.multiply else max(orders)
        case Learned(_, argument, _):
            return order_of(argument)
    return int(not isinstance(node, float))


def _keys(subject: Op, labels: Sequence[Label]) -> Keys:
    if subject.kind == "text":
        return tuple(map(str, labels))
    # C(x, levels=["1", "2"]) may spell the levels of a number as text.
    return tuple(float(BOOLEAN_WORDS.get(str(label).lower(), label)) for label in labels)


def _compared(node: Node) -> Iterator[tuple[str, Sequence[Label]]]:
    """Each variable that is compared with a list of values, and those."""
    match node:
        case IsIn(Variable(name), values) if values:
            yield name, values
        case IsIn(argument, _) | Learned(_, argument, _):
            yield from _compared(argument)
        case Apply(_, arguments):
            for argument in arguments:
                yield from _compared(argument)
