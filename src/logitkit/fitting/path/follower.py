"""Warm starts along a path."""

import numpy as np

from logitkit.fitting.proximal import solve
from logitkit.penalty import Penalty
from logitkit.solvers.proximal_newton import ProximalNewton
from logitkit.typedefs import Array


class Follower:
    """Starts each fit where the last two point."""

    def __init__(self, unit: Penalty, tolerance: float) -> None:
        self.unit, self.tolerance = unit, tolerance
        self._known: list[tuple[float, Array]] = []

    def next(self, solver: ProximalNewton, alpha: float, among: Array | None = None) -> Array:
        """The solver may have only the coefficients `among`; the result has all."""
        start = None
        if (move := self.expected_move(alpha, among)) is not None and move.any():
            last, own = self._known[-1][1], self.unit
            if among is not None:
                last, own = last[among], own[among]
            start = np.clip(last + move, *own.cell(last, np.zeros_like(last)))
        theta = self.solve(solver, alpha, among, start)
        self._known = [*self._known[-1:], (alpha, theta)]
        return theta

    def expected_move(self, alpha: float, among: Array | None = None) -> Array | None:
        if len(self._known) < 2 or self._known[0][0] == self._known[1][0]:
            return None
        (older, before), (old, last) = self._known
        # Coefficients are about linear in alpha while the data pin them down, and in its
        # logarithm once the rows are nearly separated. Its root lies between.
        stride = min((old**0.5 - alpha**0.5) / (older**0.5 - old**0.5), 2.0)
        move: Array = stride * (last - before if among is None else last[among] - before[among])
        return move

    def solve(
        self, solver: ProximalNewton, alpha: float, among: Array | None, start: Array | None
    ) -> Array:
        if start is not None:
            solver.point = solver.loss.evaluate(start)
        if among is None:
            return solve(solver, self.unit.times(alpha), self.tolerance)
        theta = np.zeros(len(self.unit.lasso))
        theta[among] = solve(solver, self.unit[among].times(alpha), self.tolerance)
        return theta
