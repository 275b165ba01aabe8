"""Reaches the optimum of a smooth loss, or finds the aliasing or separation in the way."""

import itertools
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.linalg import qr

from logitkit.design.limits import MAX_UNPENALISED, check_size
from logitkit.errors import ConvergenceError, NonFiniteError
from logitkit.family import Multinomial
from logitkit.fitting.aliasing import Rank, column_rank, find_rank, identified
from logitkit.fitting.methods import LARGE_HESSIAN, NEWTON_STEPS, attempt, needs_products
from logitkit.fitting.room import check_class_blocks
from logitkit.fitting.separation import Recession, Separation, complete_separation, find_separation
from logitkit.loss import Loss
from logitkit.matrix.cholesky import Cholesky
from logitkit.solvers.graded import fit_graded, suits_graded
from logitkit.solvers.loop import (
    NO_ROW_WRONG,
    PROMISED_ERROR,
    Solution,
    State,
    Status,
    run,
)
from logitkit.solvers.newton import newton
from logitkit.solvers.newton_cg import newton_cg
from logitkit.typedefs import Array

_FAINT_RIDGE = 1e-4
_ROUNDS = 10
_FLAT_ERROR = 1e50

# Centring can blow a column's rounding errors up into a regular-looking predictor. The
# sign of that is a huge contribution to the intercept.
_SUSPECT_CONTRIBUTION = 1e9


class Optimum(NamedTuple):
    """Under quasi-separation, the loss is that of the limit, and the solution its finite part."""

    loss: Loss
    solution: Solution
    rank: Rank | None = None  # None if the columns were found independent without a root
    separation: Separation | None = None


def find_optimum(
    loss: Loss, start: State, terms: Callable[[], list[str]], n_if_null: float
) -> Optimum:
    """Ordinary data never reaches the second half of this, and pays nothing for it.

    If `start` is the null model, `n_if_null` is the number of observations, and else 0.
    """
    size, rows = len(start.theta), loss.rows
    if loss.ridge is None and size > max(LARGE_HESSIAN, rows.n_rows / 2):
        separated = _if_completely_separated(loss)
        if separated is not None:
            return separated
    if loss.ridge is None:
        check_size(size, penalised=False)
    elif rows.n_scores > 1 and size > LARGE_HESSIAN and not needs_products(loss):
        check_class_blocks(rows)
    solution = attempt(loss, start, n_if_null)
    if solution.status is Status.NOT_FINITE:
        raise NonFiniteError
    if solution.status is Status.CONVERGED:
        slopes = np.abs(loss.centred(solution.theta)[..., int(loss.rows.intercept) :])
        contribution = slopes.dot(np.abs(loss.rows.centre))
        is_wide_ridge = loss.ridge is not None and size > LARGE_HESSIAN  # has no aliases to find
        if is_wide_ridge or np.add.reduce(contribution, None) < _SUSPECT_CONTRIBUTION:
            return Optimum(loss, solution)
    if size > MAX_UNPENALISED:
        raise _not_converged(loss, solution)

    rank = column_rank(loss, terms())
    is_drifting = solution.status is Status.DRIFTING
    loss, theta = identified(loss, rank, loss.centred((solution if is_drifting else start).theta))
    if is_drifting:
        solution = solution._replace(theta=theta)
    else:
        solution = attempt(loss, start._replace(theta=theta), n_if_null)
    return _persevere(Optimum(loss, solution, rank))


def _persevere(optimum: Optimum) -> Optimum:
    """Takes turns to send separated rows to their limits, and to go further with the others."""
    loss, solution, rank, separation = optimum
    assert rank is not None
    whole, current, is_graded = loss, rank, False
    for done in range(_ROUNDS + 1):
        # The graded method also settles where curvature underflows, which separation can cause.
        if solution.status is Status.CONVERGED and not is_graded:
            return Optimum(loss, solution, rank, separation)
        coef = loss.centred(solution.theta)
        ahead, known = coef, separation.recession if separation else None
        if known:
            ahead = coef + known.centred(known.far_enough(whole, coef), coef.shape)
        found = find_separation(whole, rank, ahead, known) if loss.ridge is None else None
        if found is None or (known and not known.is_exceeded_by(found)):
            if is_graded and known and _is_in_doubt(solution, known, found):
                raise _not_converged(loss, solution)
            if is_graded or done == _ROUNDS:
                break
            is_stuck = done > 1 or (done > 0 and solution.status is not Status.RUNNING)
            if is_graded := is_stuck and suits_graded(loss, len(solution.theta)):
                loss, theta = _unmixed(loss, current, solution.theta)
                further = fit_graded(loss, theta)
                solution = further._replace(steps=solution.steps + further.steps)
                continue
            loss, theta = _rebased(loss, current, solution.theta)
        elif found.recession is not None:
            separation, current, is_graded = found, found.recession.rank, False
            loss, theta = _at_the_limit(whole, rank, found.recession, coef)
        else:
            whole, theta = identified(whole, rank, ahead)
            return Optimum(whole, solution._replace(theta=theta), rank, found)
        further = run(
            newton(loss, loss.evaluate(theta, hessian=True), persist=True), NEWTON_STEPS // 2
        )
        solution = further._replace(steps=solution.steps + further.steps)
    if solution.status is not Status.CONVERGED:
        raise _not_converged(loss, solution)
    return Optimum(loss, solution, rank, separation)


