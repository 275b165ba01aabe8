"""A fit by gradient descent, at the user's rate or at one that must converge."""

import math
from dataclasses import replace

import numpy as np

from logitkit.design.limits import MAX_UNPENALISED
from logitkit.errors import ConvergenceError, InputError, NonFiniteError
from logitkit.fitting.aliasing import column_rank
from logitkit.fitting.optimum import Optimum
from logitkit.fitting.problem import Problem
from logitkit.loss import Loss
from logitkit.solvers.gradient_descent import GradientDescent, descend, descend_to_optimum
from logitkit.solvers.loop import PROMISED_ERROR, History, Solution, Status, run
from logitkit.solvers.newton import newton_decrement
from logitkit.typedefs import Array


def fit_by_descent(problem: Problem, loss: Loss, settings: GradientDescent) -> Optimum:
    """The history holds raw coefficients; the solution's `theta` is whitened, as its loss is."""
    null = loss.coded(problem.null.theta)
    if len(null) > MAX_UNPENALISED or problem.columns is not None:
        raise InputError(
            f"Gradient descent takes up to {MAX_UNPENALISED:,} coefficients, and no matrix whose "
            "columns are mostly empty. Leave the solver out."
        )
    if not math.isfinite(loss.evaluate(null).loss):
        raise NonFiniteError
    # Without a penalty, the first class is the reference and has no row.
    shown = slice(int(loss.rows.n_scores > 1 and loss.ridge is None), None)
    start = np.zeros_like(problem.null.theta)
    start[shown] = _checked_start(settings.start, start[shown].shape)
    rank = column_rank(loss, problem.terms())
    white = replace(loss, basis=rank.basis())
    if settings.learning_rate is None:
        theta = rank.whiten(loss.coded(loss.centred_from_raw(start)))
        solution = run(descend_to_optimum(white, theta), settings.steps, record=True)
        assert solution.history is not None
        history = replace(solution.history, coef=white.raw(solution.history.coef)[:, shown])
        history.coef[0] = start[shown]  # as given, though aliased columns have been folded away
        solution = solution._replace(history=history)
    else:
        solution = _at_fixed_rate(loss, start, shown, settings.learning_rate, settings.steps)
        centred = loss.centred_from_raw(loss.centred(solution.theta))
        solution = solution._replace(theta=rank.whiten(loss.coded(centred)))
    if solution.status is Status.NOT_FINITE:
        raise InputError("The starting coefficients are too large: the loss there overflows.")
    proved = solution.status is Status.CONVERGED
    if proved or newton_decrement(white, solution.theta) <= PROMISED_ERROR**2:
        return Optimum(white, solution._replace(status=Status.CONVERGED), rank)
    # More steps are the wrong advice where there is no optimum to reach.
    separation = problem.optimum(loss).separation
    separation = separation and replace(separation, recession=None)  # descent has not followed it
    return Optimum(white, solution, rank, separation)


def _at_fixed_rate(centred: Loss, start: Array, shown: slice, rate: float, steps: int) -> Solution:
    loss = replace(centred, rows=centred.rows.like(centre=np.zeros_like(centred.rows.centre)))
    solution = run(descend(loss, loss.coded(start), rate), steps, record=True)
    assert solution.history is not None
    history = replace(solution.history, coef=loss.centred(solution.history.coef)[:, shown])
    # The margin is for a start at the optimum, where the loss moves only by rounding.
    if solution.steps and not solution.loss <= history.loss[0] * (1 + 1e-12):
        raise _too_large(rate, loss, history)
    return solution._replace(history=history)


def _too_large(rate: float, loss: Loss, history: History) -> ConvergenceError:
    # At a rate of 1 / L, where L bounds the Hessian's eigenvalues, every step descends.
    limit = np.linalg.norm(loss.hessian_root(None), 2) ** -2.0
    digit = 10.0 ** (math.floor(math.log10(limit)) - 1)
    safe = float(f"{math.floor(limit / digit) * digit:.2g}")
    return ConvergenceError(
        f"Gradient descent diverged: the loss rose from {history.loss[0]:.6g} to "
        f"{history.loss[-1]:.6g}, because the learning rate {rate:g} is too large. A rate of "
        f"{safe:g} is safe for these columns. Or leave the rate out, to have it chosen.",
        history,
        safe,
    )


def _checked_start(start: object, shape: tuple[int, ...]) -> Array:
    try:
        values = np.zeros(shape) if start is None else np.array(start, np.float64)
    except TypeError, ValueError:
        values = np.empty(0)
    if values.shape != shape or not np.isfinite(values).all():
        size = " rows of ".join(map(str, shape))
        raise InputError(f"start must hold {size} finite numbers: one per term, intercept first.")
    return values
