"""A path on many rows, where the passes over them are most of the work."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from logitkit.fitting.path.follower import Follower
from logitkit.loss import Loss, Point
from logitkit.penalty import Penalty
from logitkit.solvers.proximal_newton import ProximalNewton
from logitkit.typedefs import Array

_SPARE_BYTES = 70_000_000
_LONGEST_STRIDE, _WILDEST_SHARE = 10, 20.0


def in_single_precision(loss: Loss, weakest: Penalty) -> Loss:
    """Passes are bound by memory, so a float32 copy halves them, if there is room for one.

    The arithmetic stays in float64, and a lasso far above the rounding cannot notice it.
    """
    rows, skip = loss.rows, int(loss.rows.intercept)
    X = rows.X
    if not isinstance(X, np.ndarray):
        return loss
    if not (
        rows.in_place and rows.compiled and X.dtype == np.float64 and X.nbytes / 4 < _SPARE_BYTES
    ):
        return loss
    extents = rows.moments()[2, skip:]
    in_range = ((extents < 1e18) & ((extents > 1e-18) | (extents == 0))).all()
    total = rows.n_rows if rows.weights is None else rows.weights.sum()
    lasso = weakest.lasso[-rows.n_columns :][skip:]
    if not (in_range and (lasso > 1e-8 * total * extents).all()):
        return loss
    return replace(loss, rows=rows.centred_copy(np.float32))


def strided(solver: ProximalNewton, follower: Follower, alphas: Array) -> Iterator[Array]:
    """Saves passes by taking gradients from the curve through the last few that were computed.

    Ahead of them that only gives a start. Between them it gives fits, if they are close.
    """
    tolerance, unit = follower.tolerance, follower.unit
    known = [(math.sqrt(alphas[0]), solver.point)]

    def on_line(alpha: float, degree: int = 1) -> Point:
        """Lagrange's polynomial in the root of alpha, as in `Follower`."""
        knots, root = known[-degree - 1 :], math.sqrt(alpha)
        shares = [math.prod((root - b) / (a - b) for b, _ in knots if b != a) for a, _ in knots]
        if max(map(abs, shares)) > _WILDEST_SHARE:
            return known[-1][1]
        theta = np.dot(shares, [point.theta for _, point in knots])
        gradient = np.dot(shares, [point.gradient for _, point in knots])
        return Point(np.clip(theta, unit.lower, unit.upper), known[-1][1].loss, gradient, None)

    done = 0
    while done < len(alphas):
        end, near = done, known[-1][1]
        aim = tolerance * near.loss
        while done > 1 and end + 1 < min(len(alphas), done + _LONGEST_STRIDE):
            move = on_line(alphas[end + 1]).theta - near.theta
            if not (move.any() and solver.bend(move) < 0.7 * aim):
                break
            end += 1
        start, _ = solver.without_a_pass(
            on_line(alphas[end], 2), unit.times(alphas[end]), tolerance
        )
        last = follower.solve(solver, alphas[end], None, start if done else None)
        root = math.sqrt(alphas[end])
        known = [*(knot for knot in known[-2:] if knot[0] != root), (root, solver.point)]
        is_straight = end > done and solver.bend(solver.point.theta - near.theta) < aim
        for alpha in alphas[done:end]:
            theta, is_final = solver.without_a_pass(on_line(alpha), unit.times(alpha), tolerance)
            yield theta if is_straight and is_final else follower.solve(solver, alpha, None, theta)
        yield last
        done = end + 1
