"""Chooses the alphas, and the way along them that suits the problem."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from logitkit.errors import NonFiniteError
from logitkit.fitting.estimate import estimate
from logitkit.fitting.methods import needs_products
from logitkit.fitting.options import Options
from logitkit.fitting.path.follower import Follower
from logitkit.fitting.path.tall import in_single_precision, strided
from logitkit.fitting.path.wide import screened
from logitkit.fitting.problem import Problem
from logitkit.fitting.proximal import (
    MAX_STEPS,
    checked,
    per_coefficient,
    refuse_separation,
    symmetric,
)
from logitkit.fitting.row_space import RowSpace, suits_row_space
from logitkit.loss import Loss, Point
from logitkit.solvers.loop import State, run
from logitkit.solvers.proximal_newton import ProximalNewton
from logitkit.typedefs import Array

# A quarter of the promise; and far less where one more step costs next to nothing.
_TOLERANCE, _SMALL_TOLERANCE = 2.5e-7, 1e-9
# A ridge path has no strength that zeroes everything, so it starts as if it had this much lasso.
_LEAST_L1_RATIO = 1e-3
_SCREEN_COLUMNS = 2000


def default_alphas(problem: Problem, options: Options, count: int) -> Array:
    """Evenly spaced logarithms, down from the least alpha that zeroes every coefficient."""
    unit = per_coefficient(problem, 1.0)
    point = _null_point(problem, problem.loss("free"))
    if options.l1_ratio:
        lasso = unit.lasso * max(_LEAST_L1_RATIO / options.l1_ratio, 1.0)
    else:
        lasso = _LEAST_L1_RATIO * np.sqrt(unit.ridge * problem.design.response.total)
    pull = replace(unit, lasso=lasso).pull(point.theta, point.gradient)
    largest = float(pull.max()) * (1 + 1e-12)
    is_tall = problem.design.response.n_used > problem.design.X.shape[1]
    return (largest or 1.0) * np.geomspace(1.0, 1e-4 if is_tall else 1e-2, count)


def trace(problem: Problem, options: Options, alphas: Array) -> Iterator[Array]:
    """The raw coefficients of the problem's columns at each alpha, from the largest down."""
    unit, rows, positive = problem.unit, problem.rows, alphas[alphas > 0]
    assert unit is not None
    if not options.l1_ratio and unit.is_unbounded().all() and _is_too_wide_for_a_gram(problem):
        yield from _ridge_path(problem, positive)
    elif len(positive):
        loss = problem.loss("free")
        tolerance = _SMALL_TOLERANCE if rows.is_small else _TOLERANCE
        follower = Follower(per_coefficient(problem, 1.0), tolerance)
        start = _null_point(problem, loss)
        can_screen = rows.has_dear_passes and not rows.is_parted
        if can_screen and rows.n_columns > _SCREEN_COLUMNS and options.l1_ratio:
            thetas = screened(loss, start, follower, positive)
        elif rows.has_dear_passes:
            quick = in_single_precision(loss, follower.unit.times(positive[-1]))
            thetas = strided(ProximalNewton(quick, start), follower, positive)
        else:
            solver = ProximalNewton(loss, start)
            thetas = (follower.next(solver, alpha) for alpha in positive)
        yield from (symmetric(problem, loss, theta) for theta in thetas)
    if len(positive) < len(alphas):
        coef = estimate(problem.design, options._replace(alpha=0.0))[0].symmetric_coef()
        coef = coef if problem.columns is None else coef[..., problem.columns]
        yield from [coef] * (len(alphas) - len(positive))


def _is_too_wide_for_a_gram(problem: Problem) -> bool:
    assert problem.unit is not None
    rows = problem.rows
    many_classes = rows.n_scores > 1 and rows.n_scores * rows.n_columns > 200
    return many_classes or needs_products(problem.loss("sum", problem.unit.ridge))


def _ridge_path(problem: Problem, alphas: Array) -> Iterator[Array]:
    assert problem.unit is not None
    start, unit = None, problem.loss("sum", problem.unit.ridge)
    row_space = RowSpace(unit, problem.null) if suits_row_space(unit) else None
    for alpha in alphas:
        start = (row_space and row_space.start(alpha)) or start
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
    point, rows = loss.evaluate(start), problem.rows
    if not math.isfinite(point.loss):
        raise NonFiniteError
    is_null = not start[held].any() and np.sum(lower < upper) <= rows.intercept * max(
        rows.n_scores - 1, 1
    )
    if is_null:
        return point
    pinned = replace(unit, lower=lower, upper=upper)
    solution = run(ProximalNewton(loss, point).states(pinned, 1e-16), MAX_STEPS, quiet=True)
    refuse_separation(problem, unit, solution.theta)
    return loss.evaluate(checked(solution).theta)
