"""Firth's estimate: the minimum of J - ½ ln det H, where H is the Hessian of J."""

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
from logitkit.solvers.refit import Minimum, Origin, Refit
from logitkit.typedefs import Array

# The decrement is measured with H, which the penalty's own curvature can flatten.
_AIM = (PROMISED_ERROR / 300) ** 2
_TIE = 1e-6
_SHARES = (0.0, 0.03, 0.1, 0.2, 0.4)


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
        inverse_root = loss.unpinned(factor.inverse_root())
        coef, root = loss.centred(theta), loss.centred(inverse_root)

        def slope(batch: Batch) -> Array:
            """Of ln det H, which is the trace of H⁻¹ times the slope of H."""
            per_row = loss.family.curvature_slope(batch.scores(coef), row_forms(batch.X, root))
            return batch.X.transposed_product(batch.weighted(per_row))

        pull = loss.unpinned(loss.solver_gradient(loss.rows.reduce(slope)))
        value, inverse = point.loss - factor.log_determinant() / 2, inverse_root.T.dot(inverse_root)
        return Point(theta, value, point.gradient - pull / 2, point.hessian, inverse)


def fit_firth(problem: Problem) -> Optimum:
    """The solution's loss is J alone.

    A row with an extreme value gives the penalty a minimum of its own near the null model, so
    the fit also starts from the ordinary estimate, and the better end is kept.
    """
    plain = problem.loss("reference")
    rank = column_rank(plain, problem.terms())
    loss, null = identified(plain, rank, problem.null.theta)
    objective = Jeffreys(loss)
    starts = [identified(plain, rank, coef)[1] for coef in _near_the_ordinary_fit(problem)]
    if len(starts) > 1:
        starts = [min(starts, key=lambda theta: objective.evaluate(theta).loss)]
    best: Minimum | None = None
    for start in [*starts, null]:
        progress.report("Fitting")
        point = objective.evaluate(start)
        if not math.isfinite(point.loss):
            continue
        refit = Refit(Origin.at(objective, point, loss.pinned, True), np.empty((0, len(start))))
        found = refit.minimise(lambda _: _AIM)
        if found is not None and (best is None or found.loss < best.loss - _TIE):
            best, steps = found, refit.steps
    if best is None:
        raise ConvergenceError(
            "Firth's fit did not converge. Look for extreme values, or use a ridge penalty "
            "(alpha=0.01, l1_ratio=0) in its place."
        )
    solution = Solution(best.theta, loss.evaluate(best.theta).loss, Status.CONVERGED, steps)
    return Optimum(loss, solution, rank)


def _near_the_ordinary_fit(problem: Problem) -> list[Array]:
    """Centred coefficients: that fit or, under separation, some points on the way to its limit."""
    try:
        loss, solution, _, separation = problem.optimum(problem.loss("reference"))
    except ConvergenceError:
        return []
    coef = loss.centred(solution.theta)
    if separation is None:
        return [coef]
    if (recession := separation.recession) is None:
        return [share * coef for share in _SHARES]
    direction = recession.centred(recession.far_enough(loss, coef), coef.shape)
    return [coef + share * direction for share in _SHARES]
