"""A fit by gradient descent, at the user's rate or at one that must converge."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from logitkit.data.rows import Rows
from logitkit.design.design import Design
from logitkit.errors import ConvergenceError, InputError, NonFiniteError
from logitkit.fitting.aliasing import whitened
from logitkit.fitting.optimum import Optimum, find_optimum
from logitkit.loss import Loss
from logitkit.solvers.gradient_descent import GradientDescent, descend, descend_to_optimum
from logitkit.solvers.loop import PROMISED_ERROR, History, Solution, State, Status, run
from logitkit.solvers.newton import newton_decrement
from logitkit.typedefs import Array


def fit_by_descent(loss: Loss, null: State, design: Design, settings: GradientDescent) -> Optimum:
    """The history holds raw coefficients; the solution's `theta` is whitened, as its loss is."""
    if not math.isfinite(loss.evaluate(null.theta).loss):
        raise NonFiniteError
    start = _checked_start(settings.start, loss.rows.n_columns)
    white, rank = whitened(loss, design.encoding.terms())
    if settings.learning_rate is None:
        theta = rank.whiten(loss.centred_from_raw(start))
        solution = run(descend_to_optimum(white, theta), settings.steps, record=True)
        assert solution.history is not None
        history = replace(solution.history, coef=white.raw(solution.history.coef.T).T)
        history.coef[0] = start  # as given, though aliased columns have been folded away
        solution = solution._replace(history=history)
    else:
        solution = _at_fixed_rate(loss, start, settings.learning_rate, settings.steps)
        solution = solution._replace(theta=rank.whiten(loss.centred_from_raw(solution.theta)))
    if solution.status is Status.NOT_FINITE:
        raise InputError("The starting coefficients are too large: the loss there overflows.")
    proved = solution.status is Status.CONVERGED
    if proved or newton_decrement(white, solution.theta) <= PROMISED_ERROR**2:
        return Optimum(white, solution._replace(status=Status.CONVERGED), rank)
    # More steps are the wrong advice where there is no optimum to reach.
    separation = find_optimum(loss, null, design).separation
    return Optimum(white, solution, rank, separation)


def _at_fixed_rate(centred: Loss, start: Array, rate: float, steps: int) -> Solution:
    rows = centred.rows
    uncentred = Rows(
        rows.X, rows.y, rows.weights, rows.offset, np.zeros_like(rows.centre), rows.intercept,
        may_compile=rows.compiled,
    )  # fmt: skip
    loss = replace(centred, rows=uncentred)
    solution = run(descend(loss, start, rate), steps, record=True)
    history = solution.history
    assert history is not None
    # The margin is for a start at the optimum, where the loss moves only by rounding.
    if solution.steps and not solution.loss <= history.loss[0] * (1 + 1e-12):
        raise _too_large(rate, loss, history)
    return solution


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


def _checked_start(start: object, size: int) -> Array:
    try:
        values = np.zeros(size) if start is None else np.array(start, np.float64)
    except (TypeError, ValueError):
        values = np.empty(0)
    if values.shape != (size,) or not np.isfinite(values).all():
        raise InputError(f"start must hold {size} finite numbers: one per term, intercept first.")
    return values
