"""From a design and options to the record of a fit."""

import math
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

import numpy as np

from logitkit.data.rows import Rows, add_each
from logitkit.data.threads import single_threaded_blas
from logitkit.design.design import Design
from logitkit.design.gaps import refuse_faulty
from logitkit.errors import ConvergenceError, InputError, NonFiniteError
from logitkit.family import binomial
from logitkit.fitting.aliasing import aliases
from logitkit.fitting.descent import fit_by_descent
from logitkit.fitting.firth import fit_firth
from logitkit.fitting.limit import limit_of
from logitkit.fitting.optimum import Optimum, settled
from logitkit.fitting.options import Options
from logitkit.fitting.problem import Problem, pose
from logitkit.fitting.proximal import fit_proximal, symmetric
from logitkit.fitting.record import Fit, Limit, less_reference
from logitkit.solvers.loop import Status
from logitkit.typedefs import Array

# Below this, BLAS starts no threads of its own, and limiting them would only cost time.
_TINY_CELLS = 30_000


@contextmanager
def computing(design: Design) -> Iterator[None]:
    """The setting for numerical work on a design, in which a bad cell is found and named."""
    is_tiny = design.X.size < _TINY_CELLS and not design.pieces
    limit = nullcontext() if is_tiny else single_threaded_blas()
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
        optimum = fit_firth(problem) if options.firth else _optimum(problem, options)
        record = _record(problem, options, optimum)
        has_only_bounds = options.bounds is not None and not options.alpha
        if has_only_bounds and not _respects_bounds(problem, record):
            optimum = fit_proximal(problem, 0.0)
            record = _record(problem, options, optimum)
        if record.separating and record.limit is None:
            _refuse_separation(problem, options, optimum)
        return record, optimum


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
    is_complete = optimum.separation is not None and optimum.separation.complete
    return settled(optimum) if is_complete and options.allow_separation else optimum


def _respects_bounds(problem: Problem, record: Fit) -> bool:
    """Bounds that the ordinary estimate respects change nothing, not even its errors."""
    unit = problem.unit
    assert unit is not None
    is_within = (unit.lower <= record.coef) & (record.coef <= unit.upper)
    dropped = record.dropped
    is_within[..., dropped] = (unit.lower[dropped] <= 0) & (unit.upper[dropped] >= 0)
    is_reached = record.limit is not None or not record.separating
    return bool((unit.is_unbounded() | (is_within & is_reached)).all())


def _refuse_separation(problem: Problem, options: Options, optimum: Optimum) -> None:
    """Unless the caller has asked for wherever the solver stops."""
    separation, descent = optimum.separation, options.descent
    if separation is None or options.allow_separation or (descent and descent.learning_rate):
        return
    way_on = "" if separation.complete else "leave the solver out to get the limit"
    raise separation.error(problem.terms(), problem.design.outcome, way_on)


def _record(problem: Problem, options: Options, optimum: Optimum) -> Fit:
    design, response = problem.design, problem.design.response
    loss, solution, rank, separation = optimum
    limit: Limit | None = None
    separating = separation.columns if separation else ()
    if separation and separation.recession:
        coef, limit = limit_of(optimum, response.weighting)
        separating = tuple(np.flatnonzero(np.atleast_2d(limit.direction).any(axis=0)).tolist())
    elif options.alpha:
        coef = problem.all_terms(symmetric(problem, loss, solution.theta))
    else:
        coef = less_reference(loss.raw(solution.theta))
    dropped = problem.aliases
    if rank is not None and problem.columns is None:
        by_column = {alias.column: alias for alias in (*dropped, *aliases(rank, loss))}
        dropped = tuple(by_column[column] for column in sorted(by_column))
    if solution.history is not None and not dropped:
        coef = solution.history.coef[-1].copy()  # the same, less a round trip's rounding
    for alias in dropped:
        coef[..., alias.column] = math.nan
    fitted_loss = solution.loss - loss.penalty(solution.theta)
    saturated = constant = 0.0
    if response.trials is not None:
        saturated, constant = problem.rows.over_parts(_binomial_terms, add_each)
    return Fit(
        coef=coef,
        aliases=dropped,
        separating=separating,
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
        limit=limit,
        firth=options.firth,
        n_trials=0.0 if response.trials is None else response.total,
        saturated_loss=saturated,
    )


def _at_bounds(problem: Problem, coef: Array) -> tuple[int, ...]:
    unit = problem.unit
    assert unit is not None
    terms = np.arange(len(unit.lower)) if problem.columns is None else problem.columns
    own = np.atleast_2d(coef)[:, terms]
    is_held = np.isfinite(own) & ((own == unit.lower) | (own == unit.upper))
    return tuple(terms[is_held.any(axis=0)].tolist())


def _binomial_terms(rows: Rows) -> tuple[float, float]:
    """The saturated model's loss, and the sum of the log binomial coefficients."""
    y, weights, trials = rows.y, rows.weights, rows.trials
    assert weights is not None
    assert trials is not None
    coefficients = binomial.log_binomial_coefficient(trials, y) / np.maximum(trials, 1)
    return float(weights @ binomial.saturated_loss(y)), float(weights @ coefficients)
