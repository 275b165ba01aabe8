"""The fits along a falling sequence of penalties, each started from the last."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from logitkit.data.products import rough_transposed_product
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
_SCREEN_COLUMNS, _BLOCK = 2000, 16
_LONGEST_STRIDE, _WILDEST_SHARE = 10, 20.0
_SPARE_BYTES = 70_000_000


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
        elif rows.in_place:
            quick = _in_single_precision(loss, follower.unit.times(positive[-1]))
            thetas = _strided(ProximalNewton(quick, start), follower, positive)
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


def _in_single_precision(loss: Loss, weakest: Penalty) -> Loss:
    """Passes are bound by memory, so a float32 copy halves them, if there is room for one.

    The arithmetic stays in float64, and a lasso far above the rounding cannot notice it.
    """
    rows, skip = loss.rows, int(loss.rows.intercept)
    X = rows.X
    assert isinstance(X, np.ndarray)
    if not (rows.compiled and X.dtype == np.float64 and X.nbytes / 4 < _SPARE_BYTES):
        return loss
    extents = rows.moments()[2, skip:]
    in_range = ((extents < 1e18) & ((extents > 1e-18) | (extents == 0))).all()
    total = rows.n_rows if rows.weights is None else rows.weights.sum()
    lasso = weakest.lasso[-rows.n_columns :][skip:]
    if not (in_range and (lasso > 1e-8 * total * extents).all()):
        return loss
    return replace(loss, rows=rows.centred_copy(np.float32))


def _strided(solver: ProximalNewton, follower: _Follower, alphas: Array) -> Iterator[Array]:
    """Saves passes by taking gradients from the curve through the last few that were computed.

    Ahead of them that only gives a start. Between them it gives fits, if they are close.
    """
    tolerance, unit = follower.tolerance, follower.unit
    known = [(math.sqrt(alphas[0]), solver.point)]

    def on_line(alpha: float, degree: int = 1) -> Point:
        """Lagrange's polynomial in the root of alpha, as in `_Follower`."""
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
        count = min(2 * int(kept.sum()) + 300, rows.n_columns)
        likelihood = np.where(kept, 0.0, by_column(unit.pull(last, forecast)))
        kept[np.argpartition(likelihood, -count)[-count:]] = True
        among = np.flatnonzero(np.tile(kept, rows.n_scores))
        part = replace(loss, rows=rows.with_columns(np.flatnonzero(kept[skip:])))
        solver = ProximalNewton(part, part.evaluate(last[among]))
        block = [*range(begun, min(begun + _BLOCK, len(alphas)))]
        for i in block:
            thetas[i] = last = follower.next(solver, alphas[i], among)
        for i in again:
            thetas[i] = follower.solve(solver, alphas[i], among, thetas[i][among])

        checked, begun = again + block, begun + len(block)
        gradients = _gradients(loss, part, [thetas[i][among] for i in checked])
        again, missed[:] = [], False
        for i, gradient in zip(checked, gradients, strict=True):
            over = np.flatnonzero(np.abs(gradient) > alphas[i] * unit.lasso)
            over = over[unit[over].pull(thetas[i][over], gradient[over]) > 0] % rows.n_columns
            if not kept[over].all():
                again.append(i)
                missed[over] = True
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
    products = rough_transposed_product(rows, residuals.reshape(-1, rows.n_rows))
    return products.reshape(len(thetas), -1)
