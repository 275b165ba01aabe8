"""The fits along a falling sequence of penalties, each started from the last."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from logitkit.fitting.estimate import estimate
from logitkit.fitting.optimum import needs_products
from logitkit.fitting.options import Options
from logitkit.fitting.problem import Problem
from logitkit.fitting.proximal import per_coefficient, solve, symmetric
from logitkit.loss import Loss, Point
from logitkit.penalty import Penalty
from logitkit.solvers.loop import State
from logitkit.solvers.proximal_newton import ProximalNewton
from logitkit.typedefs import Array

# A quarter of the promise; and far less where one more step costs next to nothing.
_TOLERANCE, _SMALL_TOLERANCE = 2.5e-7, 1e-9
# A ridge path has no strength that zeroes everything, so it starts as if it had this much lasso.
_LEAST_L1_RATIO = 1e-3
_SCREEN_COLUMNS, _BLOCK = 2000, 8
TUNE = [8, 2.0, 300]


def default_alphas(problem: Problem, options: Options, count: int) -> Array:
    """Evenly spaced logarithms, down from the least alpha that zeroes every coefficient."""
    unit = per_coefficient(problem, 1.0)
    point = _null_point(problem, problem.loss("free"))
    if options.l1_ratio:
        lasso = unit.lasso * max(_LEAST_L1_RATIO / options.l1_ratio, 1.0)
    else:
        lasso = _LEAST_L1_RATIO * np.sqrt(unit.ridge * problem.design.response.total)
    largest = float(replace(unit, lasso=lasso).pull(point.theta, point.gradient).max()) * (
        1 + 1e-12
    )
    is_tall = problem.design.response.n_used > problem.design.X.shape[1]
    return (largest or 1.0) * np.geomspace(1.0, 1e-4 if is_tall else 1e-2, count)


def trace(problem: Problem, options: Options, alphas: Array) -> Iterator[Array]:
    """The raw coefficients at each alpha, from the largest down. Classes get a row each."""
    unit, rows, positive = problem.unit, problem.rows, alphas[alphas > 0]
    assert unit is not None
    if not (options.l1_ratio or unit.is_bounded()) and _is_too_wide_for_a_gram(problem):
        yield from _ridge_path(problem, positive)
    elif len(positive):
        loss = problem.loss("free")
        tolerance = _SMALL_TOLERANCE if rows.is_small else _TOLERANCE
        follower = _Follower(per_coefficient(problem, 1.0), tolerance)
        start = _null_point(problem, loss)
        if rows.in_place and rows.n_columns > _SCREEN_COLUMNS and options.l1_ratio:
            thetas = _screened(loss, start, follower, positive)
        else:
            solver = ProximalNewton(loss, start)
            thetas = (follower.next(solver, alpha) for alpha in positive)
        yield from (symmetric(problem, loss, theta) for theta in thetas)
    if len(positive) < len(alphas):
        coef = estimate(problem.design, replace(options, alpha=0.0))[0].symmetric_coef()
        yield from [coef] * (len(alphas) - len(positive))


def _is_too_wide_for_a_gram(problem: Problem) -> bool:
    assert problem.unit is not None
    rows = problem.rows
    many_classes = rows.n_scores > 1 and rows.n_scores * rows.n_columns > 200
    return many_classes or needs_products(problem.loss("sum", problem.unit.ridge))


def _ridge_path(problem: Problem, alphas: Array) -> Iterator[Array]:
    assert problem.unit is not None
    start = None
    for alpha in alphas:
        loss = problem.loss("sum", alpha * problem.unit.ridge)
        optimum = problem.optimum(loss, start)
        theta = loss.coded(optimum.loss.centred(optimum.solution.theta))
        start = State(theta, optimum.solution.loss)
        yield symmetric(problem, loss, theta)


def _null_point(problem: Problem, loss: Loss) -> Point:
    """The fit under an endless penalty."""
    unit = per_coefficient(problem, 1.0)
    start = np.clip(problem.null.theta.ravel(), unit.lower, unit.upper)
    held = (unit.lasso > 0) | (unit.ridge > 0)
    lower, upper = np.where(held, start, unit.lower), np.where(held, start, unit.upper)
    solver = ProximalNewton(loss, loss.evaluate(start))
    if (lower < upper).sum() <= problem.rows.intercept * problem.rows.n_scores and not start[
        held
    ].any():
        if not math.isfinite(solver.point.loss):
            solve(solver, unit, 1.0)
        return solver.point
    return loss.evaluate(solve(solver, replace(unit, lower=lower, upper=upper), 1e-16))


class _Follower:
    """Starts each fit where the last two point."""

    def __init__(self, unit: Penalty, tolerance: float) -> None:
        self.unit, self.tolerance = unit, tolerance
        self._known: list[tuple[float, Array]] = []

    def next(self, solver: ProximalNewton, alpha: float, among: Array | None = None) -> Array:
        """The solver may have only the coefficients `among`; the result has all."""
        start = None
        if len(self._known) == 2:
            (older, before), (old, last) = self._known
            move = last - before if among is None else last[among] - before[among]
            last = last if among is None else last[among]
            if older > old and solver.is_worth_a_pass(move, self.tolerance):
                stride = (
                    min(math.log(old / alpha) / math.log(older / old), 1.0) * (alpha / old) ** 0.5
                )
                own = self.unit if among is None else self.unit[among]
                start = np.clip(last + stride * move, *own.cell(last, np.zeros_like(last)))
        theta = self.solve(solver, alpha, among, start)
        self._known = [*self._known[-1:], (alpha, theta)]
        return theta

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


def _screened(
    loss: Loss, start: Point, follower: _Follower, alphas: Sequence[float] | Array
) -> Iterator[Array]:
    """Fits several alphas on a copy of the likely columns, then checks the rest in one pass."""
    rows, unit, skip = loss.rows, follower.unit, int(loss.rows.intercept)

    def by_column(values: Array) -> Array:
        return np.asarray(values.reshape(-1, rows.n_columns).max(axis=0))

    thetas: dict[int, Array] = {}
    last, forecast, begun, given = start.theta, start.gradient, 0, 0
    again: list[int] = []
    missed = np.zeros(rows.n_columns, bool)
    while given < len(alphas):
        in_use = [by_column(theta != 0) for theta in (last, *(thetas[i] for i in again))]
        kept = missed | np.any(in_use, axis=0) | by_column(unit.lasso == 0)
        count = min(int(TUNE[1] * kept.sum()) + TUNE[2], rows.n_columns)
        likelihood = np.where(kept, 0.0, by_column(unit.pull(last, forecast)))
        kept[np.argpartition(likelihood, -count)[-count:]] = True
        among = np.flatnonzero(np.tile(kept, rows.n_scores))
        part = replace(loss, rows=rows.with_columns(np.flatnonzero(kept[skip:])))
        solver = ProximalNewton(part, part.evaluate(last[among]))
        block = [*range(begun, min(begun + TUNE[0], len(alphas)))]
        for i in block:
            thetas[i] = last = follower.next(solver, alphas[i], among)
        for i in again:
            thetas[i] = follower.solve(solver, alphas[i], among, thetas[i][among])

        checked, begun = again + block, begun + len(block)
        gradients = _gradients(loss, part, [thetas[i][among] for i in checked])
        again, missed[:] = [], False
        for i, gradient in zip(checked, gradients, strict=True):
            if (outside := ~kept & by_column(unit.pull(thetas[i], gradient) > alphas[i])).any():
                again.append(i)
                missed |= outside
        if block:
            first = gradients[-len(block)] * (alphas[block[-1]] / alphas[block[0]])
            forecast = 1.7 * gradients[-1] - 0.7 * first
        while given < min(again, default=begun):
            yield thetas.pop(given)
            given += 1


def _gradients(loss: Loss, part: Loss, thetas: list[Array]) -> Array:
    """Of `loss`, at several points that `part` has the columns for."""
    rows = loss.rows
    residuals = np.array([part.family.row_terms(part.rough_scores(t), rows.y)[1] for t in thetas])
    if rows.weights is not None:
        residuals *= rows.weights
    products = rows.rough_transposed_product(residuals.reshape(-1, rows.n_rows))
    return products.reshape(len(thetas), -1)
