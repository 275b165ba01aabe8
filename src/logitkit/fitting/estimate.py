"""From a design and options to the record of a fit."""

from __future__ import annotations

import math
from contextlib import nullcontext

import numpy as np

from logitkit.data.rows import Rows, typical_row
from logitkit.data.threads import single_threaded_blas
from logitkit.design.design import Design
from logitkit.errors import ConvergenceError
from logitkit.family import binomial
from logitkit.fitting.aliasing import aliases
from logitkit.fitting.descent import fit_by_descent
from logitkit.fitting.optimum import Optimum, find_optimum
from logitkit.fitting.options import Options
from logitkit.fitting.record import Fit
from logitkit.loss import Loss
from logitkit.penalty import ridge_strengths
from logitkit.solvers.loop import State, Status, run
from logitkit.solvers.newton import newton
from logitkit.typedefs import Array

# Below this, BLAS starts no threads of its own, and limiting them would only cost time.
_TINY_CELLS = 30_000


def estimate(design: Design, options: Options) -> tuple[Fit, Optimum]:
    """The record, and the solver's view of it, from which the covariance is computed."""
    limit = nullcontext() if design.X.size < _TINY_CELLS else single_threaded_blas()
    with limit, np.errstate(all="ignore"):
        return _estimate(design, options)


def _estimate(design: Design, options: Options) -> tuple[Fit, Optimum]:
    X, response, intercept = design.X, design.response, design.encoding.intercept
    centre = typical_row(X, response.weights) if intercept else np.zeros(X.shape[1])
    rows = Rows(
        X, response.y, response.weights, design.offset, centre, intercept,
        may_compile=design.may_compile,
    )  # fmt: skip
    loss = Loss(rows, _ridge(rows, response.total, options) if options.alpha else None)
    null_intercept, null_loss = _null_model(design)
    null = State(np.zeros(rows.n_columns), null_loss)
    null.theta[0] = null_intercept

    if options.descent is None:
        optimum = find_optimum(loss, null, design)
    else:
        optimum = fit_by_descent(loss, null, design, options.descent)
    fixed_rate = options.descent is not None and options.descent.learning_rate is not None
    if optimum.separation and not (options.allow_separation or fixed_rate):
        raise optimum.separation.error(design.encoding.terms())

    loss, solution, rank, separation = optimum
    coef = loss.raw(solution.theta)
    dropped = () if rank is None else aliases(rank, loss)
    if solution.history is not None and not dropped:
        coef = solution.history.coef[-1].copy()  # the same, less a round trip's rounding
    for alias in dropped:
        coef[alias.column] = math.nan
    fitted_loss = solution.loss - loss.penalty(solution.theta)
    saturated, constant = _binomial_terms(design)
    fit = Fit(
        coef=coef,
        aliases=dropped,
        separating=separation.columns if separation else (),
        converged=solution.status is Status.CONVERGED,
        solver="newton" if options.descent is None else "gradient descent",
        steps=solution.steps,
        loglik=constant - fitted_loss,
        deviance=max(2 * (fitted_loss - saturated), 0.0),
        null_deviance=max(2 * (null_loss - saturated), 0.0),
        n_used=response.n_used,
        n_missing=design.n_missing,
        event_rate=response.event_rate,
        weighting=response.weighting,
        alpha=options.alpha,
        standardize=options.standardize,
    )
    return fit, optimum


def _ridge(rows: Rows, total_weight: float, options: Options) -> Array:
    if options.standardize and not rows.intercept:  # a variance needs centred columns
        centre = typical_row(rows.X, rows.weights)
        rows = Rows(rows.X, rows.y, rows.weights, None, centre, intercept=False)
    return ridge_strengths(rows, total_weight, options.alpha, options.standardize)


def _null_model(design: Design) -> tuple[float, float]:
    """The intercept and the loss of the model that has only the intercept and the offset."""
    response, offset, intercept = design.response, design.offset, design.encoding.intercept
    rate = response.event_rate
    start = math.log(rate) - math.log1p(-rate) if intercept else 0.0
    if offset is None:
        # With one score for all rows, they add up to one row whose outcome is the event rate.
        return start, response.total * float(binomial.row_terms(start, rate)[0])
    loss = Loss(Rows(design.X[:, :0], response.y, response.weights, offset, np.empty(0), True))
    if not intercept:
        return 0.0, loss.evaluate(np.zeros(1)).loss
    guess = loss.evaluate(np.array([start - offset.mean()]), hessian=True)
    solution = run(newton(loss, guess, persist=True), 200)
    # Where the offsets leave no curvature at all, the loss is flat and any intercept will do.
    if solution.status not in (Status.CONVERGED, Status.ILL_CONDITIONED):
        raise ConvergenceError("The fit did not converge. Is the offset on the log-odds scale?")
    return float(solution.theta[0]), solution.loss


def _binomial_terms(design: Design) -> tuple[float, float]:
    """The saturated model's loss, and the sum of the log binomial coefficients."""
    y, weights, trials = design.response.y, design.response.weights, design.response.trials
    if trials is None or weights is None:
        return 0.0, 0.0
    coefficients = binomial.log_binomial_coefficient(trials, y) / np.maximum(trials, 1)
    return float(weights @ binomial.saturated_loss(y)), float(weights @ coefficients)
