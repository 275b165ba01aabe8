"""From a design and options to the record of a fit."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

import numpy as np

from logitkit.data.threads import single_threaded_blas
from logitkit.design.design import Design
from logitkit.design.gaps import refuse_faulty
from logitkit.errors import ConvergenceError, InputError, NonFiniteError
from logitkit.family import binomial
from logitkit.fitting.aliasing import aliases
from logitkit.fitting.descent import fit_by_descent
from logitkit.fitting.optimum import Optimum, settled
from logitkit.fitting.options import Options
from logitkit.fitting.problem import Problem, pose
from logitkit.fitting.proximal import fit_proximal, symmetric
from logitkit.fitting.record import Fit
from logitkit.solvers.loop import Status
from logitkit.typedefs import Array

# Below this, BLAS starts no threads of its own, and limiting them would only cost time.
_TINY_CELLS = 30_000


@contextmanager
def computing(design: Design) -> Iterator[None]:
    """The setting for numerical work on a design, in which a bad cell is found and named."""
    limit = nullcontext() if design.X.size < _TINY_CELLS else single_threaded_blas()
    try:
        with limit, np.errstate(all="ignore"):
            yield
    except NonFiniteError:
        refuse_faulty(design.X, design.encoding.column_names)
        raise


def estimate(design: Design, options: Options) -> tuple[Fit, Optimum]:
    """The record, and the solver's view of it, from which the covariance is computed."""
    with computing(design):
        problem = pose(design, options, penalised=options.alpha > 0)
        optimum = _optimum(problem, options)
        return _record(problem, options, optimum), optimum


def _optimum(problem: Problem, options: Options) -> Optimum:
    unit, alpha, descent = problem.unit, options.alpha, options.descent
    has_lasso = bool(alpha and options.l1_ratio)
    is_bounded = options.bounds is not None and unit is not None and not unit.is_unbounded().all()
    if descent is not None and (has_lasso or is_bounded):
        raise InputError(
            "Gradient descent needs a smooth loss, which a lasso penalty or bounds do not give. "
            "Leave the solver out or, for ridge, add l1_ratio=0."
        )
    if has_lasso or (is_bounded and alpha):
        return fit_proximal(problem, alpha)
    loss = problem.loss("sum", alpha * unit.ridge) if unit and alpha else problem.loss("reference")
    try:
        optimum = fit_by_descent(problem, loss, descent) if descent else problem.optimum(loss)
    except ConvergenceError:
        if descent or not (alpha and problem.rows.n_scores > 1):
            raise
        # Under a faint ridge, a class that is set apart needs coefficients of its own.
        return fit_proximal(problem, alpha)
    if unit is not None and is_bounded:
        # Bounds that the ordinary estimate respects change nothing, not even its errors.
        coef = _less_reference(optimum.loss.raw(optimum.solution.theta))
        if optimum.separation or not ((unit.lower <= coef) & (coef <= unit.upper)).all():
            return fit_proximal(problem, 0.0)
    fixed_rate = descent is not None and descent.learning_rate is not None
    if optimum.separation and not (options.allow_separation or fixed_rate):
        raise optimum.separation.error(problem.terms(), problem.design.outcome)
    return settled(optimum) if optimum.separation and descent is None else optimum


def _record(problem: Problem, options: Options, optimum: Optimum) -> Fit:
    design, response = problem.design, problem.design.response
    loss, solution, rank, separation = optimum
    if options.alpha:
        coef = problem.all_terms(symmetric(problem, loss, solution.theta))
    else:
        coef = _less_reference(loss.raw(solution.theta))
    dropped = problem.aliases
    if rank is not None and problem.columns is None:
        by_column = {alias.column: alias for alias in (*dropped, *aliases(rank, loss))}
        dropped = tuple(by_column[column] for column in sorted(by_column))
    if solution.history is not None and not dropped:
        coef = solution.history.coef[-1].copy()  # the same, less a round trip's rounding
    for alias in dropped:
        coef[..., alias.column] = math.nan
    fitted_loss = solution.loss - loss.penalty(solution.theta)
    saturated, constant = _binomial_terms(design)
    return Fit(
        coef=coef,
        aliases=dropped,
        separating=separation.columns if separation else (),
        converged=solution.status is Status.CONVERGED,
        solver="newton" if options.descent is None else "gradient descent",
        steps=solution.steps,
        loglik=constant - fitted_loss,
        deviance=max(2 * (fitted_loss - saturated), 0.0),
        null_deviance=max(2 * (problem.null.loss - saturated), 0.0),
        n_used=response.n_used,
        n_missing=design.n_missing,
        event_rate=response.event_rate,
        weighting=response.weighting,
        alpha=options.alpha,
        standardize=options.standardize,
        l1_ratio=options.l1_ratio if options.alpha else 0.0,
        has_penalty_factors=options.penalty_factor is not None,
        at_bounds=() if options.bounds is None else _at_bounds(problem, coef),
        class_shares=response.class_shares,
    )


def _less_reference(coef: Array) -> Array:
    return coef if coef.ndim == 1 else coef[1:]


def _at_bounds(problem: Problem, coef: Array) -> tuple[int, ...]:
    unit = problem.unit
    assert unit is not None
    terms = np.arange(len(unit.lower)) if problem.columns is None else problem.columns
    own = np.atleast_2d(coef)[:, terms]
    return tuple(terms[((own == unit.lower) | (own == unit.upper)).any(axis=0)].tolist())


def _binomial_terms(design: Design) -> tuple[float, float]:
    """The saturated model's loss, and the sum of the log binomial coefficients."""
    y, weights, trials = design.response.y, design.response.weights, design.response.trials
    if trials is None or weights is None:
        return 0.0, 0.0
    coefficients = binomial.log_binomial_coefficient(trials, y) / np.maximum(trials, 1)
    return float(weights @ binomial.saturated_loss(y)), float(weights @ coefficients)
