"""Firth's estimate: the minimum of J - ½ ln det H, where H is the Hessian of J."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from logitkit import progress
from logitkit.data.rows import Batch
from logitkit.errors import ConvergenceError
from logitkit.fitting.aliasing import column_rank, identified
from logitkit.fitting.optimum import Optimum
from logitkit.fitting.problem import Problem
from logitkit.loss import Loss, Point
from logitkit.matrix.blocks import row_forms
from logitkit.matrix.cholesky import Cholesky
from logitkit.solvers.loop import PROMISED_ERROR, Solution, Status
from logitkit.solvers.refit import Origin, Refit
from logitkit.typedefs import Array

# The decrement is measured with H, which the penalty's own curvature can flatten.
_AIM = (PROMISED_ERROR / 300) ** 2


@dataclass(frozen=True)
class Jeffreys:
    """A loss with Jeffreys' prior as its penalty. Its points hold H, not their own Hessian."""

    loss: Loss
    is_convex = False

    def evaluate(self, theta: Array, hessian: bool = False) -> Point:
        loss, point = self.loss, self.loss.evaluate(theta, hessian=True)
        factor = Cholesky(point.hessian)
        if not (factor.exists and math.isfinite(point.loss)):
            return point._replace(loss=math.inf, gradient=np.full(len(theta), math.nan))
        coef, root = loss.centred(theta), loss.centred(loss.unpinned(factor.inverse_root()))

        def slope(batch: Batch) -> Array:
            """Of ln det H, which is the trace of H⁻¹ times the slope of H."""
            per_row = loss.family.curvature_slope(batch.scores(coef), row_forms(batch.X, root))
            return batch.X.transposed_product(batch.weighted(per_row))

        pull = loss.unpinned(loss.solver_gradient(loss.rows.reduce(slope)))
        value = point.loss - factor.log_determinant() / 2
        return Point(theta, value, point.gradient - pull / 2, point.hessian)


def fit_firth(problem: Problem) -> Optimum:
    """The solution's loss is J alone."""
    loss = problem.loss("reference")
    rank = column_rank(loss, problem.terms())
    loss, start = identified(loss, rank, problem.null.theta)
    progress.report("Fitting")
    objective = Jeffreys(loss)
    origin = Origin.at(objective, objective.evaluate(start), loss.pinned, renew=True)
    refit = Refit(origin, np.empty((0, len(start))))
    found = refit.minimise(lambda _: _AIM)
    if found is None:
        raise ConvergenceError(
            "Firth's fit did not converge. Look for extreme values, or use a ridge penalty "
            "(alpha=0.01, l1_ratio=0) in its place."
        )
    solution = Solution(found.theta, loss.evaluate(found.theta).loss, Status.CONVERGED, refit.steps)
    return Optimum(loss, solution, rank)
