"""Solves Hx = b from products with H alone."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from scipy.linalg.blas import daxpy

from logitkit.typedefs import Array


class Iterate(NamedTuple):
    solution: Array
    residual: Array  # b - Hx
    decrement: float  # bᵀx, which rises to bᵀH⁻¹b
    reduction: float  # the residual's squared size, as a share of b's


def conjugate_gradients(
    times: Callable[[Array], Array], precondition: Callable[[Array], Array], right: Array
) -> Iterator[Iterate]:
    """The start and then each iterate, until none can be better. Their arrays are reused."""
    solution, residual, direction = np.zeros_like(right), right.copy(), precondition(right)
    first = size = float(residual.dot(direction))
    decrement = 0.0
    yield Iterate(solution, residual, decrement, 1.0)
    while size > 0:
        product = times(direction)
        if not (curvature := float(direction.dot(product))) > 0:
            return
        length = size / curvature
        solution, residual = (
            daxpy(direction, solution, a=length),
            daxpy(product, residual, a=-length),
        )
        decrement += length * size
        preconditioned = precondition(residual)
        size, last = float(residual.dot(preconditioned)), size
        yield Iterate(solution, residual, decrement, size / first)
        direction = daxpy(direction, preconditioned, a=size / last)
