"""Polynomials and splines, in the graph's operations."""

import itertools
import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from logitkit.design.formulas.transforms import BSpline, NaturalSpline, Polynomial, State
from logitkit.errors import ExportError, quoted
from logitkit.output.export.functions import power
from logitkit.output.export.graph import Op, apply, as_op, case, dot
from logitkit.typedefs import Array

# Past this, a piece's coefficients cannot be recovered to ten digits.
_MAX_SPLINE_DEGREE = 10


@dataclass
class Columns:
    """The numeric columns of one factor, which grow no faster than `subject` ** `degree`."""

    columns: list[Op]
    subject: Op
    degree: int = 1

    def combined(self, weights: Array) -> Op:
        return dot(0, list(zip(weights, self.columns, strict=True)))


def polynomial(transform: Polynomial, x: Op, state: State) -> Columns:
    degrees = range(1, transform.degree + 1)
    if transform.raw:
        return Columns([power(x, as_op(k)) for k in degrees], x, transform.degree)
    # Written out, the recurrence would double in length with each degree, and powers of x would
    # cancel. So each is a product over its roots, the eigenvalues of the recurrence's matrix.
    alpha, norms = np.array(state["alpha"]), np.array(state["norms"])
    steps = np.sqrt(norms[1:] / norms[:-1])
    jacobi = np.diag(alpha - alpha[0]) + np.diag(steps[:-1], -1)
    u = (x - alpha[0]) / steps[0]
    columns = []
    for k in degrees:
        roots = np.linalg.eigvalsh(jacobi[:k, :k] / steps[0])
        leading = np.prod(steps[0] / steps[:k]) / math.sqrt(norms[0])
        columns.append(math.prod((u - root for root in roots), start=as_op(leading)))
    return Columns(columns, u, transform.degree)


class _Piece(NamedTuple):
    end: float
    t: Op  # from -1 to 1 over the piece
    coefficients: Array  # a row for each power of t, and a column for each of the spline's


class Spline:
    """As `Columns`, but a weighted sum of them is again one polynomial on each piece."""

    def __init__(self, name: str, transform: BSpline | NaturalSpline, x: Op, state: State) -> None:
        self.degree = transform.degree if isinstance(transform, BSpline) else 3
        if self.degree > _MAX_SPLINE_DEGREE:
            raise ExportError(
                f"Cannot export {quoted(name)} accurately: the limit on a spline's degree is "
                f"{_MAX_SPLINE_DEGREE}. Fit it with a lower degree and more knots."
            )
        knots = sorted(set(state["knots"]))
        low, high, span = knots[0], knots[-1], knots[-1] - knots[0]
        self.subject = (x - low) / np.diff(knots).min()
        spans = [(left, right, self.degree) for left, right in itertools.pairwise(knots)]
        if isinstance(transform, NaturalSpline) and transform.cyclic:
            x = x - apply("floor", (x - low) / span) * span
        elif isinstance(transform, NaturalSpline):
            spans = [(low - span, low, 1), *spans, (high, high + span, 1)]
        self._x, self._pieces = x, []
        for left, right, degree in spans:
            # The transform's own values at degree + 1 points fix the piece.
            middle, half = (left + right) / 2, (right - left) / 2
            points = middle + half * np.polynomial.chebyshev.chebpts1(degree + 1)
            values = np.column_stack(list(transform.apply(points, state).values()))
            powers = np.vander((points - middle) / half, degree + 1)
            coefficients = np.linalg.lstsq(powers, values)[0]
            self._pieces.append(_Piece(right, (x - middle) / half, coefficients))

    @cached_property
    def columns(self) -> list[Op]:
        return [self.combined(unit) for unit in np.eye(self._pieces[0].coefficients.shape[1])]

    def combined(self, weights: Array) -> Op:
        *inner, last = (
            (self._x < piece.end, _horner(piece.t, piece.coefficients @ weights))
            for piece in self._pieces
        )
        return case(*inner, otherwise=last[1])


def _horner(t: Op, coefficients: Array) -> Op:
    total = as_op(0)
    for coefficient in coefficients:
        total = as_op(coefficient) if total.value == 0 else total * t + coefficient
    return total
