"""Computes an expression's values from columns. Arithmetic is in float64."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from logitkit.design.columns import Column, Levels, Numbers, positions
from logitkit.design.formulas.expressions import LOGICAL, Apply, IsIn, Learned, Node, Variable
from logitkit.design.formulas.sample import Sample
from logitkit.design.formulas.transforms import State
from logitkit.errors import FormulaError, LogitkitError, first_line, listed, quoted
from logitkit.typedefs import Array

# Several named columns, such as a spline's.
type Basis = dict[str, Array]
type Values = Numbers | Levels | Basis


@dataclass
class Evaluator:
    """With `weights`, transforms learn and fill `states`; without, they use what is there."""

    name: str
    columns: Mapping[str, Column]
    states: dict[int, State]
    weights: Array | None = None

    def values(self, node: Node) -> Values:
        try:
            with np.errstate(all="ignore"):
                return self._values(node)
        except LogitkitError:
            raise
        except (ValueError, TypeError, LookupError, ArithmeticError) as error:
            raise FormulaError(
                f"Cannot compute {quoted(self.name)}: {first_line(error)}"
            ) from error

    def _values(self, node: Node) -> Values:
        match node:
            case Variable(name):
                return self.columns[name]
            case Apply(function, arguments):
                inputs = [self._numbers(argument) for argument in arguments]
                if function in LOGICAL and not all(
                    ((x == 0) | (x == 1) | np.isnan(x)).all() for x in inputs
                ):
                    raise ValueError("&, | and ~ take conditions, as in (a > 0) & (b > 0).")
                result = function(*inputs)
                if function is np.where:  # only the condition can hide a NaN
                    inputs = inputs[:1]
                return _undefined_where_inputs_are(result, inputs)
            case IsIn(argument, wanted):
                column = self._values(argument)
                if isinstance(column, Levels):
                    found = [position >= 0 for position in positions(column.labels, wanted)]
                    return Numbers(column.per_row(found, np.nan), boolean=True)
                x = self._single(column, argument)
                if any(isinstance(value, str) for value in wanted):
                    raise ValueError(f"it compares numbers with the text {listed(wanted)}.")
                return _undefined_where_inputs_are(np.isin(x, wanted), [x])
            case Learned():
                return self._transform(node)
        return Numbers(np.asarray(node))

    def _transform(self, node: Learned) -> Values:
        x = self._numbers(node.argument)
        defined = np.isfinite(x)
        if (sample := self._sample(node.argument, x)) is not None:
            self.states[node.slot] = node.transform.learn(sample)
        result = node.transform.apply(np.where(defined, x, 0.0), self.states[node.slot])
        if isinstance(result, dict):
            return {field: np.where(defined, column, np.nan) for field, column in result.items()}
        return Numbers(np.where(defined, result, np.nan))

    def _sample(self, node: Node, x: Array) -> Sample | None:
        """What a transform of `node` learns from, if it learns."""
        if self.weights is None:
            return None
        refuse_undefined(self.name, ~np.isfinite(x))
        counted = slice(None) if self.weights.all() else self.weights > 0
        return Sample(x[counted], self.weights[counted])

    def _numbers(self, node: Node) -> Array:
        return self._single(self._values(node), node)

    def _single(self, values: Values, node: Node) -> Array:
        if isinstance(values, Numbers):
            return values.values.astype(np.float64, copy=False)
        if isinstance(node, Variable) and isinstance(values, Levels):
            raise ValueError(
                f"{quoted(node.name)} is categorical ({listed(values.labels, 3)}), not numeric."
            )
        raise ValueError("a polynomial or spline cannot be used inside another function.")


def undefined_rows(values: Values) -> Array:
    if isinstance(values, Levels):
        return values.gaps()
    columns = [values.values] if isinstance(values, Numbers) else list(values.values())
    undefined: Array = ~np.logical_and.reduce([np.isfinite(column) for column in columns])
    return undefined


def refuse_undefined(name: str, undefined: Array, advice: str = "") -> None:
    """`undefined` marks the rows, or counts them."""
    if undefined.any():
        raise FormulaError(
            f"{quoted(name)} is infinite or undefined in {undefined.sum():,} of the rows, as the "
            f"logarithm of 0 or of a negative number would be. {advice}".strip()
        )


def _undefined_where_inputs_are(result: Any, inputs: list[Array]) -> Numbers:
    """A comparison would otherwise turn NaN into False."""
    values = np.array(result, np.float64, copy=None)
    for x in inputs:
        if (gaps := np.isnan(x)).any():
            values = np.where(gaps, np.nan, values)
    return Numbers(values, boolean=result.dtype == bool)
