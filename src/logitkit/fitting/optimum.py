"""Reaches the optimum by the cheapest method that can prove it has."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from logitkit.design.design import Design
from logitkit.errors import ConvergenceError, NonFiniteError
from logitkit.fitting.aliasing import Rank, find_rank, whitened
from logitkit.fitting.sampled import fit_with_sample, is_worth_sampling
from logitkit.fitting.separation import Separation, find_separation
from logitkit.loss import Loss
from logitkit.matrix.cholesky import Cholesky
from logitkit.solvers.loop import Solution, State, Status, run
from logitkit.solvers.newton import newton
from logitkit.typedefs import Array

_NEWTON_STEPS = 40
_ROUNDS = 10

# Centring can blow a column's rounding errors up into a regular-looking predictor. The
# sign of that is a huge contribution to the intercept.
_SUSPECT_CONTRIBUTION = 1e9


class Optimum(NamedTuple):
    loss: Loss
    solution: Solution
    rank: Rank | None = None  # None if the columns were found independent without a QR
    separation: Separation | None = None


def find_optimum(loss: Loss, null: State, design: Design) -> Optimum:
    """Ordinary data never reaches the second half of this, and pays nothing for it."""
    solution = _attempt(loss, null, design)
    if solution.status is Status.NOT_FINITE:
        raise NonFiniteError
    if solution.status is Status.CONVERGED:
        slopes = solution.theta[int(loss.rows.intercept) :]
        if np.abs(slopes).dot(np.abs(loss.rows.centre)) < _SUSPECT_CONTRIBUTION:
            return Optimum(loss, solution)

    loss, rank = whitened(loss, design.encoding.terms())
    if solution.status is Status.DRIFTING and not len(rank.dropped()):
        solution = solution._replace(theta=rank.whiten(solution.theta))
    else:
        solution = _attempt(loss, null._replace(theta=rank.whiten(null.theta)), design)
    for _ in range(_ROUNDS):
        if solution.status is Status.CONVERGED:
            return Optimum(loss, solution, rank)
        if loss.ridge is None and (separation := find_separation(loss, rank, solution.theta)):
            return Optimum(loss, solution, rank, separation)
        loss, theta = _rebased(loss, rank, solution.theta)
        further = run(
            newton(loss, loss.evaluate(theta, hessian=True), persist=True), _NEWTON_STEPS // 2
        )
        solution = further._replace(steps=solution.steps + further.steps)
    raise ConvergenceError(
        f"The fit did not converge in {solution.steps} steps. The data are so close to separated "
        "that rounding decides some coefficient. Look for extreme values and rare levels, or add "
        "a ridge penalty (alpha=0.01, l1_ratio=0)."
    )


def _attempt(loss: Loss, null: State, design: Design) -> Solution:
    if is_worth_sampling(loss):
        sampled = fit_with_sample(loss, null.theta)
        suspect_columns = sampled.status is Status.ILL_CONDITIONED and loss.basis is None
        if sampled.status is Status.CONVERGED or suspect_columns:
            return sampled
        start = loss.evaluate(sampled.theta, hessian=True)
        if start.loss <= null.loss * (1 + 1e-9):  # a missed outlier can make it far worse
            solution = run(newton(loss, start), _NEWTON_STEPS)
            return solution._replace(steps=solution.steps + sampled.steps)
    start = loss.evaluate(null.theta, hessian=True)
    return run(newton(loss, start, n_if_null=design.response.total), _NEWTON_STEPS)


def _rebased(loss: Loss, rank: Rank, theta: Array) -> tuple[Loss, Array]:
    """The same loss and point, in the best basis for the curvature at `theta`."""
    centred = loss.centred(theta)
    # The columns themselves come first. Their zeros are exact, so a column whose rows are all
    # predicted to within 1e-20 is not drowned by the rounding of the other rows.
    plain = replace(loss, basis=np.eye(len(centred))[:, rank.kept])
    if Cholesky(plain.evaluate(centred[rank.kept], hessian=True).hessian).is_reliable():
        return plain, centred[rank.kept]
    root = loss.hessian_root(theta)
    root[:, rank.dropped()] = 0.0
    local = find_rank(root, loss)
    if len(local.kept) < len(rank.kept) or local.triangle.diagonal().min() < 1e-140:
        return loss, theta
    return replace(loss, basis=local.basis()), local.whiten(centred)