def _is_in_doubt(solution: Solution, known: Recession, found: Separation | None) -> bool:
    """Whether the fit is flat enough to hide separation, and the search fails to repeat itself."""
    is_flat = solution.root is not None and np.abs(solution.root).max() > _FLAT_ERROR
    again = found.recession.n_units() if found and found.recession else 0
    return is_flat and again < known.n_units()


def _at_the_limit(loss: Loss, rank: Rank, recession: Recession, coef: Array) -> tuple[Loss, Array]:
    """The loss that is left once the separated rows have none, and the point `coef` in it."""
    limit = replace(loss, rows=recession.rows_at_limit(loss.rows))
    if loss.rows.n_scores == 1 or recession.rank.is_well_conditioned():
        return identified(limit, recession.rank, coef)
    # A basis is the same for all classes, but the directions that have become flat are not.
    flat = np.array([rank.whiten(direction) for direction in recession.free])
    pinned = np.sort(qr(flat, mode="r", pivoting=True)[1][: len(flat)])
    return replace(limit, basis=rank.basis(), pinned=pinned), rank.whiten(loss.coded(coef))


def settled(optimum: Optimum) -> Optimum:
    """Goes on from where complete separation was proved, until the rows have next to no loss."""
    loss, solution = optimum.loss, optimum.solution
    if solution.loss < NO_ROW_WRONG or len(solution.theta) > MAX_UNPENALISED:
        return optimum
    states = newton(loss, loss.evaluate(solution.theta, hessian=True), persist=True)
    for before, state in itertools.islice(itertools.pairwise(states), NEWTON_STEPS):
        solution = Solution(state.theta, state.loss, Status.DRIFTING, solution.steps + 1)
        if state.status is not Status.RUNNING or before.loss - state.loss < PROMISED_ERROR**2:
            break
    return optimum._replace(solution=solution)


def _if_completely_separated(loss: Loss) -> Optimum | None:
    """With so many coefficients that is likely, and a faint ridge shows it without a factor."""
    rows, squares = loss.rows, loss.rows.moments()[1]
    if not np.isfinite(squares).all():
        raise NonFiniteError
    ridge = np.where(squares > 0, _FAINT_RIDGE * squares / rows.n_rows, 1.0)
    ridge[: int(rows.intercept)] = 0.0
    family = loss.family if rows.n_scores == 1 else Multinomial(rows.n_scores, "sum")
    faint = replace(loss, ridge=ridge, family=family)
    start = faint.coded(np.zeros((rows.n_scores, rows.n_columns)).squeeze())
    by_class = rows.n_scores > 1 and not needs_products(faint)
    if by_class:
        check_class_blocks(rows)
    states = newton_cg(faint, start, lambda value: value, by_class)
    for steps, state in enumerate(itertools.islice(states, NEWTON_STEPS)):
        coef = faint.centred(state.theta)
        coef = coef if coef.ndim == 1 else coef - coef[0]
        value = state.loss - faint.penalty(state.theta)
        if value < NO_ROW_WRONG or state.status is not Status.RUNNING:
            solution = Solution(loss.coded(coef), value, Status.DRIFTING, steps)
            separation = complete_separation(loss, coef, np.sqrt(squares))
            return Optimum(loss, solution, None, separation) if separation else None
    return None


def _not_converged(loss: Loss, solution: Solution) -> ConvergenceError:
    on_the_host = " Or pass X as a NumPy array, which gets a slower and finer method."
    return ConvergenceError(
        f"The fit did not converge in {solution.steps} steps. The data are so close to separated "
        "that rounding decides some coefficient. Look for extreme values and rare levels, or add "
        "a ridge penalty (alpha=0.01, l1_ratio=0)." + on_the_host * loss.rows.on_device
    )


def _unmixed(loss: Loss, rank: Rank, theta: Array) -> tuple[Loss, Array]:
    """The same loss and point, in the columns themselves."""
    flat = loss.coded(loss.centred(theta))
    pinned = np.flatnonzero(np.isin(np.arange(len(flat)) % len(rank.lengths), rank.dropped()))
    folded = np.concatenate([rank.folded(part) for part in flat.reshape(-1, len(rank.lengths))])
    return replace(loss, basis=None, pinned=pinned), folded


def _rebased(loss: Loss, rank: Rank, theta: Array) -> tuple[Loss, Array]:
    """The same loss and point, in the best basis for the curvature at `theta`."""
    centred = loss.centred(theta)
    # The columns themselves come first. Their zeros are exact, so a column whose rows are all
    # predicted to within 1e-20 is not drowned by the rounding of the other rows.
    plain, unmixed = _unmixed(loss, rank, theta)
    if Cholesky(plain.evaluate(unmixed, hessian=True).hessian).is_reliable():
        return plain, unmixed
    if loss.rows.n_scores > 1:  # one basis cannot suit the curvature of every class
        return loss, theta
    root = loss.hessian_root(theta)
    root[:, rank.dropped()] = 0.0
    local = find_rank(root, loss)
    if len(local.kept) < len(rank.kept) or local.triangle.diagonal().min() < 1e-140:
        return loss, theta
    return replace(loss, basis=local.basis(), pinned=None), local.whiten(centred)
