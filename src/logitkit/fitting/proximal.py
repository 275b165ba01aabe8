"""A fit with a lasso penalty or bounds, whose objective is not smooth."""

from dataclasses import replace

import numpy as np

from logitkit.data.rows import Rows
from logitkit.design.limits import check_size
from logitkit.errors import ConvergenceError, NonFiniteError
from logitkit.fitting.optimum import Optimum
from logitkit.fitting.problem import Problem
from logitkit.fitting.separation import separation_within
from logitkit.loss import Loss
from logitkit.penalty import Penalty
from logitkit.solvers.loop import PROMISED_GAP, Solution, Status, run
from logitkit.solvers.proximal_newton import ProximalNewton
from logitkit.typedefs import Array

# A quarter of the promise; and far less again where one more step costs next to nothing.
_TOLERANCE, _SMALL_TOLERANCE = PROMISED_GAP / 4, 1e-14
MAX_STEPS = 300


def fit_proximal(problem: Problem, alpha: float) -> Optimum:
    loss, penalty = problem.loss("free"), per_coefficient(problem, alpha)
    start = np.clip(problem.null.theta.ravel(), penalty.lower, penalty.upper)
    tolerance = _SMALL_TOLERANCE if problem.rows.is_small else _TOLERANCE
    solution = run(ProximalNewton(loss, loss.evaluate(start)).states(penalty, tolerance), MAX_STEPS)
    if solution.status is not Status.NOT_FINITE:
        refuse_separation(problem, penalty, solution.theta)
    return Optimum(loss, checked(solution))


def solve(solver: ProximalNewton, penalty: Penalty, tolerance: float) -> Array:
    return checked(run(solver.states(penalty, tolerance), MAX_STEPS, quiet=True)).theta


def checked(solution: Solution) -> Solution:
    if solution.status is Status.NOT_FINITE:
        raise NonFiniteError
    if solution.status is not Status.CONVERGED:
        raise ConvergenceError(
            f"The fit did not converge in {solution.steps} steps. The data may be separated, with "
            "too weak a penalty to settle every coefficient. Strengthen the penalty, or look for "
            "extreme values."
        )
    return solution


def per_coefficient(problem: Problem, alpha: float) -> Penalty:
    """The penalty for each class. The first is the reference wherever nothing else decides."""
    assert problem.unit is not None
    penalty, n_scores = problem.unit.times(alpha), problem.rows.n_scores
    if n_scores == 1:
        return penalty
    lasso, ridge, lower, upper = (np.tile(values, n_scores) for values in penalty.arrays())
    pinned = np.flatnonzero((penalty.is_unpenalised() & penalty.is_unbounded()) | (alpha == 0))
    lower[pinned] = upper[pinned] = 0.0
    return Penalty(lasso, ridge, lower, upper)


def symmetric(problem: Problem, loss: Loss, theta: Array) -> Array:
    """Raw coefficients of a penalised model. Those that can, sum to zero over the classes."""
    coef, unit = loss.raw(theta), problem.unit
    if coef.ndim == 2 and unit is not None:
        coef -= coef.mean(axis=0) * ((unit.lasso == 0) & unit.is_unbounded())
    return coef


def refuse_separation(problem: Problem, penalty: Penalty, theta: Array) -> None:
    """An unpenalised coefficient with a bound on one side can still run off to the other."""
    rows, skip = problem.rows, int(problem.rows.intercept)
    if rows.n_scores > 1:
        _refuse_separated_classes(problem, penalty, theta)
        return
    ahead = np.where(theta > 0, penalty.upper, penalty.lower)
    is_free = penalty.is_unpenalised() & np.isinf(ahead)
    is_free &= (penalty.lower < theta) & (theta < penalty.upper)
    # Those without any bound were fitted alone when the problem was posed.
    if (is_free & ~penalty.is_unbounded()).any():
        problem.unpenalised_fit(np.flatnonzero(is_free[skip:]))


def _refuse_separated_classes(problem: Problem, penalty: Penalty, theta: Array) -> None:
    """A term can be at its bound in one class and run off in another, so no refit will do."""
    n_scores, skip = problem.rows.n_scores, int(problem.rows.intercept)
    sides = 1.0 * np.isfinite(penalty.lower) - np.isfinite(penalty.upper)
    movable = penalty.is_unpenalised() & (np.isinf(penalty.lower) | np.isinf(penalty.upper))
    if not sides[movable].any():
        return
    coef, by_class = theta.reshape(n_scores, -1), movable.reshape(n_scores, -1)
    columns = np.flatnonzero(is_chosen := by_class.any(axis=0))
    chosen = np.tile(is_chosen, n_scores)
    check_size(len(columns) * n_scores, penalised=False)

    def at_theta(part: Rows) -> Rows:
        scores = np.hstack(part.reduce(lambda batch: [batch.scores(coef)]))
        return part.like(offset=scores)

    rows = problem.rows.changed(at_theta).with_columns(columns[skip:] - skip)
    loss = replace(problem.loss("free"), rows=rows)
    if found := separation_within(loss, movable[chosen], sides[chosen]):
        terms = problem.terms()
        raise found.error(
            [terms[j] for j in columns], problem.design.outcome, "penalise or bound it"
        )
